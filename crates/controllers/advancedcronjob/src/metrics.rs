//! Counts runs.

use std::sync::LazyLock;

use prometheus::{IntCounterVec, register_int_counter_vec};
use refit_api::advancedcronjob::ChildKind;
use refit_cache::Resource;

use crate::child::{self, RunEnd};

const STAGES: [&str; 3] = ["started", "succeeded", "failed"];

static RUNS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Runs of AdvancedCronJobs that have started, succeeded or failed.";
    register_int_counter_vec!("refit_advancedcronjob_runs_total", help, &["type", "stage"])
        .expect("the metric is registered once")
});

/// Makes every series, so that the first failure shows as an increase.
pub(crate) fn register() {
    for kind in ChildKind::ALL.map(child::resource) {
        STAGES.iter().for_each(|stage| RUNS.with_label_values(&[kind.kind, stage]).inc_by(0));
    }
}

/// Counts a run that has ended, or one that has started if `end` is `None`.
pub(crate) fn count(child: Resource, end: Option<RunEnd>) {
    RUNS.with_label_values(&[child.kind, STAGES[end.map_or(0, |end| end as usize + 1)]]).inc();
}
