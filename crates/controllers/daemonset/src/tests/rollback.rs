//! Setting the template back to the revision that last worked.

use refit_cache::Revision;
use serde_json::{Value, json};

use super::fixture::{Set, World};

/// The pod of `n3` has `tag`, and the strategy would not pick that node again.
fn with_canary(rolling: Value, tag: &str) -> World {
    let mut world = World::rolling(4, rolling);
    world.label_node("n3", "canary", Some("yes"));
    world.cluster.wait(1);
    world.roll_out(tag);
    world.label_node("n3", "canary", None);
    assert!(world.tags().starts_with("1 1 1 ") && world.tags().ends_with(tag));
    world
}

#[test]
fn the_canary_returns_despite_the_partition_or_the_selector() {
    let limits = [json!({"partition": 3}), json!({"selector": {"matchLabels": {"canary": "yes"}}})];
    let methods = [json!({}), json!({"maxSurge": 1}), json!({"rollingUpdateType": "InPlaceIfPossible"})];
    for (limit, method) in limits.iter().flat_map(|limit| methods.iter().map(move |method| (limit, method))) {
        for tag in ["broken", "2"] {
            let mut rolling = limit.clone();
            rolling.as_object_mut().unwrap().extend(method.as_object().unwrap().clone());
            let mut world = with_canary(rolling.clone(), tag);
            world.roll_out("1");
            let outcome = (world.tags(), world.condition("Ready").reason);
            assert_eq!(outcome, ("1 1 1 1".into(), "RolloutComplete".into()), "{rolling} {tag}");
        }
    }
}

#[test]
fn a_pause_or_kruise_rollouts_holds_it_for_as_long_as_they_last() {
    let holds = [
        json!({"spec": {"updateStrategy": {"rollingUpdate": {"paused": true}}}}),
        json!({"metadata": {"annotations": {"rollouts.kruise.io/in-progressing": "{}"}}}),
        json!({"metadata": {"annotations": {"batchrelease.rollouts.kruise.io/control-info": "{}"}}}),
    ];
    for hold in holds {
        let mut world = with_canary(json!({"partition": 3}), "2");
        world.cluster.patch::<Set>("web", hold.clone());
        world.roll_out("1");
        world.evict("n0");
        world.settle();
        assert_eq!(world.tags(), "1 1 1 2", "{hold}");
        world.cluster.patch::<Set>("web", json!({"metadata": {"annotations": null}}));
        world.strategy(json!({"paused": false}));
        world.settle();
        assert_eq!(world.tags(), "1 1 1 1");
    }
}

#[test]
fn a_revision_that_only_a_canary_had_stays_behind_the_partition() {
    let mut world = with_canary(json!({"partition": 3}), "2");
    ["3", "2"].iter().for_each(|tag| world.roll_out(tag));
    assert_eq!(world.tags(), "1 1 1 2");
}

#[test]
fn a_revision_that_broke_every_pod_does_not_become_current() {
    let mut world = World::rolling(3, json!({"maxUnavailable": 3}));
    world.roll_out("broken");
    world.strategy(json!({"partition": 3}));
    world.roll_out("1");
    assert_eq!(world.tags(), "1 1 1");
}

#[test]
fn neither_a_takeover_nor_a_lost_revision_is_a_rollback() {
    let mut world = with_canary(json!({"partition": 3}), "2");
    world.strategy(json!({"paused": true}));
    world.roll_out("1");
    world.forget_records();
    world.strategy(json!({"paused": false}));
    world.evict("n0");
    world.settle();
    assert_eq!(world.tags(), "1 1 1 2");

    let mut world = with_canary(json!({"partition": 3}), "2");
    let first = world.cluster.views::<Revision>().into_iter().find(|revision| revision.number == 1).unwrap();
    world.cluster.delete::<Revision>(&first.meta.name);
    world.settle();
    assert_eq!(world.tags(), "1 1 1 2");
}

#[test]
fn with_staged_scaling_the_same_nodes_have_pods_afterwards() {
    let mut world = World::unsettled(6, json!({"scaleStrategy": {"partitionedScaling": true}}));
    world.strategy(json!({"partition": 4}));
    world.settle();
    world.roll_out("2");
    assert_eq!(world.tags(), "1 1 2 2 - -");
    world.roll_out("1");
    assert_eq!(world.tags(), "1 1 1 1 - -");
}
