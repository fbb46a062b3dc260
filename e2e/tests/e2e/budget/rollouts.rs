//! With the default gates, every workload updates in place no faster than its budget allows.

use refit_e2e::harness::{Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{allowing, budget, fewest_ready};
use crate::cloneset::{identities, web};

/// The workload `web` of this kind, whose pods take a while to restart, with `spec` merged into it.
fn workload(kind: &str, spec: Value) -> Value {
    let mut workload = web(0);
    workload["spec"]["template"]["metadata"]["labels"]["start-ms"] = json!("600");
    workload["spec"]["template"]["spec"]["nodeSelector"] = Nodes::Simulated.selector();
    json_patch::merge(&mut workload["spec"], &json!({"replicas": null, "updateStrategy": null}));
    json_patch::merge(&mut workload, &json!({"kind": kind, "spec": spec}));
    workload
}

/// `template` is the path of the pod template.
async fn loses_one_pod_at_a_time(workload: Value, template: &str, pods: usize) {
    let test = Test::new().await;
    let resource = format!("{}s.v1alpha1.apps.kruise.io", workload.text("/kind").to_lowercase());
    test.create(budget("web", json!({"maxUnavailable": 1}))).await;
    test.create(workload).await;
    let before = test.ready_pods(pods).await;
    allowing(&test, "web", 1).await;
    let recorder = test.record_pods().await;

    let path = format!("{template}/spec/containers/0/image");
    test.patch(&resource, "web", json!([{"op": "replace", "path": path, "value": image("2")}])).await;

    let is_updated = |pod: &Value| pod.is_ready() && pod.container_status("app")["image"] == image("2");
    test.wait_until("all pods to be updated", async || test.pods().await.iter().all(is_updated)).await;
    assert_eq!(identities(&test.pods().await), identities(&before));
    assert_eq!(fewest_ready(&recorder.finish().await), pods - 1);
}

fn three_at_once() -> Value {
    json!({"type": "InPlaceIfPossible", "maxUnavailable": 3})
}

#[tokio::test]
async fn a_clone_set_of_nine_keeps_eight_ready() {
    let set = workload("CloneSet", json!({"replicas": 9, "updateStrategy": three_at_once()}));
    loses_one_pod_at_a_time(set, "/spec/template", 9).await;
}

#[tokio::test]
async fn a_stateful_set_keeps_to_its_budget() {
    let rolling = json!({"podUpdatePolicy": "InPlaceIfPossible", "maxUnavailable": 3});
    let spec = json!({
        "replicas": 4, "podManagementPolicy": "Parallel", "updateStrategy": {"rollingUpdate": rolling},
        "template": {"spec": {"readinessGates": [{"conditionType": "InPlaceUpdateReady"}]}},
    });
    loses_one_pod_at_a_time(workload("StatefulSet", spec), "/spec/template", 4).await;
}

#[tokio::test]
async fn a_daemon_set_keeps_to_its_budget() {
    let rolling = json!({"rollingUpdateType": "InPlaceIfPossible", "maxUnavailable": 3});
    let set = workload("DaemonSet", json!({"updateStrategy": {"rollingUpdate": rolling}}));
    loses_one_pod_at_a_time(set, "/spec/template", 3).await;
}

#[tokio::test]
async fn the_subsets_of_a_united_deployment_share_one_budget() {
    let subset = workload("CloneSet", json!({"updateStrategy": three_at_once()}))["spec"].take();
    let mut united = workload("UnitedDeployment", json!({"replicas": 4}));
    united["spec"]["topology"] = json!({"subsets": [{"name": "a"}, {"name": "b"}]});
    united["spec"]["template"] =
        json!({"cloneSetTemplate": {"metadata": {"labels": {"app": "web"}}, "spec": subset}});
    loses_one_pod_at_a_time(united, "/spec/template/cloneSetTemplate/spec/template", 4).await;
}
