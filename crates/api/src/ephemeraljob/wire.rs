//! The spec as users write it.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Selector;
use crate::wire::{Int32, RawList};

/// The containers to run, and the pods to run them in.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    /// Picks the pods in the job's namespace. It must not be empty, and cannot be changed.
    pub(super) selector: Selector,
    /// What is added to each pod. It cannot be changed.
    pub(super) template: Template,
    /// The most pods that the job runs in, oldest first. By default it runs in all that match.
    pub(super) replicas: Option<Int32>,
    /// In how many pods the containers may be starting or running at once. Defaults to 1.
    pub(super) parallelism: Option<Int32>,
    /// While this is true, the job starts in no further pod and does not finish.
    pub(super) paused: Option<bool>,
    /// The job fails this long after its start. Containers that run by then are not stopped.
    pub(super) active_deadline_seconds: Option<i64>,
    /// The job is deleted this long after it has finished. Defaults to 1800.
    pub(super) ttl_seconds_after_finished: Option<Int32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Template {
    /// A list of ephemeral containers, as in a pod's spec.
    pub(super) ephemeral_containers: RawList,
}
