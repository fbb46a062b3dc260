//! The status of an EphemeralJob.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Time, Wait};

/// The values of `status.phase`.
pub mod phase {
    /// None of the job's containers runs at present.
    pub const WAITING: &str = "Waiting";
    /// The job's containers run in at least one pod.
    pub const RUNNING: &str = "Running";
    /// `spec.paused` is set.
    pub const PAUSED: &str = "Paused";
    /// The containers have exited with 0 in every target. This phase is final.
    pub const SUCCEEDED: &str = "Succeeded";
    /// A target has failed and the others have finished, or the deadline has passed. This phase is final.
    pub const FAILED: &str = "Failed";
    /// The spec cannot be acted on.
    pub const ERROR: &str = "Error";
}

/// The types of the conditions that record what has happened to a job. Once set, they stay true.
pub mod condition {
    /// The controller has seen the job.
    pub const INITIALIZED: &str = "Initialized";
    /// The job has had no target at some time.
    pub const MATCHED_EMPTY: &str = "MatchedEmpty";
    /// The job has succeeded.
    pub const SUCCEEDED: &str = "JobSucceeded";
    /// A target has failed, or the deadline has passed.
    pub const FAILED: &str = "JobFailed";
    /// The spec could not be acted on at some time.
    pub const ERROR: &str = "JobError";
}

/// How far the job has come. The counters count pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Waiting, Running, Paused, Succeeded, Failed or Error.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub phase: String,
    /// When the controller first saw the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the job succeeded or failed. From then on the counters are final.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// The job's targets: the pods that have its containers, or are to get them.
    #[serde(rename = "match")]
    pub matched: u32,
    /// Pods that have the job's containers, but in which none of them runs yet.
    pub waiting: u32,
    /// Pods in which one of the job's containers runs.
    pub running: u32,
    /// Pods in which all of the job's containers have exited with 0.
    pub succeeded: u32,
    /// Pods in which one of the job's containers has failed.
    pub failed: u32,
    /// The first 20 of the pods that have failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_pods: Vec<FailedTarget>,
    /// Why the job has not finished, with the main reason first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<Wait>,
    /// Ready, Stalled and Waiting describe the present. The others record what has happened, and stay true.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl Status {
    /// At most this many pods are listed in `failedPods`.
    pub const FAILED_PODS_LISTED: usize = 20;

    /// Returns whether the job has ended for good.
    pub fn is_finished(&self) -> bool {
        self.completion_time.is_some() || [phase::SUCCEEDED, phase::FAILED].contains(&self.phase.as_str())
    }
}

/// A pod in which the job has failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FailedTarget {
    /// The pod's name.
    pub name: String,
    /// Which container failed, and how.
    pub message: String,
}
