//! Rolling updates that start the new pod beside the old one.

use refit_runtime::Intent;
use serde_json::json;

use super::fixture::World;

#[test]
fn an_old_pod_goes_once_its_successor_is_available_and_then_the_next_node_surges() {
    let mut world = World::rolling(4, json!({"maxSurge": 2}));
    world.cluster.wait(1);
    world.image("2");
    world.reconcile();
    assert_eq!((&*world.tags(), world.counters()), ("1 1 1+2 1+2", [4, 4, 4, 4, 0, 0]));
    assert!(world.condition("Waiting").message.contains("maxSurge is used up"));

    let successor = world.pods_on("n3")[1].meta.name.clone();
    while world.cluster.step_pod(&successor) | world.reconcile() {}
    assert_eq!((&*world.tags(), world.counters()), ("1 1+2 1+2 1+2", [4, 4, 4, 4, 0, 0]));
    world.cluster.step_pod(&world.on("n3"));
    world.reconcile();
    assert_eq!((&*world.tags(), world.counters()), ("1 1+2 1+2 2", [4, 4, 4, 4, 1, 0]));
}

#[test]
fn an_unready_old_pod_is_replaced_free_of_charge() {
    let mut world = World::rolling(3, json!({"maxSurge": 1}));
    world.make_unready(&world.on("n0"));
    world.roll_out("broken");
    assert_eq!(world.tags(), "broken 1 1+broken");
}

#[test]
fn young_old_pods_surge_within_the_limit_and_stay_for_min_ready_seconds() {
    let mut world = World::rolling(3, json!({"maxSurge": 1}));
    world.spec(json!({"minReadySeconds": 30}));
    world.roll_out("2");
    assert_eq!(world.tags(), "1 1 1+2");
    world.cluster.wait(30);
    world.settle();
    assert_eq!(world.tags(), "1 1+2 2");
}

#[test]
fn a_later_update_or_a_rollback_removes_the_bad_pod_and_not_the_working_one() {
    for (tag, expected) in [("missing", "1 1+missing"), ("1", "1 1")] {
        let mut world = World::rolling(2, json!({"maxSurge": 1}));
        let working = world.on("n1");
        world.roll_out("broken");
        world.roll_out(tag);
        assert_eq!((&*world.tags(), world.on("n1")), (expected, working));
    }
}

#[test]
fn a_replacement_does_not_wait_for_a_terminating_pod() {
    let mut world = World::rolling(1, json!({"maxSurge": 1}));
    world.evict("n0");
    assert_eq!(world.next(Intent::Create), ["n0"]);
    world.spec(json!({"updateStrategy": {"type": "OnDelete"}}));
    assert!(world.next(Intent::Create).is_empty());
}

#[test]
fn a_successor_that_keeps_failing_holds_its_place() {
    let mut world = World::rolling(2, json!({"maxSurge": 1}));
    world.image("broken");
    for _ in 0..3 {
        world.settle();
        world.finish(&world.pods_on("n1")[1].meta.name, "Failed");
    }
    assert_eq!((&*world.tags(), &*world.condition("Ready").reason), ("1 1+broken", "FailedPodBackoff"));
}

#[test]
fn surging_stops_at_the_partition() {
    let mut world = World::rolling(4, json!({"maxSurge": "100%", "partition": 2}));
    world.roll_out("2");
    assert_eq!(world.tags(), "1 1 2 2");
}
