use refit_api::{WaitReason, keys};
use refit_cache::Pod;
use refit_cache::pod::LifecycleState::{self, *};
use refit_runtime::{Cause, Failure, Intent};
use serde_json::json;

use super::fixture::{World, subjects};

/// A set of pods that carry the handler of `hook`, and the first one's name.
fn hooked(replicas: u32, hook: &str, marks_not_ready: bool) -> (World, String) {
    let world = World::new(
        replicas,
        json!({
            "template": {"metadata": {"labels": {"hold": "true"}}},
            "lifecycle": {hook: {"labelsHandler": {"hold": "true"}, "markPodNotReady": marks_not_ready}},
        }),
    );
    let name = world.names().remove(0);
    (world, name)
}

fn settled(world: &mut World, pod: &str) -> (LifecycleState, bool) {
    world.settle();
    (world.pod(pod).state.unwrap(), world.pod(pod).is_ready())
}

#[test]
fn pre_normal_holds_a_new_pod_until_its_handlers_are_there() {
    let mut world =
        World::new(1, json!({"lifecycle": {"preNormal": {"finalizersHandler": ["example.com/lb"]}}}));
    let name = world.names().remove(0);
    assert_eq!(
        (settled(&mut world, &name), world.waits_for()),
        ((PreparingNormal, true), Some(WaitReason::PreNormalHook))
    );
    world.cluster.patch::<Pod>(&name, json!({"metadata": {"finalizers": ["example.com/lb"]}}));
    assert_eq!(settled(&mut world, &name), (Normal, true));
}

#[test]
fn the_update_hook_brackets_an_update() {
    let (mut world, name) = hooked(1, "inPlaceUpdate", true);
    world.image("2");
    assert_eq!(settled(&mut world, &name), (PreparingUpdate, false));
    assert_eq!((world.tags(), world.waits_for()), (vec!["1".into()], Some(WaitReason::InPlaceUpdateHook)));
    world.label(&name, "hold", Some("false"));
    assert_eq!((settled(&mut world, &name), world.tags()), ((Updated, true), vec!["2".into()]));
    assert!(!world.is_ready());
    world.label(&name, "hold", Some("true"));
    assert_eq!(settled(&mut world, &name), (Normal, true));
}

#[test]
fn a_pod_that_is_picked_again_when_updated_gets_its_handlers_back() {
    let (mut world, name) = hooked(1, "inPlaceUpdate", false);
    world.image("2");
    world.settle();
    world.label(&name, "hold", None);
    world.settle();
    world.image("3");
    assert_eq!(settled(&mut world, &name), (PreparingUpdate, true));
    assert_eq!(world.pod(&name).meta.labels.get("hold"), Some("true"));
}

#[test]
fn a_rollback_or_a_higher_partition_frees_a_pod_from_the_update_hook() {
    let spare: [fn(&mut World); 2] =
        [|world| world.image("1"), |world| world.strategy(json!({"partition": 1}))];
    for spare in spare {
        let (mut world, name) = hooked(1, "inPlaceUpdate", true);
        world.image("2");
        world.settle();
        spare(&mut world);
        assert_eq!(settled(&mut world, &name), (Normal, true));
    }
}

#[test]
fn the_holds_of_other_agents_are_kept() {
    let (mut world, name) = hooked(1, "inPlaceUpdate", true);
    world.cluster.edit::<Pod>(&name, |pod| {
        let conditions = pod["status"]["conditions"].as_array_mut().unwrap();
        let gate = conditions.iter_mut().find(|found| found["type"] == keys::KRUISE_POD_READY).unwrap();
        (gate["status"], gate["message"]) = (json!("False"), json!(r#"[{"userAgent":"Other","key":"k"}]"#));
    });
    world.image("2");
    world.settle();
    assert_eq!(world.pod(&name).holds().len(), 2);
    world.image("1");
    world.settle();
    assert_eq!(world.pod(&name).holds().iter().map(|hold| &hold.user_agent).collect::<Vec<_>>(), ["Other"]);
}

#[test]
fn the_update_hook_does_not_make_a_pod_unready_for_a_label() {
    let (mut world, name) = hooked(1, "inPlaceUpdate", true);
    world.spec(json!({"template": {"metadata": {"labels": {"tier": "gold"}}}}));
    assert_eq!(settled(&mut world, &name), (PreparingUpdate, true));
    // A budget would let a pod that is `Updating` be evicted for free.
    world.label(&name, "hold", None);
    let plan = world.plan();
    world.cluster.carry_out(&plan);
    let pod = world.pod(&name);
    assert_eq!(
        (pod.meta.labels.get("tier"), pod.state, pod.is_settled()),
        (Some("gold"), Some(Updated), true)
    );
}

#[test]
fn the_delete_hook_holds_a_pod_until_it_lets_go() {
    let (mut world, name) = hooked(1, "preDelete", true);
    world.spec(json!({"replicas": 0}));
    assert_eq!(
        (settled(&mut world, &name), world.waits_for()),
        ((PreparingDelete, false), Some(WaitReason::PreDeleteHook))
    );
    world.label(&name, "hold", None);
    world.settle();
    assert!(world.names().is_empty());
}

#[test]
fn scaling_back_up_takes_a_held_pod_back_unless_it_was_made_unready() {
    for (marks_not_ready, expected) in [(false, (Normal, true)), (true, (PreparingDelete, false))] {
        let (mut world, name) = hooked(1, "preDelete", marks_not_ready);
        world.spec(json!({"replicas": 0}));
        world.settle();
        world.spec(json!({"replicas": 1}));
        assert_eq!(settled(&mut world, &name), expected);
    }
}

#[test]
fn a_rollback_or_pause_withdraws_a_recreation_but_not_a_users_mark() {
    let spare: [fn(&mut World); 2] =
        [|world| world.image("1"), |world| world.strategy(json!({"paused": true}))];
    for spare in spare {
        let (mut world, name) = hooked(1, "preDelete", true);
        world.strategy(json!({"type": "ReCreate"}));
        world.image("2");
        assert_eq!(settled(&mut world, &name), (PreparingDelete, false));
        assert!(world.pod(&name).meta.labels.has(keys::SPECIFIED_DELETE));
        spare(&mut world);
        assert_eq!(settled(&mut world, &name), (Normal, true));
        world.mark(&name);
        assert_eq!(settled(&mut world, &name), (PreparingDelete, false));
    }
}

#[test]
fn an_excluded_pod_is_replaced_at_once_even_with_a_scale_limit_of_one() {
    let (mut world, name) = hooked(2, "preDelete", false);
    world.cluster.patch::<super::fixture::Set>(
        "web",
        json!({
            "metadata": {"labels": {"apps.kruise.io/cloneset-scaling-exclude-preparing-delete": "true"}},
            "spec": {"scaleStrategy": {"maxUnavailable": 1}},
        }),
    );
    world.mark(&name);
    assert_eq!((settled(&mut world, &name).0, world.pods().len()), (PreparingDelete, 3));
}

#[test]
fn a_pod_that_a_budget_holds_back_does_not_keep_a_broken_one_from_its_repair() {
    let (mut world, held) = hooked(2, "inPlaceUpdate", false);
    let broken = world.names().remove(1);
    world.image("2");
    world.settle();
    assert_eq!(world.pod(&held).state, Some(PreparingUpdate));
    world.label(&held, "hold", None);
    world.make_unready(&broken);
    let cause = Cause::Budget("web".into());
    world.failures.push(Failure::on_pod(Intent::UpdateInPlace, &held, cause, ""));
    assert_eq!(subjects(&world.plan(), Intent::UpdateInPlace), [held, broken]);
}

#[test]
fn nor_does_it_use_up_the_limit_on_scaling() {
    let (mut world, held) = hooked(1, "preDelete", false);
    world.mark(&held);
    world.settle();
    world.label(&held, "hold", None);
    world.spec(json!({"replicas": 2, "scaleStrategy": {"maxUnavailable": 1}}));
    assert!(subjects(&world.plan(), Intent::Create).is_empty());
    let cause = Cause::Budget("web".into());
    world.failures.push(Failure::on_pod(Intent::Delete, &held, cause, ""));
    assert_eq!(subjects(&world.plan(), Intent::Create).len(), 1);
}

#[test]
fn mark_pod_not_ready_reaches_a_pod_that_waits_at_the_hook() {
    for (hook, policy) in [("inPlaceUpdate", "InPlaceIfPossible"), ("preDelete", "ReCreate")] {
        let spec = json!({
            "template": {"metadata": {"labels": {"hold": "true"}}},
            "lifecycle": {hook: {"labelsHandler": {"hold": "true"}}},
            "updateStrategy": {"type": policy},
        });
        let mut world = World::new(1, spec);
        let name = world.names().remove(0);
        world.image("2");
        for marks in [false, true, false] {
            world.spec(json!({"lifecycle": {hook: {"markPodNotReady": marks}}}));
            world.settle();
            assert_eq!(world.pod(&name).is_ready(), !marks, "{hook}");
        }
    }
}
