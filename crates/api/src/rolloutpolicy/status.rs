//! The part of a workload's status that reports its staged rollout.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FailureCause, RolloutPhase};
use crate::Time;
use crate::wire::is_zero;

/// How the rollout of the present template stands under its policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StagedStatus {
    /// The policy that applies, as KIND/NAME. It is left out if the policy has gone.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub policy: String,
    /// The hash of the template's revision, by which a request names it.
    pub revision: String,
    /// Running, Skipped, Passed, RolledBack or Halted.
    #[schemars(with = "String")]
    pub phase: RolloutPhase,
    /// The stage that the rollout is at, or failed at. The first is 1.
    #[serde(skip_serializing_if = "is_zero")]
    pub stage: u32,
    /// How many stages the policy has, including an implied last one.
    #[serde(skip_serializing_if = "is_zero")]
    pub stages: u32,
    /// How many pods may have the revision for now.
    #[serde(skip_serializing_if = "is_zero")]
    pub window: u32,
    /// When the stage's pods will have baked, if they stay ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bake_ends: Option<Time>,
    /// The name of the revision that last passed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub good_revision: String,
    /// Why the revision has failed: Crashing, OutOfMemory, ImagePull, NotReady, Check or Aborted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub cause: Option<FailureCause>,
    /// Why the rollout has failed or was skipped, for people.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The last value of the annotation refit.dev/request that was acted on or ignored.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub request: String,
}
