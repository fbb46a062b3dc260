//! The cache reads a pod from protobuf exactly as it does from JSON.

use anyhow::{Context, ensure};
use refit_cache::{Cache, Pod, View};
use refit_e2e::{Object, Test, api::STRATEGIC_PATCH};
use serde_json::json;

/// Between them, these have every field that the cache keeps.
const PODS: &str = r#"
apiVersion: v1
kind: Pod
metadata:
  name: unbound
  labels: {app: web, lifecycle.apps.kruise.io/state: Updating}
  annotations: {refit.dev/note: "é \"quoted\"", refit.dev/probe-marks: "PodScheduled note", note: kept, controller.kubernetes.io/pod-deletion-cost: "-7"}
spec:
  terminationGracePeriodSeconds: 0
  hostNetwork: true
  readinessGates: [{conditionType: InPlaceUpdateReady}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [absent]}]}]
  containers:
    - name: app
      image: web:1
      ports: [{name: web, containerPort: 80}, {containerPort: 53, protocol: UDP}]
      env:
        - {name: KRUISE_TERMINATE_SIDECAR_WHEN_JOB_EXIT, value: "true"}
        - {name: MODE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
        - {name: KRUISE_CONTAINER_BARRIER, valueFrom: {configMapKeyRef: {name: barrier, key: p_-1}}}
---
apiVersion: v1
kind: Pod
metadata: {name: running}
spec:
  nodeName: sim-0
  initContainers: [{name: proxy, image: "proxy:1", restartPolicy: Always}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: scratch, emptyDir: {}}]
  containers:
    - name: app
      image: web:1
      resources: {requests: {cpu: 250m, memory: 1Mi}, limits: {cpu: "1", memory: 1Gi}}
      resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]
    - {name: other, image: "web:missing"}
"#;

#[tokio::test]
async fn lists_and_watches_give_the_same_pods_as_json() {
    let test = Test::new().await;
    let start = || Cache::new(test.api.client(), Some(test.namespace.clone())).store::<Pod>();
    let watched = start();
    let owner = test.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}").await;
    test.apply_all(PODS).await;
    let reference = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner.uid(),
        "controller": true, "blockOwnerDeletion": true,
    });
    let metadata = json!({"ownerReferences": [reference], "finalizers": ["example.com/hold"]});
    test.patch("pods", "unbound", json!({"metadata": metadata})).await;
    test.wait_for_object("pods", "unbound", "to be tried", |pod| !pod.condition("PodScheduled").is_null())
        .await;
    let debug =
        json!({"name": "debug", "image": "tools:1", "env": [{"name": "KRUISE_EJOB_ID", "value": "job"}]});
    test.patch("pods", "unbound/ephemeralcontainers", json!({"spec": {"ephemeralContainers": [debug]}}))
        .await;
    let exited = json!({"name": "debug", "state": {"terminated": {"exitCode": -3}}});
    test.patch("pods", "unbound/status", json!({"status": {"ephemeralContainerStatuses": [exited]}})).await;
    test.delete("pods", "unbound").await;
    let is_stuck = |pod: &serde_json::Value| {
        pod.container_status("other").text("/state/waiting/reason").contains("Image")
            && pod.container_status("app")["ready"] == true
    };
    test.wait_for_object("pods", "running", "to start", is_stuck).await;
    let resize = json!({"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "20000"}, "limits": {"cpu": "20000"}}}]}});
    test.api
        .patch(&format!("{}/running/resize", test.path("pods").await), STRATEGIC_PATCH, &resize)
        .await
        .unwrap();

    let namespace = test.namespace.as_str().into();
    for store in [watched.clone(), start()] {
        test.wait_for("both encodings to agree", async || {
            for json in test.pods().await {
                let mut cached = Pod::clone(&*store.get(&namespace, json.name()).context("not cached")?);
                // Only a sequence of events can tell this.
                cached.statuses.iter_mut().for_each(|status| status.started_after_generation = 0);
                let expected = Pod::decode(&json.to_string())?;
                ensure!(cached == expected, "{cached:#?} is not {expected:#?}");
                ensure!(
                    expected.resize.is_some() || expected.pinned_to.is_some(),
                    "the resize is not refused yet"
                );
            }
            Ok(())
        })
        .await;
    }

    test.patch("pods", "unbound", json!({"metadata": {"finalizers": null}})).await;
    test.wait_until("the deletion to arrive", async || watched.get(&namespace, "unbound").is_none()).await;
}
