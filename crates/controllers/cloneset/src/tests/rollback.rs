//! Setting the template back to the current revision.

use refit_api::WaitReason;
use serde_json::{Value, json};

use super::fixture::{Set, World, claim_template};

/// Four pods, of which one has passed the partition.
fn with_canary(tag: &str, spec: Value) -> World {
    let mut world = World::new(4, spec);
    world.strategy(json!({"partition": 3}));
    world.image(tag);
    world.settle();
    assert!(world.tags().contains(&tag.into()));
    world
}

#[test]
fn the_canary_returns_despite_the_partition() {
    for policy in ["InPlaceIfPossible", "ReCreate"] {
        for (max_unavailable, max_surge) in [(1, 0), (0, 1), (1, 2)] {
            for (tag, claims) in [("broken", None), ("2", None), ("broken", Some([claim_template()]))] {
                let strategy =
                    json!({"type": policy, "maxUnavailable": max_unavailable, "maxSurge": max_surge});
                let mut world =
                    with_canary(tag, json!({"updateStrategy": strategy, "volumeClaimTemplates": claims}));
                world.image("1");
                world.settle();
                assert_eq!(world.tags(), ["1"; 4], "{strategy} {tag}");
                assert_eq!(world.condition("Ready").unwrap().reason, "RolloutComplete");
            }
        }
    }
}

#[test]
fn the_partition_holds_again_for_the_next_revision() {
    let mut world = with_canary("broken", json!({}));
    for tag in ["1", "2"] {
        world.image(tag);
        world.settle();
    }
    assert_eq!(world.tags(), ["1", "1", "1", "2"]);
}

#[test]
fn a_pause_holds_the_return() {
    let mut world = with_canary("broken", json!({}));
    world.strategy(json!({"paused": true}));
    world.image("1");
    world.settle();
    assert_eq!(
        (&*world.tags()[3], world.waits_for(), world.is_ready()),
        ("broken", Some(WaitReason::Paused), false)
    );
    world.strategy(json!({"paused": false}));
    world.settle();
    assert_eq!(world.tags(), ["1"; 4]);
}

#[test]
fn kruise_rollouts_decides_about_the_return_while_it_is_steering() {
    for key in ["rollouts.kruise.io/in-progressing", "batchrelease.rollouts.kruise.io/control-info"] {
        let mut world = with_canary("2", json!({}));
        world.cluster.patch::<Set>("web", json!({"metadata": {"annotations": {key: "{}"}}}));
        world.image("1");
        world.settle();
        assert_eq!(world.tags(), ["1", "1", "1", "2"]);
    }
}

#[test]
fn a_revision_that_reached_all_pods_but_never_worked_is_not_the_current_one() {
    let mut world = World::new(1, json!({}));
    let working = world.status().current_revision;
    world.image("broken");
    world.settle();
    assert_eq!(world.status().current_revision, working);
}
