use refit_api::WaitReason;
use refit_cache::pod::LifecycleState::{self, *};
use refit_runtime::{Cause, Failure, Intent};

use super::fixture::*;

pub(super) const HELD: &str = "template: {metadata: {labels: {hold: 'yes'}}}";

pub(super) fn hook(name: &str) -> String {
    format!("lifecycle: {{{name}: {{labelsHandler: {{hold: 'yes'}}, markPodNotReady: true}}}}")
}

fn states(world: &World) -> Vec<LifecycleState> {
    world.ordinals().into_iter().filter_map(|ordinal| world.pod(ordinal).state).collect()
}

#[test]
fn ordered_ready_hands_one_pod_at_a_time_to_the_pre_delete_hook() {
    let mut world = World::new(3, &[ORDERED, HELD, &hook("preDelete")]);
    world.spec("replicas: 1");
    world.settle();
    assert_eq!(states(&world), [Normal, Normal, PreparingDelete]);
    world.label(2, "hold", None);
    world.settle();
    assert_eq!(states(&world), [Normal, PreparingDelete]);
}

#[test]
fn a_step_that_has_begun_is_finished_although_another_pod_is_unready() {
    for (name, policy) in [("preDelete", "ReCreate"), ("inPlaceUpdate", "InPlaceIfPossible")] {
        let strategy = rolling(&format!("podUpdatePolicy: {policy}, partition: 1"));
        let mut world = World::new(2, &[ORDERED, HELD, &hook(name), &strategy]);
        world.image("2");
        world.settle();
        assert_eq!(world.tags(), "1 1");
        world.probe(0, false);
        world.label(1, "hold", None);
        world.settle();
        assert_ne!(world.tags(), "1 1", "{name}");
    }
}

#[test]
fn a_pod_that_a_budget_holds_back_does_not_keep_the_next_from_being_created() {
    let hook = "lifecycle: {preDelete: {labelsHandler: {hold: 'yes'}}}";
    let mut world = World::new(2, &[ORDERED, HELD, hook]);
    world.mark(0);
    world.settle();
    world.label(0, "hold", None);
    world.lose(1);
    assert!(world.planned(Intent::Create).is_empty());
    let cause = Cause::Budget("web".into());
    world.failures.push(Failure::on_pod(Intent::Delete, &name(0), cause, ""));
    assert_eq!(world.planned(Intent::Create), [1]);
}

#[test]
fn a_pod_that_a_budget_holds_back_does_not_keep_the_next_from_being_repaired() {
    let hook = "lifecycle: {preDelete: {labelsHandler: {hold: 'yes'}}}";
    let mut world = World::new(2, &[ORDERED, HELD, hook]);
    world.mark(0);
    world.settle();
    (0..2).for_each(|ordinal| world.label(ordinal, "hold", None));
    world.probe(1, false);
    world.image("2");
    assert!(world.planned(Intent::Recreate).is_empty());
    let cause = Cause::Budget("web".into());
    world.failures.push(Failure::on_pod(Intent::Delete, &name(0), cause, ""));
    assert_eq!(world.planned(Intent::Recreate), [1]);
}

#[test]
fn an_in_place_update_passes_through_the_hook_on_both_sides() {
    let mut world =
        World::new(2, &[ORDERED, HELD, &hook("inPlaceUpdate"), &rolling("podUpdatePolicy: InPlaceOnly")]);
    world.image("2");
    for (hold, expected) in [(Some("yes"), [Normal, PreparingUpdate]), (None, [Normal, Updated])] {
        world.label(1, "hold", hold);
        world.settle();
        assert_eq!(states(&world), expected);
    }
    world.label(1, "hold", Some("yes"));
    world.settle();
    assert_eq!(states(&world), [PreparingUpdate, Normal]);
}

#[test]
fn a_pod_at_a_hook_returns_to_service_when_the_reason_is_gone() {
    type Edit = fn(&mut World);
    let cases: [(Edit, Edit); 4] = [
        (|world| world.spec("replicas: 1"), |world| world.spec("replicas: 2")),
        (|world| world.image("2"), |world| world.image("1")),
        (|world| world.image("2"), |world| world.spec(&rolling("partition: 2"))),
        (|world| world.image("2"), |world| world.spec(&rolling("paused: true"))),
    ];
    for (begin, cancel) in cases {
        let mut world = World::new(2, &[ORDERED, HELD, &hook("preDelete")]);
        let uid = world.pod(1).meta.uid.clone();
        begin(&mut world);
        world.settle();
        assert!(!world.pod(1).is_ready() && world.waits_for(WaitReason::PreDeleteHook));
        cancel(&mut world);
        world.settle();
        assert_eq!((states(&world), &world.pod(1).meta.uid), (vec![Normal, Normal], &uid));
        assert!(world.pod(1).is_ready());
    }
}

#[test]
fn a_new_pod_waits_for_the_pre_normal_hook_unless_its_template_meets_it() {
    let mut world = World::new(2, &[ORDERED, &hook("preNormal")]);
    assert_eq!(states(&world), [PreparingNormal]);
    world.label(0, "hold", Some("yes"));
    world.reconcile();
    assert_eq!(states(&world), [Normal, PreparingNormal]);

    let mut world = World::unsettled(1, &[HELD, &hook("preNormal")]);
    world.cluster.carry_out(&world.plan());
    world.cluster.carry_out(&world.plan());
    assert_eq!(states(&world), [Normal]);
}
