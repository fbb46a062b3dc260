//! The core workloads, using nothing that Kubernetes 1.16 lacks. `hack/test-versions` runs these on old servers.

use refit_e2e::cluster::{repository, run};
use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::cloneset::{identities, web};

/// Creates the workload, updates its three pods in place, and has a bad template refused.
async fn rolls_in_place(kind: &str, spec: Value) {
    let test = Test::new().await;
    let resource = format!("{}s.apps.kruise.io", kind.to_lowercase());
    let mut set = web(3);
    json_patch::merge(&mut set, &json!({"kind": kind, "spec": spec}));
    set["spec"]["template"]["spec"]["nodeSelector"] = refit_e2e::harness::Nodes::Simulated.selector();
    test.create(&set).await;
    let before = test.ready_pods(3).await;

    let path = "/spec/template/spec/containers/0/image";
    test.patch(&resource, "web", json!([{"op": "add", "path": path, "value": image("2")}])).await;
    let is_done = |set: &Value| set.int("/status/observedGeneration") == 2 && set.is_ready();
    test.wait_for_object(&resource, "web", "to be updated", is_done).await;
    let after = test.ready_pods(3).await;
    assert_eq!(identities(&after), identities(&before));
    assert!(after.iter().all(|pod| pod.container_status("app").text("/image") == image("2")));

    let invalid = json!([{"op": "add", "path": "/spec/template/spec/containers/0/name", "value": "No Name"}]);
    let refusal = test.try_patch(&resource, "web", invalid).await.unwrap_err();
    assert!(refusal.message.contains("containers[0].name"), "{refusal}");
}

#[tokio::test]
async fn a_cloneset_rolls_in_place() {
    rolls_in_place("CloneSet", json!({})).await;
}

#[tokio::test]
async fn a_statefulset_rolls_in_place() {
    let strategy = json!({
        "type": "RollingUpdate", "maxUnavailable": null, "rollingUpdate": {"podUpdatePolicy": "InPlaceIfPossible"},
    });
    let template = json!({"spec": {"readinessGates": [{"conditionType": "InPlaceUpdateReady"}]}});
    rolls_in_place("StatefulSet", json!({"updateStrategy": strategy, "template": template})).await;
}

#[tokio::test]
async fn a_daemonset_rolls_in_place() {
    let strategy = json!({
        "type": "RollingUpdate", "maxUnavailable": null, "rollingUpdate": {"rollingUpdateType": "InPlaceIfPossible"},
    });
    rolls_in_place("DaemonSet", json!({"replicas": null, "updateStrategy": strategy})).await;
}

#[tokio::test]
async fn the_chart_renders_only_what_the_server_has() {
    let test = Test::new().await;
    let mut helm = test.cluster.tool("helm");
    helm.args(["install", "refit", "charts/refit", "--dry-run=server", "--take-ownership"]);
    let manifest = tokio::task::spawn_blocking(move || run(helm.current_dir(repository()))).await.unwrap();
    assert!(manifest.unwrap().contains("kind: PodDisruptionBudget"));
}

#[tokio::test]
async fn a_budget_guards_its_pods() {
    let test = Test::new().await;
    test.create(web(2)).await;
    let pods = test.ready_pods(2).await;
    test.create(json!({
        "apiVersion": "policy.kruise.io/v1alpha1", "kind": "PodUnavailableBudget", "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 2},
    }))
    .await;
    let refusal = test.try_delete("pods", pods[0].name()).await.unwrap_err();
    assert!(refusal.message.contains("PodUnavailableBudget"), "{refusal}");
    let new_image = json!({"spec": {"containers": [{"name": "app", "image": image("2")}]}});
    let refusal = test.try_patch("pods", pods[0].name(), new_image).await.unwrap_err();
    assert!(refusal.message.contains("PodUnavailableBudget"), "{refusal}");

    // Without match conditions the entry reaches every update, which an outage must not stop.
    let configuration = test.api.get(crate::budget::CONFIGURATION).await.unwrap();
    let entry = configuration.items("/webhooks").iter().find(|it| it["name"] == "vpodupdate.kb.io").unwrap();
    assert_eq!(entry["failurePolicy"], if entry["matchConditions"].is_null() { "Ignore" } else { "Fail" });
}
