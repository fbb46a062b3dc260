//! Counters and conditions.

use refit_cache::Revision;
use refit_runtime::Intent;
use serde_json::json;

use super::fixture::World;

#[test]
fn a_settled_set_is_ready_and_plans_nothing() {
    let mut world = World::new(3, json!({}));
    assert_eq!((world.counters(), &*world.condition("Ready").status), ([3, 3, 3, 3, 3, 0], "True"));
    let plan = world.plan();
    assert_eq!((plan.actions.len(), plan.status, plan.look_again), (0, None, None));
}

#[test]
fn the_status_is_due_again_when_young_pods_become_available() {
    let mut world = World::new(2, json!({"minReadySeconds": 30}));
    assert_eq!((world.counters(), world.status().number_unavailable), ([2, 2, 2, 0, 2, 0], 2));
    assert_eq!(world.plan().look_again, Some(world.cluster.now.plus_seconds(30)));
}

#[test]
fn a_terminating_pod_still_counts() {
    let mut world = World::new(1, json!({}));
    world.evict("n0");
    world.reconcile();
    assert_eq!((world.counters(), &*world.condition("Ready").status), ([1, 1, 1, 1, 1, 0], "False"));
}

#[test]
fn a_stalled_rollout_names_the_node_and_the_cause() {
    let mut world = World::new(2, json!({}));
    world.roll_out("missing");
    let expected = format!(
        "an image cannot be pulled for {} (node n1: web:missing); maxUnavailable is used up; next in line: {} (node n0)",
        world.on("n1"),
        world.on("n0"),
    );
    let waiting = world.condition("Waiting");
    assert_eq!((&*waiting.reason, waiting.message), ("ImagePull", expected));
}

#[test]
fn a_refused_creation_leaves_a_current_status_with_the_cause() {
    let mut world = World::unsettled(2, json!({"minReadySeconds": 1}));
    world.fail(Intent::Create, "web-bbbbb");
    let plan = world.plan();
    world.cluster.write_status(&plan);
    assert_eq!((world.counters(), world.status().observed_generation), ([2, 0, 0, 0, 0, 0], 2));
    assert_eq!(world.condition("FailedScale").message, "web-bbbbb: over quota");
}

#[test]
fn a_refused_replacement_is_a_failed_update_and_a_failed_delete() {
    let mut world = World::new(1, json!({}));
    world.image("2");
    world.fail(Intent::Recreate, &world.on("n0"));
    let plan = world.plan();
    world.cluster.write_status(&plan);
    assert_eq!((&*world.condition("FailedUpdate").status, plan.events[0].reason), ("True", "FailedDelete"));
}

#[test]
fn a_spec_that_cannot_be_read_costs_no_pod() {
    let faults = [
        (json!({"template": {"spec": {"tolerations": "all"}}}), "spec.template.spec.tolerations"),
        (json!({"selector": {"matchLabels": null}}), "spec.selector"),
    ];
    for (patch, path) in faults {
        let mut world = World::new(2, json!({}));
        world.spec(patch);
        world.settle();
        let ready = world.condition("Ready");
        assert!(ready.reason == "InvalidSpec" && ready.message.contains(path), "{ready:?}");
        assert_eq!(world.tags(), "1 1");
    }
}

#[test]
fn a_taken_revision_name_raises_the_sets_own_collision_count() {
    let name = format!("web-{}", World::new(1, json!({})).status().update_revision);
    let mut world = World::unsettled(1, json!({}));
    world.cluster.insert::<Revision>(json!({"metadata": {"name": name}, "revision": 1}));
    world.settle();
    assert_eq!((world.status().collision_count, &*world.tags()), (1, "1"));
}
