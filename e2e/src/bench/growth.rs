//! The manager at Kubernetes' own limits of 150,000 pods and 5,000 nodes, at ten times the pods, and after churn.

use std::ops::Range;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::meters::{self, cpu_seconds, resident};
use super::replay::{PODS_PER_SET, Replay, node_name};
use super::{Figure, Size};
use crate::Test;
use crate::cluster::Process;

struct Bench<'a> {
    test: &'a Test,
    replay: Replay<'a>,
    manager: Process,
    size: Size,
}

#[derive(Clone, Copy)]
struct Usage {
    mib: f64,
    cpu_seconds: f64,
    writes: f64,
    series: usize,
}

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (nodes, sets, churned_sets) = size.pick((5, 2, 4), (5000, 1500, 10_000));
    let replay = Replay::start(test, nodes).await?;
    let bench = Bench { test, replay, manager: test.leader().await.process, size };
    bench.add_nodes(nodes).await?;
    let empty = bench.read(0).await?;

    bench.add(0..sets).await?;
    let full = bench.read(sets).await?;

    let wave = churned_sets / size.pick(2, 20);
    for first in (sets..sets + churned_sets).step_by(wave) {
        bench.add(first..first + wave).await?;
        bench.remove(first..first + wave).await?;
    }
    let churned = bench.read(sets).await?;

    bench.add(sets..10 * sets).await?;
    let tenfold = bench.read(10 * sets).await?;

    let [pods, churned_pods] = [sets, churned_sets].map(|sets| sets * PODS_PER_SET);
    let cpu = full.cpu_seconds - empty.cpu_seconds;
    let further_cpu = (tenfold.cpu_seconds - churned.cpu_seconds) / 9.0;
    let further_memory = (tenfold.mib - full.mib) / 9.0;
    Ok(vec![
        Figure::new(format!("resident memory, {nodes} nodes and no pods"), empty.mib, "MiB"),
        Figure::new(format!("resident memory, {pods} pods in {sets} sets"), full.mib, "MiB").at_most(250.0),
        Figure::new("  CPU to take them in and plan each set", cpu, "s"),
        Figure::new(format!("resident memory after {churned_pods} more came and went"), churned.mib, "MiB"),
        Figure::new("  against before", churned.mib / full.mib, "times").at_most(1.05),
        Figure::new("  metric series more than before", churned.series as f64 - full.series as f64, "")
            .at_most(0.0),
        Figure::new(format!("resident memory, {} pods", 10 * pods), tenfold.mib, "MiB"),
        Figure::new("  memory for each further pod", further_memory / (full.mib - empty.mib), "times")
            .at_most(1.2),
        Figure::new("  CPU for each further pod", further_cpu / cpu, "times").at_most(1.5),
        Figure::new("writes, since every set is settled", tenfold.writes - empty.writes, "").at_most(0.0),
    ])
}

impl Bench<'_> {
    /// The nodes are real objects in the API server, but no kubelet serves them.
    async fn add_nodes(&self, nodes: usize) -> anyhow::Result<()> {
        let add = async |at: usize| {
            let name = node_name(at);
            let mut labels = json!({"kubernetes.io/hostname": name, "zone": format!("zone-{}", at % 3)});
            (0..12).for_each(|extra| labels[format!("cloud.example.com/label-{extra}")] = "value".into());
            let node = json!({"metadata": {"name": name, "labels": labels}});
            self.test.api.post("/api/v1/nodes", &node).await.map(drop)
        };
        stream::iter(1..nodes).map(add).buffer_unordered(16).try_collect::<()>().await?;
        meters::until_idle(&self.test.cluster.process("kube-controller-manager")).await
    }

    /// The pods are sent first, because the manager would otherwise create them.
    async fn add(&self, sets: Range<usize>) -> anyhow::Result<()> {
        self.replay.pods("ADDED", sets.clone()).await?;
        meters::until_idle(&self.manager).await?;
        self.replay.sets("ADDED", sets).await;
        meters::until_idle(&self.manager).await
    }

    async fn remove(&self, sets: Range<usize>) -> anyhow::Result<()> {
        self.replay.sets("DELETED", sets.clone()).await;
        meters::until_idle(&self.manager).await?;
        self.replay.pods("DELETED", sets).await
    }

    /// Fails unless the manager has planned for exactly this many replayed sets, and the real one.
    async fn read(&self, sets: usize) -> anyhow::Result<Usage> {
        meters::until_idle(&self.manager).await?;
        let cpu_seconds = cpu_seconds(&self.manager)?;
        tokio::time::sleep(self.size.pick(Duration::ZERO, Duration::from_secs(10))).await;
        let mib = resident(&self.manager)?.mib;
        let counted = async || {
            let metrics = self.test.metrics().await;
            let pods = metrics.value("refit_workload_pods", &[("state", "available")]).unwrap_or(0.0);
            anyhow::ensure!(pods == ((sets + 1) * PODS_PER_SET) as f64, "it counts {pods}");
            Ok(metrics)
        };
        let metrics = self.test.wait_for("the manager to count all pods as available", counted).await;
        let series = metrics.0.lines().filter(|line| !line.starts_with('#')).count();
        Ok(Usage { mib, cpu_seconds, writes: meters::writes(&metrics), series })
    }
}
