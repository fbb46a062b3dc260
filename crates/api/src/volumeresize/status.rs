use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Condition;

/// What the controller last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// The claims that the sizes apply to.
    pub total_claims: u32,
    /// Those of them that have their size, or will as soon as a pod mounts them.
    pub grown_claims: u32,
    /// The progress of each claim, up to 200, with the unfinished ones first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<ClaimStatus>,
    /// The sizes that passed the checks, by claim template. New claims are created with them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub accepted_sizes: BTreeMap<String, String>,
    /// Sizes for which the set is not recreated again, since something else created it with the old ones.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reverted_sizes: BTreeMap<String, String>,
    /// Ready, Progressing and TemplateInSync, and Stalled after a failure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    /// The PersistentVolumeClaim's name.
    pub name: String,
    /// The size that it asks for.
    pub request: String,
    /// The size that it has, once it is bound.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub capacity: String,
    /// Pending, Growing, WaitingForMount, RestartRequired, DetachRequired, Done or Failed.
    #[schemars(with = "String")]
    pub state: ClaimState,
    /// What it waits for, or the driver's error.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// Says how far the growth of one PVC has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClaimState {
    /// The PVC does not ask for the new size yet.
    #[default]
    Pending,
    Growing,
    /// The backend has grown, and no pod mounts the volume.
    WaitingForMount,
    /// The file system has not grown under the running pod.
    RestartRequired,
    /// The driver does not grow a volume that is in use.
    DetachRequired,
    Done,
    Failed,
}
