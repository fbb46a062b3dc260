//! Rollouts that keep the pods' claims.

use std::collections::BTreeMap;

use refit_api::template::claim_templates_hash;
use refit_api::volumeresize::{REQUESTED_STORAGE, RESIZED_TEMPLATES};
use refit_api::{Gate, WaitReason, keys};
use refit_cache::pod::LifecycleState;
use refit_cache::{Pod, Pvc, Uid};
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::fixture::{Set, World, claim_template, subjects};

const ROLE: &str = "refit.dev/claim-role";

/// Each active pod's name, with its claim.
type Volumes = BTreeMap<String, Uid>;

fn with_claims(replicas: u32, strategy: Value) -> (World, Volumes) {
    let world =
        World::new(replicas, json!({"volumeClaimTemplates": [claim_template()], "updateStrategy": strategy}));
    let volumes = volumes(&world);
    (world, volumes)
}

fn surging() -> Value {
    json!({"maxUnavailable": 0, "maxSurge": 1})
}

fn volumes(world: &World) -> Volumes {
    let claim = |pod: &Pod| world.cluster.view::<Pvc>(&format!("data-{}", pod.meta.name)).unwrap();
    world.pods().iter().map(|pod| (pod.meta.name.to_string(), claim(pod).meta.uid.clone())).collect()
}

fn new_args(world: &mut World) {
    world.container("args", json!(["--verbose"]));
}

fn sized(size: &str) -> Value {
    let mut template = claim_template();
    template["spec"]["resources"]["requests"]["storage"] = size.into();
    template
}

/// Each pod has the claim that it had, and there is no other.
fn assert_kept(world: &World, before: &Volumes) {
    assert_eq!((&volumes(world), world.cluster.views::<Pvc>().len()), (before, before.len()));
}

fn assert_rolled_out(world: &World, before: &Volumes) {
    assert!(
        world.is_ready() && world.status().updated_replicas as usize == before.len(),
        "{:#?}",
        world.status()
    );
    assert_kept(world, before);
}

#[test]
fn a_fallback_hands_the_claim_on_once_the_old_pod_is_gone() {
    let (mut world, before) = with_claims(3, json!({}));
    new_args(&mut world);
    world.reconcile();
    assert_eq!((world.pods().len(), world.waits_for()), (2, Some(WaitReason::PodTerminating)));
    world.settle();
    assert_rolled_out(&world, &before);
}

#[test]
fn recreate_and_a_set_without_reuse_give_new_claims() {
    for spec in
        [json!({"updateStrategy": {"type": "ReCreate"}}), json!({"scaleStrategy": {"disablePVCReuse": true}})]
    {
        let (mut world, before) = with_claims(2, json!({}));
        world.spec(spec);
        new_args(&mut world);
        world.settle();
        assert!(volumes(&world).values().all(|claim| !before.values().any(|old| old == claim)));
        assert_eq!(world.cluster.views::<Pvc>().len(), 2);
    }
}

#[test]
fn claim_templates_are_compared_with_each_pods_own_revision() {
    let (mut world, before) = with_claims(2, json!({"partition": 1}));
    world.spec(json!({"volumeClaimTemplates": [sized("2Gi")]}));
    world.image("2");
    world.settle();
    let updated = world.pods().into_iter().find(|pod| &*pod.spec.containers[0].image == "web:2").unwrap();
    new_args(&mut world);
    world.strategy(json!({"partition": 0}));
    world.settle();
    let kept: Vec<_> = volumes(&world).into_keys().filter(|name| before.contains_key(name)).collect();
    assert_eq!((kept, world.cluster.views::<Pvc>().len()), (vec![updated.meta.name.to_string()], 2));
}

#[test]
fn claims_that_match_the_changed_templates_stay() {
    let (mut world, _) = with_claims(1, json!({}));
    let grown = format!("data-{}", world.names()[0]);
    let mut logs = claim_template();
    logs["metadata"]["name"] = "logs".into();
    world.spec(json!({"volumeClaimTemplates": [sized("2Gi"), logs], "replicas": 2}));
    world.cluster.patch::<Pvc>(&grown, json!({"spec": sized("2Gi")["spec"]}));
    world.settle();
    let before = volumes(&world);
    new_args(&mut world);
    world.settle();
    assert_eq!((volumes(&world), world.is_ready()), (before, true));
    assert!(world.pods().iter().all(|pod| pod.claims.len() == 2));
}

#[test]
fn surge_pods_get_claims_of_their_own_and_go_at_the_end() {
    for (replicas, max_surge) in [(1, 1), (4, 1), (4, 3)] {
        for edit in [new_args, |world: &mut World| world.image("2")] {
            let (mut world, before) =
                with_claims(replicas, json!({"maxUnavailable": 0, "maxSurge": max_surge}));
            edit(&mut world);
            world.reconcile();
            assert_eq!(volumes(&world).len(), replicas as usize + max_surge);
            while world.cluster.step() | world.reconcile() {
                assert!(world.pods().iter().filter(|pod| pod.is_ready()).count() >= replicas as usize);
                assert!(!world.is_ready() || volumes(&world) == before, "it is reported complete too soon");
            }
            assert_rolled_out(&world, &before);
        }
    }
}

#[test]
fn surge_pods_stay_while_kruise_rollouts_is_steering() {
    let (mut world, before) = with_claims(3, surging());
    let annotations = json!({"rollouts.kruise.io/in-progressing": "{}"});
    world.cluster.patch::<Set>("web", json!({"metadata": {"annotations": annotations}}));
    new_args(&mut world);
    world.settle();
    let kept = volumes(&world).into_iter().filter(|(name, claim)| before.get(name) == Some(claim)).count();
    assert_eq!((kept, world.pods().len(), world.is_ready()), (2, 3, true));
}

#[test]
fn a_partition_a_pause_and_a_rollback_lose_no_claim() {
    for strategy in [json!({}), surging()] {
        let (mut world, before) = with_claims(4, strategy);
        world.strategy(json!({"partition": 3}));
        new_args(&mut world);
        world.settle();
        assert_eq!(world.status().updated_replicas, 1);
        assert_kept(&world, &before);

        world.strategy(json!({"partition": 0}));
        while world.pods().len() == world.cluster.views::<Pod>().len() {
            world.cluster.step();
            world.reconcile();
        }
        world.strategy(json!({"paused": true}));
        world.settle();
        assert_eq!(world.status().updated_replicas, 1);
        assert_kept(&world, &before);

        world.container("args", Value::Null);
        world.strategy(json!({"paused": false}));
        world.settle();
        assert_rolled_out(&world, &before);
    }
}

#[test]
fn a_higher_partition_takes_pods_back_with_their_claims() {
    let (mut world, before) = with_claims(3, surging());
    world.enable(Gate::CloneSetPartitionRollback);
    world.strategy(json!({"partition": 1}));
    new_args(&mut world);
    world.settle();
    world.strategy(json!({"partition": 3}));
    world.settle();
    assert_eq!(world.status().updated_replicas, 0);
    assert_kept(&world, &before);
}

#[test]
fn a_broken_surge_pod_halts_the_rollout_and_is_replaced_for_the_next() {
    let (mut world, before) = with_claims(2, surging());
    world.image("broken");
    world.settle();
    assert_eq!(world.tags(), ["1", "1", "broken"]);
    world.image("2");
    world.settle();
    assert_rolled_out(&world, &before);
}

#[test]
fn unready_pods_are_not_all_recreated_while_the_first_successor_is_awaited() {
    let (mut world, _) = with_claims(3, json!({}));
    world.names().iter().for_each(|name| world.make_unready(name));
    world.image("broken");
    new_args(&mut world);
    world.settle();
    assert_eq!(world.tags(), ["1", "1", "broken"]);
}

/// A set of two pods, one of which a rollout has handed to the preDelete hook.
fn at_the_hook() -> (World, Volumes, String) {
    let mut world = World::unsettled(
        2,
        json!({
            "volumeClaimTemplates": [claim_template()],
            "template": {"metadata": {"labels": {"hook": "true"}}},
            "lifecycle": {"preDelete": {"labelsHandler": {"hook": "true"}}},
        }),
    );
    let excludes = json!({"apps.kruise.io/cloneset-scaling-exclude-preparing-delete": "true"});
    world.cluster.patch::<Set>("web", json!({"metadata": {"labels": excludes}}));
    world.settle();
    let before = volumes(&world);
    new_args(&mut world);
    world.settle();
    let held =
        world.pods().into_iter().find(|pod| pod.state == Some(LifecycleState::PreparingDelete)).unwrap();
    (world, before, held.meta.name.to_string())
}

#[test]
fn a_pod_at_the_hook_gets_no_early_replacement_and_hands_its_claim_on() {
    let (mut world, before, held) = at_the_hook();
    assert_kept(&world, &before);
    world.label(&held, "hook", None);
    world.settle();
    assert_eq!(world.status().updated_replicas, 1);
    assert_kept(&world, &before);
}

#[test]
fn a_pod_that_the_user_names_takes_its_claim_along_even_in_a_rollout() {
    let (mut world, _, held) = at_the_hook();
    world.spec(json!({"scaleStrategy": {"podsToDelete": [held]}}));
    world.label(&held, "hook", None);
    world.settle();
    assert_eq!(world.cluster.view::<Pvc>(&format!("data-{held}")), None);
}

#[test]
fn neither_a_successor_nor_a_surge_pod_takes_a_spare_claim() {
    let (mut world, _) = with_claims(3, surging());
    let evicted = world.names().remove(0);
    let role = |world: &World| {
        let claim = world.cluster.view::<Pvc>(&format!("data-{evicted}")).unwrap();
        claim.meta.labels.get(ROLE).map(str::to_owned)
    };
    world.cluster.remove::<Pod>(&evicted);
    world.spec(json!({"replicas": 2}));
    let before = volumes(&world);
    new_args(&mut world);
    world.settle();
    assert_eq!((volumes(&world), role(&world).as_deref()), (before, Some("spare")));
    world.spec(json!({"replicas": 3}));
    world.settle();
    assert_eq!((world.names().contains(&evicted), role(&world)), (true, None));
}

#[test]
fn a_refused_surge_pod_is_tried_again_with_the_claim_that_it_has() {
    let (mut world, _) = with_claims(1, surging());
    world.image("2");
    let plan = world.plan_for_pods();
    let creation = plan.actions.iter().find(|action| action.intent == Intent::Create).unwrap();
    world.cluster.run(creation, 1);
    world.fail(Intent::Create, &creation.subject);
    let plan = world.plan();
    assert_eq!(subjects(&plan, Intent::Create), [&*creation.subject]);
    assert_eq!((plan.actions.len(), plan.actions[0].writes.len()), (1, 1));
}

#[test]
fn a_crash_after_any_write_loses_and_leaks_no_claim() {
    for crash_at in 0..30 {
        let (mut world, before) = with_claims(2, surging());
        new_args(&mut world);
        let mut writes_left = crash_at;
        'until_the_crash: for _ in 0..50 {
            for action in &world.plan().actions {
                world.cluster.run(action, writes_left);
                if writes_left <= action.writes.len() {
                    break 'until_the_crash;
                }
                writes_left -= action.writes.len();
            }
            world.cluster.step();
        }
        while world.cluster.step() {}
        world.settle();
        assert_rolled_out(&world, &before);
        assert!(world.pods().iter().all(|pod| !pod.meta.labels.has(keys::SPECIFIED_DELETE)));
    }
}

#[test]
fn claims_that_are_to_grow_survive_a_rollout_that_comes_before_they_have_grown() {
    for (is_strict, recreates) in [(false, true), (true, true), (true, false)] {
        let (mut world, before) = with_claims(3, json!({}));
        if is_strict {
            world.enable(Gate::RecreatePodWhenChangeVCTInCloneSetGate);
        }
        let uids = |world: &World| world.pods().iter().map(|pod| pod.meta.uid.clone()).collect::<Vec<_>>();
        let pods = uids(&world);
        let hashes = [claim_template(), sized("9Gi")].map(|it| claim_templates_hash(&[it])).join(",");
        let annotations = json!({REQUESTED_STORAGE: r#"{"data":"9Gi"}"#, RESIZED_TEMPLATES: hashes});
        world.cluster.patch::<Set>("web", json!({"metadata": {"annotations": annotations}}));
        world.spec(json!({"volumeClaimTemplates": [sized("9Gi")]}));
        if recreates {
            new_args(&mut world)
        } else {
            world.image("2")
        }
        world.settle();
        assert_kept(&world, &before);
        assert_eq!(uids(&world) != pods, recreates);
    }
}

#[test]
fn claims_that_are_to_grow_also_survive_a_template_that_is_added_with_the_size() {
    let (mut world, before) = with_claims(2, json!({}));
    let mut added = claim_template();
    added["metadata"]["name"] = "logs".into();
    world
        .cluster
        .patch::<Set>("web", json!({"metadata": {"annotations": {REQUESTED_STORAGE: r#"{"data":"9Gi"}"#}}}));
    world.spec(json!({"volumeClaimTemplates": [sized("9Gi"), added]}));
    new_args(&mut world);
    world.settle();
    assert_eq!(volumes(&world), before);
}
