//! The spec as users write it. Both API versions have the same fields.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::IntOrString;
use crate::wire::{Int32, RawObject};

/// The pod to run, and when the job ends.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["template"]))]
pub(crate) struct Spec {
    /// The pod to run on each node. Its restartPolicy must be Never or OnFailure. An edit affects only later pods.
    pub(super) template: Option<RawObject>,
    /// How many pods may be active at once: a number, or a percentage of the job's nodes, rounded up. There is no
    /// limit by default, and 0 starts nothing.
    pub(super) parallelism: Option<IntOrString>,
    /// While this is true, no pod is created or deleted, and the job does not end.
    pub(super) paused: Option<bool>,
    pub(super) completion_policy: Option<CompletionPolicy>,
    pub(super) failure_policy: Option<FailurePolicy>,
}

/// When the job ends.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct CompletionPolicy {
    /// Always (the default) ends the job once each node's pod has finished. Never keeps serving new nodes.
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    /// Fails the job this long after its start, and deletes the pods that are still active.
    pub(super) active_deadline_seconds: Option<i64>,
    /// Deletes the job and its pods this long after its end.
    pub(super) ttl_seconds_after_finished: Option<Int32>,
}

/// What happens when a pod fails.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct FailurePolicy {
    /// FailFast (the default) fails the job. Continue goes on with the other nodes. Pause holds the job until the
    /// failed pod is deleted.
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    /// Under restartPolicy OnFailure, a pod has failed once its containers have restarted more often than this in
    /// total. Defaults to 0.
    pub(super) restart_limit: Option<Int32>,
}
