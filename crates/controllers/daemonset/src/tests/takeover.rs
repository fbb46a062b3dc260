//! Pods that OpenKruise or a native DaemonSet made.

use refit_api::daemonset::DaemonSet;
use refit_api::{Kind, keys};
use refit_cache::{Pod, Revision};
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::fixture::{Set, World};

const GENERATION: &str = "deprecated.daemonset.template.generation";

fn left_by_openkruise() -> World {
    let list: Value =
        serde_json::from_str(include_str!("../../../../api/testdata/daemonset-settled.json")).unwrap();
    let mut world = World::default();
    for item in list["items"].as_array().unwrap().iter().cloned() {
        match item["kind"].as_str().unwrap() {
            "DaemonSet" => world.cluster.insert::<Set>(DaemonSet::convert(item, "v1beta1").unwrap()),
            "ControllerRevision" => world.cluster.insert::<Revision>(item),
            _ => {
                let node = item["spec"]["nodeName"].as_str().unwrap();
                world.add_node(node);
                world.label_node(node, "topology.kubernetes.io/zone", Some("a"));
                world.cluster.insert::<Pod>(item);
            }
        }
    }
    world
}

/// Two running pods of a native set, which has filled its revision's template with defaults.
fn left_by_native(owners: Value) -> World {
    let mut world = World::unsettled(2, json!({}));
    let mut native = world.cluster.json::<Set>("web")["spec"]["template"].clone();
    native["spec"]["dnsPolicy"] = "ClusterFirst".into();
    native["spec"]["containers"][0]["imagePullPolicy"] = "IfNotPresent".into();
    let labels = json!({"app": "web", keys::REVISION: "6f7d8", "pod-template-generation": "3"});
    let metadata = |name: &str| json!({"name": name, "labels": labels, "ownerReferences": owners});
    let revision =
        json!({"metadata": metadata("web-6f7d8"), "revision": 3, "data": {"spec": {"template": native}}});
    world.cluster.insert::<Revision>(revision);
    for node in ["n0", "n1"] {
        native["spec"]["nodeName"] = node.into();
        world
            .cluster
            .insert::<Pod>(json!({"metadata": metadata(&format!("web-{node}")), "spec": native["spec"]}));
    }
    while world.cluster.step_pod("web-n0") | world.cluster.step_pod("web-n1") {}
    world
}

#[test]
fn a_set_that_openkruise_left_settled_gets_no_write_to_a_pod() {
    let mut world = left_by_openkruise();
    let written: Vec<_> = world.plan().actions.iter().map(|it| it.writes[0].target.resource.kind).collect();
    assert_eq!(written, ["ControllerRevision"]);
    world.reconcile();
    assert_eq!((world.counters(), &*world.status().update_revision), ([4, 4, 4, 4, 4, 0], "7ff8b78cb8"));
    world.image("2");
    assert_eq!(world.next(Intent::Recreate).len(), 1);
}

#[test]
fn orphaned_native_pods_are_adopted_as_they_are() {
    let mut world = left_by_native(json!([]));
    world.strategy(json!({"rollingUpdateType": "InPlaceIfPossible"}));
    world.settle();
    assert_eq!(
        (world.names(), world.counters()),
        (vec!["web-n0".into(), "web-n1".into()], [2, 2, 2, 2, 2, 0])
    );
    assert!(world.pods().iter().all(|pod| pod.meta.controller().is_some()));
    assert_eq!((world.cluster.views::<Revision>().len(), &*world.status().update_revision), (1, "6f7d8"));
}

#[test]
fn nothing_is_created_until_the_native_set_has_let_go_of_pods_and_revisions() {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "web", "uid": "n", "controller": true});
    let mut world = left_by_native(json!([owner]));
    let orphan = json!({"metadata": {"ownerReferences": null}});
    for node in ["n0", "n1"] {
        assert_eq!(world.plan().actions, []);
        world.patch_pod(node, orphan.clone());
    }
    assert_eq!(world.plan().actions, []);
    world.reconcile();
    assert_eq!((world.counters(), &*world.condition("Ready").reason), ([2, 0, 0, 0, 0, 0], "NativeOwner"));

    world.cluster.patch::<Revision>("web-6f7d8", orphan);
    world.settle();
    assert_eq!((world.on("n0"), world.counters()), ("web-n0".into(), [2, 2, 2, 2, 2, 0]));
}

#[test]
fn an_exported_template_generation_stands_in_for_a_lost_revision_until_the_template_changes() {
    let mut world = left_by_native(json!([]));
    world.cluster.delete::<Revision>("web-6f7d8");
    world.annotate(GENERATION, "3");
    world.settle();
    world.spec(json!({"revisionHistoryLimit": 0}));
    world.settle();
    assert_eq!(world.names(), ["web-n0", "web-n1"]);
    world.roll_out("2");
    assert_eq!(world.tags(), "2 2");
    assert_eq!(world.json_on("n0")["metadata"]["labels"]["pod-template-generation"], "3");
}

#[test]
fn an_exported_template_generation_never_overrules_a_revision() {
    let mut world = left_by_native(json!([]));
    world.annotate(GENERATION, "3");
    world.roll_out("2");
    assert_eq!(world.tags(), "2 2");
}

#[test]
fn pods_of_any_revision_with_the_present_content_are_new_and_keep_their_label() {
    let mut world = left_by_native(json!([]));
    let mut twin = world.cluster.json::<Revision>("web-6f7d8").clone();
    twin["metadata"] = json!({"name": "web-99999", "labels": {"app": "web", keys::REVISION: "99999"}});
    twin["revision"] = 4.into();
    world.cluster.insert::<Revision>(twin);
    world.settle();
    assert_eq!((world.counters(), &*world.status().update_revision), ([2, 2, 2, 2, 2, 0], "99999"));
    assert_eq!(world.json_on("n0")["metadata"]["labels"][keys::REVISION], "6f7d8");
}
