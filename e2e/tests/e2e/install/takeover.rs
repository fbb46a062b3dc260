//! From a stand-in for OpenKruise's release to Refit, and back.

use std::cell::Cell;
use std::collections::BTreeMap;

use refit_e2e::harness::{Manifest, Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{
    CLONESETS, CONFIGURATIONS, CRDS, SYSTEM, assert_nothing_was_forbidden,
    assert_only_openkruises_versions_are_served, bare_cluster, helm, lives, system_pods, try_helm,
};

const AS_OPENKRUISE_LEFT_IT: &str =
    include_str!("../../../../crates/api/testdata/cloneset-at-partition.json");
const UPGRADE: &str = "upgrade kruise charts/refit --set-literal featureGates=ImagePullJobGate=true,CloneSetPartitionRollback=true";
const EPHEMERAL_JOBS: &str = "ephemeraljobs.apps.kruise.io";
/// The version is named, because an earlier test on this cluster may have served a newer one.
const POD_STATES: &str = "persistentpodstates.v1alpha1.apps.kruise.io";
const REGARDLESS: &str = "--wait --set takeover.ignoreUnserved=true,gates.EphemeralJobController=true";

/// Creates a CloneSet that is halfway through a rollout, with its revisions and pods.
async fn load_workload(test: &Test) -> Vec<Value> {
    let list: Value = serde_json::from_str(AS_OPENKRUISE_LEFT_IT).unwrap();
    let mut owner = Value::Null;
    for mut object in list.items("/items").iter().cloned() {
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|key, _| !["uid", "resourceVersion"].contains(&key.as_str()));
        if object["kind"] == "CloneSet" {
            owner = test.create(&object).await;
            object["status"]["observedGeneration"] = json!(1);
            test.patch(CLONESETS, "web/status", json!({"status": object["status"]})).await;
            continue;
        }
        object["metadata"]["ownerReferences"][0]["uid"] = json!(owner.uid());
        test.create(&object).await;
        if object["kind"] == "Pod" {
            let gates = object.items("/spec/readinessGates").iter();
            let open: Vec<_> =
                gates.map(|gate| json!({"type": gate["conditionType"], "status": "True"})).collect();
            test.patch("pods", &format!("{}/status", object.name()), json!({"status": {"conditions": open}}))
                .await;
        }
    }
    test.ready_pods(3).await
}

async fn load_policies(test: &Test) {
    test.create(json!({
        "apiVersion": "policy.kruise.io/v1alpha1", "kind": "PodUnavailableBudget", "metadata": {"name": "guard"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 3},
    }))
    .await;
    test.create(json!({
        "apiVersion": "apps.kruise.io/v1beta1", "kind": "SidecarSet", "metadata": {"name": "proxy"},
        "spec": {
            "selector": {"matchLabels": {"stand-in": "covered"}},
            "containers": [{"name": "proxy", "image": image("1")}],
        },
    }))
    .await;
}

/// Creates a StatefulSet that is scaled to 0, and the PersistentPodState that OpenKruise generated for it.
async fn load_pod_state(test: &Test) {
    let mut set = include_str!("../../../../examples/volume-resize-statefulset.yaml").into_json();
    set["spec"]["replicas"] = 0.into();
    set["metadata"]["annotations"] = json!({
        "kruise.io/auto-generate-persistent-pod-state": "true", "kruise.io/required-persistent-topology": "rack",
    });
    let target = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"});
    let mut owner = target.clone();
    json_patch::merge(&mut owner, &json!({"uid": test.create(set).await.uid(), "controller": true}));
    test.create(json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "PersistentPodState",
        "metadata": {"name": "db", "ownerReferences": [owner]},
        "spec": {
            "targetRef": target,
            "requiredPersistentTopology": {"nodeTopologyKeys": ["rack"]},
            "persistentPodStateRetentionPolicy": "WhenDeleted",
        },
    }))
    .await;
    let records = json!({"db-0": {"nodeName": "old", "nodeTopologyLabels": {"rack": "7"}}});
    test.patch(POD_STATES, "db/status", json!({"status": {"observedGeneration": 1, "podStates": records}}))
        .await;
}

/// Whether the absent pod of that StatefulSet would be sent back to its rack; `None` if it is refused.
async fn returns_to_its_rack(test: &Test) -> Option<bool> {
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "any", "controller": true});
    let pod = json!({
        "metadata": {"name": "db-0", "labels": {"stand-in": "covered"}, "ownerReferences": [owner]},
        "spec": {"containers": [{"name": "app", "image": image("1")}]},
    });
    let reply = test.api.post(&format!("{}?dryRun=All", test.path("pods").await), &pod).await.ok()?;
    Some(reply.object["spec"]["nodeSelector"]["rack"] == "7")
}

/// Creates the CRD of EphemeralJob by hand, as OpenKruise's users must, and a job with OpenKruise's finalizer.
async fn load_ephemeral_job(test: &Test) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    test.create(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": EPHEMERAL_JOBS},
        "spec": {
            "group": "apps.kruise.io", "scope": "Namespaced", "versions": [version],
            "names": {"kind": "EphemeralJob", "plural": "ephemeraljobs"},
        },
    }))
    .await;
    let mut job = include_str!("../../../../examples/ephemeraljob.yaml").into_json();
    job["metadata"]["finalizers"] = json!(["apps.kruise.io/ephemeralcontainers-cleanup"]);
    test.wait_for("the new CRD to be served", async || Ok(test.try_create(&job).await?)).await;
}

async fn the_ephemeral_job_has_run_and_its_crd_is_the_charts(test: &Test) {
    let job = test.wait_for_object("ephemeraljobs", "list-processes", "to succeed", Value::is_ready).await;
    assert!(job.int("/status/succeeded") == 3 && job.items("/metadata/finalizers").is_empty(), "{job}");
    assert_eq!(
        test.get("customresourcedefinitions", EPHEMERAL_JOBS).await["spec"]["names"]["shortNames"][0],
        "ejob"
    );
    assert!(helm(test, "get manifest kruise").await.contains(&format!("\n  name: {EPHEMERAL_JOBS}\n")));
}

/// How many containers a pod under the SidecarSet gets; `None` if it is refused.
async fn containers_of_a_new_pod(test: &Test) -> Option<usize> {
    let pod = json!({
        "metadata": {"name": "new", "labels": {"stand-in": "covered"}},
        "spec": {"containers": [{"name": "app", "image": image("1")}]},
    });
    let reply = test.api.post(&format!("{}?dryRun=All", test.path("pods").await), &pod).await.ok()?;
    Some(reply.object.items("/spec/containers").len())
}

/// The UID of everything that must last, by name.
async fn identities(test: &Test) -> BTreeMap<String, String> {
    let mut objects = test.api.get(CRDS).await.unwrap().items("/items").to_vec();
    objects.retain(|crd| crd.name().ends_with(".kruise.io"));
    for resource in [CLONESETS, "controllerrevisions", "pods", "broadcastjobs", "sidecarsets"] {
        objects.extend(test.list(resource, "").await);
    }
    objects.push(test.get("namespaces", "kruise-system").await);
    objects.iter().map(|object| (object.name().into(), object.uid().into())).collect()
}

async fn authority(test: &Test) -> Value {
    test.api.get(&format!("{SYSTEM}/secrets/kruise-webhook-certs")).await.unwrap()["data"]["ca-cert.pem"]
        .take()
}

async fn has_old_entries(test: &Test) -> bool {
    let configuration =
        test.api.get(&format!("{CONFIGURATIONS}/kruise-mutating-webhook-configuration")).await;
    configuration.is_ok_and(|configuration| configuration["webhooks"][0]["name"] == "mpod.kb.io")
}

async fn cloneset_versions(test: &Test) -> usize {
    test.api.get(&format!("{CRDS}/clonesets.apps.kruise.io")).await.unwrap().items("/spec/versions").len()
}

async fn values_that_forget_the_old_ones_stop_the_upgrade(test: &Test) {
    for (line, named) in [
        ("upgrade kruise charts/refit".to_owned(), "featureGates must name CloneSetPartitionRollback"),
        (
            format!("{UPGRADE} --set installation.namespace=default"),
            "installation.namespace must be kruise-system",
        ),
    ] {
        let refusal = try_helm(test, &line).await.unwrap_err().to_string();
        assert!(refusal.contains(named), "{refusal}");
    }
    let manifest =
        helm(test, &format!("{UPGRADE} --set installation.createNamespace=false --dry-run=server")).await;
    assert!(
        manifest.contains("kind: Namespace\nmetadata:\n  name: \"kruise-system\""),
        "Helm would delete it"
    );
}

async fn has_old_rights(test: &Test) -> bool {
    test.get("clusterroles", "kruise-daemon-role").await.to_string().contains("broadcastjobs")
}

async fn what_refit_does_not_serve_stops_the_upgrade(test: &Test) {
    let thing = |kind, name| json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": kind, "metadata": {"name": name}});
    // This kind stands for one that a later release of OpenKruise adds.
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    test.create(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "novelties.apps.kruise.io"},
        "spec": {
            "group": "apps.kruise.io", "scope": "Namespaced", "names": {"kind": "Novelty", "plural": "novelties"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    }))
    .await;
    test.create(thing("Novelty", "new")).await;
    test.create(crate::broadcastjob::job("sweep", Nodes::Real, "true", json!({"paused": true}))).await;
    test.create(thing("NodePodProbe", "real-0")).await;
    let protection = json!({"metadata": {"labels": {"policy.kruise.io/delete-protection": "Always"}}});
    test.patch("namespaces", &test.namespace, protection).await;

    let refusal = try_helm(test, &format!("{UPGRADE} --atomic")).await.unwrap_err().to_string();
    assert!(refusal.contains("has been rolled back"), "{refusal}");
    let namespace = &test.namespace;
    assert!(
        refusal.contains(&format!("Novelty is newer than this release of Refit: {namespace}/new")),
        "{refusal}"
    );
    assert!(!refusal.contains("BroadcastJob"), "{refusal}");
    assert!(refusal.contains("turn on the feature gate EphemeralJobController"), "{refusal}");
    assert!(!refusal.contains("protection"), "{refusal}");
    assert!(!refusal.contains("NodePodProbe"), "{refusal}");
    let pods = system_pods(test, "control-plane").await;
    assert!(pods.iter().all(|pod| pod.text("/spec/containers/0/image") == image("1")));
}

async fn the_old_entries_outlast_the_old_managers(test: &Test) {
    let is_done = Cell::new(false);
    let upgrade = async {
        assert!(helm(test, &format!("{UPGRADE} {REGARDLESS}")).await.contains("Step 1 of 2"));
        is_done.set(true);
    };
    let watch = test.wait_until("the upgrade", async || {
        let old_managers = "control-plane%3Dcontroller-manager,!app.kubernetes.io/name";
        let has_ended = |pod: &Value| ["Succeeded", "Failed"].contains(&pod.text("/status/phase"));
        assert!(has_old_entries(test).await || system_pods(test, old_managers).await.iter().all(has_ended));
        assert!(containers_of_a_new_pod(test).await.is_none_or(|count| count == 2));
        assert_ne!(returns_to_its_rack(test).await, Some(false));
        is_done.get()
    });
    tokio::join!(upgrade, watch);
    assert!(!has_old_entries(test).await);
    assert_eq!(containers_of_a_new_pod(test).await, Some(2));
    assert_eq!(returns_to_its_rack(test).await, Some(true));
    let refusal = test.try_delete("namespaces", &test.namespace).await.unwrap_err();
    assert!(refusal.message.contains("forbidden by ResourcesProtectionDeletion"), "{refusal}");
    let refusal = test.try_delete("pods", test.pods().await[0].name()).await.unwrap_err();
    assert!(refusal.message.contains("PodUnavailableBudget"), "{refusal}");
}

#[tokio::test]
async fn an_upgrade_from_openkruise_and_a_rollback_keep_every_object() {
    let Some(test) = bare_cluster().await else { return };
    helm(&test, "install kruise e2e/tests/stand-in-chart --wait").await;
    let pods = lives(&load_workload(&test).await);
    load_policies(&test).await;
    load_pod_state(&test).await;
    load_ephemeral_job(&test).await;
    values_that_forget_the_old_ones_stop_the_upgrade(&test).await;
    what_refit_does_not_serve_stops_the_upgrade(&test).await;
    let mark = test.cluster.log_mark();
    let (before, old_authority) = (identities(&test).await, authority(&test).await);
    let assert_nothing_is_lost = async || {
        let now = identities(&test).await;
        assert!(before.iter().all(|(name, uid)| now.get(name) == Some(uid)), "{before:?} became {now:?}");
        assert_eq!(test.list("controllerrevisions", "app=web").await.len(), 2);
        assert_eq!(test.get(POD_STATES, "db").await.text("/status/podStates/db-0/nodeName"), "old");
        assert_eq!(lives(&test.ready_pods(3).await), pods);
        assert_eq!(authority(&test).await, old_authority);
    };

    the_old_entries_outlast_the_old_managers(&test).await;
    assert_eq!(cloneset_versions(&test).await, 1);
    assert!(has_old_rights(&test).await);
    helm(&test, &format!("{UPGRADE} {REGARDLESS}")).await;
    assert!(!has_old_rights(&test).await);
    assert_eq!(cloneset_versions(&test).await, 2);
    assert_only_openkruises_versions_are_served(&test).await;
    let crd = test.api.get(&format!("{CRDS}/broadcastjobs.apps.kruise.io")).await.unwrap();
    assert_eq!(crd["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"], "disabled");
    test.wait_for_object(CLONESETS, "web", "to be ready", Value::is_ready).await;
    crate::broadcastjob::reaches(&test, "sweep", "paused", [1, 0, 0, 0]).await;
    let is_recording = |state: &Value| state.condition("Ready")["reason"] == "Recording";
    test.wait_for_object(POD_STATES, "db", "to be looked at", is_recording).await;
    assert_eq!(returns_to_its_rack(&test).await, Some(true));
    the_ephemeral_job_has_run_and_its_crd_is_the_charts(&test).await;
    assert_nothing_is_lost().await;
    assert_nothing_was_forbidden(&test, mark);

    helm(&test, "rollback kruise 1 --wait").await;
    assert!(has_old_entries(&test).await);
    assert_eq!(test.api.get(CONFIGURATIONS).await.unwrap().items("/items").len(), 1);
    assert_eq!(cloneset_versions(&test).await, 1);
    assert_nothing_is_lost().await;
}
