//! The status of an AdvancedCronJob.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Time, Wait};

/// Which runs have started, and what the next one waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// The kind of the children: Job, BroadcastJob or ImageListPullJob.
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub child_kind: String,
    /// The children that have not finished.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub active: Vec<ActiveRun>,
    /// The scheduled time of the latest run that has started. It never goes back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,
    /// When the next run is due. It is in the past while that run is held back, and absent during a pause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_schedule_time: Option<Time>,
    /// Ready, Stalled and Waiting.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What keeps runs from starting, causes first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<Wait>,
}

/// A reference to a child.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ActiveRun {
    /// The child's API version.
    pub api_version: String,
    /// The child's kind.
    pub kind: String,
    /// The child's namespace.
    pub namespace: String,
    /// The child's name.
    pub name: String,
    /// The child's UID.
    pub uid: String,
    /// Refit leaves this out, so that a child's progress causes no write.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    /// Refit leaves this out, since the reference is to the whole child.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field_path: String,
}
