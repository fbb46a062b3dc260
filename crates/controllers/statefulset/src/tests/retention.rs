use refit_api::{Gate, WaitReason};
use refit_cache::Pvc;
use refit_runtime::Intent;
use serde_json::json;

use super::fixture::*;
use super::hooks::{HELD, hook};

fn deleting_on_scale(spec: &[&str]) -> World {
    World::new(2, &[&[DATA, &retention("Retain", "Delete")], spec].concat())
}

#[test]
fn claims_are_owned_as_the_policy_says() {
    for (when_deleted, when_scaled, of_wanted, of_surplus) in [
        ("Retain", "Retain", vec![], vec![]),
        ("Delete", "Retain", vec!["web"], vec!["web"]),
        ("Retain", "Delete", vec![], vec!["web-1"]),
        ("Delete", "Delete", vec!["web"], vec!["web-1"]),
    ] {
        let mut world = World::new(3, &[DATA, &retention(when_deleted, when_scaled)]);
        world.spec("reserveOrdinals: [1]");
        world.reconcile();
        assert_eq!(world.owners(3), of_wanted);
        assert_eq!(world.owners(1), of_surplus);
        assert!(
            world.claim(1).unwrap().meta.owners.iter().all(|it| !it.controller && !it.block_owner_deletion)
        );
        world.settle();
        assert_eq!(world.claim(1).is_some(), when_scaled == "Retain");
    }
}

#[test]
fn a_scale_down_cancelled_while_no_manager_runs_survives_an_eviction() {
    let mut world = deleting_on_scale(&[HELD, &hook("preDelete")]);
    let uid = world.claim(1).unwrap().meta.uid.clone();
    world.spec("replicas: 1");
    world.settle();
    world.spec("replicas: 2");
    world.lose(1);
    world.cluster.collect_garbage();
    world.settle();
    assert_eq!(world.claim(1).unwrap().meta.uid, uid);
}

#[test]
fn a_scale_down_cancelled_while_the_pod_terminates_keeps_the_claim() {
    let mut world = deleting_on_scale(&[]);
    let uid = world.claim(1).unwrap().meta.uid.clone();
    world.spec("replicas: 1");
    world.reconcile();
    assert_eq!(world.owners(1), ["web-1"]);
    world.spec("replicas: 2");
    world.settle();
    assert_eq!(world.claim(1).unwrap().meta.uid, uid);
}

#[test]
fn a_claim_follows_its_pod_even_if_the_manager_dies_in_between() {
    let mut world = deleting_on_scale(&[]);
    world.spec("replicas: 1");
    assert!(world.planned(Intent::Delete).is_empty());
    world.cluster.carry_out(&world.plan());
    world.cluster.carry_out(&world.plan());
    world.cluster.step();
    assert!(world.claim(1).is_some() && world.ordinals() == [0]);
    world.settle();
    assert!(world.claim(1).is_none());
}

#[test]
fn a_pod_that_was_left_owning_its_claim_is_not_replaced_until_that_is_undone() {
    let mut world = deleting_on_scale(&[ORDERED]);
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "web-1", "uid": world.pod(1).meta.uid.to_string(), "controller": true});
    world.cluster.patch::<Pvc>("data-web-1", json!({"metadata": {"ownerReferences": [owner]}}));
    world.probe(0, false);
    world.fail_pod(1);
    assert!(world.planned(Intent::Delete).is_empty());
    world.settle();
    assert!(world.owners(1).is_empty());
}

#[test]
fn a_pod_waits_for_a_claim_that_the_collector_is_about_to_take() {
    let mut world = deleting_on_scale(&[]);
    world.spec("replicas: 1");
    world.reconcile();
    world.cluster.step_pod("web-1");
    world.spec("replicas: 2");
    assert!(world.plan().actions.is_empty() && world.waits_for(WaitReason::ClaimLeaving));
}

#[test]
fn a_new_policy_reaches_claims_without_a_pod_or_a_template_and_leaves_other_owners() {
    let mut world = World::new(2, &[DATA]);
    let backup = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "backup", "uid": world.pod(0).meta.uid.to_string()});
    world.cluster.patch::<Pvc>("data-web-0", json!({"metadata": {"ownerReferences": [backup]}}));
    world.spec("replicas: 1");
    world.settle();
    world.spec(&retention("Delete", "Delete"));
    world.settle();
    assert_eq!([world.owners(0), world.owners(1)], [vec!["web", "backup"], vec!["web"]]);
    world.spec(&format!("volumeClaimTemplates: [], {}", retention("Retain", "Delete")));
    world.settle();
    assert_eq!([world.owners(0), world.owners(1)], [vec!["backup"], vec![]]);
}

#[test]
fn a_claim_owns_itself_until_the_set_is_known_to_have_outlasted_the_adoption() {
    let mut world = World::new(1, &[DATA]);
    world.spec(&retention("Delete", "Retain"));
    for owners in [vec!["web", "data-web-0"], vec!["web"]] {
        let plan = world.plan();
        assert!(plan.actions.iter().any(|action| action.needs_live_owner));
        world.cluster.carry_out(&plan);
        assert_eq!(world.owners(0), owners);
    }
}

#[test]
fn a_claim_that_only_has_a_fitting_name_is_not_taken_over() {
    let mut world = World::new(1, &[DATA, &retention("Delete", "Delete")]);
    world.cluster.insert::<Pvc>(yaml("metadata: {name: data-web-7, labels: {app: other}}"));
    world.cluster.insert::<Pvc>(yaml("metadata: {name: shared-web-0, labels: {app: web}}"));
    assert!(world.plan().actions.is_empty());
}

#[test]
fn with_the_gate_off_the_policy_is_ignored() {
    let mut world = World::unsettled(2, &[DATA, &retention("Delete", "Delete")]);
    world.gates = world.gates.with(Gate::StatefulSetAutoDeletePVC, false);
    world.settle();
    world.spec("replicas: 1");
    world.settle();
    assert!(world.owners(0).is_empty() && world.owners(1).is_empty());
}
