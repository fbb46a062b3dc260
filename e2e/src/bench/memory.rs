//! 20,000 pods that the manager has created and updated in place once: its memory, its cost at rest, its start.

use std::time::{Duration, Instant};

use anyhow::Context;
use futures::{StreamExt, stream};

use super::meters::{self, cpu_seconds, median, resident};
use super::{Figure, Size, workload};
use crate::api::PROTOBUF;
use crate::{Object, Test};

/// After this pause, events are written and the allocator has returned free memory, as in a cluster at rest.
const QUIET: Duration = Duration::from_secs(20);

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (sets, replicas) = size.pick((2, 5), (200, 100));
    let manager = test.leader().await.process;
    let settled = async || {
        tokio::time::sleep(size.pick(Duration::ZERO, QUIET)).await;
        resident(&manager)
    };
    let empty = settled().await?;
    fill(test, sets, replicas).await;
    let loaded = settled().await?;
    let native = resident(&test.cluster.process("kube-controller-manager"))?.mib;

    let sample = test.api.get(&format!("{}?limit=1", test.path("pods").await)).await?;
    let pods = (sets * replicas) as f64;
    let ours = loaded.mib_with_pages_of(&empty);
    let mut figures = vec![
        Figure::new("pods, each updated in place once", pods, ""),
        Figure::new("one pod as JSON", sample["items"][0].to_string().len() as f64 / 1000.0, "KB"),
        Figure::new("resident memory with no pods", empty.mib, "MiB"),
        Figure::new("resident memory with the pods", ours, "MiB").at_most(50.0),
        Figure::new("  of which heap and stacks", loaded.anonymous_mib, "MiB"),
        Figure::new("  of which program pages that the kernel has dropped", ours - loaded.mib, "MiB"),
        Figure::new("its peak during the rollouts", loaded.peak_mib, "MiB"),
        Figure::new("growth for each pod", (ours - empty.mib) * 1024.0 / pods, "KiB").at_most(2.0),
        Figure::new("kube-controller-manager's resident memory", native, "MiB"),
        Figure::new("  as a multiple of Refit's", native / ours, "times").at_least(12.0),
    ];
    figures.extend(at_rest(test, size.pick(Duration::from_secs(1), Duration::from_secs(60))).await?);
    figures.extend(start_up(test, size.pick(1, 3)).await?);
    let peak = peak_with_relist(test).await?;
    figures.push(Figure::new("peak during start-up and a forced relist", peak, "MiB"));
    figures.push(Figure::new("  against the resident memory", peak / ours, "times").at_most(1.3));
    Ok(figures)
}

async fn fill(test: &Test, sets: usize, replicas: usize) {
    let nodes = test.list("nodes", "").await;
    let create_and_update = async |at: usize| {
        let name = format!("shop-{at}");
        let mut set = workload::clone_set(&name, replicas, "100%");
        // The scheduler would take longer than all the rest, and changes nothing that the manager keeps.
        set["spec"]["template"]["spec"]["nodeName"] = nodes[at % nodes.len()].name().into();
        test.apply(set).await;
        workload::wait_until_rolled_out(test, "clonesets", &name).await;
        workload::set_image(test, "clonesets", &name, &workload::app_image(2)).await;
        workload::wait_until_rolled_out(test, "clonesets", &name).await;
    };
    stream::iter(0..sets).for_each_concurrent(2, create_and_update).await;
}

async fn at_rest(test: &Test, time: Duration) -> anyhow::Result<[Figure; 2]> {
    let manager = test.leader().await.process;
    let (writes, cpu) = (meters::writes(&test.metrics().await), cpu_seconds(&manager)?);
    tokio::time::sleep(time).await;
    let share = (cpu_seconds(&manager)? - cpu) / time.as_secs_f64();
    Ok([
        Figure::new("at rest: writes but the Lease", meters::writes(&test.metrics().await) - writes, "")
            .at_most(0.0),
        Figure::new("at rest: share of a core", share * 100.0, "%").at_most(0.5),
    ])
}

async fn start_up(test: &Test, rounds: usize) -> anyhow::Result<[Figure; 3]> {
    let (mut starts, mut lists) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        // This set is the last by name, so the manager reconciles all the others first.
        let sets = test.list("clonesets", "").await;
        let pods = test.list("pods", &format!("app={}", sets.last().context("no set")?.name())).await;
        let lost = pods.first().context("no pod")?.name();

        test.stop_managers().await;
        let started = Instant::now();
        test.api.get_bytes("/api/v1/pods", PROTOBUF, drop).await?;
        lists.push(started.elapsed().as_secs_f64());

        test.delete("pods", lost).await;
        test.wait_until_gone("pods", lost).await;
        starts.push(tokio::join!(time_to_replace_a_pod(test), test.start_managers(&[])).0);
    }
    let (start, list) = (median(starts), median(lists));
    Ok([
        Figure::new("start to first action", start, "s"),
        Figure::new("the API server sends all pods as protobuf", list, "s"),
        Figure::new("  start as a multiple", start / list, "times").at_most(1.3),
    ])
}

/// The time is counted from the moment that the manager's process exists.
async fn time_to_replace_a_pod(test: &Test) -> f64 {
    let manager = &test.cluster.managers()[0];
    while manager.process.pid().is_none() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let started = Instant::now();
    while !meters::has_created_a_pod(manager).await.unwrap_or(false) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    started.elapsed().as_secs_f64()
}

/// A new API server cannot resume a watch. The manager runs without a Lease, which it would lose meanwhile.
async fn peak_with_relist(test: &Test) -> anyhow::Result<f64> {
    test.restart_managers(&["--enable-leader-election=false"]).await;
    let manager = test.leader().await.process;
    meters::until_idle(&manager).await?;
    let logged = manager.log().len();
    // This write comes after the last pod event that the manager saw, so the new server refuses to resume its
    // watch.
    test.create(serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "later"}}))
        .await;
    test.cluster.restart_api_server().await?;
    let is_relist = |line: &str| line.contains("listed again") && line.contains("\"pods\"");
    test.wait_until("a relist of pods", async || manager.log()[logged..].lines().any(is_relist)).await;
    meters::until_idle(&manager).await?;
    Ok(resident(&manager)?.peak_mib)
}
