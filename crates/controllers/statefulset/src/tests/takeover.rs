use refit_api::WaitReason;
use refit_cache::{Pod, Pvc, Revision, View};
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::fixture::*;

const LEFT_BY_OPENKRUISE: &str = include_str!("../../../../api/testdata/statefulset-settled.json");

fn set_owners<V: View>(world: &mut World, owners: &Value) {
    for object in world.cluster.views::<V>() {
        world.cluster.patch::<V>(&object.meta().name, json!({"metadata": {"ownerReferences": owners}}));
    }
}

/// Pods halfway through a rollout, owned by a native set, and a new set of ours with the same spec.
fn beside_a_native_set() -> World {
    let spec = [DATA, &rolling("partition: 2")];
    let mut world = World::new(3, &spec);
    world.image("2");
    world.settle();
    let native =
        json!([yaml("apiVersion: apps/v1, kind: StatefulSet, name: web, uid: native, controller: true")]);
    set_owners::<Pod>(&mut world, &native);
    set_owners::<Revision>(&mut world, &native);
    world.cluster.delete::<Set>("web");
    world.add_set(3, &spec);
    world.image("2");
    world
}

#[test]
fn a_set_that_openkruise_left_settled_needs_no_write_to_a_pod_or_claim() {
    let mut world = World::default();
    let list: Value = serde_json::from_str(LEFT_BY_OPENKRUISE).unwrap();
    for object in list["items"].as_array().unwrap().iter().cloned() {
        match object["kind"].as_str().unwrap() {
            "StatefulSet" => world.cluster.insert::<Set>(object),
            "ControllerRevision" => world.cluster.insert::<Revision>(object),
            "Pod" => world.cluster.insert::<Pod>(object),
            _ => world.cluster.insert::<Pvc>(object),
        }
    }
    let written: Vec<_> = world.plan().actions.iter().map(|it| it.writes[0].target.resource.kind).collect();
    assert_eq!(written, ["ControllerRevision"]);
    world.reconcile();
    assert!(world.is_ready());
    assert_eq!(world.status().update_revision, "web-6d967cf4f8");

    world.spec(&rolling("podUpdatePolicy: InPlaceIfPossible"));
    let image = "/spec/template/spec/containers/0/image";
    world.cluster.edit::<Set>("web", |set| *set.pointer_mut(image).unwrap() = "localhost:5000/app:1".into());
    // These pods lack the readiness gate, so only `InPlaceOnly` restarts their containers in place.
    assert_eq!(world.planned(Intent::Recreate), [1]);
    world.spec(&rolling("podUpdatePolicy: InPlaceOnly"));
    assert_eq!(world.planned(Intent::UpdateInPlace), [1]);
    world.reconcile();
    assert_eq!(world.status().update_revision, "web-58568d49f5");
}

#[test]
fn nothing_is_touched_while_a_native_set_owns_a_pod_or_a_revision() {
    let mut world = beside_a_native_set();
    world.lose(0);
    world.reconcile();
    let ready = world.condition("Ready").unwrap();
    assert_eq!(ready.reason, "NativeOwner");
    assert!(ready.message.contains("kubectl -n ns delete statefulsets.apps web --cascade=orphan"));
    set_owners::<Pod>(&mut world, &Value::Null);
    assert!(world.plan().actions.is_empty() && world.waits_for(WaitReason::NativeOwner));
}

#[test]
fn orphans_are_adopted_as_they_are_and_the_lowest_gives_the_current_revision() {
    let mut world = beside_a_native_set();
    world.reconcile();
    let uids = |world: &World| [0, 1, 2].map(|ordinal| world.pod(ordinal).meta.uid.clone());
    let before = uids(&world);
    set_owners::<Pod>(&mut world, &Value::Null);
    set_owners::<Revision>(&mut world, &Value::Null);
    world.settle();
    assert_eq!((uids(&world), world.cluster.views::<Revision>().len()), (before, 2));
    world.lose(0);
    world.settle();
    assert_eq!(world.tags(), "1 1 2");
}

#[test]
fn a_native_set_that_reappears_without_pods_freezes_nothing() {
    let mut world = World::new(2, &[]);
    let owner = "apiVersion: apps/v1, kind: StatefulSet, name: web, uid: native, controller: true";
    world
        .cluster
        .insert::<Revision>(yaml(&format!("metadata: {{name: web-x, ownerReferences: [{{{owner}}}]}}")));
    world.lose(1);
    assert_eq!(world.planned(Intent::Create), [1]);
}
