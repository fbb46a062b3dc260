//! Nodes that fail before or after their update.

use refit_cache::Node;
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::fixture::World;
use crate::controller::is_affected;

fn strategies() -> [Value; 3] {
    [json!({}), json!({"rollingUpdateType": "InPlaceIfPossible"}), json!({"maxSurge": 1})]
}

/// Three nodes with available pods, and `minReadySeconds: 10`.
fn slow(rolling: Value) -> World {
    let mut world =
        World::new(3, json!({"minReadySeconds": 10, "updateStrategy": {"rollingUpdate": rolling}}));
    wait(&mut world);
    world
}

fn wait(world: &mut World) {
    world.cluster.wait(10);
    world.settle();
}

#[test]
fn a_node_that_fails_after_its_update_stops_the_rollout_until_it_is_gone() {
    for rolling in strategies() {
        let mut world = slow(rolling.clone());
        world.roll_out("2");
        world.fail_node("n2");
        (0..3).for_each(|_| wait(&mut world));
        assert_eq!(
            (&*world.tags(), &*world.condition("Ready").reason),
            ("1 1 2", "NodeNotReady"),
            "{rolling}"
        );
        assert!(world.condition("Ready").message.contains("node n2"));

        world.cluster.delete::<Node>("n2");
        (0..3).for_each(|_| wait(&mut world));
        assert_eq!((&*world.tags(), &*world.condition("Ready").reason), ("2 2", "RolloutComplete"));
    }
}

#[test]
fn it_does_so_while_its_pod_still_looks_ready_and_when_its_pod_has_failed() {
    let mut world = slow(json!({}));
    world.roll_out("2");
    let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": world.cluster.now});
    world.cluster.patch::<Node>("n2", json!({"status": {"conditions": [ready]}}));
    wait(&mut world);
    assert_eq!(world.tags(), "1 1 2");

    world.fail_node("n2");
    world.finish(&world.on("n2"), "Failed");
    wait(&mut world);
    assert_eq!(world.tags(), "1 1 2");
}

#[test]
fn a_broken_pod_on_a_node_that_has_been_tainted_since_keeps_its_place() {
    let mut world = slow(json!({}));
    world.roll_out("broken");
    world.taint("n2", "node.kubernetes.io/network-unavailable:NoSchedule");
    wait(&mut world);
    assert_eq!((&*world.tags(), &*world.condition("Ready").reason), ("1 1 broken", "PodNotReady"));
}

#[test]
fn a_node_that_was_down_before_is_passed() {
    for rolling in strategies() {
        let mut world = slow(rolling);
        world.fail_node("n2");
        for (tag, expected) in [("2", "2 2 1"), ("1", "1 1 1")] {
            world.image(tag);
            (0..4).for_each(|_| wait(&mut world));
            assert_eq!((&*world.tags(), &*world.condition("Ready").reason), (expected, "RolloutComplete"));
        }
    }
}

#[test]
fn a_fix_passes_the_node_that_the_bad_revision_took_down() {
    let mut world = slow(json!({}));
    world.roll_out("2");
    world.fail_node("n2");
    world.image("3");
    (0..3).for_each(|_| wait(&mut world));
    assert_eq!(world.tags(), "3 3 2");
}

#[test]
fn with_surge_a_pod_that_breaks_after_its_predecessor_has_gone_keeps_its_place() {
    let mut world = slow(json!({"maxSurge": 1}));
    world.roll_out("2");
    wait(&mut world);
    assert_eq!(world.tags(), "1 1+2 2");
    world.make_unready(&world.on("n2"));
    wait(&mut world);
    assert_eq!((&*world.tags(), world.next(Intent::Create)), ("1 2 2", vec![]));
}

#[test]
fn after_a_rollout_the_status_stays_complete_while_nine_in_ten_nodes_are_up() {
    let mut world = World::new(10, json!({}));
    for (node, reason) in [("n0", "RolloutComplete"), ("n1", "NodeNotReady")] {
        world.fail_node(node);
        world.settle();
        assert_eq!(world.condition("Ready").reason, reason);
    }
}

#[test]
fn a_node_that_fails_wakes_the_set() {
    let mut world = World::new(1, json!({"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}));
    let spec = world.cluster.view::<super::fixture::Set>("web").unwrap().spec.clone().unwrap();
    let before = world.cluster.view::<Node>("n0");
    world.fail_node("n0");
    assert!(is_affected(&spec, before.as_deref(), world.cluster.view::<Node>("n0").as_deref()));
}
