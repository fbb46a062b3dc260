//! Measures a program's memory, CPU time and writes from outside the program.

use std::time::Duration;

use anyhow::Context;

use crate::Test;
use crate::cluster::{Manager, Process};
use crate::harness::Metrics;

pub(super) const WRITES: &str = "refit_api_writes_total";
/// Linux counts CPU time in hundredths of a second on every architecture that Kubernetes runs on.
const TICKS_PER_SECOND: f64 = 100.0;

pub(super) struct Resident {
    pub(super) mib: f64,
    pub(super) peak_mib: f64,
    /// The part that is not the program's file, and that the kernel therefore cannot drop.
    pub(super) anonymous_mib: f64,
}

impl Resident {
    /// Returns the resident memory including the file pages that the kernel has dropped as idle since `earlier`.
    pub(super) fn mib_with_pages_of(&self, earlier: &Resident) -> f64 {
        self.mib.max(self.anonymous_mib + earlier.mib - earlier.anonymous_mib)
    }
}

fn about(process: &Process, file: &str) -> anyhow::Result<String> {
    Ok(std::fs::read_to_string(format!("/proc/{}/{file}", process.pid().context("it is not running")?))?)
}

pub(super) fn resident(process: &Process) -> anyhow::Result<Resident> {
    let status = about(process, "status")?;
    let mib = |name: &str| {
        let kib = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        anyhow::Ok(kib.context("no memory figures in /proc")?.parse::<f64>()? / 1024.0)
    };
    Ok(Resident { mib: mib("VmRSS:")?, peak_mib: mib("VmHWM:")?, anonymous_mib: mib("RssAnon:")? })
}

/// Returns the sum of the program's user and system time.
pub(super) fn cpu_seconds(process: &Process) -> anyhow::Result<f64> {
    let stat = about(process, "stat")?;
    let (_, fields) = stat.rsplit_once(") ").context("no CPU figures in /proc")?;
    let ticks = fields.split(' ').skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    Ok(ticks / TICKS_PER_SECOND)
}

/// Returns once the program has used next to no CPU for half a second.
pub(super) async fn until_idle(process: &Process) -> anyhow::Result<()> {
    loop {
        let before = cpu_seconds(process)?;
        tokio::time::sleep(Duration::from_millis(500)).await;
        if cpu_seconds(process)? - before < 0.015 {
            return Ok(());
        }
    }
}

/// Counts the manager's writes, including failed ones but not those to its Lease.
pub(super) fn writes(metrics: &Metrics) -> f64 {
    let count = |labels: &[(&str, &str)]| metrics.value(WRITES, labels).unwrap_or(0.0);
    count(&[]) - count(&[("resource", "leases")])
}

/// Returns once the leader has made no write for this long.
pub(super) async fn until_no_writes(test: &Test, time: Duration) {
    loop {
        let before = writes(&test.metrics().await);
        tokio::time::sleep(time).await;
        if writes(&test.metrics().await) == before {
            return;
        }
    }
}

/// What the leader does while nothing happens.
pub(super) struct CostAtRest {
    pub(super) writes: f64,
    pub(super) percent_of_core: f64,
}

pub(super) async fn at_rest(test: &Test, time: Duration) -> anyhow::Result<CostAtRest> {
    let manager = test.leader().await.process;
    let (earlier, cpu) = (writes(&test.metrics().await), cpu_seconds(&manager)?);
    tokio::time::sleep(time).await;
    let percent_of_core = (cpu_seconds(&manager)? - cpu) / time.as_secs_f64() * 100.0;
    Ok(CostAtRest { writes: writes(&test.metrics().await) - earlier, percent_of_core })
}

/// Whether this run of the manager has created a pod yet.
pub(super) async fn has_created_a_pod(manager: &Manager<'_>) -> anyhow::Result<bool> {
    let metrics = Metrics::scrape(&manager.metrics_url()).await?;
    Ok(metrics.value(WRITES, &[("resource", "pods"), ("code", "201")]).is_some())
}

/// How often the manager has filled its caches, in all of its runs.
pub(super) fn cache_fills(manager: &Process) -> usize {
    manager.log().matches("the caches are filled").count()
}

pub(super) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
