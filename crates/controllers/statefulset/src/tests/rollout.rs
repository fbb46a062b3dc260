use refit_api::{Gate, WaitReason};
use refit_cache::Revision;
use refit_runtime::Intent;

use super::fixture::*;

const CANARY_FIRST: &str = "unorderedUpdate: {priorityStrategy: {weightPriority: [
    {weight: 50, matchSelector: {matchLabels: {tier: canary}}}]}}";

#[test]
fn a_percentage_rounds_down_and_each_pod_that_returns_frees_a_place() {
    let mut world = World::new(14, &[&rolling("maxUnavailable: 25%")]);
    world.image("2");
    assert_eq!(world.planned(Intent::Recreate), [13, 12, 11]);
    world.settle_pod(12);
    assert_eq!(world.ordinals(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12]);

    let mut world = World::new(3, &[&rolling("maxUnavailable: 25%")]);
    world.image("2");
    assert_eq!(world.planned(Intent::Recreate), [2]);
}

#[test]
fn the_partition_counts_pods_and_a_lost_one_returns_as_it_was() {
    let mut world = World::unsettled(4, &["ordinals: {start: 2}, reserveOrdinals: [0, '3-4', 7]"]);
    world.enable(Gate::StatefulSetStartOrdinal);
    world.settle();
    world.spec(&rolling("partition: 3"));
    world.image("2");
    world.settle();
    world.lose(6);
    world.settle();
    assert_eq!(world.tags(), "1 1 1 2");
    assert_eq!(world.condition("Ready").unwrap().reason, "PartitionReached");
    world.spec(&rolling("partition: 4"));
    assert!(world.plan().actions.is_empty());
}

#[test]
fn a_pod_that_is_down_takes_a_place_but_is_updated_for_free() {
    for (budget, expected) in [(2, vec![5, 1]), (1, vec![1])] {
        let mut world = World::new(6, &[&rolling(&format!("maxUnavailable: {budget}"))]);
        world.probe(1, false);
        world.image("2");
        assert_eq!(world.planned(Intent::Recreate), expected);
    }
}

#[test]
fn pods_that_serve_but_are_too_young_to_count_are_not_free() {
    let mut world = World::new(4, &["minReadySeconds: 30"]);
    world.image("2");
    assert_eq!(world.planned(Intent::Recreate), [3]);
}

#[test]
fn reverting_a_bad_template_repairs_the_pods_that_it_broke() {
    for management in [ORDERED, ""] {
        for strategy in ["", "maxUnavailable: 2", "podUpdatePolicy: InPlaceIfPossible, maxUnavailable: 2"] {
            let mut world = World::new(5, &[management, &rolling(strategy)]);
            world.image("broken");
            world.settle();
            world.lose(1);
            world.settle();
            assert!(world.tags().contains("broken") && !world.is_ready());
            world.image("1");
            world.settle();
            assert_eq!(world.tags(), "1 1 1 1 1", "{management} {strategy}");
            assert!(world.is_ready());
        }
    }
}

#[test]
fn a_revert_repairs_a_broken_canary_behind_the_partition() {
    for strategy in ["partition: 2, unorderedUpdate: {}", "partition: 2"] {
        let mut world = World::new(3, &[&rolling(strategy)]);
        world.image("broken");
        world.settle();
        world.spec(&rolling("partition: 3"));
        world.image("1");
        world.settle();
        assert_eq!(world.tags(), "1 1 1");
    }
}

#[test]
fn a_stuck_pod_takes_one_place_and_the_rest_roll_on() {
    let mut world = World::new(4, &[&rolling("maxUnavailable: 2")]);
    world.cluster.patch::<refit_cache::Pod>("web-3", yaml("metadata: {finalizers: [example.com/stuck]}"));
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), "2 2 2");
    assert_eq!(world.condition("Ready").unwrap().message, "still terminating: web-3");
}

#[test]
fn ordered_ready_takes_a_batch_together_and_brings_it_back_in_order() {
    let mut world = World::new(4, &[ORDERED, &rolling("maxUnavailable: 2")]);
    world.image("2");
    assert_eq!(world.planned(Intent::Recreate), [3, 2]);
    world.reconcile();
    world.cluster.step();
    assert_eq!(world.planned(Intent::Create), [2]);
    world.settle_pod(2);
    assert_eq!(world.tags(), "1 1 2 2");
}

#[test]
fn ordered_ready_scales_before_it_updates() {
    let mut world = World::new(3, &[ORDERED]);
    world.spec("replicas: 2");
    world.image("2");
    assert_eq!((world.planned(Intent::Delete), world.planned(Intent::Recreate)), (vec![2], vec![]));
}

#[test]
fn an_unordered_update_goes_by_priority_and_counts_updated_pods_first() {
    let canaries = |spec: &[&str]| {
        let mut world = World::new(5, spec);
        world.label(0, "tier", Some("canary"));
        world.label(3, "tier", Some("canary"));
        world.image("2");
        world
    };
    let unordered = rolling(&format!("partition: 3, maxUnavailable: 5, {CANARY_FIRST}"));
    let mut world = canaries(&[&unordered]);
    assert_eq!(world.planned(Intent::Recreate), [3, 0]);
    world.settle();
    world.lose(4);
    world.settle();
    assert_eq!(world.tags(), "2 1 1 2 1");

    let mut world = canaries(&[&rolling("partition: 4")]);
    world.settle();
    world.spec(&unordered);
    assert_eq!(world.planned(Intent::Recreate), [3]);
}

#[test]
fn an_in_place_update_keeps_the_pod_and_needs_no_gate_in_the_template() {
    let mut world = World::new(2, &[&rolling("podUpdatePolicy: InPlaceIfPossible")]);
    let before = world.pod(1);
    assert!(before.spec.has_in_place_gate);
    world.image("2");
    world.reconcile();
    assert!(!world.pod(1).is_ready() && world.pod(0).is_ready());
    world.settle();
    assert_eq!((&*world.tags(), &world.pod(1).meta.uid), ("2 2", &before.meta.uid));

    world.spec("template: {spec: {hostNetwork: true}}");
    world.settle();
    assert_ne!(world.pod(1).meta.uid, before.meta.uid);
}

#[test]
fn in_place_only_never_deletes_and_says_why_it_waits() {
    let mut world = World::new(2, &[&rolling("podUpdatePolicy: InPlaceOnly")]);
    let before = world.pod(1);
    world.spec("template: {spec: {hostNetwork: true}}");
    world.settle();
    assert_eq!(world.pod(1), before);
    assert_eq!(world.condition("Ready").unwrap().reason, "InPlaceNotPossible");
}

#[test]
fn a_new_claim_template_rolls_the_pods_within_the_budget() {
    let mut world = World::new(5, &[&rolling("maxUnavailable: 2, podUpdatePolicy: InPlaceIfPossible")]);
    world.spec(DATA);
    assert_eq!(world.planned(Intent::Recreate), [4, 3]);
    world.settle();
    assert!(world.is_ready() && (0..5).all(|ordinal| world.pod(ordinal).claims.len() == 1));
}

#[test]
fn specified_deletions_go_from_the_top_on_the_budget_and_ignore_the_partition() {
    let mut world = World::new(5, &[&rolling("maxUnavailable: 2, partition: 5")]);
    [1, 3, 4].into_iter().for_each(|ordinal| world.mark(ordinal));
    world.probe(1, false);
    assert_eq!(world.planned(Intent::Delete), [4, 1]);
    world.settle();
    assert!(world.is_ready());
}

#[test]
fn a_pause_stops_updates_and_specified_deletions_but_not_replacement() {
    let mut world = World::new(3, &[&rolling("paused: true")]);
    world.image("2");
    world.mark(2);
    world.settle();
    assert_eq!((&*world.tags(), &*world.condition("Ready").unwrap().reason), ("1 1 1", "Paused"));
    assert_eq!(world.plan().events[0].reason, "SpecifiedDeleteIgnored");
    world.lose(0);
    assert_eq!(world.planned(Intent::Create), [0]);
    world.settle();
    assert_eq!(world.tags(), "1 1 1");
}

#[test]
fn on_delete_updates_only_lost_pods_and_never_advances_the_current_revision() {
    let mut world = World::new(2, &["updateStrategy: {type: OnDelete}"]);
    let first = world.status().current_revision;
    world.image("2");
    world.lose(0);
    world.settle();
    assert!(world.tags() == "2 1" && world.waits_for(WaitReason::OnDelete));
    world.lose(1);
    world.settle();
    assert_eq!((world.status().current_revision, world.is_ready()), (first, true));
}

#[test]
fn the_status_counts_pods_by_revision_and_availability() {
    let mut world = World::new(4, &[&rolling("minReadySeconds: 30, partition: 2")]);
    world.cluster.wait(30);
    world.image("2");
    world.settle();
    world.cluster.wait(10);
    let status = world.status();
    let overall =
        [status.replicas, status.ready_replicas, status.available_replicas, status.current_replicas];
    let updated = [status.updated_replicas, status.updated_ready_replicas, status.updated_available_replicas];
    assert_eq!((overall, updated, &*status.label_selector), ([4, 4, 3, 3], [1, 1, 0], "app=web"));
    assert_eq!(world.plan().look_again, Some(world.cluster.now.plus_seconds(20)));
    world.cluster.wait(20);
    assert_eq!(world.planned(Intent::Recreate), [2]);
}

#[test]
fn a_canary_does_not_become_current_when_the_old_pods_vanish() {
    let mut world = World::new(2, &[&rolling("partition: 1")]);
    world.image("2");
    world.settle();
    world.lose(0);
    world.cluster.write_status(&world.plan());
    world.spec("replicas: 0");
    world.settle();
    world.spec("replicas: 2");
    world.settle();
    assert_eq!(world.tags(), "1 2");
}

#[test]
fn history_is_pruned_to_its_limit() {
    let mut world = World::new(1, &["revisionHistoryLimit: 1"]);
    for tag in ["2", "3", "4"] {
        world.image(tag);
        world.settle();
    }
    assert_eq!(world.cluster.views::<Revision>().len(), 2);
    assert_eq!(world.status().current_revision, world.status().update_revision);
}
