//! One working pod on each node, apart from any rollout.

use refit_api::WaitReason;
use refit_cache::Pod;
use refit_runtime::Intent;
use serde_json::json;

use super::fixture::{Set, World, event_reasons};

/// Fails each pod of `n0` at once, and returns the seconds at which they were deleted.
fn fail_for(world: &mut World, seconds: i64) -> Vec<i64> {
    let mut deletions = Vec::new();
    for second in 0..seconds {
        loop {
            let pod = world.on("n0");
            world.finish(&pod, "Failed");
            world.settle();
            if world.on("n0") == pod {
                break;
            }
            deletions.push(second);
        }
        world.cluster.wait(1);
    }
    deletions
}

#[test]
fn a_replacement_waits_until_the_last_pod_is_gone() {
    let mut world = World::new(1, json!({}));
    world.evict("n0");
    let plan = world.plan();
    assert_eq!((plan.actions.len(), plan.waits[0].reason), (0, WaitReason::PodTerminating));
    world.cluster.step();
    assert_eq!(world.next(Intent::Create), ["n0"]);
}

#[test]
fn failed_pods_are_replaced_ever_more_slowly_with_or_without_surge() {
    for rolling in [json!({}), json!({"maxSurge": 1})] {
        let mut world = World::rolling(1, rolling);
        assert_eq!(fail_for(&mut world, 20), [0, 1, 3, 7, 15]);
        let plan = world.plan();
        assert_eq!((world.pods().len(), plan.waits[0].reason), (1, WaitReason::FailedPodBackoff));
        assert_eq!(plan.look_again, Some(world.cluster.now.plus_seconds(31 - 20)));
    }
}

#[test]
fn the_backoff_is_for_one_node_and_one_spec() {
    let mut world = World::new(2, json!({}));
    fail_for(&mut world, 9);
    world.finish(&world.on("n1"), "Failed");
    assert_eq!(world.next(Intent::Delete), ["n1"]);
    world.spec(json!({"minReadySeconds": 1}));
    assert_eq!(world.next(Intent::Delete), ["n0", "n1"]);
}

#[test]
fn the_backoff_stops_at_a_quarter_of_an_hour_and_is_forgotten_after_half() {
    let mut world = World::new(1, json!({}));
    let mut delay = 0;
    for _ in 0..13 {
        world.finish(&world.on("n0"), "Failed");
        delay = world.plan().look_again.map_or(0, |due| (due.millis() - world.cluster.now.millis()) / 1000);
        world.cluster.wait(delay);
        world.settle();
    }
    assert_eq!(delay, 15 * 60);
    world.cluster.wait(30 * 60);
    assert_eq!(fail_for(&mut world, 2), [0, 1]);
}

#[test]
fn finished_pods_are_replaced_with_an_event() {
    for (phase, reason) in [("Succeeded", "SucceededDaemonPod"), ("Failed", "FailedDaemonPod")] {
        let mut world = World::new(1, json!({}));
        let finished = world.on("n0");
        world.finish(&finished, phase);
        assert_eq!(event_reasons(&world.plan()), ["SuccessfulDelete", reason]);
        world.settle();
        assert!(world.on("n0") != finished && world.pods_on("n0")[0].is_ready());
    }
}

#[test]
fn of_duplicates_the_oldest_stays() {
    let mut world = World::new(1, json!({}));
    let oldest = world.names();
    world.duplicate("n0", "a");
    world.duplicate("n0", "z");
    world.settle();
    assert_eq!(world.names(), oldest);
}

#[test]
fn a_ready_duplicate_outlives_an_older_one_that_is_not() {
    let mut world = World::new(1, json!({}));
    let oldest = world.on("n0");
    world.duplicate("n0", "twin");
    world.make_unready(&oldest);
    world.settle();
    assert_eq!(world.names(), ["twin"]);
}

#[test]
fn burst_replicas_caps_each_kind_of_write_and_is_never_zero() {
    for (burst, expected) in [(json!(3), 3), (json!("25%"), 2), (json!("1%"), 1), (json!(0), 1)] {
        let mut world = World::unsettled(10, json!({"burstReplicas": burst}));
        assert_eq!(world.next(Intent::Create).len(), expected);
        world.settle();
        world.strategy(json!({"maxUnavailable": 10}));
        world.image("2");
        assert_eq!(world.next(Intent::Recreate).len(), expected);
    }
}

#[test]
fn a_pod_that_cannot_be_deleted_does_not_use_up_the_burst() {
    let mut world = World::new(3, json!({"burstReplicas": 1}));
    world.pod_spec(json!({"nodeSelector": {"agent": "yes"}}));
    world.fail(Intent::Delete, &world.on("n0"));
    assert_eq!(world.next(Intent::Delete), ["n0", "n1"]);
}

#[test]
fn a_refused_creation_is_retried_under_its_name_and_on_other_nodes_too() {
    let mut world = World::unsettled(3, json!({}));
    world.fail(Intent::Create, "web-bbbbb");
    let mut probed: Vec<_> = (0..20)
        .map(|round| {
            // The model's seed follows its resourceVersion.
            world.annotate("round", &round.to_string());
            world.next(Intent::Create).swap_remove(0)
        })
        .collect();
    probed.sort();
    probed.dedup();
    assert_eq!(probed, ["n0", "n1", "n2"]);
    assert_eq!(world.plan().actions[0].subject, "web-bbbbb");
}

#[test]
fn a_pod_that_stops_matching_is_released_and_replaced() {
    let mut world = World::new(1, json!({}));
    let released = world.on("n0");
    world.patch_pod("n0", json!({"metadata": {"labels": {"app": "debug"}}}));
    world.settle();
    assert_eq!(world.tags(), "1+1");
    assert_eq!(world.cluster.view::<Pod>(&released).unwrap().meta.controller(), None);
}

#[test]
fn a_terminating_set_is_left_alone() {
    let mut world = World::unsettled(1, json!({}));
    world.cluster.patch::<Set>("web", json!({"metadata": {"deletionTimestamp": world.cluster.now}}));
    assert_eq!(world.plan(), Default::default());
}

#[test]
fn a_duplicate_does_not_make_its_nodes_agent_free_to_update() {
    let mut world = World::new(2, json!({}));
    world.duplicate("n0", "y");
    world.duplicate("n1", "z");
    world.image("2");
    assert_eq!(world.next(Intent::Recreate).len(), 2, "only the duplicates go");
}
