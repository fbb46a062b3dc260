use refit_api::{Gate, WaitReason, keys};
use refit_cache::{Pod, Pvc, Revision};
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::fixture::{Set, World};

fn numbers(world: &World) -> Vec<i64> {
    let mut numbers: Vec<_> =
        world.cluster.views::<Revision>().iter().map(|revision| revision.number).collect();
    numbers.sort();
    numbers
}

#[test]
fn a_rollback_reuses_its_revision_as_the_newest() {
    let mut world = World::new(1, json!({}));
    let first = world.status().update_revision;
    for tag in ["2", "1"] {
        world.image(tag);
        world.settle();
    }
    assert_eq!((world.status().update_revision, numbers(&world)), (first, vec![2, 3]));
}

#[test]
fn history_beyond_the_limit_is_pruned_but_not_what_pods_use() {
    let mut world = World::new(2, json!({"revisionHistoryLimit": 1, "updateStrategy": {"partition": 2}}));
    for tag in ["2", "3", "4", "5"] {
        world.image(tag);
        world.settle();
    }
    assert_eq!(numbers(&world), [1, 4, 5]);
}

#[test]
fn spelling_out_defaults_makes_no_revision() {
    let mut world = World::new(1, json!({}));
    world.spec(
        json!({"template": {"spec": {"dnsPolicy": "ClusterFirst", "volumes": [], "securityContext": {}}}}),
    );
    world.container("resources", json!({}));
    assert_eq!(world.plan().actions, []);
}

#[test]
fn a_taken_name_raises_the_collision_count() {
    let mut world = World::unsettled(1, json!({}));
    let wanted = world.plan().actions[0].subject.clone();
    world.cluster.insert::<Revision>(json!({"metadata": {"name": wanted}, "data": {"something": "else"}}));
    world.settle();
    assert_eq!((world.status().collision_count, world.is_ready()), (1, true));
    assert_ne!(world.status().update_revision, wanted);
}

#[test]
fn switching_to_short_hashes_restarts_nothing() {
    let mut world = World::new(1, json!({}));
    world.enable(Gate::CloneSetShortHash);
    assert_eq!(world.plan().actions, []);
    world.image("2");
    world.settle();
    assert_eq!(world.pods()[0].meta.labels.get(keys::REVISION), Some(&world.status().update_revision[4..]));
}

#[test]
fn a_pod_whose_revision_is_gone_is_recreated() {
    let mut world = World::new(1, json!({}));
    world.cluster.delete::<Revision>(&world.status().update_revision);
    world.image("2");
    assert_eq!(world.plan_for_pods().actions[0].intent, Intent::Recreate);
}

/// What OpenKruise 1.6 left in a cluster.
fn taken_over(list: &str) -> World {
    let mut world = World::default();
    for object in serde_json::from_str::<Value>(list).unwrap()["items"].as_array().unwrap().clone() {
        match object["kind"].as_str().unwrap() {
            "CloneSet" => world.cluster.insert::<Set>(object),
            "ControllerRevision" => world.cluster.insert::<Revision>(object),
            "Pod" => world.cluster.insert::<Pod>(object),
            _ => world.cluster.insert::<Pvc>(object),
        }
    }
    world
}

const AT_PARTITION: &str = include_str!("../../../../api/testdata/cloneset-at-partition.json");

#[test]
fn taking_over_a_set_at_its_partition_writes_only_status() {
    let mut world = taken_over(AT_PARTITION);
    let before = world.status();
    assert_eq!(world.plan().actions, []);
    world.reconcile();
    assert_eq!(
        (world.status().current_revision, world.status().update_revision),
        (before.current_revision, before.update_revision)
    );
    world.strategy(json!({"partition": 0}));
    assert_eq!(world.plan().actions[0].intent, Intent::UpdateInPlace);
}

#[test]
fn a_field_that_openkruise_left_out_of_its_revision_never_causes_a_rollout() {
    let mut world =
        taken_over(&AT_PARTITION.replacen(r#""dnsPolicy""#, r#""fromTheFuture":1,"dnsPolicy""#, 1));
    let (before, pods) = (world.status().update_revision, world.pods());
    world.reconcile();
    world.spec(json!({"minReadySeconds": 1}));
    world.reconcile();
    assert_eq!((world.status().update_revision, world.pods()), (before, pods));
}

#[test]
fn a_grace_period_that_openkruise_began_is_waited_out_and_then_applied() {
    let mut world = taken_over(include_str!("../../../../api/testdata/cloneset-in-grace-period.json"));
    world.cluster.now = refit_api::Time::parse("2026-12-25T05:16:00Z").unwrap();
    assert_eq!((world.plan().actions, world.waits_for()), (vec![], Some(WaitReason::GracePeriod)));
    world.cluster.wait(60);
    world.reconcile();
    let images: Vec<_> = world.pods().iter().map(|pod| pod.spec.containers[0].image.to_string()).collect();
    assert_eq!(images, ["localhost:5000/app:1", "localhost:5000/app:2"]);
}
