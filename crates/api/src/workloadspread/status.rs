//! The status, in which admission also records its reservations for new pods.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Time};

/// Pods whose revisions share the limits are counted under this key.
pub const ANY_VERSION: &str = "versionIgnored";

/// This condition of a subset is false while new pods skip the subset.
pub const SCHEDULABLE: &str = "Schedulable";

/// How the pods are spread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// The subsets, with the pods of all versions together.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subset_statuses: Vec<SpreadSubsetStatus>,
    /// The subsets for each version of the pods. Limits apply to each version by itself.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub versioned_subset_statuses: BTreeMap<String, Vec<SpreadSubsetStatus>>,
    /// Whether every pod is in a subset and has a node, and if not, why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// The pods of one subset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["name", "replicas", "missingReplicas"]))]
pub struct SpreadSubsetStatus {
    /// The subset's name.
    pub name: String,
    /// Its pods that are neither terminating nor finished.
    pub replicas: u32,
    /// How many more pods it takes, or -1 for any number.
    pub missing_replicas: i32,
    /// Pods that were given a place and have not been seen yet, and since when.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub creating_pods: BTreeMap<String, Time>,
    /// Pods whose deletion was requested and has not been seen yet, and since when.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub deleting_pods: BTreeMap<String, Time>,
    /// With Adaptive: whether the subset's nodes have room.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl SpreadSubsetStatus {
    /// Returns how many pods count against the subset's limit, if `gone` of the pods in `deleting_pods` are gone.
    pub fn taken(&self, gone: usize) -> usize {
        (self.replicas as usize + self.creating_pods.len()).saturating_sub(gone)
    }

    /// Derives `missing_replicas`. A deletion may still be refused, so asking for one frees nothing.
    pub fn update_missing(&mut self, limit: Option<u32>) {
        let free = |limit: u32| (limit as usize).saturating_sub(self.taken(0));
        self.missing_replicas = limit.map_or(-1, |limit| free(limit).try_into().unwrap_or(i32::MAX));
    }

    /// Returns the subset's [`SCHEDULABLE`] condition.
    pub fn schedulable(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == SCHEDULABLE)
    }

    /// Returns whether the subset's [`SCHEDULABLE`] condition is false.
    pub fn is_unschedulable(&self) -> bool {
        self.schedulable().is_some_and(|condition| condition.status == "False")
    }
}
