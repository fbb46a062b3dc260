//! A new image for 20 pods on the real node: a native Deployment against a CloneSet that updates in place with
//! pre-download.
//!
//! Both have the same pods, probe and `maxUnavailable`, and no surge. Each gets an image with a layer that the
//! node has never seen, and the clock starts at the template's change, so both pay for the pull.

use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::{Figure, Size};
use crate::harness::{History, Nodes, image};
use crate::{Object, Test};

const MAX_UNAVAILABLE: &str = "25%";

struct Rollout {
    seconds: f64,
    /// The mean over all pods.
    seconds_out_of_service: f64,
}

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (replicas, layer_mib) = size.pick((4, 1), (20, 32));
    let node = test.cluster.real_node().context("the cluster has no real node")?;
    for name in ["deployments", "clonesets"] {
        node.publish(&format!("{name}:2"), layer_mib * 1024).await?;
    }
    test.restart_managers(&["--feature-gates=PreDownloadImageForInPlaceUpdate=true"]).await;
    test.leader().await;

    let strategy = json!({"rollingUpdate": {"maxUnavailable": MAX_UNAVAILABLE, "maxSurge": 0}});
    let native = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"strategy": strategy}});
    let native = roll_out(test, "deployments", native, replicas).await?;

    let strategy = json!({"type": "InPlaceIfPossible", "maxUnavailable": MAX_UNAVAILABLE});
    let set = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "spec": {"updateStrategy": strategy}});
    let jobs = test.record("imagepulljobs").await;
    let in_place = roll_out(test, "clonesets", set, replicas).await?;
    ensure!(!jobs.finish().await.changes.is_empty(), "nothing was pre-downloaded");

    let mut figures = vec![
        Figure::new("pods", replicas as f64, ""),
        Figure::new("new layer, from a registry on the node itself", layer_mib.into(), "MiB"),
    ];
    for (what, native, in_place) in [
        ("mean time out of service", native.seconds_out_of_service, in_place.seconds_out_of_service),
        ("rollout time", native.seconds, in_place.seconds),
    ] {
        let saved = Figure::new(format!("{what}: less by"), 100.0 * (1.0 - in_place / native), "%");
        figures.push(Figure::new(format!("{what}: Deployment"), native, "s"));
        figures.push(Figure::new(format!("{what}: in place with pre-download"), in_place, "s"));
        figures.push(saved.at_least(80.0));
    }
    Ok(figures)
}

/// Creates the workload, changes its image, and leaves the node empty again.
async fn roll_out(
    test: &Test,
    resource: &str,
    mut workload: Value,
    replicas: usize,
) -> anyhow::Result<Rollout> {
    let probe = json!({"httpGet": {"path": "/", "port": 80}, "periodSeconds": 1});
    let pod = json!({
        "nodeSelector": Nodes::Real.selector(),
        "containers": [{"name": "app", "image": image("1"), "readinessProbe": probe}],
    });
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json_patch::merge(&mut workload, &json!({"metadata": {"name": "web"}, "spec": spec}));
    test.create(workload).await;
    test.ready_pods(replicas).await;

    let new_image = format!("localhost:5000/{resource}:2");
    let recorder = test.record_pods().await;
    let started = Instant::now();
    let change =
        json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": new_image}]);
    test.patch(resource, "web", change).await;
    test.wait_until("the rollout to end", async || {
        test.pods().await.iter().filter(|pod| serves_image(pod, &new_image)).count() == replicas
    })
    .await;
    let rollout = measure(&recorder.finish().await, started, replicas, &new_image);

    test.delete(resource, "web").await;
    test.ready_pods(0).await;
    rollout.context("the recording does not show the rollout's end")
}

/// A pod is in service if a Service would send traffic to it.
fn serves(pod: &Value) -> bool {
    pod.is_ready() && !pod.is_terminating()
}

fn serves_image(pod: &Value, image: &str) -> bool {
    serves(pod) && pod.container_status("app")["image"] == image
}

/// A replacement is another pod, so this measures how many pods are missing from service, and for how long.
fn measure(history: &History, started: Instant, replicas: usize, image: &str) -> Option<Rollout> {
    let (mut since, mut missing, mut pod_seconds, mut ended) = (started, 0, 0.0, None);
    history.replay(|change, pods| {
        pod_seconds += missing as f64 * change.at.saturating_duration_since(since).as_secs_f64();
        (since, missing) =
            (change.at, replicas.saturating_sub(pods.values().filter(|pod| serves(pod)).count()));
        let is_done = pods.values().filter(|pod| serves_image(pod, image)).count() == replicas;
        ended = ended.or(Some(change.at)).filter(|_| is_done);
    });
    Some(Rollout {
        seconds: (ended? - started).as_secs_f64(),
        seconds_out_of_service: pod_seconds / replicas as f64,
    })
}
