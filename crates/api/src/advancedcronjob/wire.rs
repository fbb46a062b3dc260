//! The spec as it is on the wire.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::wire::{Int32, RawObject};

/// What to run, and when.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    /// Five cron fields (minute, hour, day, month, weekday), a word such as @daily, or @every and a duration.
    pub(super) schedule: String,
    /// The IANA zone in which the schedule is read, such as Europe/Berlin. Defaults to the manager's zone.
    pub(super) time_zone: Option<String>,
    /// A run that could not start within this many seconds of its time is skipped. Without it, a late run starts.
    pub(super) starting_deadline_seconds: Option<i64>,
    /// What happens when a run is due while an earlier one has not finished. Allow (the default) starts it, Forbid
    /// holds it back, and Replace (the default for images) first deletes the earlier one.
    pub(super) concurrency_policy: Option<String>,
    /// Starts no new runs. On resuming, the latest missed run starts.
    pub(super) paused: Option<bool>,
    /// How many successful children are kept. Defaults to 3.
    pub(super) successful_jobs_history_limit: Option<Int32>,
    /// How many failed children are kept. Defaults to 1.
    pub(super) failed_jobs_history_limit: Option<Int32>,
    #[expect(dead_code, reason = "the templates are read as raw JSON")]
    pub(super) template: Templates,
}

/// What each run creates. Exactly one template must be set. An edit applies to later runs.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "the templates are read as raw JSON")]
pub(super) struct Templates {
    /// The metadata and the spec of a Kubernetes Job.
    job_template: Option<RawObject>,
    /// The metadata and the spec of a BroadcastJob.
    broadcast_job_template: Option<ChildTemplate>,
    /// The metadata and the spec of an ImageListPullJob.
    image_list_pull_job_template: Option<ChildTemplate>,
}

/// The definition adds `spec`, from the child's own kind.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "the templates are read as raw JSON")]
struct ChildTemplate {
    /// The labels and annotations of each child.
    metadata: Option<RawObject>,
}
