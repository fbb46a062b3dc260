//! Updates that keep the pod.

use refit_api::{Gate, keys};
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::fixture::{World, event_reasons};

fn in_place(nodes: usize) -> World {
    World::rolling(nodes, json!({"rollingUpdateType": "InPlaceIfPossible"}))
}

#[test]
fn an_image_changes_in_place_one_node_at_a_time_with_no_lifecycle_state() {
    let mut world = in_place(3);
    let names = world.names();
    world.image("2");
    world.reconcile();
    assert_eq!((&*world.tags(), world.counters()), ("1 1 2", [3, 3, 2, 2, 1, 0]));
    world.settle();
    assert_eq!((&*world.tags(), world.names()), ("2 2 2", names));

    let (metadata, hash) = (&world.json_on("n0")["metadata"], world.status().update_revision);
    assert_eq!(metadata["labels"], json!({"app": "web", keys::REVISION: hash}));
    let state: Value =
        serde_json::from_str(metadata["annotations"][keys::UPDATE_STATE].as_str().unwrap()).unwrap();
    assert_eq!(state["revision"], hash);
}

#[test]
fn pods_without_the_gate_are_recreated_once() {
    let mut world = World::new(1, json!({}));
    world.strategy(json!({"rollingUpdateType": "InPlaceIfPossible"}));
    assert_eq!(world.plan().actions, []);
    world.image("2");
    assert_eq!(world.next(Intent::Recreate), ["n0"]);
    world.settle();
    world.image("3");
    assert_eq!(world.next(Intent::UpdateInPlace), ["n0"]);
}

#[test]
fn any_other_change_recreates_the_pod_and_says_why() {
    let mut world = in_place(1);
    world.container("args", json!(["-v"]));
    assert_eq!(world.next(Intent::Recreate), ["n0"]);
    let plan = world.plan();
    assert_eq!(event_reasons(&plan), ["SuccessfulDelete", "SuccessfulUpdatePodReCreate"]);
    assert!(plan.actions[0].events[1].text.contains("args cannot change in place"));
}

#[test]
fn an_update_that_has_begun_finishes_while_paused() {
    let mut world = in_place(2);
    world.image("2");
    world.reconcile();
    world.strategy(json!({"paused": true}));
    world.settle();
    assert_eq!((&*world.tags(), world.counters()), ("1 2", [2, 2, 2, 2, 1, 0]));
}

#[test]
fn a_stuck_update_is_superseded_on_the_same_node() {
    let mut world = in_place(3);
    for tag in ["missing", "broken"] {
        world.roll_out(tag);
        assert_eq!(world.tags(), format!("1 1 {tag}"));
    }
    world.roll_out("1");
    assert_eq!(world.counters(), [3, 3, 3, 3, 3, 0]);
}

#[test]
fn burst_replicas_caps_in_place_updates() {
    let mut world = in_place(3);
    world.spec(json!({"burstReplicas": 2}));
    world.strategy(json!({"maxUnavailable": 3}));
    world.image("2");
    assert_eq!(world.next(Intent::UpdateInPlace), ["n2", "n1"]);
}

#[test]
fn a_resize_keeps_the_pod_unless_its_node_finds_it_infeasible() {
    let mut world = in_place(2);
    world.gates = world.gates.with(Gate::InPlaceWorkloadVerticalScaling, true);
    let mut resize = |cpu: &str| {
        world.container("resources", json!({"requests": {"cpu": cpu}}));
        world.settle();
        assert_eq!(world.counters(), [2, 2, 2, 2, 2, 0]);
        world.on("n0")
    };
    let first = resize("1");
    assert_eq!(resize("2"), first);
    assert_ne!(resize("200"), first);
}
