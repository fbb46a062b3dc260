//! Rolling updates without surge.

use refit_api::Gate;
use refit_api::daemonset::CREATE_OUTSIDE_WINDOW;
use refit_cache::Revision;
use refit_runtime::Intent;
use serde_json::json;

use super::fixture::World;

fn with_canaries(nodes: usize, canaries: &[&str]) -> World {
    let mut world = World::rolling(nodes, json!({"selector": {"matchLabels": {"canary": "yes"}}}));
    canaries.iter().for_each(|node| world.label_node(node, "canary", Some("yes")));
    world
}

#[test]
fn the_budget_rounds_up_the_partition_down_and_the_highest_names_go_first() {
    let mut world = World::rolling(10, json!({"maxUnavailable": "25%", "partition": "35%"}));
    world.image("2");
    assert_eq!(world.next(Intent::Recreate), ["n9", "n8", "n7"]);
    world.settle();
    assert_eq!(world.tags(), "1 1 1 2 2 2 2 2 2 2");
    assert_eq!(world.status().updated_number_scheduled, 7);
}

#[test]
fn on_request_an_evicted_pod_returns_new_and_nothing_is_rolled_back() {
    let mut world = World::rolling(5, json!({"partition": 3}));
    world.annotate(CREATE_OUTSIDE_WINDOW, "Latest");
    world.roll_out("2");
    world.evict("n1");
    world.strategy(json!({"partition": 5}));
    world.settle();
    assert_eq!(world.tags(), "1 2 1 2 2");
}

#[test]
fn the_selector_limits_the_rollout_to_canaries() {
    let mut world = with_canaries(10, &["n1", "n4", "n7"]);
    world.strategy(json!({"partition": 8}));
    world.roll_out("2");
    assert_eq!(world.tags(), "1 1 1 1 2 1 1 2 1 1");
    world.strategy(json!({"partition": 0}));
    world.settle();
    assert_eq!(world.tags(), "1 2 1 1 2 1 1 2 1 1");
}

#[test]
fn unready_old_pods_are_replaced_at_once_and_use_up_the_budget() {
    let mut world = World::rolling(10, json!({"maxUnavailable": 2}));
    ["n0", "n3", "n5"].iter().for_each(|node| world.make_unready(&world.on(node)));
    world.image("2");
    assert_eq!(world.next(Intent::Recreate), ["n5", "n3", "n0"]);
}

#[test]
fn a_node_that_is_down_outside_the_window_uses_up_the_budget() {
    let mut world = World::rolling(3, json!({"partition": 1}));
    world.make_unready(&world.on("n0"));
    world.roll_out("2");
    assert_eq!(world.tags(), "1 1 1");
}

#[test]
fn one_bad_update_after_another_takes_down_no_further_node() {
    let mut world = World::new(4, json!({}));
    for attempt in 0..4 {
        world.container("args", json!([attempt.to_string()]));
        world.roll_out("broken");
        assert_eq!(world.tags(), "1 1 1 broken");
    }
    world.roll_out("2");
    assert_eq!(world.tags(), "2 2 2 2");
}

#[test]
fn young_pods_are_replaced_no_faster_than_available_ones() {
    let mut world = World::new(4, json!({"minReadySeconds": 30}));
    world.roll_out("2");
    assert_eq!(world.tags(), "1 1 1 2");
    world.roll_out("3");
    assert_eq!(world.tags(), "1 1 1 3");
    world.cluster.wait(30);
    world.settle();
    assert_eq!(world.tags(), "1 1 3 3");
}

#[test]
fn a_young_pod_keeps_an_available_one_from_being_replaced() {
    let mut world = World::new(3, json!({"minReadySeconds": 30}));
    world.cluster.wait(30);
    world.evict("n0");
    world.settle();
    world.image("2");
    assert_eq!(world.next(Intent::Recreate), ["n0"]);
}

#[test]
fn a_pause_or_on_delete_picks_no_pod_but_replaces_lost_ones() {
    let strategies = [
        (json!({"rollingUpdate": {"paused": true}}), "1 1 1", "Paused"),
        (json!({"type": "OnDelete"}), "1 2 1", "OnDelete"),
    ];
    for (strategy, tags, reason) in strategies {
        let mut world = World::new(3, json!({"updateStrategy": strategy}));
        world.roll_out("2");
        world.evict("n1");
        world.settle();
        assert_eq!((&*world.tags(), &*world.condition("Ready").reason), (tags, reason));
    }
}

#[test]
fn a_pod_that_could_not_be_replaced_stays_and_holds_nothing_up() {
    for rolling in [json!({"maxUnavailable": 1}), json!({"maxSurge": 1})] {
        let mut world = World::rolling(4, rolling);
        ["n2", "n3"].iter().for_each(|node| world.taint(node, "gpu:NoSchedule"));
        world.make_unready(&world.on("n3"));
        world.roll_out("2");
        assert_eq!(world.tags(), "2 2 1 1");
        assert_eq!(world.condition("Ready").reason, "RolloutComplete");
        assert_eq!(world.condition("Waiting").status, "False");
    }
}

#[test]
fn a_pod_on_an_ineligible_node_counts_toward_the_partition_unless_pruned() {
    for (prunes, expected) in [(false, "1 1 2 2"), (true, "1 1 1 2")] {
        let mut world = World::rolling(4, json!({"partition": 2}));
        world.gates = world.gates.with(Gate::DaemonSetPruneIneligibleNodes, prunes);
        world.taint("n0", "gpu:NoSchedule");
        world.roll_out("2");
        assert_eq!(world.tags(), expected);
    }
}

#[test]
fn a_node_that_is_losing_its_pod_does_not_widen_the_window() {
    let mut world = World::rolling(4, json!({"partition": 2, "maxUnavailable": 4}));
    world.taint("n0", "gpu:NoExecute");
    world.roll_out("2");
    assert_eq!(world.tags(), "- 1 1 2");
}

#[test]
fn nodes_outside_the_window_get_the_revision_that_most_have() {
    let mut world = with_canaries(4, &["n1", "n2"]);
    world.roll_out("2");
    world.label_node("n2", "canary", None);
    world.roll_out("3");
    world.add_node("n4");
    world.evict("n1");
    world.settle();
    assert_eq!(world.tags(), "1 3 2 1 1");
}

#[test]
fn a_partition_or_a_pause_contains_a_new_template() {
    for (rolling, expected) in [(json!({"partition": 2}), "1 1 2"), (json!({"paused": true}), "1 1 1")] {
        let mut world = World::rolling(3, rolling);
        world.roll_out("2");
        world.evict("n0");
        world.settle();
        assert_eq!(world.tags(), expected);
    }
}

#[test]
fn a_node_that_the_previous_revision_does_not_fit_gets_the_latest() {
    let mut world = World::rolling(1, json!({"paused": true}));
    world.annotate(CREATE_OUTSIDE_WINDOW, "Previous");
    world.add_node("n1");
    world.taint("n1", "gpu:NoSchedule");
    world.pod_spec(json!({"tolerations": [{"operator": "Exists"}]}));
    world.roll_out("2");
    assert_eq!(world.tags(), "1 2");
}

#[test]
fn a_rollback_reuses_its_revision_and_history_spares_those_on_pods() {
    let mut world = World::new(2, json!({"revisionHistoryLimit": 1}));
    let first = world.status().update_revision;
    let numbers = |world: &World| {
        let mut numbers: Vec<_> =
            world.cluster.views::<Revision>().iter().map(|found| found.number).collect();
        numbers.sort();
        numbers
    };
    world.strategy(json!({"partition": 1}));
    ["2", "3", "4", "5"].iter().for_each(|tag| world.roll_out(tag));
    assert_eq!(numbers(&world), [1, 4, 5]);
    world.roll_out("1");
    assert_eq!((numbers(&world), world.status().update_revision), (vec![5, 6], first));
}
