use refit_api::uniteddeployment::RESERVED;
use refit_api::uniteddeployment::WorkloadKind::CloneSet;
use serde_json::{Value, json};

use super::fixture::{World, united};

pub(super) fn adaptive(reserves: bool) -> Value {
    json!({"topology": {"scheduleStrategy": {"type": "Adaptive", "adaptive": {"reserveUnschedulablePods": reserves}}}})
}

/// Ten replicas, of which subset a wants six and has room for `room`.
fn world(reserves: bool, room: usize) -> World {
    let subsets = json!([{"name": "a", "maxReplicas": 6}, {"name": "b"}]);
    let mut world = World::of(united(CloneSet, 10, subsets, adaptive(reserves)));
    world.room.insert("a", room);
    world.settle();
    world
}

fn schedulable(world: &World, at: usize) -> String {
    let conditions = &world.status().subset_statuses[at].conditions;
    conditions.iter().map(|condition| format!("{} {}", condition.status, condition.reason)).collect()
}

fn reserved(world: &World) -> usize {
    world.pods().iter().filter(|pod| pod.meta.labels.get(RESERVED) == Some("true")).count()
}

#[test]
fn stuck_pods_move_to_the_next_subset_and_do_not_move_back() {
    let mut world = world(false, 4);
    assert_eq!((world.sizes(), schedulable(&world, 0)), ("a=6 b=4".into(), String::new()));
    assert_eq!(world.condition("Waiting").reason, "Unschedulable");
    assert_eq!(world.plan().look_again, Some(world.cluster.now.plus_seconds(30)));
    world.settle_after(30);
    assert_eq!((world.sizes(), schedulable(&world, 0)), ("a=4 b=6".into(), "False reschedule".into()));
    assert_eq!(world.plan().look_again, Some(world.cluster.now.plus_seconds(300)));
    world.room.clear();
    world.settle_after(300);
    assert_eq!((world.sizes(), schedulable(&world, 0)), ("a=4 b=6".into(), "True recover".into()));
    world.spec(json!({"replicas": 12}));
    world.settle();
    assert_eq!(world.sizes(), "a=6 b=6");
}

#[test]
fn no_pod_moves_until_the_subset_is_known_to_be_unschedulable() {
    let mut world = world(false, 4);
    world.cluster.wait(30);
    let plan = world.plan();
    assert!(plan.actions.is_empty() && plan.status.unwrap().is_urgent);
}

#[test]
fn with_every_subset_full_the_rest_stays_pending_in_the_last() {
    let mut world = world(false, 4);
    world.room.insert("b", 5);
    world.settle_after(30);
    world.settle_after(30);
    assert_eq!((world.sizes(), world.ready()), ("a=4 b=6".into(), 9));
}

#[test]
fn reserved_pods_stay_and_their_stand_ins_go_once_they_have_proved_themselves() {
    let mut world = world(true, 4);
    world.settle_after(30);
    let status = world.status();
    assert_eq!((world.sizes(), reserved(&world)), ("a=6 b=6".into(), 2));
    assert_eq!((status.replicas, status.reserved_pods), (10, 2));
    assert_eq!(status.label_selector, format!("app=web,{RESERVED}=false"));
    world.room.clear();
    world.settle();
    world.settle_after(299);
    assert_eq!((world.sizes(), schedulable(&world, 0)), ("a=6 b=6".into(), "False reschedule".into()));
    world.settle_after(1);
    assert_eq!((world.sizes(), reserved(&world)), ("a=6 b=4".into(), 0));
    assert_eq!(schedulable(&world, 0), "True reschedule");
}

#[test]
fn a_stand_in_stays_while_its_reserved_pod_is_recreated() {
    let mut world = world(true, 5);
    world.settle_after(30);
    let stuck = world.pods().into_iter().find(|pod| pod.node.is_none()).unwrap();
    world.cluster.delete::<refit_cache::Pod>(&stuck.meta.name);
    world.settle_checking(|world| assert_eq!(world.sizes(), "a=6 b=5"));
}

#[test]
fn a_subset_that_is_added_takes_no_pod_from_the_others_until_its_own_have_proved_themselves() {
    let mut world = world(true, 6);
    world.subsets(json!([{"name": "new", "maxReplicas": 3}, {"name": "a", "maxReplicas": 6}, {"name": "b"}]));
    world.settle();
    assert_eq!((world.sizes(), schedulable(&world, 0)), ("a=6 b=4 new=3".into(), "False created".into()));
    world.settle_after(300);
    assert_eq!(world.sizes(), "a=6 b=1 new=3");
}

#[test]
fn a_rollout_that_finds_no_room_goes_on_as_far_as_stand_ins_are_ready() {
    for (partition, stand_ins) in [(0, 6), (2, 4)] {
        let mut world = world(true, 6);
        world.room.insert("a", 0);
        world.spec(json!({"updateStrategy": {"manualUpdate": {"partitions": {"a": partition}}}}));
        world.image("2");
        world.settle();
        world.cluster.wait(30);
        world.settle_checking(|world| assert!(world.ready() >= 9));
        assert_eq!((world.workload("b").replicas, reserved(&world) as u32), (4 + stand_ins, stand_ins));
        assert_eq!(world.status().updated_replicas, 4 + 2 * stand_ins);
        assert!(world.json(&world.workload("a"))["spec"]["updateStrategy"]["maxUnavailable"].is_null());
    }
}

#[test]
fn a_broken_revision_takes_down_no_more_pods_however_long_it_lasts() {
    for room in [6, 0] {
        let mut world = world(true, 6);
        world.room.insert("a", room);
        world.image("broken");
        world.settle();
        world.settle_after(30);
        world.settle_after(300);
        assert_eq!(world.ready(), 8);
    }
}
