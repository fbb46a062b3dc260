//! Seeded runs with random edits, lost writes and slow kubelets.

use fastrand::Rng;
use refit_api::json::items;
use refit_cache::Pod;

use super::fixture::World;

/// A sidecar is not ready, or the kubelet has yet to restart one.
fn is_disrupted(world: &World, pod: &Pod) -> bool {
    let statuses = items(&world.pod(&pod.meta.name)["status"]["containerStatuses"]);
    let mut pairs = pod.spec.containers.iter().zip(statuses);
    pairs.any(|(container, status)| status["ready"] != true || status["madeFrom"] != *container.image)
}

/// Some slot runs a real image, and is not about to be restarted.
fn serves(world: &World, pod: &Pod) -> bool {
    let statuses = items(&world.pod(&pod.meta.name)["status"]["containerStatuses"]);
    let mut slots = pod.spec.containers.iter().zip(statuses).take(2);
    slots.any(|(slot, status)| {
        status["ready"] == true && status["madeFrom"] == *slot.image && &*slot.image != "proxy:empty"
    })
}

fn disturb(world: &mut World, rng: &mut Rng) {
    match rng.u8(..16) {
        0 | 1 => world.image(["1", "2", "3", "2-alias", "broken", "missing"][rng.usize(..6)]),
        2 => world.strategy(&format!("partition: {}, paused: {}", rng.u8(..2), rng.u8(..5) == 0)),
        3..=8 => {
            let plan = world.plan();
            plan.actions
                .iter()
                .filter(|_| rng.u8(..4) > 0)
                .for_each(|action| world.cluster.run(action, usize::MAX));
        }
        _ => _ = world.cluster.step_pod(&format!("web-{}", rng.u8(..4))),
    }
}

#[test]
fn the_limit_holds_a_hot_sidecar_always_serves_and_every_run_converges() {
    for seed in 0..30 {
        let (mut rng, is_hot, limit) = (Rng::with_seed(seed), seed % 2 == 0, 1 + usize::from(seed % 3 == 0));
        let mut world = if is_hot { World::hot(4) } else { World::new(4, "") };
        world.strategy(&format!("maxUnavailable: {limit}"));
        for _ in 0..150 {
            disturb(&mut world, &mut rng);
            let pods = world.cluster.views::<Pod>();
            let disrupted = pods.iter().filter(|pod| is_disrupted(&world, pod)).count();
            assert!(disrupted <= limit, "seed {seed}: {:?}", world.tags());
            assert!(!is_hot || pods.iter().all(|pod| serves(&world, pod)), "seed {seed}: {:?}", world.tags());
        }
        world.image("final");
        world.strategy("partition: 0, paused: false");
        for _ in 0..8 {
            world.settle();
            world.cluster.wait(60);
        }
        assert_eq!(world.status().updated_ready_pods, 4, "seed {seed}: {:?}", world.tags());
        assert!(
            world.tags().iter().all(|tags| tags.replace("empty", "").trim_matches('+') == "final"),
            "seed {seed}"
        );
        assert!(world.cluster.views::<Pod>().iter().all(|pod| pod.status_of("app").unwrap().restarts == 0));
    }
}
