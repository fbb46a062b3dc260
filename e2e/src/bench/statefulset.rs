//! A new image for 100 pods that take 2 s to start: a native StatefulSet against `maxUnavailable: 25%`.

use serde_json::{Value, json};

use super::{Figure, Size, workload};
use crate::Test;
use crate::harness::image;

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
        Figure::new("less time than native", 100.0 * (1.0 - ours / native), "%").at_least(95.0),
        Figure::new("multiple of the floor of four waves", ours / floor, "").at_most(1.15),
    ])
}

/// Creates the set, times its rollout, and removes it again.
async fn time_rollout(test: &Test, resource: &str, set: Value) -> anyhow::Result<f64> {
    test.apply(set).await;
    workload::wait_until_rolled_out(test, resource, "store").await;
    let seconds = workload::time_rollout(test, resource, "store", &image("2")).await?;

    test.delete(resource, "store").await;
    test.ready_pods(0).await;
    test.wait_until("the revisions to go", async || test.list("controllerrevisions", "").await.is_empty())
        .await;
    Ok(seconds)
}
