//! The current revision, going back to it, and what a pause keeps as it is.

use refit_api::keys;
use refit_cache::Revision;
use serde_json::json;

use super::fixture::*;

fn with_canary(spec: &[&str], tag: &str) -> World {
    let mut world = World::new(4, &[&[&*rolling("partition: 3")], spec].concat());
    world.image(tag);
    world.settle();
    assert_eq!(world.tags(), format!("1 1 1 {tag}"));
    world
}

#[test]
fn the_canary_returns_despite_the_partition() {
    for spec in
        [ORDERED.into(), rolling("unorderedUpdate: {}"), rolling("podUpdatePolicy: InPlaceIfPossible")]
    {
        for tag in ["broken", "2"] {
            let mut world = with_canary(&[&spec], tag);
            world.spec(&rolling("partition: 4"));
            world.image("1");
            world.settle();
            assert_eq!(world.tags(), "1 1 1 1", "{spec} {tag}");
            assert_eq!(world.condition("Ready").unwrap().reason, "RolloutComplete");
        }
    }
}

#[test]
fn a_pause_or_kruise_rollouts_holds_it_for_as_long_as_they_last() {
    let steering = "metadata: {annotations: {rollouts.kruise.io/in-progressing: '{}'}}";
    for hold in [steering.into(), format!("spec: {{{}}}", rolling("paused: true"))] {
        let mut world = with_canary(&[&rolling("unorderedUpdate: {}")], "broken");
        world.cluster.patch::<Set>("web", yaml(&hold));
        world.image("1");
        world.settle();
        assert_eq!(world.tags(), "1 1 1 broken");
        world.cluster.patch::<Set>("web", yaml("metadata: {annotations: null}"));
        world.spec(&rolling("paused: false"));
        world.settle();
        assert_eq!(world.tags(), "1 1 1 1");
    }
}

#[test]
fn a_rollback_that_is_only_found_after_an_upgrade_moves_no_pod() {
    let mut world = with_canary(&[&rolling("unorderedUpdate: {}")], "2");
    world.image("1");
    let unrecorded = json!({"metadata": {"annotations": {keys::ROLLED_BACK_AT: null}}});
    world.cluster.patch::<Revision>(&world.status().current_revision, unrecorded);
    world.settle();
    assert_eq!(world.tags(), "1 1 1 2");
}

#[test]
fn a_lost_current_revision_is_no_rollback_and_makes_no_canary_current() {
    let mut world = with_canary(&[], "2");
    let first = world.status().current_revision;
    world.cluster.delete::<Revision>(&first);
    world.probe(0, false);
    for tag in ["3", "2"] {
        world.image(tag);
        world.settle();
    }
    assert_eq!((&world.tags()[..5], world.status().current_revision), ("1 1 1", first));
}

#[test]
fn a_revision_becomes_current_only_once_its_pods_are_available() {
    let mut world = World::new(2, &["minReadySeconds: 30"]);
    let first = world.status().current_revision;
    world.spec("replicas: 0");
    world.image("2");
    world.settle();
    world.spec("replicas: 2");
    world.settle();
    assert_eq!(world.status().current_revision, first);
    world.cluster.wait(30);
    world.settle();
    assert_eq!(world.status().current_revision, world.status().update_revision);
}

#[test]
fn the_partition_holds_a_new_claim_template_after_a_rollback() {
    let mut world = with_canary(&[], "2");
    world.image("1");
    world.settle();
    world.spec(DATA);
    world.settle();
    assert_eq!([2, 3].map(|ordinal| world.pod(ordinal).claims.len()), [0, 1]);
}

#[test]
fn during_a_pause_lost_pods_return_as_they_were_and_new_ordinals_are_old() {
    for strategy in ["", ", unorderedUpdate: {}"] {
        let mut world = with_canary(&[], "2");
        world.spec(&rolling(&format!("paused: true, partition: 0{strategy}")));
        world.settle();
        [2, 3].into_iter().for_each(|ordinal| world.lose(ordinal));
        world.spec("replicas: 5");
        world.settle();
        assert_eq!(world.tags(), "1 1 1 2 1");
    }
}
