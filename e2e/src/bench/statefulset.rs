//! A new image for 100 pods that take 2 s to start: a native StatefulSet against `maxUnavailable: 25%`.

use std::time::Instant;

use anyhow::Context;
use serde_json::{Value, json};

use super::{Figure, Size};
use crate::harness::image;
use crate::{Object, Test};

const WAVES: f64 = 4.0;

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (pods, start_ms) = size.pick((8, 200), (100, 2000));
    let set = |api_version: &str, rolling_update: Value| {
        json!({
            "apiVersion": api_version,
            "kind": "StatefulSet",
            "metadata": {"name": "store"},
            "spec": {
                "replicas": pods,
                "serviceName": "store",
                "podManagementPolicy": "Parallel",
                "updateStrategy": {"rollingUpdate": rolling_update},
                "selector": {"matchLabels": {"app": "store"}},
                "template": {
                    "metadata": {"labels": {"app": "store", "start-ms": start_ms.to_string()}},
                    "spec": {"containers": [{"name": "app", "image": image("1")}]},
                },
            },
        })
    };
    let native = time_rollout(test, "statefulsets.apps", set("apps/v1", json!({}))).await?;
    let ours = set("apps.kruise.io/v1beta1", json!({"maxUnavailable": "25%"}));
    let ours = time_rollout(test, "statefulsets.apps.kruise.io", ours).await?;
    let floor = WAVES * f64::from(start_ms) / 1000.0;
    Ok(vec![
        Figure::new("pods recreated", pods.into(), ""),
        Figure::new("native StatefulSet", native, "s"),
        Figure::new("Refit with maxUnavailable 25%", ours, "s"),
        Figure {
            at_least: Some(95.0),
            ..Figure::new("less time than native", 100.0 * (1.0 - ours / native), "%")
        },
        Figure::new("multiple of the floor of four waves", ours / floor, "").at_most(1.15),
    ])
}

/// The seconds from sending the new image until the set's status says that all pods have it and are ready.
async fn time_rollout(test: &Test, resource: &str, set: Value) -> anyhow::Result<f64> {
    let is_done = |set: &Value| {
        let counts =
            ["/status/replicas", "/status/updatedReplicas", "/status/readyReplicas"].map(|at| set.int(at));
        set["status"]["observedGeneration"] == set["metadata"]["generation"]
            && counts == [set.int("/spec/replicas"); 3]
    };
    test.apply(set).await;
    test.wait_for_object(resource, "store", "to start", is_done).await;

    // A watch gives the exact moment, which polling would not.
    let recorder = test.record(resource).await;
    let started = Instant::now();
    let patch =
        json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image("2")}]);
    test.patch(resource, "store", patch).await;
    test.wait_for_object(resource, "store", "to roll out", is_done).await;
    let history = recorder.finish().await;
    let is_rolled_out = |set: &Value| set.int("/metadata/generation") > 1 && is_done(set);
    let done =
        history.changes.iter().find(|change| is_rolled_out(&change.object)).context("no end was seen")?;

    test.delete(resource, "store").await;
    test.ready_pods(0).await;
    test.wait_until("the revisions to go", async || test.list("controllerrevisions", "").await.is_empty())
        .await;
    Ok((done.at - started).as_secs_f64())
}
