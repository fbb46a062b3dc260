//! A recreated pod returns to where it ran.

use anyhow::ensure;
use refit_e2e::api::MERGE_PATCH;
use refit_e2e::harness::{Bound, Manifest, Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

const STATES: &str = "persistentpodstates";
const NATIVE: &str = "statefulsets.apps";
const ADVANCED: &str = "statefulsets.apps.kruise.io";
const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const SWITCH: &str = "kruise.io/auto-generate-persistent-pod-state";
const REQUIRED: &str = "kruise.io/required-persistent-topology";
const PREFERRED: &str = "kruise.io/preferred-persistent-topology";
const TERMS: &str = "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution";

/// A native StatefulSet `db` of three pods with claims.
fn set(annotations: Value) -> Value {
    let mut set = include_str!("../../../examples/volume-resize-statefulset.yaml").into_json();
    set["metadata"]["annotations"] = annotations;
    set["spec"]["template"]["spec"]["nodeSelector"] = Nodes::Simulated.selector();
    set
}

fn example(spec: Value) -> Value {
    let mut state = include_str!("../../../examples/persistentpodstate.yaml").into_json();
    json_patch::merge(&mut state["spec"], &spec);
    state
}

fn when_deleted() -> Value {
    json!({"spec": {"persistentPodStateRetentionPolicy": "WhenDeleted"}})
}

async fn scale(test: &Test, resource: &str, replicas: usize) -> Vec<Value> {
    test.patch(resource, "db", json!({"spec": {"replicas": replicas}})).await;
    test.ready_pods(replicas).await
}

/// Waits for a current status with this many records and this reason of `Ready`.
async fn reports(test: &Test, records: usize, reason: &str) -> Value {
    test.wait_for_object(STATES, "db", &format!("to have {records} records and say {reason}"), |it| {
        it["status"]["podStates"].as_object().map_or(0, |all| all.len()) == records
            && it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && it.condition("Ready")["reason"] == reason
    })
    .await
}

async fn has_event(test: &Test, object: &Value, reason: &str) -> String {
    test.wait_for(&format!("the event {reason}"), async || {
        let events = test.events(object).await;
        let event = events.iter().find(|event| event["reason"] == reason);
        Ok(event.ok_or_else(|| anyhow::anyhow!("{events:?}"))?.text("/message").to_owned())
    })
    .await
}

async fn recreate(test: &Test, pod: &Value) -> Value {
    test.delete("pods", pod.name()).await;
    test.wait_for_object("pods", pod.name(), "to be back", |it| it.uid() != pod.uid() && it.is_ready()).await
}

#[track_caller]
fn assert_has_returned(new: &Value, old: &Value) {
    assert_eq!(new["spec"]["nodeSelector"][HOST], old["spec"]["nodeName"]);
    assert_eq!(new["spec"]["nodeName"], old["spec"]["nodeName"]);
    assert_eq!(new["metadata"]["annotations"]["kruise.io/injected-persistent-pod-state"], "db");
}

#[tokio::test]
async fn an_editor_pins_a_native_set_but_cannot_choose_its_nodes() {
    let test = Test::new().await;
    let editor = test.user_with_role("edit", Bound::InNamespace).await;
    let state = example(json!({"persistentPodAnnotations": [{"key": "example.com/ip"}]}));
    editor.try_create(&state).await.unwrap();
    let heavy = json!([{"weight": 101, "preference": {"nodeTopologyKeys": [HOST]}}]);
    for (spec, field) in [
        (json!({}), "spec.targetRef: already has"),
        (json!({"targetRef": {"kind": "Deployment"}}), "spec.targetRef.kind: "),
        (json!({"preferredPersistentTopology": heavy}), "spec.preferredPersistentTopology[0].weight: "),
        (json!({"requiredPersistentTopology": {"keys": [HOST]}}), "keys: is a field of v1beta1"),
    ] {
        let mut other = example(spec);
        other["metadata"]["name"] = "other".into();
        let refusal = editor.try_create(other).await.unwrap_err();
        assert!(refusal.code == 422 && refusal.message.contains(field), "{refusal}");
    }
    reports(&test, 0, "TargetNotFound").await;

    let mut set = set(json!({}));
    set["spec"]["ordinals"] = json!({"start": 5});
    set["spec"]["template"]["metadata"]["annotations"] = json!({"example.com/ip": "10.0.0.1"});
    editor.try_create(set).await.unwrap();
    let old = test.ready_pods(3).await.remove(2);
    let node = test.get("nodes", old.text("/spec/nodeName")).await;
    let zone = &node["metadata"]["labels"][ZONE];
    let labels = json!({HOST: node.name(), ZONE: zone});
    let record = json!({"nodeName": node.name(), "nodeTopologyLabels": labels, "annotations": {"example.com/ip": "10.0.0.1"}});
    test.wait_for_object(STATES, "db", "to record db-7", |it| it["status"]["podStates"]["db-7"] == record)
        .await;
    let new = recreate(&test, &old).await;
    assert_eq!(new["spec"]["nodeSelector"][ZONE], *zone);
    let host = json!([{"key": HOST, "operator": "In", "values": [node.name()]}]);
    assert_eq!(new.items(TERMS), [json!({"weight": 100, "preference": {"matchExpressions": host}})]);

    // The record of a pod that is away names a zone that does not exist.
    editor.try_patch(STATES, "db", when_deleted()).await.unwrap();
    scale(&test, NATIVE, 2).await;
    // The controller renews the record while its cache has db-7. A later change to a pod shows that it has caught up.
    // The label wakes the controller, which an annotation does not.
    let metadata = json!({"labels": {"later": "true"}, "annotations": {"example.com/ip": "10.0.0.5"}});
    test.patch("pods", "db-5", json!({"metadata": metadata})).await;
    test.wait_for_object(STATES, "db", "to record the change to db-5", |it| {
        it["status"]["podStates"]["db-5"]["annotations"]["example.com/ip"] == "10.0.0.5"
    })
    .await;
    reports(&test, 3, "Recording").await;
    let elsewhere = json!({"status": {"podStates": {"db-7": {"nodeTopologyLabels": {ZONE: "gone"}}}}});
    assert_eq!(editor.try_patch(STATES, "db/status", elsewhere.clone()).await.unwrap_err().code, 403);
    let ignored = editor.try_patch(STATES, "db", elsewhere.clone()).await.unwrap().object;
    assert_eq!(ignored["status"]["podStates"]["db-7"], record);
    test.patch(STATES, "db/status", elsewhere).await;
    test.patch(NATIVE, "db", json!({"spec": {"replicas": 3}})).await;
    reports(&test, 3, "RecordedNodeMissing").await;
    let pending = test.get("pods", "db-7").await;
    assert!(has_event(&test, &pending, "RecordedNodeMissing").await.contains("status.podStates.db-7"));
    test.wait_for("the metrics", async || {
        let (metrics, state) = (test.metrics().await, ("namespace", test.namespace.as_str()));
        ensure!(metrics.value("refit_persistent_pod_state_records", &[state]) == Some(3.0));
        let series = [state, ("reason", "RecordedNodeMissing")];
        ensure!(metrics.value("refit_persistent_pod_state_not_ready", &series) == Some(1.0));
        Ok(())
    })
    .await;

    let release = r#"[{"op":"remove","path":"/status/podStates/db-7"}]"#;
    test.kubectl(&[
        "patch",
        "persistentpodstate",
        "db",
        "--subresource=status",
        "--type=json",
        "-p",
        release,
    ])
    .await;
    assert!(recreate(&test, &pending).await["spec"]["nodeSelector"][ZONE].is_null());
    reports(&test, 3, "Recording").await;

    test.patch(
        "namespaces",
        &test.namespace,
        json!({"metadata": {"labels": {"control-plane": "openkruise"}}}),
    )
    .await;
    assert_eq!(reports(&test, 3, "ExemptNamespace").await.condition("InForce")["status"], "False");
    test.delete(NATIVE, "db").await;
    reports(&test, 0, "ExemptNamespace").await;
}

#[tokio::test]
async fn an_advanced_sets_annotations_generate_an_object_that_follows_them() {
    let test = Test::new().await;
    let annotate = async |annotations: Value| {
        test.patch(ADVANCED, "db", json!({"metadata": {"annotations": annotations}})).await
    };
    let mut set = set(json!({SWITCH: "true", REQUIRED: "not a key"}));
    set["apiVersion"] = "apps.kruise.io/v1beta1".into();
    let set = test.apply(set).await;
    assert!(has_event(&test, &set, "InvalidAnnotation").await.contains(REQUIRED));
    annotate(json!({REQUIRED: format!("{ZONE}, {HOST}")})).await;
    let first = reports(&test, 3, "Recording").await;
    assert_eq!(first["metadata"]["ownerReferences"][0]["uid"], set.uid());
    let old = test.ready_pods(3).await.remove(1);
    assert_has_returned(&recreate(&test, &old).await, &old);

    test.patch(ADVANCED, "db", json!({"spec": {"replicas": 2, "reserveOrdinals": [0]}})).await;
    assert!(reports(&test, 2, "Recording").await["status"]["podStates"]["db-0"].is_null());

    test.patch(STATES, "db", when_deleted()).await;
    annotate(json!({REQUIRED: null, PREFERRED: HOST})).await;
    let has_followed = |it: &Value| it["spec"]["requiredPersistentTopology"].is_null();
    let state = test.wait_for_object(STATES, "db", "to follow", has_followed).await;
    assert_eq!(state["spec"]["persistentPodStateRetentionPolicy"], "WhenDeleted");
    let new = recreate(&test, &test.get("pods", "db-1").await).await;
    assert!(new["spec"]["nodeSelector"][HOST].is_null() && new.items(TERMS).len() == 1, "{new}");

    test.delete(STATES, "db").await;
    test.wait_for_object(STATES, "db", "to be generated again", |it| it.uid() != first.uid()).await;
    annotate(json!({SWITCH: "false"})).await;
    test.wait_until_gone(STATES, "db").await;

    let own = test.create(example(json!({}))).await;
    annotate(json!({SWITCH: "true"})).await;
    has_event(&test, &set, "PersistentPodStateExists").await;
    assert_eq!(test.get(STATES, "db").await["spec"], own["spec"]);
}

#[tokio::test]
async fn a_volume_resize_that_recreates_the_set_loses_no_record() {
    let test = Test::new().await;
    let manifest = set(json!({SWITCH: "true", REQUIRED: HOST}));
    let first = test.apply(&manifest).await;
    let pods = test.ready_pods(3).await;
    let state = reports(&test, 3, "Recording").await;
    test.patch(STATES, "db", when_deleted()).await;
    scale(&test, NATIVE, 2).await;
    let recorder = test.record(STATES).await;
    let is_taken_over_from = async |old: &Value| {
        let set = test.wait_for_object(NATIVE, "db", "to be created again", |it| it.uid() != old.uid()).await;
        let is_adopted = |it: &Value| it["metadata"]["ownerReferences"][0]["uid"] == set.uid();
        test.wait_for_object(STATES, "db", "to be adopted", is_adopted).await;
        set
    };

    let mut resize = include_str!("../../../examples/volume-resize.yaml").into_json();
    resize["spec"]["templatePolicy"] = "Recreate".into();
    test.apply(resize).await;
    let second = is_taken_over_from(&first).await;
    test.wait_for_object("volumeresizes", "db", "to finish", |it| {
        it.items("/metadata/finalizers").is_empty()
    })
    .await;

    // Now there is no pod that outlives the set, and the set stays away until its owner creates it again.
    scale(&test, NATIVE, 0).await;
    let owner =
        test.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db"}})).await;
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "db", "uid": owner.uid(), "controller": true}]);
    let requested = json!({"refit.dev/requested-storage": r#"{"data":"30Gi"}"#});
    test.patch(NATIVE, "db", json!({"metadata": {"ownerReferences": owners, "annotations": requested}}))
        .await;
    test.patch("volumeresizes", "db", json!({"spec": {"claims": [{"name": "data", "size": "30Gi"}]}})).await;
    test.wait_until_gone(NATIVE, "db").await;
    test.patch(STATES, "db", json!({"spec": {"persistentPodAnnotations": [{"key": "unused"}]}})).await;
    reports(&test, 3, "TargetRecreating").await;
    test.create(manifest.to_string().replace("10Gi", "30Gi")).await;
    is_taken_over_from(&second).await;

    test.ready_pods(3).await.iter().zip(&pods).for_each(|(new, old)| assert_has_returned(new, old));
    for later in recorder.finish().await.states_of("db") {
        assert_eq!(
            (later.uid(), &later["status"]["podStates"]),
            (state.uid(), &state["status"]["podStates"])
        );
    }
}

fn pod_of(owner: &Value, name: &str) -> Value {
    let owners = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(), "controller": true,
    }]);
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "ownerReferences": owners},
        "spec": {"nodeSelector": Nodes::Simulated.selector(), "containers": [{"name": "app", "image": image("1")}]},
    })
}

/// Exclusive, since the list of custom kinds is the whole cluster's, and the managers are stopped.
#[tokio::test]
async fn a_custom_workload_is_pinned_once_listed_and_only_required_pods_need_a_manager() {
    let test = Test::exclusive().await;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    test.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "vaults.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Vault", "plural": "vaults"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    }))
    .await;
    let vault = async |name: &str, annotations: Value| {
        let metadata = json!({"name": name, "annotations": annotations});
        test.apply(json!({"apiVersion": "example.com/v1", "kind": "Vault", "metadata": metadata, "spec": {"replicas": 1}}))
            .await
    };
    let required = vault("db", json!({SWITCH: "true", REQUIRED: HOST})).await;
    let preferred = vault("cache", json!({SWITCH: "true", PREFERRED: HOST})).await;
    let unrelated = vault("other", json!({})).await;

    let config_maps = "/api/v1/namespaces/kruise-system/configmaps";
    let configuration = format!("{config_maps}/kruise-configuration");
    let listing = |list: &str| json!({"metadata": {"name": "kruise-configuration"}, "data": {"PPS_Watch_Custom_Workload_WhiteList": list}});
    let list = r#"{"workloads": [{"Group": "example.com", "Version": "v1", "Kind": "Vault"}]}"#;
    test.api.post(config_maps, &listing(list)).await.unwrap();
    test.create(pod_of(&required, "db-0")).await;
    let old = test.ready_pods(1).await.remove(0);
    reports(&test, 1, "Recording").await;
    test.wait_for_object(STATES, "cache", "to be in force", |it| it.condition("InForce")["status"] == "True")
        .await;

    // A malformed list is reported, and the record is still used.
    test.api.patch(&configuration, MERGE_PATCH, &listing("{")).await.unwrap();
    let target = json!({"apiVersion": "example.com/v1", "kind": "Vault", "name": "other"});
    let mut state = example(json!({"targetRef": target}));
    state["metadata"]["name"] = "other".into();
    assert!(test.try_create(state).await.unwrap_err().message.contains("is malformed"));
    test.delete("pods", "db-0").await;
    test.wait_until_gone("pods", "db-0").await;
    test.create(pod_of(&required, "db-0")).await;
    assert_has_returned(&test.ready_pods(1).await[0], &old);
    test.api.delete(&configuration, &json!({})).await.unwrap();

    test.stop_managers_once_entries_are_narrow().await;
    let refusal = test.try_create(pod_of(&required, "db-1")).await.unwrap_err();
    assert!(refusal.message.contains("mpod-persistentpodstate.kb.io"), "{refusal}");
    test.create(pod_of(&preferred, "cache-0")).await;
    test.create(pod_of(&unrelated, "other-0")).await;
}
