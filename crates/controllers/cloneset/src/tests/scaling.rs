use refit_api::{WaitReason, keys};
use refit_cache::Pod;
use refit_runtime::{Intent, Plan};
use serde_json::{Value, json};

use super::fixture::{Set, World, subjects};

#[test]
fn a_new_pod_has_its_labels_both_gates_and_fields_unknown_to_refit() {
    let mut world = World::unsettled(1, json!({"template": {"spec": {"fromTheFuture": {"level": 9}}}}));
    world.reconcile();
    let name = &world.names()[0];
    let (pod, revision) = (world.cluster.json::<Pod>(name), world.status().update_revision);
    let labels = json!({
        "app": "web",
        keys::INSTANCE_ID: name[4..],
        keys::REVISION: revision,
        keys::TEMPLATE_HASH: revision[4..],
        keys::LIFECYCLE_STATE: "PreparingNormal",
    });
    assert_eq!(pod["metadata"]["labels"], labels);
    assert_eq!(pod["spec"]["fromTheFuture"], json!({"level": 9}));
    assert_eq!(pod["spec"]["readinessGates"].as_array().unwrap().len(), 2);
}

#[test]
fn the_first_write_to_a_new_pod_opens_no_gate_when_it_is_stored_late() {
    let mut world = World::unsettled(1, json!({}));
    world.reconcile();
    let name = world.names().remove(0);
    world.cluster.patch::<Pod>(&name, json!({"spec": {"nodeName": "a-1"}}));
    let late = world.plan();
    assert_eq!(subjects(&late, Intent::Maintain), [name.as_str()]);
    world.reconcile();
    let held = json!([{"type": "KruisePodReady", "status": "False"}]);
    world.cluster.patch::<Pod>(&name, json!({"status": {"conditions": held}}));

    world.cluster.run(&late.actions[0], usize::MAX);

    assert_eq!(world.cluster.json::<Pod>(&name)["status"]["conditions"], held);
}

#[test]
fn a_huge_replica_count_makes_a_bounded_plan() {
    assert_eq!(World::unsettled(1_000_000, json!({})).plan_for_pods().actions.len(), Plan::MAX_ACTIONS);
}

#[test]
fn a_huge_template_makes_a_plan_of_few_pods() {
    let spec = json!({"template": {"spec": {"novelty": "x".repeat(1_000_000)}}});
    assert_eq!(World::unsettled(1000, spec).plan_for_pods().actions.len(), 4);
}

#[test]
fn the_scale_limit_counts_unavailable_pods() {
    let mut world = World::new(5, json!({}));
    world.make_unready(&world.names()[0]);
    world.spec(json!({"replicas": 20, "scaleStrategy": {"maxUnavailable": "15%"}}));
    let plan = world.plan();
    assert_eq!((subjects(&plan, Intent::Create).len(), plan.events[0].reason), (2, "ScaleUpLimited"));
}

#[test]
fn a_finished_pod_is_replaced_and_left() {
    let mut world = World::new(1, json!({}));
    let failed = world.names().remove(0);
    world.cluster.patch::<Pod>(&failed, json!({"status": {"phase": "Failed"}}));
    world.settle();
    assert_eq!((world.pods().len(), world.cluster.views::<Pod>().len()), (1, 2));
}

#[test]
fn a_pod_that_stops_matching_is_released_and_never_taken_back() {
    let mut world = World::new(1, json!({}));
    let stray = world.names().remove(0);
    world.label(&stray, "app", Some("debug"));
    world.settle();
    world.label(&stray, "app", Some("web"));
    world.settle();
    assert_eq!((world.pod(&stray).meta.controller(), world.pods().len()), (None, 2));
}

#[test]
fn a_terminating_set_changes_nothing() {
    let mut world = World::new(2, json!({}));
    world.cluster.patch::<Set>(
        "web",
        json!({"metadata": {"deletionTimestamp": world.cluster.now}, "spec": {"replicas": 5}}),
    );
    world.image("2");
    assert_eq!(world.plan().actions, []);
}

/// The order in which the pods go, by position, when each has had its patch.
fn deletion_order(spec: Value, patches: &[Value]) -> Vec<usize> {
    let mut world = World::new(patches.len() as u32, spec);
    let names = world.names();
    for (at, (name, patch)) in names.iter().zip(patches).enumerate() {
        world.cluster.patch::<Pod>(name, json!({"spec": {"nodeName": format!("own-{at}")}}));
        world.cluster.patch::<Pod>(name, patch.clone());
    }
    world.spec(json!({"replicas": 0}));
    let deleted = subjects(&world.plan(), Intent::Delete);
    deleted.iter().filter_map(|deleted| names.iter().position(|name| name == deleted)).collect()
}

#[test]
fn scaling_down_gives_up_the_least_valuable_pods_first() {
    let ready = |status, since| json!({"status": {"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": since}]}});
    let cost = |cost| json!({"metadata": {"annotations": {keys::DELETION_COST: cost}}});
    let patches = [
        cost("5"),
        json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}}),
        json!({}),
        json!({"status": {"containerStatuses": [{"name": "app", "restartCount": 3}]}}),
        ready("True", "2040-01-01T00:00:00Z"),
        cost("-5"),
        ready("False", "2020-01-01T00:00:00Z"),
        json!({"status": {"phase": "Unknown"}}),
        json!({"status": {"phase": "Pending"}}),
        json!({"spec": {"nodeName": null}, "status": null}),
    ];
    assert_eq!(deletion_order(json!({}), &patches), [9, 8, 7, 6, 5, 4, 3, 2, 1, 0]);
}

#[test]
fn scaling_down_thins_out_crowded_nodes_or_zones_first() {
    let on = |node| json!({"spec": {"nodeName": node}});
    let nodes = ["a-1", "a-2", "a-3", "b-1", "b-1"].map(on);
    assert_eq!(deletion_order(json!({}), &nodes)[0], 3);
    let by_zone = json!({"template": {"spec": {"topologySpreadConstraints": [{"topologyKey": "zone"}]}}});
    assert_eq!(deletion_order(by_zone, &nodes)[0], 0);
}

#[test]
fn lowering_replicas_never_waits_for_min_ready_seconds() {
    let mut world = World::new(10, json!({"minReadySeconds": 600}));
    world.spec(json!({"replicas": 4}));
    assert_eq!(subjects(&world.plan(), Intent::Delete).len(), 6);
}

#[test]
fn pods_to_delete_chooses_the_pod_and_is_then_emptied() {
    let mut world = World::new(3, json!({}));
    let names = world.names();
    world.spec(json!({"replicas": 2, "scaleStrategy": {"podsToDelete": [names[1]]}}));
    world.settle();
    assert_eq!(world.names(), [&*names[0], &*names[2]]);
    assert_eq!(world.cluster.json::<Set>("web")["spec"]["scaleStrategy"], json!({}));
}

#[test]
fn marked_pods_are_replaced_within_max_unavailable() {
    let mut world = World::new(4, json!({}));
    let names = world.names();
    names[..3].iter().for_each(|name| world.mark(name));
    assert_eq!(subjects(&world.plan(), Intent::Delete), names[..1]);
    world.make_unready(&names[2]);
    assert_eq!(subjects(&world.plan(), Intent::Delete), names[2..3]);
    world.settle();
    assert_eq!(world.names().iter().filter(|name| names.contains(name)).collect::<Vec<_>>(), [&names[3]]);
}

#[test]
fn with_surge_a_marked_pod_goes_only_after_its_replacement_is_ready() {
    let mut world = World::new(3, json!({"updateStrategy": {"maxUnavailable": 0, "maxSurge": 1}}));
    let marked = world.names().remove(0);
    world.mark(&marked);
    world.reconcile();
    assert_eq!(world.pods().len(), 4);
    assert!(world.plan().waits.iter().any(|wait| wait.reason == WaitReason::MaxUnavailable));
    world.settle();
    assert!(world.pods().len() == 3 && !world.names().contains(&marked));
}

#[test]
fn a_blocked_scale_up_does_not_block_deletions() {
    let mut world = World::new(3, json!({}));
    let broken = world.names().remove(0);
    world.make_unready(&broken);
    world.mark(&broken);
    world.spec(json!({"replicas": 5}));
    world.fail(Intent::Create, "web-bbbbb");
    assert_eq!(subjects(&world.plan(), Intent::Delete), [broken]);
}

#[test]
fn the_replacement_of_a_marked_old_pod_is_not_updated_in_its_stead() {
    let mut world = World::new(2, json!({"scaleStrategy": {"maxUnavailable": 1}}));
    world.strategy(json!({"type": "ReCreate", "maxSurge": 1, "maxUnavailable": 0, "partition": 1}));
    world.image("2");
    let names = world.names();
    world.cluster.remove::<Pod>(&names[0]);
    world.mark(&names[1]);
    world.settle();
    assert_eq!(world.tags(), ["1", "2"]);
}
