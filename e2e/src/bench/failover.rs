//! How long workloads go unattended when the leader is stopped or killed: from the signal until the standby has
//! created a pod that was asked for after it.

use std::time::{Duration, Instant};

use anyhow::ensure;
use nix::sys::signal::Signal;
use serde_json::json;

use super::{Figure, Size, meters, workload};
use crate::cluster::Manager;
use crate::{Object, Test, net, wait};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kruise-system/leases/kruise-manager";
/// The time that the standby may take, in addition to any wait for the Lease.
const TAKEOVER_SECONDS: f64 = 2.0;
const POLL: Duration = Duration::from_millis(20);

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (pods, rounds) = (size.pick(5, 1000), size.pick(1, 5));
    test.apply(workload::clone_set("shop", pods, "10%")).await;
    workload::wait_until_rolled_out(test, "clonesets", "shop").await;
    let lease_seconds = test.api.get(LEASE).await?.int("/spec/leaseDurationSeconds") as f64;

    let (mut leader, mut standby) = (test.leader().await, test.cluster.spare_manager()?);
    let (mut replicas, mut slowest) = (pods, [0.0_f64; 2]);
    for (signal, slowest) in [Signal::SIGTERM, Signal::SIGKILL].into_iter().zip(&mut slowest) {
        for _ in 0..rounds {
            start_warm(&standby).await?;
            replicas += 1;
            *slowest = slowest.max(take_over(test, &leader, &standby, signal, replicas).await?.as_secs_f64());
            leader.process.stop().await?;
            workload::wait_until_rolled_out(test, "clonesets", "shop").await;
            std::mem::swap(&mut leader, &mut standby);
        }
    }
    Ok(vec![
        Figure::new("pods in the workload", pods as f64, ""),
        Figure::new(format!("standby's first pod after SIGTERM, slowest of {rounds}"), slowest[0], "s")
            .at_most(TAKEOVER_SECONDS),
        Figure::new(format!("standby's first pod after a kill, slowest of {rounds}"), slowest[1], "s")
            .at_most(lease_seconds + TAKEOVER_SECONDS),
    ])
}

async fn start_warm(manager: &Manager<'_>) -> anyhow::Result<()> {
    let before = meters::cache_fills(&manager.process);
    manager.start(&[] as &[&str]).await?;
    soon("its caches to fill", async || Ok(meters::cache_fills(&manager.process) > before)).await
}

async fn take_over(
    test: &Test,
    leader: &Manager<'_>,
    standby: &Manager<'_>,
    signal: Signal,
    replicas: usize,
) -> anyhow::Result<Duration> {
    // The worst moment for a kill is just after a renewal.
    let lease = test.api.get(LEASE).await?;
    soon("a renewal", async || Ok(test.api.get(LEASE).await? != lease)).await?;
    let started = Instant::now();
    leader.process.signal(signal);
    soon("the leader to stop", async || Ok(net::http_get(&leader.health_url("/readyz")).await.is_err()))
        .await?;
    // This needs no webhook, so it works while nobody leads.
    test.patch("clonesets.v1alpha1.apps.kruise.io", "shop/scale", json!({"spec": {"replicas": replicas}}))
        .await;
    soon("the standby to create a pod", async || meters::has_created_a_pod(standby).await).await?;
    Ok(started.elapsed())
}

/// Polls at a steady pace, since a growing pause would add to the figures.
async fn soon(description: &str, mut check: impl AsyncFnMut() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    let started = Instant::now();
    while !check().await? {
        ensure!(started.elapsed() < wait::DEADLINE, "waited in vain for {description}");
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}
