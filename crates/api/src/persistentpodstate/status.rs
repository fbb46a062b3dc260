//! The records, which admission reads when a pod is created.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Condition;

/// What the controller has recorded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Where each pod was last ready, by the pod's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pod_states: BTreeMap<String, PodRecord>,
    /// How many pods have a record.
    pub recorded_pods: u32,
    /// InForce, Ready and Stalled.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// Where one pod was last ready.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodRecord {
    /// The pod's node.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub node_name: String,
    /// That node's values for the required and preferred keys.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_topology_labels: BTreeMap<String, String>,
    /// The pod's values for the keys in persistentPodAnnotations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl PodRecord {
    /// Returns those of these node labels that are recorded, with their values.
    pub fn labels<'a>(&'a self, keys: &'a [String]) -> impl Iterator<Item = (&'a str, &'a str)> + Clone {
        keys.iter().filter_map(|key| Some((key.as_str(), self.node_topology_labels.get(key)?.as_str())))
    }
}
