//! The label `policy.kruise.io/delete-protection`, on Kubernetes' kinds and on Refit's.

use anyhow::ensure;
use refit_e2e::harness::{Manifest, Metrics};
use refit_e2e::{ApiError, Object, Test};
use serde_json::{Value, json};

use crate::cloneset::web;

const LABEL: &str = "policy.kruise.io/delete-protection";
const FORBIDDEN: &str = "forbidden by ResourcesProtectionDeletion";
const CLONESETS: &str = "clonesets.v1alpha1.apps.kruise.io";
const UNITED: &str = "uniteddeployments.v1alpha1.apps.kruise.io";
const CRDS: &str = "customresourcedefinitions";

async fn label(test: &Test, resource: &str, name: &str, value: Option<&str>) -> Vec<String> {
    let patch = json!({"metadata": {"labels": {LABEL: value}}});
    test.try_patch(resource, name, patch).await.unwrap().warnings
}

async fn dry_run_deletion(test: &Test, resource: &str, name: &str) -> Result<(), ApiError> {
    let path = format!("{}/{name}", test.path(resource).await);
    test.api.delete(&path, &json!({"dryRun": ["All"]})).await.map(drop)
}

async fn refusal(test: &Test, resource: &str, name: &str) -> String {
    let refusal = test.try_delete(resource, name).await.expect_err(resource);
    assert!(refusal.code == 403 && refusal.message.contains(FORBIDDEN), "{resource}: {refusal}");
    refusal.message
}

fn workload(api_version: &str, kind: &str, name: &str) -> Value {
    let (mut template, labels) = (web(1)["spec"]["template"].take(), json!({"app": name}));
    template["metadata"]["labels"] = labels.clone();
    let spec = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn united() -> Value {
    include_str!("../../../examples/uniteddeployment.yaml").into_json()
}

/// A CRD in a group that the manager may list.
fn crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    })
}

#[tokio::test]
async fn always_protects_every_kind_and_cascading_protects_a_workload_that_has_replicas() {
    let test = Test::new().await;
    let backend = json!({"service": {"name": "shop", "port": {"number": 80}}});
    let ingress = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "shop"},
        "spec": {"defaultBackend": backend},
    });
    for (resource, manifest) in [
        ("deployments", workload("apps/v1", "Deployment", "a")),
        ("replicasets", workload("apps/v1", "ReplicaSet", "b")),
        ("statefulsets.apps", workload("apps/v1", "StatefulSet", "c")),
        ("statefulsets.apps.kruise.io", workload("apps.kruise.io/v1beta1", "StatefulSet", "d")),
        (CLONESETS, workload("apps.kruise.io/v1alpha1", "CloneSet", "e")),
        (UNITED, united()),
        ("ingresses", ingress),
        (CRDS, crd("Keepsake")),
    ] {
        let (name, has_replicas) = (manifest.name(), !manifest["spec"]["replicas"].is_null());
        test.create(&manifest).await;
        assert_eq!(label(&test, resource, name, Some("Always")).await, [""; 0]);
        refusal(&test, resource, name).await;
        let warnings = label(&test, resource, name, Some("Cascading")).await;
        assert_eq!(warnings.is_empty(), has_replicas, "{resource}: {warnings:?}");
        if has_replicas {
            assert!(refusal(&test, resource, name).await.contains("scale it to 0"));
            test.patch(resource, name, json!({"spec": {"replicas": 0}})).await;
        } else if resource == CRDS {
            assert!(refusal(&test, resource, name).await.contains("DeletionProtectionForCRDCascadingGate"));
            assert!(label(&test, resource, name, Some("always")).await[0].contains("protects nothing"));
        }
        test.delete(resource, name).await;
    }
}

#[tokio::test]
async fn cascading_protects_a_namespace_while_it_has_pods_or_bound_claims() {
    let test = Test::new().await;
    let namespace = test.namespace.as_str();
    label(&test, "namespaces", namespace, Some("Always")).await;
    refusal(&test, "namespaces", namespace).await;
    label(&test, "namespaces", namespace, Some("Cascading")).await;
    dry_run_deletion(&test, "namespaces", namespace).await.unwrap();

    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    test.create(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}))
        .await;
    let mut spec = web(1)["spec"]["template"]["spec"].take();
    spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    test.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db"}, "spec": spec})).await;
    assert!(refusal(&test, "namespaces", namespace).await.contains("active pods, such as db"));
    test.ready_pods(1).await;
    // A pod can be ready before its claim's status is written.
    let is_bound = |claim: &Value| claim["status"]["phase"] == "Bound";
    test.wait_for_object("persistentvolumeclaims", "data", "to be bound", is_bound).await;
    test.delete("pods", "db").await;
    assert!(refusal(&test, "namespaces", namespace).await.contains("bound claims, such as data"));
    test.delete("persistentvolumeclaims", "data").await;
    dry_run_deletion(&test, "namespaces", namespace).await.unwrap();

    let mut counted = 0.0;
    for manager in test.cluster.managers() {
        let metrics = Metrics::scrape(&manager.metrics_url()).await.unwrap();
        counted += metrics.value("namespace_deletion_protection", &[("name", namespace)]).unwrap_or(0.0);
    }
    assert_eq!(counted, 3.0);
}

#[tokio::test]
async fn with_its_gate_cascading_protects_a_crd_until_its_last_object_is_deleted() {
    let test = Test::exclusive().await;
    test.restart_managers(&["--feature-gates=DeletionProtectionForCRDCascadingGate=true"]).await;
    let crd = test.create(crd("Heirloom")).await;
    label(&test, CRDS, crd.name(), Some("Cascading")).await;
    test.create(json!({"apiVersion": "example.com/v1", "kind": "Heirloom", "metadata": {"name": "ring"}}))
        .await;
    assert!(refusal(&test, CRDS, crd.name()).await.contains("delete its objects"));
    test.delete("heirlooms", "ring").await;
    test.delete(CRDS, crd.name()).await;
}

#[tokio::test]
async fn protection_holds_while_the_managers_are_down_and_reaches_only_labelled_objects() {
    let test = Test::exclusive().await;
    test.kubectl(&["apply", "--filename", "examples/deletion-protection.yaml"]).await;
    test.create(workload("apps/v1", "Deployment", "plain")).await;
    test.create(web(1)).await;
    label(&test, CLONESETS, "web", Some("Always")).await;
    label(&test, "namespaces", &test.namespace, Some("Cascading")).await;
    test.stop_managers().await;

    for (resource, name) in [("services", "shop"), ("deployments", "shop"), (CLONESETS, "web")] {
        refusal(&test, resource, name).await;
    }
    let fails_closed = async |resource, name: &str| {
        let message = dry_run_deletion(&test, resource, name).await.unwrap_err().message;
        ensure!(message.contains("failed calling webhook"), "{message}");
        Ok(())
    };
    fails_closed("namespaces", &test.namespace).await.unwrap();
    // A server before 1.30 has no policy.
    let (bindings, always) = ("validatingadmissionpolicybindings", "refit-deletion-protection-always");
    test.patch(bindings, always, json!({"spec": {"validationActions": ["Audit"]}})).await;
    test.wait_for("the webhook to decide", async || fails_closed("services", "shop").await).await;
    test.patch(bindings, always, json!({"spec": {"validationActions": ["Deny"]}})).await;

    test.delete("deployments", "plain").await;
    test.patch("deployments", "shop", json!({"spec": {"replicas": 0}})).await;
    test.delete("deployments", "shop").await;
    label(&test, "services", "shop", None).await;
    test.delete("services", "shop").await;
    label(&test, "namespaces", &test.namespace, None).await;
    test.start_managers(&[]).await;
    label(&test, CLONESETS, "web", None).await;
}

#[tokio::test]
async fn a_uniteddeployment_says_why_it_cannot_remove_a_protected_subset() {
    let test = Test::new().await;
    test.create(united()).await;
    test.ready_pods(4).await;
    let subset = test.list(CLONESETS, "apps.kruise.io/subset-name=c").await.remove(0);
    label(&test, CLONESETS, subset.name(), Some("Always")).await;
    test.patch(UNITED, "web", json!([{"op": "remove", "path": "/spec/topology/subsets/2"}])).await;
    test.wait_for_object(UNITED, "web", "to name the workload and its label", |united| {
        let message = united.condition("Waiting").text("/message");
        message.contains(subset.name()) && message.contains("remove the label first")
    })
    .await;
    label(&test, CLONESETS, subset.name(), None).await;
    test.wait_until_gone(CLONESETS, subset.name()).await;
}

#[tokio::test]
async fn the_migration_of_a_protected_set_is_refused_before_anything_changes() {
    let test = Test::new().await;
    test.create(workload("apps/v1", "StatefulSet", "db")).await;
    label(&test, "statefulsets.apps", "db", Some("Always")).await;
    test.wait_for_object("statefulsets.apps", "db", "to be ready", |set| set["status"]["readyReplicas"] == 1)
        .await;
    let error = format!("{:#}", test.try_kubectl(&["refit", "migrate", "statefulset/db"]).await.unwrap_err());
    assert!(error.contains("cannot be deleted") && error.contains("remove the label first"), "{error}");
    assert_eq!(test.list("statefulsets.apps.kruise.io", "").await.len(), 0);
    label(&test, "statefulsets.apps", "db", None).await;
}
