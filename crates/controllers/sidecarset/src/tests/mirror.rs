//! Upgrades behind a webhook that rewrites images.

use refit_api::sidecarset::marks;
use refit_cache::{Pod, Revision};

use super::fixture::{HOT, World, pod};

/// One mirrored pod with the sidecars `proxy` and `log`. The second has the upgrade strategy `strategy`.
fn mirrored(strategy: &str) -> World {
    let log = format!("{{name: log, image: 'log:1', upgradeStrategy: {strategy}}}");
    let mut world = World::new(0, &format!("containers: [{{name: proxy, image: 'proxy:1'}}, {log}]"));
    world.has_mirror = true;
    world.admit(pod("web-0"));
    world.settle();
    world
}

/// Each container's image and its number of restarts.
fn containers(world: &World) -> Vec<String> {
    let pod = world.cluster.view::<Pod>("web-0").unwrap();
    let restarts = |name: &str| pod.status_of(name).unwrap().restarts;
    pod.spec.containers.iter().map(|it| format!("{} {}", it.image, restarts(&it.name))).collect()
}

#[test]
fn an_untouched_sidecar_stays_on_the_mirror_and_does_not_restart() {
    for strategy in ["{}", HOT] {
        let mut world = mirrored(strategy);
        let before = containers(&world);
        for (tag, proxy) in [("2", "proxy:2 1"), ("1", "proxy:1 2")] {
            world.image(tag);
            world.settle();
            let after = containers(&world);
            assert_eq!((&*after[0], &after[1..]), (proxy, &before[1..]), "{strategy}");
            assert_eq!(world.status().updated_ready_pods, 1);
        }
    }
}

#[test]
fn a_pod_that_names_the_wrong_revision_is_judged_by_its_hash() {
    let mut world = mirrored("{}");
    let first = world.status().latest_revision;
    world.image("2");
    world.settle();
    let stamp = world.annotation("web-0", marks::HASH).replace(&world.status().latest_revision, &first);
    world.cluster.edit::<Pod>("web-0", |pod| pod["metadata"]["annotations"][marks::HASH] = stamp.into());
    world.image("1");
    world.settle();
    assert_eq!(containers(&world)[..2], ["proxy:1 2", "mirror/log:1 0"]);
}

#[test]
fn a_pod_whose_revision_is_gone_gets_every_image_of_the_set() {
    let mut world = mirrored("{}");
    let first = world.status().latest_revision;
    world.image("2");
    world.cluster.delete::<Revision>(&first);
    world.settle();
    assert_eq!(containers(&world)[..2], ["proxy:2 1", "log:1 1"]);
}
