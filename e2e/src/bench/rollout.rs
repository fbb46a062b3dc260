//! A new image for 500 pods, a tenth at a time, on nodes that act at once: a CloneSet in place, a native
//! Deployment, and a bare client. Each rolls out three times, and the median time counts.

use std::time::{Duration, Instant};

use serde_json::json;

use super::bare_client::BareClient;
use super::meters::{self, WRITES, cpu_seconds, median};
use super::{Figure, Size, workload};
use crate::Test;
use crate::cluster::Process;

const VERSIONS: [usize; 3] = [2, 3, 4];

struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    server_cpu_seconds: f64,
}

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let pods = size.pick(10, 500);
    let updates = (pods * VERSIONS.len()) as f64;
    let native = deployment(test, pods).await?;

    // The manager delays events to sum them up, and those writes must be counted with the rollout that caused
    // them.
    let events_written = async || {
        tokio::time::sleep(size.pick(Duration::ZERO, Duration::from_secs(20))).await;
        test.metrics().await
    };
    test.apply(workload::clone_set("shop", pods, "10%")).await;
    workload::wait_until_rolled_out(test, "clonesets", "shop").await;
    let before = events_written().await;
    let ours = roll_out(test, "clonesets", &test.leader().await.process).await?;
    let after = events_written().await;
    let floor = floor(test, pods).await?;

    let count = |label: (&str, &str)| {
        let [before, after] = [&before, &after].map(|page| page.value(WRITES, &[label]).unwrap_or(0.0));
        (after - before) / updates
    };
    let to_pods = count(("resource", "pods")) + count(("resource", "pods/status"));
    let all = (meters::writes(&after) - meters::writes(&before)) / updates;
    let cpu_ms = |cost: &Cost| cost.cpu_seconds * 1000.0 / updates;
    let server_ms = |cost: &Cost| cost.server_cpu_seconds * 1000.0 / updates;
    Ok(vec![
        Figure::new("pods", pods as f64, ""),
        Figure::new("time: Refit, in place", ours.seconds, "s"),
        Figure::new("time: native Deployment", native.seconds, "s"),
        Figure::new("time: the floor", floor, "s"),
        Figure::new("time against the Deployment", ours.seconds / native.seconds, "times").at_most(0.8),
        Figure::new("time against the floor", ours.seconds / floor, "times").at_most(1.15),
        Figure::new("CPU for each pod: Refit", cpu_ms(&ours), "ms").at_most(2.0),
        Figure::new("CPU for each pod: kube-controller-manager", cpu_ms(&native), "ms"),
        Figure::new("CPU against kube-controller-manager", cpu_ms(&ours) / cpu_ms(&native), "times")
            .at_most(0.2),
        Figure::new("API server's CPU for each pod: in place", server_ms(&ours), "ms"),
        Figure::new("API server's CPU for each pod: Deployment", server_ms(&native), "ms"),
        Figure::new("writes to each pod, conflicts included", to_pods, "").at_most(3.0),
        Figure::new("conflicts for each pod", count(("code", "409")), ""),
        Figure::new("all writes but the Lease, for each pod", all, "").at_most(3.2),
    ])
}

async fn roll_out(test: &Test, resource: &str, controller: &Process) -> anyhow::Result<Cost> {
    let server = test.cluster.process("kube-apiserver");
    let (before, server_before, mut times) = (cpu_seconds(controller)?, cpu_seconds(&server)?, Vec::new());
    for version in VERSIONS {
        times.push(workload::time_rollout(test, resource, "shop", &workload::app_image(version)).await?);
        meters::until_idle(controller).await?;
    }
    Ok(Cost {
        seconds: median(times),
        cpu_seconds: cpu_seconds(controller)? - before,
        server_cpu_seconds: cpu_seconds(&server)? - server_before,
    })
}

async fn deployment(test: &Test, pods: usize) -> anyhow::Result<Cost> {
    test.apply(json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "shop"},
        "spec": {
            "replicas": pods,
            "selector": {"matchLabels": {"app": "shop"}},
            "template": workload::pod_template("shop"),
            "strategy": {"rollingUpdate": {"maxUnavailable": "10%", "maxSurge": 0}},
        },
    }))
    .await;
    workload::wait_until_rolled_out(test, "deployments", "shop").await;
    let cost = roll_out(test, "deployments", &test.cluster.process("kube-controller-manager")).await?;
    test.delete("deployments", "shop").await;
    test.ready_pods(0).await;
    Ok(cost)
}

async fn floor(test: &Test, pods: usize) -> anyhow::Result<f64> {
    let client = BareClient::take_pods_of(test, "shop").await?;
    let timed = async {
        let mut times = Vec::new();
        for version in VERSIONS {
            meters::until_idle(&test.cluster.process("kube-controller-manager")).await?;
            let started = Instant::now();
            client.roll_out(version + VERSIONS.len(), pods / 10).await?;
            times.push(started.elapsed().as_secs_f64());
        }
        Ok(median(times))
    };
    client.watching(timed).await
}
