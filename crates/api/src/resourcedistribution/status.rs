//! The status, whose conditions have a shape of their own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::is_zero;
use crate::{Time, Wait};

/// How far the distribution has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// The number of target namespaces.
    #[serde(skip_serializing_if = "is_zero")]
    pub desired: u32,
    /// The targets that have a current copy.
    #[serde(skip_serializing_if = "is_zero")]
    pub succeeded: u32,
    /// The targets that have none.
    #[serde(skip_serializing_if = "is_zero")]
    pub failed: u32,
    /// One condition for each way in which a namespace can fail.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<DistributionCondition>,
    /// Why some namespaces are not as the spec says.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<Wait>,
}

/// One way in which a namespace can fail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["type", "status"]))]
pub struct DistributionCondition {
    /// Which failure this is about.
    #[serde(rename = "type")]
    pub kind: String,
    /// True if any namespace has failed in this way, and otherwise False.
    pub status: String,
    /// The cause in the first of those namespaces, or Succeeded.
    pub reason: String,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
    /// The namespaces that have failed in this way, in order of name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_namespace: Vec<String>,
}

/// What keeps a namespace from being as the spec says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Get,
    Create,
    Update,
    Delete,
    Conflict,
    NoNamespace,
}

impl Obstacle {
    /// Each obstacle with the type of its condition. Clients of OpenKruise find a condition by its position.
    pub const CONDITIONS: [(Self, &str); 6] = [
        (Self::Get, "GetResourceFailed"),
        (Self::Create, "CreateResourceFailed"),
        (Self::Update, "UpdateResourceFailed"),
        (Self::Delete, "DeleteResourceFailed"),
        (Self::Conflict, "ConflictOccurred"),
        (Self::NoNamespace, "NamespaceNotExists"),
    ];
}
