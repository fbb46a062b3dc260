//! The preDelete hook.

use refit_cache::pod::LifecycleState;
use serde_json::{Value, json};

use super::fixture::World;

fn hooked(nodes: usize, rolling: Value) -> World {
    let spec = json!({
        "lifecycle": {"preDelete": {"labelsHandler": {"hold": "true"}}},
        "template": {"metadata": {"labels": {"hold": "true"}}},
        "updateStrategy": {"rollingUpdate": rolling},
    });
    World::new(nodes, spec)
}

fn held(world: &World) -> Vec<String> {
    let pods = world.pods().into_iter().filter(|pod| pod.state == Some(LifecycleState::PreparingDelete));
    pods.map(|pod| pod.node.as_deref().unwrap().to_owned()).collect()
}

fn release(world: &mut World, node: &str) {
    world.patch_pod(node, json!({"metadata": {"labels": {"hold": null}}}));
    world.settle();
}

#[test]
fn a_rollout_waits_at_each_node_until_the_hook_lets_go() {
    let mut world = hooked(3, json!({}));
    world.roll_out("2");
    assert_eq!((&*world.tags(), world.counters()), ("1 1 1", [3, 3, 3, 3, 0, 0]));
    let message = world.condition("Waiting").message;
    assert!(message.starts_with(&format!("the preDelete hook holds {} (node n2: hold)", world.on("n2"))));
    assert_eq!(held(&world), ["n2"]);
    release(&mut world, "n2");
    assert_eq!((&*world.tags(), held(&world)), ("1 1 2", vec!["n1".into()]));
}

#[test]
fn the_mark_outlasts_a_rollback_and_a_pause() {
    let mut world = hooked(2, json!({}));
    let marked = world.on("n1");
    world.roll_out("2");
    world.strategy(json!({"paused": true}));
    world.roll_out("1");
    assert_eq!(held(&world), ["n1"]);
    release(&mut world, "n1");
    assert!(world.tags() == "1 1" && world.on("n1") != marked);
}

#[test]
fn a_node_that_stops_being_eligible_passes_the_hook_and_the_mark_is_final() {
    let mut world = hooked(2, json!({}));
    for taint in ["gpu:NoExecute", ""] {
        world.taint("n0", taint);
        world.settle();
        assert_eq!((held(&world), &*world.condition("Ready").reason), (vec!["n0".into()], "PreDeleteHook"));
    }
    release(&mut world, "n0");
    assert_eq!((&*world.tags(), held(&world).len()), ("1 1", 0));
}

#[test]
fn failed_pods_and_duplicates_pass_the_hook_too() {
    let mut world = hooked(2, json!({}));
    world.finish(&world.on("n0"), "Failed");
    world.duplicate("n1", "z");
    world.settle();
    assert_eq!((&*world.tags(), held(&world)), ("1 1+1", vec!["n0".into(), "n1".into()]));
}

#[test]
fn a_finalizer_holds_too_and_can_take_the_pod_out_of_service() {
    let spec = json!({
        "lifecycle": {"preDelete": {"finalizersHandler": ["example.com/drain"], "markPodNotReady": true}},
        "template": {"metadata": {"finalizers": ["example.com/drain"]}},
    });
    let mut world = World::new(1, spec);
    world.roll_out("2");
    let pod = &world.pods()[0];
    assert_eq!((pod.meta.terminating, pod.is_ready(), pod.kruise_ready), (false, false, Some(false)));
    world.patch_pod("n0", json!({"metadata": {"finalizers": null}}));
    world.settle();
    assert_eq!(world.tags(), "2");
}

#[test]
fn a_held_pod_keeps_its_place_in_max_surge() {
    let mut world = hooked(3, json!({"maxSurge": 1}));
    world.roll_out("2");
    assert_eq!((&*world.tags(), held(&world)), ("1 1 1+2", vec!["n2".into()]));
    release(&mut world, "n2");
    assert_eq!(world.tags(), "1 1+2 2");
}

#[test]
fn an_in_place_update_does_not_call_the_hook() {
    let mut world = hooked(2, json!({"rollingUpdateType": "InPlaceIfPossible"}));
    world.roll_out("2");
    assert_eq!((&*world.tags(), held(&world).len()), ("2 2", 0));
}
