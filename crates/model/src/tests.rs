use refit_api::statefulset::StatefulSet;
use refit_cache::{Custom, Key, Pod, Pvc, Resource, View};
use refit_runtime::{Action, Intent, Target, Verb, Write};
use serde_json::{Value, json};

use super::*;

fn key(namespace: &str, name: &str) -> Key {
    Key { namespace: namespace.into(), name: name.into() }
}

/// Returns a pod that mounts the PVC `data`.
fn pod(namespace: &str, name: &str) -> Value {
    let containers = json!([{"name": "app", "image": "web:1"}, {"name": "log", "image": "log:1"}]);
    json!({
        "metadata": {"namespace": namespace, "name": name, "uid": format!("{namespace}-{name}")},
        "spec": {"containers": containers, "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]},
    })
}

fn pvc(name: &str, owners: &[&str]) -> Value {
    let owner = |uid| json!({"apiVersion": "v1", "kind": "Pod", "name": "owner", "uid": uid});
    let owners: Value = owners.iter().map(owner).collect();
    json!({"metadata": {"namespace": NAMESPACE, "name": name, "ownerReferences": owners}})
}

fn with_web() -> (Cluster, Target) {
    let mut cluster = Cluster::default();
    cluster.add::<Pod>(pod(NAMESPACE, "web")).unwrap();
    let target = Target::unchanged(&*cluster.view::<Pod>("web").unwrap());
    (cluster, target)
}

fn apply(cluster: &mut Cluster, writes: Vec<Write>) -> anyhow::Result<()> {
    cluster.apply(&Action::new(Intent::Maintain, "", writes), usize::MAX)
}

fn label(target: &Target, key: &str) -> Write {
    Write::patch(target.clone(), json!({"metadata": {"labels": {key: "yes"}}}))
}

fn names<V: View>(cluster: &Cluster) -> Vec<String> {
    cluster.views::<V>().iter().map(|view| view.meta().key().to_string()).collect()
}

#[test]
fn pods_of_one_name_in_two_namespaces_are_two_objects() {
    let mut cluster = Cluster::default();
    ["shop", "blog"].iter().for_each(|namespace| cluster.add::<Pod>(pod(namespace, "web")).unwrap());
    assert_eq!(names::<Pod>(&cluster), ["blog/web", "shop/web"]);

    let in_shop = cluster.get::<Pod>(&key("shop", "web")).unwrap().unwrap();
    apply(&mut cluster, vec![Write::delete(Target::unchanged(&*in_shop))]).unwrap();
    let terminating: Vec<_> = cluster.views::<Pod>().iter().map(|pod| pod.meta.terminating).collect();
    assert_eq!(terminating, [false, true]);
}

#[test]
fn kinds_of_one_plural_in_two_groups_are_apart_and_take_their_own_patch_type() {
    let native = Resource::built_in("apps", "StatefulSet", "statefulsets");
    let (mut cluster, db) = (Cluster::default(), key("shop", "db"));
    for (resource, containers) in [(native, 2), (Custom::<StatefulSet>::RESOURCE, 1)] {
        let create = Write::create(resource, db.clone(), json!({"spec": {"containers": [{"name": "a"}]}}));
        let patch = Write::patch(create.target.clone(), json!({"spec": {"containers": [{"name": "b"}]}}));
        apply(&mut cluster, vec![create, patch]).unwrap();
        let stored = cluster.object(resource, &db).unwrap();
        assert_eq!(stored["apiVersion"], resource.api_version());
        assert_eq!(stored["spec"]["containers"].as_array().unwrap().len(), containers);
    }
}

#[test]
fn only_a_change_moves_the_resource_version_and_only_the_spec_moves_the_generation() {
    let (mut cluster, _) = with_web();
    let mut after = |patch| {
        cluster.patch::<Pod>("web", patch);
        let pod = cluster.view::<Pod>("web").unwrap();
        (pod.meta.resource_version, pod.meta.generation)
    };
    assert_eq!(after(json!({})), (1, 1));
    assert_eq!(after(json!({"status": {"phase": "Running"}})), (2, 1));
    assert_eq!(after(json!({"spec": {"nodeName": "n1"}})), (3, 2));
}

#[test]
fn a_failed_precondition_ends_the_action() {
    let (mut cluster, target) = with_web();
    let unconditional = Target { resource_version: None, ..target.clone() };
    for refused in [
        label(&Target { resource_version: Some(99), ..target.clone() }, "a"),
        label(&Target { uid: Some("other".into()), ..target.clone() }, "a"),
        label(&Target { key: key("elsewhere", "web"), ..target.clone() }, "a"),
        Write::create(Pod::RESOURCE, target.key.clone(), json!({})),
    ] {
        apply(&mut cluster, vec![refused, label(&unconditional, "b")]).unwrap();
        assert_eq!(cluster.json::<Pod>("web")["metadata"]["resourceVersion"], "1");
    }
}

#[test]
fn a_second_write_expects_the_result_of_the_first_and_a_limit_cuts_the_action_short() {
    let (mut cluster, target) = with_web();
    let writes =
        vec![label(&target, "a").dry_run(), label(&target, "b"), label(&target, "c"), label(&target, "d")];
    cluster.apply(&Action::new(Intent::Maintain, "", writes), 3).unwrap();
    assert_eq!(cluster.json::<Pod>("web")["metadata"]["labels"], json!({"b": "yes", "c": "yes"}));
}

#[test]
fn a_malformed_write_is_an_error_and_changes_nothing() {
    let (mut cluster, target) = with_web();
    let before = cluster.json::<Pod>("web").clone();
    let patch = |patch| Verb::Patch { subresource: None, patch };
    for verb in [
        patch(json!({"spec": {"containers": [{"image": "nameless"}]}})),
        patch(json!({"metadata": "text"})),
        Verb::JsonPatch(vec![json!({"op": "remove", "path": "/absent"})]),
        Verb::JsonPatch(vec![json!({"op": "replace", "path": "", "value": []})]),
        Verb::JsonPatch(vec![json!("no operation")]),
    ] {
        let error = apply(&mut cluster, vec![Write { target: target.clone(), verb }]).unwrap_err();
        assert!(error.to_string().contains("Pod ns/web"), "{error}");
        assert_eq!(*cluster.json::<Pod>("web"), before);
    }
    for object in ["{", "[]", r#"{"metadata": 3}"#] {
        let target = Target { key: key(NAMESPACE, "new"), ..target.clone() };
        assert!(apply(&mut cluster, vec![Write { target, verb: Verb::Create(object.into()) }]).is_err());
    }
}

#[test]
fn an_unreadable_or_absent_object_is_an_error() {
    let (mut cluster, target) = with_web();
    for object in [json!([]), json!({"metadata": {}}), json!({"metadata": {"name": "a"}, "spec": 3})] {
        assert!(cluster.add::<Pod>(object).is_err());
    }
    assert!(cluster.merge_patch(Pod::RESOURCE, &key(NAMESPACE, "absent"), &json!({})).is_err());

    cluster.merge_patch(Pod::RESOURCE, &target.key, &json!({"spec": {"containers": 3}})).unwrap();
    assert_eq!(cluster.list::<Pod>().unwrap_err().to_string(), "cannot read Pod ns/web");
    assert!(cluster.run_garbage_collector().is_err());
}

#[test]
fn an_object_is_collected_once_all_of_its_owners_are_gone() {
    for (is_partial_copy, left) in [(false, vec!["ns/free"]), (true, vec!["ns/free", "ns/shared"])] {
        let (mut cluster, target) = with_web();
        for object in [pvc("free", &[]), pvc("own", &["ns-web"]), pvc("shared", &["ns-web", "not-copied"])] {
            cluster.add::<Pvc>(object).unwrap();
        }
        if is_partial_copy {
            cluster.assume_missing_owners_exist();
        }
        assert!(!cluster.collect_garbage());

        cluster.force_delete(Pod::RESOURCE, &target.key);
        assert!(cluster.collect_garbage());
        assert_eq!(names::<Pvc>(&cluster), left);
    }
}

#[test]
fn a_terminating_pvc_stays_while_a_pod_of_its_namespace_mounts_it() {
    let (mut cluster, _) = with_web();
    cluster.add::<Pod>(pod("elsewhere", "web")).unwrap();
    cluster.add::<Pvc>(pvc("data", &[])).unwrap();
    cluster.delete::<Pvc>("data");
    assert!(!cluster.collect_garbage());

    cluster.remove::<Pod>("web");
    assert!(cluster.collect_garbage() && cluster.views::<Pvc>().is_empty());
}
