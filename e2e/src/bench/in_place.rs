//! A new image for the cheapest of pods, on the real node: a native Deployment against a CloneSet that updates in
//! place, with and without the node daemon. Each pod has one container, and the node has the images.

use anyhow::Context;
use serde_json::{Value, json};

use super::meters::{self, WRITES, cpu_seconds};
use super::real_rollout::{RealWorkload, app, new_images};
use super::{Figure, Size};
use crate::Test;
use crate::harness::{Metrics, Nodes};

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (replicas, pod) = (size.pick(2, 8), json!({"containers": [app()]}));
    let daemon = test.cluster.daemon().context("the cluster has no daemon")?;
    let (images, others) =
        (new_images(test, "first", size, 1).await?, new_images(test, "second", size, 1).await?);
    pull(test, images.iter().chain(&others)).await;

    let deployment = RealWorkload::deployment(test, &pod, replicas).await;
    let native = deployment.roll_out(&images, size).await?;
    deployment.delete().await;

    let (set, manager) = (RealWorkload::clone_set(test, &pod, replicas).await, test.leader().await.process);
    let updates = (replicas * images.len()) as f64;
    let pages = async || anyhow::Ok([test.metrics().await, Metrics::scrape(&daemon.url("/metrics")).await?]);
    meters::until_idle(&manager).await?;
    let (before, cpu_before) = (pages().await?, cpu_seconds(&manager)?);
    let with_daemon = set.roll_out(&images, size).await?;
    meters::until_idle(&manager).await?;
    let (cpu_ms, after) = ((cpu_seconds(&manager)? - cpu_before) * 1000.0, pages().await?);
    let per_update = |count: fn(&Metrics) -> f64| {
        (after.iter().map(count).sum::<f64>() - before.iter().map(count).sum::<f64>()) / updates
    };
    let daemon_bytes = after[1].value("process_resident_memory_bytes", &[]).context("no memory figure")?;
    daemon.process.stop().await?;
    let without_daemon = set.roll_out(&others, size).await?;

    let mut figures = vec![Figure::new("pods", replicas as f64, "")];
    for (name, ours, target) in [("with the daemon", with_daemon, 1.25), ("no daemon", without_daemon, 2.5)] {
        figures.extend(ours.beside(name, native, |what, ratio| {
            Figure::new(format!("{what} against the Deployment"), ratio, "times").at_most(target)
        }));
    }
    figures.extend([
        Figure::new(
            "writes to each pod, the daemon's and conflicts included",
            per_update(writes_to_pods),
            "",
        )
        .at_most(3.2),
        Figure::new("all writes but the Lease, for each pod", per_update(meters::writes), ""),
        Figure::new("manager's CPU for each pod, with that at rest", cpu_ms / updates, "ms").at_most(2.0),
        Figure::new("daemon's resident memory", daemon_bytes / 1024.0 / 1024.0, "MiB").at_most(15.0),
    ]);
    Ok(figures)
}

fn writes_to_pods(page: &Metrics) -> f64 {
    ["pods", "pods/status"].iter().filter_map(|resource| page.value(WRITES, &[("resource", resource)])).sum()
}

/// Has the kubelet pull the images, by running a pod with all of them.
async fn pull(test: &Test, images: impl Iterator<Item = &String>) {
    let container = |(at, image)| json!({"name": format!("image-{at}"), "image": image});
    let containers: Value = images.enumerate().map(container).collect();
    let spec = json!({"nodeSelector": Nodes::Real.selector(), "containers": containers});
    test.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pull"}, "spec": spec})).await;
    test.ready_pods(1).await;
    test.delete("pods", "pull").await;
    test.ready_pods(0).await;
}
