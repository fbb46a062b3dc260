//! The status, which is all that differs between the versions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Condition;
use crate::json::{each, fill, items, set, take};
use crate::wire::is_zero;

/// What the controller last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// The pods of all workloads, less the reserved ones.
    pub replicas: u32,
    /// Pods that are ready.
    pub ready_replicas: u32,
    /// Pods that have the present template and their subset's present patch.
    pub updated_replicas: u32,
    /// Updated pods that are ready.
    pub updated_ready_replicas: u32,
    /// Pods for which others stand in.
    #[serde(skip_serializing_if = "is_zero")]
    pub reserved_pods: u32,
    /// The revision that all pods had when a rollout last finished.
    pub current_revision: String,
    /// The selector as a string, for autoscalers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
    /// How often a revision's name was already taken.
    pub collision_count: i32,
    /// The replicas allocated to each subset.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub subset_replicas: BTreeMap<String, u32>,
    /// Each subset of the spec.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subset_statuses: Vec<SubsetStatus>,
    /// What the subsets are being updated to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update_status: Option<UpdateStatus>,
    /// Whether all subsets are ready, and what they wait for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What the rollout waits for, with causes before their consequences. The condition Waiting says it in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<crate::Wait>,
    /// How the rollout stands, if a rollout policy applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Box<crate::rolloutpolicy::StagedStatus>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStatus {
    /// The revision of the present template.
    pub updated_revision: String,
    /// The partition of each subset.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub current_partitions: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SubsetStatus {
    /// The subset's name.
    pub name: String,
    /// The replicas allocated to it.
    #[serde(skip_serializing_if = "is_zero")]
    pub replicas: u32,
    /// Its pods that are ready.
    #[serde(skip_serializing_if = "is_zero")]
    pub ready_replicas: u32,
    /// How many of its pods stay at the old revision.
    #[serde(skip_serializing_if = "is_zero")]
    pub partition: u32,
    /// Its pods for which others stand in.
    #[serde(skip_serializing_if = "is_zero")]
    pub reserved_pods: u32,
    /// Under Adaptive, whether pods can be scheduled there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

pub(super) fn describe_beta(schema: &mut Value) {
    each(schema, "properties.status.properties", &mut |fields| {
        take(fields, "subsetReplicas");
        let update = take(fields, "updateStatus").unwrap_or_default();
        set(fields, "updatedRevision", update["properties"]["updatedRevision"].clone());
    });
}

pub(super) fn to_beta(object: &mut Value) {
    each(object, "status", &mut |status| {
        let mut update = take(status, "updateStatus").unwrap_or_default();
        if let Some(revision) = take(&mut update, "updatedRevision") {
            set(status, "updatedRevision", revision);
        }
        let maps = [
            ("replicas", take(status, "subsetReplicas")),
            ("partition", take(&mut update, "currentPartitions")),
        ];
        for (field, counts) in maps {
            for (name, count) in counts.iter().filter_map(Value::as_object).flatten() {
                set_in_subset(status, name, field, count);
            }
        }
    });
}

fn set_in_subset(status: &mut Value, name: &str, field: &str, count: &Value) {
    fill(status, "subsetStatuses", json!([]));
    let Some(subsets) = status["subsetStatuses"].as_array_mut() else { return };
    let at = subsets.iter().position(|subset| subset["name"] == name).unwrap_or_else(|| {
        subsets.push(json!({"name": name}));
        subsets.len() - 1
    });
    take(&mut subsets[at], field);
    if *count != 0 {
        set(&mut subsets[at], field, count.clone());
    }
}

pub(super) fn to_alpha(object: &mut Value) {
    each(object, "status", &mut |status| {
        if let Some(revision) = take(status, "updatedRevision") {
            fill(status, "updateStatus.updatedRevision", revision);
        }
        for (field, path) in [("replicas", "subsetReplicas"), ("partition", "updateStatus.currentPartitions")]
        {
            let count = |subset: &Value| {
                Some((subset["name"].as_str()?.to_owned(), subset.get(field).cloned().unwrap_or(0.into())))
            };
            let counts: Map<_, _> = items(&status["subsetStatuses"]).iter().filter_map(count).collect();
            if !counts.is_empty() {
                fill(status, path, counts);
            }
        }
    });
}
