//! Partition, surge and `maxUnavailable`.

use refit_api::{Gate, WaitReason};
use refit_runtime::{Intent, Verb};
use serde_json::{Value, json};

use super::fixture::{World, subjects};

/// A set with so many old and new pods, each given as all and unready ones.
fn midway(replicas: u32, strategy: Value, old: (usize, usize), new: (usize, usize)) -> World {
    let all = old.0 + new.0;
    let mut world =
        World::new(all as u32, json!({"updateStrategy": {"partition": old.0, "maxUnavailable": "100%"}}));
    world.image("2");
    world.settle();
    for (image, unready) in [("web:1", old.1), ("web:2", new.1)] {
        for pod in world.pods().iter().filter(|pod| &*pod.spec.containers[0].image == image).take(unready) {
            world.make_unready(&pod.meta.name);
        }
    }
    world.spec(json!({"replicas": replicas, "updateStrategy": strategy}));
    world
}

fn policy(
    partition: impl Into<Value>,
    max_unavailable: impl Into<Value>,
    max_surge: impl Into<Value>,
) -> Value {
    json!({"partition": partition.into(), "maxUnavailable": max_unavailable.into(), "maxSurge": max_surge.into()})
}

/// Describes the next reconcile in words, such as `delete 2 old`.
fn next_reconcile(world: &World) -> String {
    let mut counts = std::collections::BTreeMap::new();
    for action in &world.plan().actions {
        let (verb, is_new, is_unready) = match (&action.writes[0].verb, action.intent) {
            (Verb::Create(pod), _) => ("create", pod.contains("web:2"), false),
            (_, intent) => {
                let pod = world.pod(&action.subject);
                let verb = if intent == Intent::Delete { "delete" } else { "update" };
                (verb, &*pod.spec.containers[0].image == "web:2", !pod.is_ready())
            }
        };
        *counts.entry((verb, is_new, is_unready)).or_insert(0) += 1;
    }
    let words = counts.iter().map(|((verb, is_new, is_unready), count)| {
        format!(
            "{verb} {count} {}{}",
            if *is_unready { "unready " } else { "" },
            if *is_new { "new" } else { "old" }
        )
    });
    words.collect::<Vec<_>>().join(", ")
}

#[test]
fn each_reconcile_keeps_to_partition_surge_and_max_unavailable() {
    let cases = [
        (7, policy(0, "20%", 0), (7, 0), (0, 0), "update 2 old"),
        (7, policy(0, "20%", 1), (7, 0), (0, 0), "create 1 new"),
        (7, policy(0, "20%", 1), (7, 0), (1, 1), "update 1 old"),
        (7, policy(0, "20%", 1), (7, 0), (1, 0), "update 2 old"),
        (3, policy(0, "20%", "10%"), (3, 0), (1, 1), ""),
        (7, policy("50%", 5, 0), (7, 0), (0, 0), "update 3 old"),
        (4, policy("90%", 2, 0), (4, 0), (0, 0), "update 1 old"),
        (1, policy("10%", 1, 0), (1, 0), (0, 0), ""),
        (5, policy(9, 1, 0), (5, 0), (0, 0), ""),
        (10, policy(0, 2, 0), (10, 5), (0, 0), "update 2 unready old"),
        (10, policy(0, 2, 0), (8, 0), (2, 2), ""),
        (10, policy(0, 3, 0), (9, 1), (1, 1), "update 1 old, update 1 unready old"),
        (12, policy("50%", 1, 0), (4, 0), (4, 0), "create 2 old, create 2 new"),
        (6, policy(4, 1, 0), (7, 0), (3, 0), "delete 3 old, delete 1 new"),
        (10, policy(0, 0, 3), (4, 0), (9, 0), "delete 2 old"),
        (6, policy(5, 2, 0), (2, 0), (4, 0), ""),
        (8, policy(0, "12.5%", 0), (8, 0), (0, 0), "update 1 old"),
    ];
    for (replicas, strategy, old, new, expected) in cases {
        let world = midway(replicas, strategy.clone(), old, new);
        assert_eq!(
            next_reconcile(&world),
            expected,
            "{replicas} replicas, {strategy}, old {old:?}, new {new:?}"
        );
    }
}

#[test]
fn pausing_ends_the_surge_and_starts_no_update() {
    let mut world = midway(10, policy(0, "15%", 2), (10, 0), (2, 0));
    world.strategy(json!({"paused": true}));
    assert_eq!(next_reconcile(&world), "delete 2 old");
    world.settle();
    assert_eq!((world.status().updated_replicas, world.waits_for()), (2, Some(WaitReason::Paused)));
}

#[test]
fn pods_that_are_created_during_a_pause_get_the_current_revision() {
    let mut world = World::new(3, json!({}));
    world.image("broken");
    world.settle();
    world.spec(json!({"replicas": 4, "updateStrategy": {"paused": true}}));
    let healthy = world.pods().into_iter().find(|pod| pod.is_ready()).unwrap();
    world.cluster.delete::<refit_cache::Pod>(&healthy.meta.name);
    world.settle();
    assert_eq!(world.tags(), ["1", "1", "1", "broken"]);
}

#[test]
fn a_higher_partition_reverts_pods_only_with_the_gate() {
    let mut world = midway(6, policy(5, 2, 0), (2, 0), (4, 0));
    world.enable(Gate::CloneSetPartitionRollback);
    assert_eq!(next_reconcile(&world), "update 2 new");
    world.settle();
    assert_eq!(world.tags(), ["1", "1", "1", "1", "1", "2"]);
}

#[test]
fn scaling_down_in_a_bad_rollout_removes_the_broken_pods() {
    assert_eq!(next_reconcile(&midway(8, policy(0, 2, 0), (8, 0), (2, 2))), "delete 2 unready new");
}

#[test]
fn the_end_of_a_surge_spares_new_pods_that_are_still_starting() {
    assert_eq!(next_reconcile(&midway(10, policy(0, 0, 3), (3, 0), (10, 2))), "delete 1 old");
}

#[test]
fn surge_pods_stay_and_as_many_old_ones_go() {
    let mut world = World::new(4, json!({"updateStrategy": policy(0, 0, 1)}));
    let before = world.names();
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), ["2"; 4]);
    assert_eq!(world.names().iter().filter(|name| before.contains(name)).count(), 3);
}

#[test]
fn a_broken_revision_halts_and_a_rollback_repairs_it() {
    for policy in ["InPlaceIfPossible", "ReCreate"] {
        let mut world = World::new(5, json!({"updateStrategy": {"type": policy, "maxUnavailable": 2}}));
        world.image("broken");
        world.settle();
        assert_eq!(world.tags(), ["1", "1", "1", "broken", "broken"]);
        world.image("1");
        world.settle();
        assert_eq!(world.tags(), ["1"; 5]);
        assert!(world.is_ready());
    }
}

#[test]
fn a_broken_pod_that_holds_up_scaling_is_repaired_although_no_budget_is_left() {
    let mut world = World::unsettled(3, json!({"scaleStrategy": {"maxUnavailable": 1}}));
    world.image("broken");
    world.settle();
    assert_eq!(world.tags(), ["broken"]);
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), ["2"; 3]);
}

#[test]
fn a_broken_old_pod_is_repaired_while_a_marked_new_one_waits_for_it() {
    let strategy = json!({"type": "OnDelete", "maxUnavailable": 0});
    let mut world = World::new(2, json!({"updateStrategy": strategy}));
    let names = world.names();
    world.mark(&names[0]);
    world.image("broken");
    world.cluster.delete::<refit_cache::Pod>(&names[1]);
    world.settle();
    world.image("1");
    world.strategy(json!({"type": "InPlaceIfPossible", "maxSurge": 1}));
    world.settle();
    assert_eq!(world.tags(), ["1"; 2]);
    assert!(!world.names().contains(&names[0]));
}

#[test]
fn a_broken_pod_is_repaired_although_priority_puts_a_healthy_one_first() {
    let priority =
        json!({"weightPriority": [{"weight": 10, "matchSelector": {"matchLabels": {"first": "yes"}}}]});
    let mut world = World::new(3, json!({"updateStrategy": {"priorityStrategy": priority}}));
    let names = world.names();
    world.label(&names[0], "first", Some("yes"));
    world.make_unready(&names[1]);
    world.image("2");
    assert_eq!(subjects(&world.plan_for_pods(), Intent::UpdateInPlace), [&*names[1]]);
}

#[test]
fn broken_surge_pods_are_repaired_although_priority_puts_them_last() {
    let first = json!({"weight": 10, "matchSelector": {"matchLabels": {"first": "yes"}}});
    let strategy =
        json!({"maxSurge": 2, "maxUnavailable": 0, "priorityStrategy": {"weightPriority": [first]}});
    let label = |value| json!({"template": {"metadata": {"labels": {"first": value}}}});
    let mut world = World::new(4, json!({"updateStrategy": strategy}));
    world.spec(label("yes"));
    world.settle();
    world.spec(label("no"));
    world.image("broken");
    world.settle();
    assert_eq!(world.pods().len(), 6);
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), ["2"; 4]);
}

#[test]
fn priority_and_scatter_decide_which_pods_pass_the_partition() {
    let mut world = World::new(6, json!({}));
    let names = world.names();
    names[3..].iter().for_each(|name| world.label(name, "leader", Some("yes")));
    let priority =
        json!({"weightPriority": [{"weight": 10, "matchSelector": {"matchLabels": {"leader": "yes"}}}]});
    world.strategy(json!({"partition": 3, "maxUnavailable": 3, "priorityStrategy": priority}));
    world.image("2");
    assert_eq!(subjects(&world.plan_for_pods(), Intent::UpdateInPlace), names[3..]);
    world.strategy(json!({"scatterStrategy": [{"key": "leader", "value": "yes"}]}));
    assert_eq!(subjects(&world.plan(), Intent::UpdateInPlace), [&*names[3], &*names[0], &*names[1]]);
}

#[test]
fn the_next_pod_waits_for_min_ready_seconds() {
    let mut world = World::new(2, json!({"minReadySeconds": 30}));
    world.cluster.wait(30);
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), ["1", "2"]);
    assert_eq!(world.plan().look_again, Some(world.cluster.now.plus_seconds(30)));
    world.cluster.wait(30);
    world.settle();
    assert_eq!(world.tags(), ["2", "2"]);
}

#[test]
fn a_blue_green_rollout_keeps_the_old_pods_until_min_ready_seconds_is_restored() {
    let mut world = World::new(4, json!({}));
    let old = world.names();
    world.spec(json!({"minReadySeconds": 2_147_483_646}));
    world.strategy(json!({"maxUnavailable": 0, "maxSurge": "100%"}));
    world.image("2");
    world.settle();
    world.cluster.wait(86_400);
    world.settle();
    assert_eq!(world.tags(), ["1", "1", "1", "1", "2", "2", "2", "2"]);
    assert!(old.iter().all(|name| world.names().contains(name)));

    world.spec(json!({"minReadySeconds": 0}));
    world.settle();
    assert_eq!(world.tags(), ["2"; 4]);
}

#[test]
fn on_delete_updates_only_the_pods_that_are_deleted() {
    let mut world = World::new(2, json!({"updateStrategy": {"type": "OnDelete"}}));
    world.image("2");
    world.settle();
    assert_eq!((world.tags(), world.waits_for()), (vec!["1".into(); 2], Some(WaitReason::OnDelete)));
    world.cluster.delete::<refit_cache::Pod>(&world.names()[0]);
    world.settle();
    assert_eq!(world.tags(), ["1", "2"]);
}

#[test]
fn a_recreation_names_the_field_that_forced_it() {
    let mut world = World::new(1, json!({}));
    world.container("args", json!(["--verbose"]));
    let plan = world.plan_for_pods();
    let event =
        plan.actions[0].events.iter().find(|event| event.reason == "SuccessfulUpdatePodReCreate").unwrap();
    assert!(event.text.contains("spec.template.spec.containers[0].args"), "{}", event.text);
}

#[test]
fn in_place_only_never_recreates_and_says_why() {
    let mut world = World::new(2, json!({"updateStrategy": {"type": "InPlaceOnly"}}));
    let before = world.names();
    world.container("args", json!(["--verbose"]));
    world.settle();
    assert_eq!(world.names(), before);
    assert!(world.condition("FailedUpdate").unwrap().message.contains("containers[0].args"));
}

#[test]
fn a_change_that_restarts_nothing_uses_no_surge_unless_kruise_rollouts_steers() {
    for (max_unavailable, is_steered) in [(0, false), (1, false), (0, true)] {
        let mut world =
            World::new(4, json!({"updateStrategy": {"maxSurge": 2, "maxUnavailable": max_unavailable}}));
        let before = world.names();
        if is_steered {
            let annotations = json!({"rollouts.kruise.io/in-progressing": "{}"});
            world
                .cluster
                .patch::<super::fixture::Set>("web", json!({"metadata": {"annotations": annotations}}));
        }
        world.spec(json!({"template": {"metadata": {"annotations": {"note": "new"}}}}));
        world.settle();
        assert_eq!((world.names() == before, world.is_ready()), (!is_steered, true));
    }
}

#[test]
fn a_resize_uses_surge_only_if_no_pod_may_be_unavailable() {
    for max_unavailable in [0, 1] {
        let mut world = World::unsettled(
            4,
            json!({"updateStrategy": {"maxSurge": 2, "maxUnavailable": max_unavailable}}),
        );
        world.enable(refit_api::Gate::InPlaceWorkloadVerticalScaling);
        world.container("resources", json!({"requests": {"cpu": "1"}}));
        world.settle();
        let before = world.names();
        world.container("resources", json!({"requests": {"cpu": "2"}}));
        world.settle();
        assert_eq!((world.names() == before, world.is_ready()), (max_unavailable == 1, true));
    }
}
