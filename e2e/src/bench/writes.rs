//! What the manager writes to update 500 pods in place, a tenth at a time, on nodes that act at once.

use std::time::{Duration, Instant};

use super::{Figure, Size, workload};
use crate::Test;
use crate::harness::Metrics;

const WRITES: &str = "refit_api_writes_total";

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let pods = size.pick(10, 500);
    // Events are summed up for a while before they are written, and must be counted on the right side.
    let events_written = async || {
        tokio::time::sleep(size.pick(Duration::ZERO, Duration::from_secs(20))).await;
        test.metrics().await
    };
    test.apply(workload::clone_set("shop", pods, "10%")).await;
    workload::wait_until_ready(test, "shop").await;
    let before = events_written().await;

    let started = Instant::now();
    workload::update_image(test, "shop").await;
    workload::wait_until_ready(test, "shop").await;
    let took = started.elapsed();

    let after = events_written().await;
    let per_pod = |name: &str, labels: &[(&str, &str)]| {
        let value = |metrics: &Metrics| metrics.value(name, labels).unwrap_or(0.0);
        (value(&after) - value(&before)) / pods as f64
    };
    let writes_to = |resource| per_pod(WRITES, &[("resource", resource)]);
    Ok(vec![
        Figure::new("pods updated in place", pods as f64, ""),
        Figure::new(
            "writes to each pod, conflicts included",
            writes_to("pods") + writes_to("pods/status"),
            "",
        )
        .at_most(3.0),
        Figure::new("conflicts for each pod", per_pod(WRITES, &[("code", "409")]), ""),
        Figure::new("all writes but the Lease, for each pod", per_pod(WRITES, &[]) - writes_to("leases"), ""),
        Figure::new("time", took.as_secs_f64(), "s"),
        Figure::new(
            "manager's CPU time for each pod",
            per_pod("process_cpu_seconds_total", &[]) * 1000.0,
            "ms",
        ),
    ])
}
