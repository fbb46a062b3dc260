use refit_api::{Gate, WaitReason, keys};
use refit_cache::{Pod, Pvc, Uid};
use refit_runtime::Intent;
use serde_json::json;

use super::fixture::{World, claim_template, subjects};

/// A set of one pod with a claim, and that pod's name.
fn with_claim(reuse: bool) -> (World, String) {
    let spec =
        json!({"volumeClaimTemplates": [claim_template()], "scaleStrategy": {"disablePVCReuse": !reuse}});
    let world = World::new(1, spec);
    let name = world.names().remove(0);
    (world, name)
}

fn claims(world: &World) -> Vec<Uid> {
    world.cluster.views::<Pvc>().iter().map(|claim| claim.meta.uid.clone()).collect()
}

#[test]
fn each_pod_mounts_its_own_claim() {
    let (world, name) = with_claim(true);
    let claim = world.cluster.view::<Pvc>(&format!("data-{name}")).unwrap();
    assert_eq!(*world.pod(&name).claims, *std::slice::from_ref(&claim.meta.name));
    assert_eq!(
        (claim.meta.labels.get("app"), claim.meta.labels.get(keys::INSTANCE_ID)),
        (Some("web"), Some(&name[4..]))
    );
}

#[test]
fn scaling_down_deletes_the_claim_but_an_update_in_place_keeps_it() {
    let (mut world, _) = with_claim(true);
    let before = claims(&world);
    world.image("2");
    world.settle();
    assert_eq!(claims(&world), before);
    world.spec(json!({"replicas": 0}));
    world.settle();
    assert_eq!(claims(&world), []);
}

#[test]
fn with_reuse_an_evicted_pod_returns_with_its_name_and_claim() {
    let (mut world, name) = with_claim(true);
    let before = claims(&world);
    world.cluster.delete::<Pod>(&name);
    world.reconcile();
    assert_eq!((world.pods().len(), world.waits_for()), (0, Some(WaitReason::PodTerminating)));
    world.settle();
    assert_eq!((world.names(), claims(&world)), (vec![name], before));
}

#[test]
fn with_reuse_a_failed_pod_makes_way_and_leaves_its_claim() {
    let (mut world, name) = with_claim(true);
    let before = claims(&world);
    world.cluster.patch::<Pod>(&name, json!({"status": {"phase": "Failed"}}));
    world.settle();
    assert_eq!((world.names(), claims(&world)), (vec![name], before));
}

#[test]
fn a_failed_pod_that_waits_for_the_scale_limit_does_not_hold_up_the_repair_of_another() {
    let spec = json!({"volumeClaimTemplates": [claim_template()], "scaleStrategy": {"maxUnavailable": 1}});
    let mut world = World::new(3, spec);
    world.strategy(json!({"type": "InPlaceIfPossible", "maxUnavailable": 1}));
    world.image("broken");
    world.settle();
    let pods = world.pods();
    let sound = pods.iter().find(|pod| pod.is_ready()).unwrap();
    world.cluster.patch::<Pod>(&sound.meta.name, json!({"status": {"phase": "Failed"}}));
    world.settle();
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), ["2", "2", "2"]);
}

#[test]
fn without_reuse_a_claim_lasts_as_long_as_its_pod() {
    let (mut world, name) = with_claim(false);
    let claim = format!("data-{name}");
    world.cluster.patch::<Pod>(&name, json!({"status": {"phase": "Failed"}}));
    world.settle();
    assert!(world.cluster.view::<Pvc>(&claim).unwrap().meta.is_controlled_by(&world.pod(&name).meta));
    world.cluster.delete::<Pod>(&name);
    world.settle();
    assert_eq!((world.cluster.view::<Pvc>(&claim), claims(&world).len()), (None, 1));
}

#[test]
fn the_claim_of_a_released_pod_is_neither_deleted_nor_shared() {
    for reuse in [true, false] {
        let (mut world, name) = with_claim(reuse);
        world.label(&name, "app", Some("debug"));
        world.settle();
        assert!(!world.cluster.view::<Pvc>(&format!("data-{name}")).unwrap().meta.terminating);
        assert_eq!((world.pods().len(), claims(&world).len()), (2, 2));
    }
}

#[test]
fn a_failed_creation_keeps_its_claim_for_the_next_attempt() {
    let spec =
        json!({"volumeClaimTemplates": [claim_template()], "scaleStrategy": {"disablePVCReuse": true}});
    let mut world = World::unsettled(1, spec);
    let creation = world.plan_for_pods().actions.remove(0);
    world.cluster.run(&creation, 1);
    world.fail(Intent::Create, &creation.subject);
    let plan = world.plan();
    assert_eq!(subjects(&plan, Intent::Create), [&*creation.subject]);
    assert_eq!((plan.actions.len(), plan.actions[0].writes.len()), (1, 1));
}

#[test]
fn changed_claim_templates_force_recreation_only_with_the_gate() {
    for (is_on, intent) in [(false, Intent::UpdateInPlace), (true, Intent::Recreate)] {
        let (mut world, name) = with_claim(true);
        world.gates = world.gates.with(Gate::RecreatePodWhenChangeVCTInCloneSetGate, is_on);
        let mut larger = claim_template();
        larger["spec"]["resources"]["requests"]["storage"] = "2Gi".into();
        world.spec(json!({"volumeClaimTemplates": [larger]}));
        assert_eq!(world.plan().actions, []);
        world.image("2");
        assert_eq!(subjects(&world.plan_for_pods(), intent), [name]);
    }
}

#[test]
fn under_a_quota_only_a_few_claims_are_made_ahead_of_their_pods() {
    for reuse in [true, false] {
        let spec =
            json!({"volumeClaimTemplates": [claim_template()], "scaleStrategy": {"disablePVCReuse": !reuse}});
        let mut world = World::unsettled(40, spec);
        for _ in 0..10 {
            let plan = world.plan_for_pods();
            world.failures.clear();
            for action in &plan.actions {
                let is_refused = action.intent == Intent::Create && world.pods().len() == 3;
                world.cluster.run(action, action.writes.len() - usize::from(is_refused));
                if is_refused {
                    world.fail(Intent::Create, &action.subject);
                }
            }
        }
        assert_eq!((world.pods().len(), claims(&world).len()), (3, 7));
        world.settle();
        assert_eq!((world.pods().len(), claims(&world).len()), (40, 40));
    }
}
