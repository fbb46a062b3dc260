//! Times rollouts on the real node. A Deployment and a CloneSet get the same pods and `maxUnavailable`, and no surge.

use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};

use super::meters::median;
use super::{Figure, Size};
use crate::harness::{History, Nodes, image};
use crate::{Object, Test};

const MAX_UNAVAILABLE: usize = 2;
/// After this long the kubelet has no sync left from the previous rollout.
const REST: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct Rollout {
    seconds: f64,
    /// The mean over all pods.
    seconds_out_of_service: f64,
}

impl Rollout {
    /// Returns each measure for this rollout and for `native`, and then what `compare` makes of their ratio.
    pub(super) fn beside(
        self,
        name: &str,
        native: Rollout,
        compare: impl Fn(&str, f64) -> Figure,
    ) -> Vec<Figure> {
        let measures = [
            ("time out of service", self.seconds_out_of_service, native.seconds_out_of_service),
            ("rollout time", self.seconds, native.seconds),
        ];
        let figures = measures.into_iter().flat_map(|(what, ours, native)| {
            [
                Figure::new(format!("{what}: Deployment"), native, "s"),
                Figure::new(format!("{what}: {name}"), ours, "s"),
                compare(&format!("{what}: {name},"), ours / native),
            ]
        });
        figures.collect()
    }
}

/// A workload named `web`, whose first container is the one that gets new images.
pub(super) struct RealWorkload<'a> {
    test: &'a Test,
    resource: &'static str,
    replicas: usize,
}

/// The test application, with a readiness probe every second.
pub(super) fn app() -> Value {
    let probe = json!({"httpGet": {"path": "/", "port": 80}, "periodSeconds": 1});
    json!({"name": "app", "image": image("1"), "imagePullPolicy": "IfNotPresent", "readinessProbe": probe})
}

/// Publishes one image for each round, with a layer that the node does not have.
pub(super) async fn new_images(
    test: &Test,
    name: &str,
    size: Size,
    layer_kib: u32,
) -> anyhow::Result<Vec<String>> {
    let (node, mut images) = (test.cluster.real_node().context("the cluster has no real node")?, Vec::new());
    for round in 0..size.pick(1, 5) {
        node.publish(&format!("{name}:{round}"), layer_kib).await?;
        images.push(format!("localhost:5000/{name}:{round}"));
    }
    Ok(images)
}

impl<'a> RealWorkload<'a> {
    pub(super) async fn deployment(test: &'a Test, pod: &Value, replicas: usize) -> Self {
        let strategy = json!({"rollingUpdate": {"maxUnavailable": MAX_UNAVAILABLE, "maxSurge": 0}});
        let manifest = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"strategy": strategy}});
        RealWorkload { test, resource: "deployments", replicas }.create(manifest, pod).await
    }

    pub(super) async fn clone_set(test: &'a Test, pod: &Value, replicas: usize) -> Self {
        let spec =
            json!({"updateStrategy": {"type": "InPlaceIfPossible", "maxUnavailable": MAX_UNAVAILABLE}});
        let manifest = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "spec": spec});
        RealWorkload { test, resource: "clonesets", replicas }.create(manifest, pod).await
    }

    async fn create(self, mut manifest: Value, pod: &Value) -> Self {
        let labels = json!({"app": "web"});
        let mut template = json!({"metadata": {"labels": labels}, "spec": pod});
        template["spec"]["nodeSelector"] = Nodes::Real.selector();
        let spec =
            json!({"replicas": self.replicas, "selector": {"matchLabels": labels}, "template": template});
        json_patch::merge(&mut manifest, &json!({"metadata": {"name": "web"}, "spec": spec}));
        self.test.create(manifest).await;
        self.test.ready_pods(self.replicas).await;
        self
    }

    /// Rolls out each image, and returns the medians.
    pub(super) async fn roll_out(&self, images: &[String], size: Size) -> anyhow::Result<Rollout> {
        let mut rounds = Vec::new();
        for image in images {
            // The random part keeps the rollouts from starting in step with the kubelet's listing of the runtime.
            let rest = REST + Duration::from_millis(fastrand::u64(..1000));
            tokio::time::sleep(size.pick(Duration::ZERO, rest)).await;
            rounds.push(self.time(image).await.context("the recording does not show the rollout's end")?);
        }
        Ok(Rollout {
            seconds: median(rounds.iter().map(|round| round.seconds).collect()),
            seconds_out_of_service: median(rounds.iter().map(|round| round.seconds_out_of_service).collect()),
        })
    }

    async fn time(&self, image: &str) -> Option<Rollout> {
        let RealWorkload { test, resource, replicas } = *self;
        let recorder = test.record_pods().await;
        let started = Instant::now();
        let change =
            json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
        test.patch(resource, "web", change).await;
        test.wait_until("the rollout to end", async || {
            let pods = test.pods().await;
            pods.len() == replicas && pods.iter().all(|pod| serves_image(pod, image))
        })
        .await;
        measure(&recorder.finish().await, started, replicas, image)
    }

    /// Leaves the node empty again.
    pub(super) async fn delete(self) {
        self.test.delete(self.resource, "web").await;
        self.test.ready_pods(0).await;
    }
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
