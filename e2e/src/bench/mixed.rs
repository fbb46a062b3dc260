//! A mixed cluster: 20,000 pods in 2,000 workloads with templates of their own, each with 10 revisions and a budget,
//! in 200 namespaces. It measures what each kind of object costs, and checks the sizing table of the manual.

mod samples;

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::samples::{Layer, Samples};
use super::meters::{self, Resident, resident};
use super::{Figure, Size};
use crate::Test;
use crate::cluster::{Process, repository};

const WORKLOADS_PER_NAMESPACE: usize = 10;
/// After this pause, the allocator has returned free memory, as in a cluster at rest.
const QUIET: Duration = Duration::from_secs(5);
/// After the manager has made requests, it takes this long until their connections are closed too.
const QUIET_AFTER_REQUESTS: Duration = Duration::from_secs(40);

struct MixedCluster<'a> {
    test: &'a Test,
    samples: Samples,
    manager: Process,
    size: Size,
}

pub(super) async fn run(test: &Test, size: Size) -> Result<Vec<Figure>> {
    let (workloads, replicas, revisions) = size.pick((10, 2, 2), (2000, 10, 10));
    let samples = Samples::record(test, replicas, revisions).await;
    // The copies are settled. These programs would only take CPU, or collect copies whose owners are still to come.
    for program in ["kube-controller-manager", "kube-scheduler", "simulator"] {
        test.cluster.process(program).kill().await?;
    }
    let cluster = MixedCluster { test, samples, manager: test.leader().await.process, size };
    let (empty, writes) = (cluster.at_rest(true).await?, meters::writes(&test.metrics().await));
    let tenth = workloads / 10;
    for layer in Layer::ALL {
        cluster.add(layer, 0..tenth).await?;
    }
    let mut latest = cluster.at_rest(true).await?;
    let tenth_growth = latest.anonymous_mib - empty.anonymous_mib;

    let (mut figures, mut predicted) = (Vec::new(), sizing_mib("a manager with nothing to do")?);
    for layer in Layer::ALL {
        cluster.add(layer, tenth..workloads).await?;
        let earlier = std::mem::replace(&mut latest, cluster.at_rest(layer == Layer::Budgets).await?);
        let each = cluster.samples.count(layer);
        let kib =
            (latest.anonymous_mib - earlier.anonymous_mib) * 1024.0 / ((workloads - tenth) * each) as f64;
        figures.push(Figure::new(format!("each of {} {}", workloads * each, layer.plural()), kib, "KiB"));
        predicted += sizing_mib(layer.sizing_row())? * (workloads * each) as f64;
    }
    let writes = meters::writes(&test.metrics().await) - writes;
    cluster.counts_pods((workloads + Samples::WORKLOADS) * replicas).await;
    let (mib, growth) = (latest.mib_with_pages_of(&empty), latest.anonymous_mib - empty.anonymous_mib);

    test.restart_managers(&[]).await;
    cluster.counts_pods((workloads + Samples::WORKLOADS) * replicas).await;
    let restarted = cluster.at_rest(true).await?;
    figures.extend([
        Figure::new("resident memory with only the two samples", empty.mib, "MiB"),
        Figure::new("resident memory with all objects", mib, "MiB").at_most(96.0),
        Figure::new("  of which heap and stacks", latest.anonymous_mib, "MiB"),
        Figure::new("  the sizing table predicts", predicted, "MiB"),
        Figure::new("  which is off by", (predicted / mib - 1.0).abs() * 100.0, "%").at_most(20.0),
        Figure::new(
            "each object at a tenth of the size, against full size",
            tenth_growth * 10.0 / growth,
            "times",
        )
        .at_least(0.5),
        // The budgets skip admission, so each first reports that its entries are missing, and then that they are there.
        Figure::new("the manager's writes meanwhile", writes, ""),
        Figure::new("resident memory after a restart", restarted.mib, "MiB").at_most(96.0),
        Figure::new("  its peak", restarted.peak_mib, "MiB"),
    ]);
    Ok(figures)
}

impl MixedCluster<'_> {
    async fn add(&self, layer: Layer, workloads: Range<usize>) -> Result<()> {
        let namespace = |workload: usize| format!("team-{}", workload / WORKLOADS_PER_NAMESPACE);
        for first in
            workloads.clone().filter(|at| layer == Layer::ALL[0] && at % WORKLOADS_PER_NAMESPACE == 0)
        {
            self.test
                .api
                .post("/api/v1/namespaces", &json!({"metadata": {"name": namespace(first)}}))
                .await?;
        }
        let nodes = self.test.cluster.options().simulated_nodes;
        let copies = workloads.flat_map(|at| self.samples.copies(layer, &namespace(at), at, nodes));
        self.test.cluster.write_all_to_etcd(copies).await?;
        meters::until_idle(&self.test.cluster.process("kube-apiserver")).await?;
        meters::until_idle(&self.manager).await
    }

    async fn at_rest(&self, made_requests: bool) -> Result<Resident> {
        meters::until_idle(&self.manager).await?;
        let pause = if made_requests { QUIET_AFTER_REQUESTS } else { QUIET };
        tokio::time::sleep(self.size.pick(Duration::ZERO, pause)).await;
        resident(&self.manager)
    }

    /// Shows that the manager has taken the copies for its own, and has planned each workload.
    async fn counts_pods(&self, wanted: usize) {
        let counted = async || {
            let pods = self.test.metrics().await.value("refit_workload_pods", &[("state", "available")]);
            ensure!(pods == Some(wanted as f64), "it counts {pods:?} of {wanted}");
            Ok(())
        };
        self.test.wait_for("the manager to count all pods as available", counted).await;
    }
}

/// Reads the row of the sizing table that begins with these words.
fn sizing_mib(row: &str) -> Result<f64> {
    let page = std::fs::read_to_string(repository().join("docs/performance.md"))?;
    let amount = || {
        let line = page.lines().find(|line| line.starts_with(&format!("| {row}")))?;
        let mut words = line.split('|').nth(2)?.split_whitespace();
        let number: f64 = words.next()?.parse().ok()?;
        Some(if words.next()?.starts_with("KiB") { number / 1024.0 } else { number })
    };
    amount().with_context(|| format!("the sizing table in docs/performance.md has no amount for {row:?}"))
}
