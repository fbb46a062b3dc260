//! What the controller reports about a BroadcastJob.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Time, Wait};

/// The values of `status.phase`.
pub mod phase {
    pub const RUNNING: &str = "running";
    pub const PAUSED: &str = "paused";
    pub const COMPLETED: &str = "completed";
    pub const FAILED: &str = "failed";
}

/// The types of the conditions that end a job.
pub mod condition {
    pub const COMPLETE: &str = "Complete";
    pub const FAILED: &str = "Failed";
}

/// How far the job has come. The counts are final once the job has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// One of running, paused, completed and failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub phase: String,
    /// When the controller first saw the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the job completed or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// Nodes that the pod fits, or that already have their pod.
    pub desired: u32,
    /// Pods that have neither finished nor passed the restart limit.
    pub active: u32,
    /// Pods that have succeeded.
    pub succeeded: u32,
    /// Pods that have failed, have passed the restart limit, or were stopped because the job failed.
    pub failed: u32,
    /// The nodes of the first 100 failed pods. Those whose pod was only stopped come last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_nodes: Vec<FailedNode>,
    /// Whether the job has ended, and what it waits for until then.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What the job waits for, with causes before their consequences. The condition Waiting says it in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<Wait>,
}

/// A node on which the job's pod has failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FailedNode {
    /// The node.
    pub name: String,
    /// The pod, which may have been deleted since.
    pub pod: String,
    /// PodFailed, RestartLimit, or Stopped for a pod that was active when the job failed.
    #[schemars(with = "String")]
    pub reason: NodeFailure,
}

/// Says why a pod counts as failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeFailure {
    RestartLimit,
    Stopped,
    /// A reason that another release wrote is read as this one.
    #[default]
    #[serde(other)]
    PodFailed,
}

impl Status {
    /// The status names at most this many failed nodes, so that it stays small.
    pub const MAX_FAILED_NODES: usize = 100;

    /// Returns whether the job has completed or failed, which is final.
    pub fn has_ended(&self) -> bool {
        self.ending().is_some()
    }

    /// Returns the condition `Complete` or `Failed`, if one of them is true.
    pub fn ending(&self) -> Option<&Condition> {
        let mut true_conditions = self.conditions.iter().filter(|it| it.status == "True");
        true_conditions.find(|it| [condition::COMPLETE, condition::FAILED].contains(&it.kind.as_str()))
    }
}
