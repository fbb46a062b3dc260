//! Reads how a rollout stands under its policy.

use refit_api::rolloutpolicy::{RECORD, RolloutPhase, RolloutRecord, StagedStatus};
use serde::Deserialize;
use serde_json::Value;

use crate::workload::WorkloadObject;

impl WorkloadObject {
    /// Returns the staged rollout of the present spec. A workload without a policy has none.
    pub(crate) fn staged(&self) -> Option<StagedStatus> {
        StagedStatus::deserialize(self.json.pointer("/status/rollout")?).ok().filter(|_| self.is_observed())
    }

    /// Returns the staged rollout, if it has failed.
    pub(crate) fn failed_rollout(&self) -> Option<StagedStatus> {
        self.staged().filter(|staged| staged.phase.is_failure())
    }
}

/// Returns the record on a ControllerRevision, if it has one that can be read.
pub(crate) fn record_on(revision: &Value) -> Option<RolloutRecord> {
    serde_json::from_str(revision["metadata"]["annotations"][RECORD].as_str()?).ok()
}

/// Says where a rollout is, as in `at stage 2 of 3 of RolloutPolicy/careful`.
pub(crate) fn position(staged: &StagedStatus) -> String {
    let StagedStatus { policy, stage, stages, .. } = staged;
    let stage = if stages < stage { format!("stage {stage}") } else { format!("stage {stage} of {stages}") };
    let policy = if policy.is_empty() { "a policy that has gone" } else { policy };
    match staged.phase {
        RolloutPhase::Running => format!("at {stage} under {policy}"),
        RolloutPhase::Skipped => format!("skipping the stages of {policy}"),
        RolloutPhase::Passed => format!("passed under {policy}"),
        RolloutPhase::RolledBack | RolloutPhase::Halted => {
            let cause = staged.cause.map(|cause| format!(": {}", cause.as_str())).unwrap_or_default();
            let stage = if staged.stage == 0 { String::new() } else { format!(" at {stage}") };
            format!("failed{stage} under {policy}{cause}")
        }
    }
}
