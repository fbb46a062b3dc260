//! The metrics of the node's probes.

use std::sync::LazyLock;

use prometheus::{
    Counter, IntCounterVec, IntGauge, register_counter, register_int_counter_vec, register_int_gauge,
};

const ONCE: &str = "the metric is registered once";

pub(super) static PROBES: LazyLock<IntGauge> = LazyLock::new(|| {
    register_int_gauge!("refit_daemon_probes", "The probes that this node has").expect(ONCE)
});

pub(super) static RUNS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("refit_daemon_probe_runs_total", "Runs of probes", &["handler", "result"])
        .expect(ONCE)
});

pub(super) static WAITED: LazyLock<Counter> = LazyLock::new(|| {
    register_counter!("refit_daemon_probe_wait_seconds_total", "The time that probes have waited for a slot")
        .expect(ONCE)
});
