//! The daemon's resident memory on a real node with 100 pods, each restarted once for its environment.

use std::time::Duration;

use anyhow::Context;
use serde_json::json;

use super::{Figure, Size, workload};
use crate::Test;
use crate::harness::{Metrics, Nodes, image};

/// A small machine can start this many pods within one wait's deadline.
const PODS_IN_A_SET: usize = 20;
/// This pause is long enough for idle connections to close.
const QUIET: Duration = Duration::from_secs(35);

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (sets, replicas) = size.pick((1, 2), (5, PODS_IN_A_SET));
    let daemon = test.cluster.daemon().context("the cluster has no daemon")?;
    let resident = async |quiet| {
        tokio::time::sleep(size.pick(Duration::ZERO, quiet)).await;
        let metrics = Metrics::scrape(&daemon.url("/metrics")).await?;
        let bytes = metrics.value("process_resident_memory_bytes", &[]).context("no memory figure")?;
        anyhow::Ok(bytes / 1024.0 / 1024.0)
    };
    let empty = resident(Duration::ZERO).await?;

    for name in (0..sets).map(|at| format!("shop-{at}")) {
        test.apply(clone_set(&name, replicas)).await;
        workload::wait_until_rolled_out(test, "clonesets", &name).await;
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {"mode": "green"}}}}});
        test.patch("clonesets", &name, patch).await;
        workload::wait_until_rolled_out(test, "clonesets", &name).await;
    }
    let busy = resident(Duration::ZERO).await?;
    let settled = resident(QUIET).await?;
    daemon.process.stop().await?;
    daemon.start(&[]).await?;
    let restarted = resident(Duration::from_secs(5)).await?;

    Ok(vec![
        Figure::new("pods, each restarted once by the daemon", (sets * replicas) as f64, ""),
        Figure::new("daemon's resident memory with no pods", empty, "MiB"),
        Figure::new("right after the last restart", busy, "MiB").at_most(15.0),
        Figure::new("once the node is quiet", settled, "MiB").at_most(15.0),
        Figure::new("a new daemon's, after it has listed the pods", restarted, "MiB").at_most(15.0),
    ])
}

/// The usual pods, with an image that exists and without the probes that it would fail.
fn clone_set(name: &str, replicas: usize) -> serde_json::Value {
    let mut set = workload::clone_set(name, replicas, "100%");
    let spec = &mut set["spec"]["template"]["spec"];
    spec["nodeSelector"] = Nodes::Real.selector();
    for container in spec["containers"].as_array_mut().into_iter().flatten() {
        container["image"] = image("1").into();
        for field in ["readinessProbe", "livenessProbe", "resources"] {
            container[field].take();
        }
    }
    let mode =
        json!({"name": "MODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['mode']"}}});
    spec["containers"][0]["env"][0] = mode;
    set
}
