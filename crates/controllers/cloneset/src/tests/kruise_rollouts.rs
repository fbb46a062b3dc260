//! What Kruise Rollouts and its plugin write to a CloneSet, and what they expect to read back.

use refit_api::keys;
use refit_api::names::revision_hash;
use refit_cache::{Pod, Revision};
use serde_json::{Value, json};

use super::fixture::{Set, World};

const BATCH: &str = "rollouts.kruise.io/rollout-batch-id";

/// Four pods, and a new image that the webhook of Kruise Rollouts has stopped with a partition.
fn intercepted() -> World {
    let mut world = World::new(4, json!({}));
    let annotations = json!({"rollouts.kruise.io/in-progressing": "{}"});
    world.cluster.patch::<Set>("web", json!({"metadata": {"annotations": annotations}}));
    world.strategy(json!({"partition": "100%"}));
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), ["1"; 4]);
    world
}

fn in_blue_green() -> World {
    let mut world = intercepted();
    world.spec(json!({"minReadySeconds": 2_147_483_646}));
    world.strategy(json!({"maxUnavailable": 0, "maxSurge": 1}));
    world.settle();
    assert_eq!(world.tags(), ["1"; 4]);
    world
}

fn surge_to(world: &mut World, surge: Value) -> String {
    world.strategy(json!({"partition": null, "maxSurge": surge}));
    world.settle();
    world.tags().concat()
}

#[test]
fn a_canary_follows_the_partition_and_its_pods_keep_their_batch_labels() {
    let mut world = intercepted();
    let stable = world.status().current_revision;
    world.names().iter().for_each(|pod| world.label(pod, BATCH, Some("1")));
    for (partition, updated) in [(json!("75%"), 1), (json!(2), 2), (Value::Null, 4)] {
        world.strategy(json!({"partition": partition}));
        world.settle();
        let status = world.status();
        let hash = revision_hash(&status.update_revision);
        let is_selected = |pod: &Pod| pod.meta.labels.get(keys::TEMPLATE_HASH) == Some(hash);
        assert_eq!(world.pods().iter().filter(|pod| is_selected(pod)).count(), updated as usize);
        assert_eq!(
            (status.updated_ready_replicas, status.current_revision == stable),
            (updated, updated < 4)
        );
        assert!(world.pods().iter().all(|pod| pod.meta.labels.get(BATCH) == Some("1")));
    }
}

#[test]
fn an_undo_that_leaves_a_patch_directive_in_the_template_shows_as_a_rollback() {
    let mut world = intercepted();
    world.strategy(json!({"partition": 2}));
    world.settle();
    let data = world.cluster.json::<Revision>(&world.status().current_revision)["data"].clone();
    world.cluster.edit::<Set>("web", |set| set["spec"]["template"] = data["spec"]["template"].clone());
    world.strategy(json!({"partition": "100%"}));
    world.settle();
    let status = world.status();
    assert_eq!((&status.update_revision, status.updated_replicas), (&status.current_revision, 2));
    world.strategy(json!({"partition": null}));
    world.settle();
    assert_eq!(world.tags(), ["1"; 4]);
}

#[test]
fn a_blue_green_rollout_goes_through_several_steps_and_touches_no_old_pod() {
    let mut world = in_blue_green();
    let old = world.pods();
    assert_eq!(surge_to(&mut world, json!("50%")), "111122");
    assert_eq!(surge_to(&mut world, json!(3)), "1111222");
    assert_eq!(surge_to(&mut world, json!("100%")), "11112222");
    assert!(old.iter().all(|pod| world.pod(&pod.meta.name) == *pod));

    world.spec(json!({"minReadySeconds": 0}));
    world.strategy(json!({"maxUnavailable": 1, "maxSurge": 0}));
    world.settle();
    assert_eq!(world.tags(), ["2"; 4]);
}

#[test]
fn a_blue_green_rollout_makes_up_for_new_pods_that_were_not_created_or_were_lost() {
    for created in 1..4 {
        let mut world = in_blue_green();
        world.strategy(json!({"partition": null, "maxSurge": "100%"}));
        world.plan().actions.iter().take(created).for_each(|action| world.cluster.run(action, usize::MAX));
        world.settle();
        assert_eq!(world.tags().concat(), "11112222");

        let pods = world.pods();
        let new = pods.iter().find(|pod| &*pod.spec.containers[0].image == "web:2").unwrap();
        world.cluster.delete::<Pod>(&new.meta.name);
        world.settle();
        assert_eq!(world.tags().concat(), "11112222");
    }
}
