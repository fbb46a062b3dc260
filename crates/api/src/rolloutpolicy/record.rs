//! What a staged rollout stores on its revision and on its pods. Any manager can resume the rollout from these.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Time;

/// How a staged rollout stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RolloutPhase {
    /// The revision goes through the stages, and is judged.
    #[default]
    Running,
    /// The revision goes to all pods without stages or verdicts.
    Skipped,
    /// The revision is good.
    Passed,
    /// The revision has failed, and the pods return to the good revision.
    RolledBack,
    /// The revision has failed, and no further pod is updated.
    Halted,
}

impl RolloutPhase {
    /// The phase in the status, in conditions and in metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "Running",
            Self::Skipped => "Skipped",
            Self::Passed => "Passed",
            Self::RolledBack => "RolledBack",
            Self::Halted => "Halted",
        }
    }

    /// Whether the revision has failed.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::RolledBack | Self::Halted)
    }

    /// Whether the revision is kept from pods that would get it without Refit.
    pub fn holds_pods(self) -> bool {
        self == Self::Running || self.is_failure()
    }
}

/// Why a revision has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FailureCause {
    OutOfMemory,
    Crashing,
    ImagePull,
    NotReady,
    /// A check's results were out of bounds.
    Check,
    /// A user asked for the rollback.
    Aborted,
}

impl FailureCause {
    /// The cause in the status, in events and in metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OutOfMemory => "OutOfMemory",
            Self::Crashing => "Crashing",
            Self::ImagePull => "ImagePull",
            Self::NotReady => "NotReady",
            Self::Check => "Check",
            Self::Aborted => "Aborted",
        }
    }
}

/// The progress of the latest rollout of one revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutRecord {
    /// The revision's number during this rollout. A revision that has got another number begins a new rollout.
    pub number: i64,
    pub phase: RolloutPhase,
    /// The first stage is 1. A rollout that never had stages has 0.
    #[serde(default)]
    pub stage: u32,
    /// The size of the window when the stage began, or when the rollout was halted.
    #[serde(default)]
    pub needs: u32,
    /// The revision's number when it last passed. This outlives the rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed: Option<i64>,
    #[serde(default)]
    pub started_at: Time,
    #[serde(default)]
    pub stage_started_at: Time,
    /// The good pods are failing too, so the trial pods say nothing about the revision.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inconclusive: bool,
    /// When the rollout last ceased to be inconclusive. Earlier faults do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleared_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<FailureCause>,
    /// Tells people why the rollout has failed or was skipped.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The last request that was acted on or ignored. This outlives the rollout.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub request: String,
}

/// A pod's state when it got a revision that is being judged. Only what happens afterwards counts against the
/// revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TrialNote {
    /// The hash that ends the revision's name.
    pub revision: String,
    pub since: Time,
    /// Each container's count of restarts, including the restart that the update causes. Zeros are left out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub restarts: BTreeMap<String, u32>,
    /// The containers were ready before the update. A pod that was not is never blamed.
    pub was_ready: bool,
}
