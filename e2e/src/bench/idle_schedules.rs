//! 10,000 AdvancedCronJobs that are not due: their memory, and what they cost at rest.

use std::time::Duration;

use anyhow::ensure;
use futures::{StreamExt, stream};
use serde_json::json;

use super::meters::{self, resident};
use super::{Figure, Size, workload};
use crate::Test;

/// After this pause, the allocator has returned free memory, as in a cluster at rest.
const QUIET: Duration = Duration::from_secs(20);
/// Each idle schedule compares its timer with the wall clock once in this time, which the measurement must include.
const CLOCK_CHECK: Duration = Duration::from_secs(600);

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let schedules = size.pick(20, 10_000);
    let manager = test.leader().await.process;
    let settled = async || {
        tokio::time::sleep(size.pick(Duration::ZERO, QUIET)).await;
        resident(&manager)
    };
    let empty = settled().await?;
    stream::iter(0..schedules).for_each_concurrent(8, |at| create(test, at)).await;
    test.wait_for("every schedule to have its status", async || {
        let reconciled = test
            .metrics()
            .await
            .value(meters::WRITES, &[("resource", "advancedcronjobs/status"), ("code", "200")]);
        ensure!(reconciled >= Some(schedules as f64), "{reconciled:?} have");
        Ok(())
    })
    .await;
    let loaded = settled().await?;

    let rest = meters::at_rest(test, size.pick(Duration::from_secs(1), CLOCK_CHECK)).await?;
    let growth = (loaded.mib_with_pages_of(&empty) - empty.mib) * 1024.0 / schedules as f64;
    Ok(vec![
        Figure::new("idle schedules", schedules as f64, ""),
        Figure::new("growth for each schedule", growth, "KiB").at_most(8.0),
        Figure::new("at rest: writes but the Lease", rest.writes, "").at_most(0.0),
        Figure::new("at rest: share of a core", rest.percent_of_core, "%").at_most(1.0),
    ])
}

async fn create(test: &Test, at: usize) {
    let name = format!("report-{at}");
    let mut pod = workload::pod_template(&name);
    pod["spec"]["restartPolicy"] = json!("Never");
    // Leap days are rare enough for no run to fall into a measurement.
    let spec = json!({
        "schedule": format!("{} {} 29 2 *", at % 60, at % 24),
        "timeZone": "Europe/Berlin",
        "template": {"jobTemplate": {"spec": {"template": pod}}},
    });
    test.create(json!({"apiVersion": "apps.kruise.io/v1beta1", "kind": "AdvancedCronJob", "metadata": {"name": name}, "spec": spec}))
        .await;
}
