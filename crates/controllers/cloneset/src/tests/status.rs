use refit_runtime::Intent;
use serde_json::json;

use super::fixture::World;

#[test]
fn the_status_counts_pods_and_the_current_revision_moves_at_the_end() {
    let mut world = World::new(4, json!({"updateStrategy": {"partition": 1}}));
    let first = world.status().update_revision;
    world.image("2");
    world.settle();
    let status = world.status();
    assert_eq!((status.replicas, status.ready_replicas, status.available_replicas), (4, 4, 4));
    assert_eq!(
        (status.updated_replicas, status.updated_available_replicas, status.expected_updated_replicas),
        (3, 3, 3)
    );
    assert_eq!((status.current_revision, &*status.label_selector), (first, "app=web"));
    assert_eq!(world.condition("Ready").unwrap().reason, "PartitionReached");
    world.strategy(json!({"partition": 0}));
    world.settle();
    assert_eq!(world.status().current_revision, world.status().update_revision);
}

#[test]
fn the_first_status_of_a_new_generation_is_not_ready() {
    let mut world = World::new(2, json!({}));
    world.image("2");
    world.cluster.write_status(&world.plan());
    assert_eq!((world.status().observed_generation, world.is_ready()), (2, false));
}

#[test]
fn the_waiting_condition_names_the_pod_at_fault_and_the_next_in_line() {
    let mut world = World::new(2, json!({}));
    world.image("broken");
    world.settle();
    let waiting = world.condition("Waiting").unwrap();
    assert_eq!((&*waiting.status, &*waiting.reason), ("True", "PodNotReady"));
    assert!(world.names().iter().all(|name| waiting.message.contains(name)), "{}", waiting.message);
}

#[test]
fn a_failure_is_reported_for_as_long_as_it_lasts() {
    let mut world = World::new(1, json!({}));
    world.fail(Intent::Create, "web-bbbbb");
    world.reconcile();
    assert!(world.condition("FailedScale").unwrap().message.contains("over quota"));
    world.failures.clear();
    world.reconcile();
    assert_eq!(world.condition("FailedScale"), None);
}

#[test]
fn an_unreadable_spec_is_reported_and_its_pods_are_left() {
    let mut world = World::new(2, json!({}));
    world.spec(json!({"replicas": 0, "updateStrategy": {"maxUnavailable": "lots"}}));
    let plan = world.plan();
    assert_eq!((plan.actions.len(), plan.events[0].reason), (0, "InvalidSpec"));
    assert!(plan.events[0].text.contains("spec.updateStrategy.maxUnavailable"));
    world.cluster.write_status(&plan);
    assert_eq!(world.condition("Stalled").unwrap().reason, "InvalidSpec");
    world.spec(json!({"updateStrategy": {"maxUnavailable": 1}}));
    world.settle();
    assert_eq!(world.condition("Stalled"), None);
}

fn progress_after(world: &mut World, seconds: i64) -> String {
    world.cluster.wait(seconds);
    world.settle();
    world.condition("Progressing").unwrap().reason
}

#[test]
fn the_deadline_runs_from_the_new_revision_and_is_cleared_by_the_next() {
    let mut world = World::new(2, json!({"progressDeadlineSeconds": 60}));
    assert_eq!(progress_after(&mut world, 1000), "CloneSetAvailable");
    world.image("broken");
    assert_eq!(progress_after(&mut world, 0), "CloneSetUpdated");
    assert_eq!(progress_after(&mut world, 60), "CloneSetUpdated");
    assert_eq!(world.condition("Stalled"), None);
    assert_eq!(progress_after(&mut world, 1), "ProgressDeadlineExceeded");
    assert!(world.condition("Stalled").unwrap().message.contains("60 seconds: not ready: web-"));
    world.image("missing");
    assert_eq!(progress_after(&mut world, 0), "CloneSetUpdated");
    assert_eq!(world.condition("Stalled"), None);
}

#[test]
fn steady_progress_extends_the_deadline() {
    let mut world = World::new(5, json!({"progressDeadlineSeconds": 60, "minReadySeconds": 50}));
    progress_after(&mut world, 50);
    world.image("2");
    for _ in 0..5 {
        assert_eq!(progress_after(&mut world, 50), "CloneSetUpdated");
    }
    assert_eq!(progress_after(&mut world, 50), "CloneSetAvailable");
}

#[test]
fn the_deadline_does_not_run_while_paused_at_the_partition_or_after_the_rollout() {
    let mut world = World::new(2, json!({"progressDeadlineSeconds": 60}));
    world.make_unready(&world.names()[0]);
    progress_after(&mut world, 0);
    assert_eq!(progress_after(&mut world, 1000), "CloneSetAvailable");
    world.strategy(json!({"paused": true, "partition": 1}));
    world.image("2");
    assert_eq!(progress_after(&mut world, 1000), "CloneSetPaused");
    world.strategy(json!({"paused": false}));
    assert_eq!(progress_after(&mut world, 1000), "ProgressPartitionAvailable");
    assert_eq!(progress_after(&mut world, 1000), "ProgressPartitionAvailable");
}
