//! What staged rollouts do differently for a StatefulSet.

use refit_api::rolloutpolicy::RolloutPolicy;
use refit_cache::{Custom, Node};

use super::fixture::{DATA, ORDERED, World, rolling, yaml};

/// A settled set under a policy whose first stage has `pods`.
fn staged(replicas: u32, spec: &[&str], pods: u32) -> World {
    let mut world = World::new(replicas, spec);
    (0..3).for_each(|at| world.cluster.insert::<Node>(yaml(&format!("metadata: {{name: node-{at}}}"))));
    let policy = format!("metadata: {{name: careful}}, spec: {{selector: {{}}, stages: [{{pods: {pods}}}]}}");
    world.cluster.insert::<Custom<RolloutPolicy>>(yaml(&policy));
    world
}

fn after(seconds: i64, world: &mut World) -> Vec<String> {
    world.cluster.wait(seconds);
    world.settle();
    world.ordinals().iter().map(|at| world.pod(*at).spec.containers[0].image[4..].to_owned()).collect()
}

#[test]
fn the_window_begins_at_the_highest_ordinal_and_stays_there_when_the_set_grows() {
    for spec in [ORDERED.to_owned(), rolling("maxUnavailable: 3"), rolling("unorderedUpdate: {}")] {
        let mut world = staged(3, &[&spec], 1);
        world.image("2");
        assert_eq!(after(0, &mut world), ["1", "1", "2"], "{spec}");
        world.spec("replicas: 5");
        assert_eq!(after(0, &mut world), ["1", "1", "2", "1", "1"], "{spec}");
        assert_eq!((after(61, &mut world), world.is_ready()), (vec!["2".to_owned(); 5], false), "{spec}");
        assert_eq!(world.status().current_replicas, 0);
        after(61, &mut world);
        assert!(world.is_ready());
    }
}

#[test]
fn a_broken_revision_is_rolled_back_although_ordered_ready_waits_for_its_pod() {
    let mut world = staged(3, &[ORDERED], 1);
    world.image("broken");
    assert_eq!(after(0, &mut world), ["1", "1", "broken"]);
    assert_eq!(after(601, &mut world), ["1", "1", "1"]);
    assert_eq!((world.status().updated_replicas, world.status().current_replicas), (0, 3));
}

#[test]
fn a_halted_set_never_runs_the_good_revision_on_a_volume_that_has_met_another() {
    let mut world = staged(4, &[DATA, &rolling("maxUnavailable: 2")], 2);
    world.image("broken");
    after(0, &mut world);
    assert_eq!(after(601, &mut world), ["1", "1", "broken", "broken"]);
    assert_eq!(world.condition("Stalled").unwrap().reason, "Halted");
    world.spec("replicas: 5");
    (0..4).for_each(|ordinal| world.lose(ordinal));
    assert_eq!(after(0, &mut world), ["1", "1", "broken", "broken", "1"]);
    world.lose(2);
    world.image("2");
    assert_eq!(after(0, &mut world), ["1", "1", "2", "2", "1"]);
}

#[test]
fn a_fix_goes_first_to_the_pod_that_holds_up_the_others() {
    let mut world = staged(3, &[ORDERED], 1);
    (0..3).for_each(|ordinal| world.probe(ordinal, false));
    world.image("2");
    assert_eq!(after(0, &mut world), ["2", "1", "1"]);
    assert_eq!(after(61, &mut world), ["2", "2", "2"]);
}

#[test]
fn new_pods_do_not_take_the_place_that_an_urgent_pod_adds_to_the_window() {
    let mut world = staged(3, &[ORDERED, DATA], 1);
    world.image("2");
    after(0, &mut world);
    world.probe(2, false);
    assert_eq!(after(601, &mut world), ["1", "1", "2"]);
    world.probe(2, true);
    world.probe(1, false);
    world.spec("replicas: 5");
    world.image("3");
    assert_eq!(after(0, &mut world), ["1", "3", "3", "1", "1"]);
}

#[test]
fn new_pods_do_not_take_the_place_of_an_urgent_pod_in_an_unordered_update() {
    let mut world = staged(2, &[&rolling("unorderedUpdate: {}")], 1);
    world.image("broken");
    assert_eq!(after(0, &mut world), ["1", "broken"]);
    world.spec("replicas: 5");
    world.image("2");
    assert_eq!(after(0, &mut world), ["1", "2", "1", "1", "1"]);
}

#[test]
fn a_lost_pod_does_not_keep_the_fix_from_the_pod_that_it_waits_for() {
    let mut world = staged(3, &[ORDERED, DATA], 1);
    world.image("2");
    assert_eq!(after(0, &mut world), ["1", "1", "2"]);
    world.probe(0, false);
    world.lose(2);
    world.image("3");
    assert_eq!(after(0, &mut world), ["3", "1", "3"]);
}
