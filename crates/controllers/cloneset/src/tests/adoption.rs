use refit_api::{WaitReason, keys};
use refit_cache::{Pod, Pvc, Revision, View};
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::fixture::*;

fn set_owners<V: View>(world: &mut World, owners: &Value) {
    for object in world.cluster.views::<V>() {
        world.cluster.patch::<V>(&object.meta().name, json!({"metadata": {"ownerReferences": owners}}));
    }
}

fn orphan_all(world: &mut World) {
    set_owners::<Pod>(world, &Value::Null);
    set_owners::<Pvc>(world, &Value::Null);
    set_owners::<Revision>(world, &Value::Null);
}

/// Puts a new set with the same spec in the old one's place.
fn apply_again(world: &mut World, annotations: Value) {
    let mut set = world.cluster.json::<Set>("web").clone();
    set["metadata"] = json!({"name": "web", "annotations": annotations});
    set.as_object_mut().unwrap().remove("status");
    world.cluster.remove::<Set>("web");
    world.cluster.insert::<Set>(set);
}

/// Each object's name and UID, and whether the set controls it.
fn state<V: View>(world: &World) -> Vec<(String, String, bool)> {
    let set = world.cluster.view::<Set>("web").unwrap();
    let describe = |it: &V| {
        (it.meta().name.to_string(), it.meta().uid.to_string(), it.meta().is_controlled_by(&set.meta))
    };
    world.cluster.views::<V>().iter().map(|object| describe(object)).collect()
}

#[test]
fn a_set_that_is_applied_again_takes_back_its_pods_and_claims_at_their_revisions() {
    let mut world = World::new(4, json!({"volumeClaimTemplates": [claim_template()]}));
    world.strategy(json!({"partition": 2}));
    world.image("2");
    world.settle();
    let before = (state::<Pod>(&world), state::<Pvc>(&world), state::<Revision>(&world));
    orphan_all(&mut world);
    apply_again(&mut world, json!({}));
    let first = world.plan();
    assert!(first.needs_live_state && first.status.is_none());
    world.settle();
    assert_eq!((state::<Pod>(&world), state::<Pvc>(&world), state::<Revision>(&world)), before);
    assert!(world.is_ready());
    assert_eq!(world.tags(), ["1", "1", "2", "2"]);
}

#[test]
fn a_set_is_not_ready_until_its_deletion_would_delete_its_pods() {
    let mut world = World::new(2, json!({}));
    set_owners::<Pod>(&mut world, &Value::Null);
    for is_ready in [false, false, true] {
        let plan = world.plan();
        world.cluster.carry_out(&plan);
        assert_eq!(world.is_ready(), is_ready);
    }
    assert!(world.pods().iter().all(|pod| !pod.meta.awaits_adoption()));
}

#[test]
fn a_cache_that_still_shows_the_former_owner_is_not_trusted() {
    let mut world = World::new(2, json!({}));
    assert!(!World::unsettled(2, json!({})).plan().needs_live_state);
    apply_again(&mut world, json!({}));
    assert!(world.plan().needs_live_state);
}

#[test]
fn a_claim_whose_pod_was_lost_meanwhile_is_reused_or_left_alone_but_never_deleted() {
    for reuses in [true, false] {
        let spec = json!({"volumeClaimTemplates": [claim_template()], "scaleStrategy": {"disablePVCReuse": !reuses}});
        let mut world = World::new(2, spec);
        let (names, claim) = (world.names(), state::<Pvc>(&world).remove(0));
        orphan_all(&mut world);
        world.cluster.remove::<Pod>(&names[0]);
        apply_again(&mut world, json!({}));
        world.settle();
        assert_eq!(world.names() == names, reuses);
        assert!(state::<Pvc>(&world).contains(&(claim.0, claim.1, reuses)));
    }
}

#[test]
fn the_selector_alone_adopts_nothing() {
    let mut world = World::unsettled(1, json!({}));
    for (name, id, mark) in [("web-debug", "x", ""), ("other-x", "x", ""), ("web-5d-x", "x", "other")] {
        let metadata = json!({
            "name": name, "labels": {"app": "web", keys::INSTANCE_ID: id}, "annotations": {keys::MIGRATED_TO: mark},
        });
        let spec = json!({"containers": [{"name": "app", "image": "web:1"}]});
        world.cluster.insert::<Pod>(json!({"metadata": metadata, "spec": spec}));
    }
    world.settle();
    let pods = state::<Pod>(&world);
    assert_eq!((pods.len(), pods.iter().filter(|(.., is_own)| *is_own).count()), (4, 1));
}

#[test]
fn a_running_set_takes_back_neither_a_pod_that_it_has_replaced_nor_a_detached_claim() {
    let mut world = World::new(1, json!({"volumeClaimTemplates": [claim_template()]}));
    let former = world.names().remove(0);
    world.label(&former, "app", Some("debug"));
    world.settle();
    world.label(&former, "app", Some("web"));
    set_owners::<Pvc>(&mut world, &Value::Null);
    assert!(world.plan().actions.is_empty());
}

fn replica_set() -> Value {
    json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d", "uid": "rs", "controller": true}])
}

/// Three pods without gates that a ReplicaSet owns, marked for a set that `migrate` has just made.
fn beside_a_deployment() -> World {
    let mut world = World::new(3, json!({"updateStrategy": {"maxSurge": 1, "maxUnavailable": 0}}));
    for name in world.names() {
        world.label(&name, keys::INSTANCE_ID, None);
        let metadata = json!({"annotations": {keys::MIGRATED_TO: "web"}});
        world.cluster.patch::<Pod>(&name, json!({"metadata": metadata, "spec": {"readinessGates": null}}));
    }
    orphan_all(&mut world);
    set_owners::<Pod>(&mut world, &replica_set());
    world.cluster.assume_missing_owners_exist();
    apply_again(&mut world, json!({keys::MIGRATING: "{}"}));
    world
}

#[test]
fn a_migration_waits_until_the_replica_set_has_let_go_of_every_pod() {
    let mut world = beside_a_deployment();
    let names = world.names();
    world.cluster.patch::<Pod>(&names[0], json!({"metadata": {"ownerReferences": null}}));
    world.settle();
    assert_eq!((world.waits_for(), world.status().replicas), (Some(WaitReason::NativeOwner), 0));
    set_owners::<Pod>(&mut world, &Value::Null);
    world.settle();
    assert!(world.is_ready());
    assert_eq!(world.names(), names);

    // The Deployment is applied again, and has a pod.
    world.cluster.patch::<Pod>(&names[0], json!({"metadata": {"ownerReferences": replica_set()}}));
    assert_eq!(subjects(&world.plan(), Intent::Create).len(), 1);
}

#[test]
fn pods_without_the_gate_are_replaced_with_surge_once_a_container_must_restart() {
    let mut world = beside_a_deployment();
    set_owners::<Pod>(&mut world, &Value::Null);
    world.settle();
    let adopted = world.names();
    world.spec(json!({"template": {"metadata": {"labels": {"team": "shop"}}}}));
    world.strategy(json!({"maxSurge": 0, "maxUnavailable": 1}));
    world.settle();
    assert_eq!(world.names(), adopted);

    world.strategy(json!({"maxSurge": 1, "maxUnavailable": 0}));
    world.image("2");
    loop {
        assert!(subjects(&world.plan(), Intent::UpdateInPlace).is_empty());
        assert!(world.pods().iter().filter(|pod| pod.is_ready()).count() >= 3);
        if !(world.cluster.carry_out(&world.plan()) | world.cluster.step()) {
            break;
        }
    }
    assert_eq!(world.tags(), ["2"; 3]);
    assert!(world.names().iter().all(|name| !adopted.contains(name)));
}
