//! Parts of an update strategy that several workloads share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Amount, Findings, Selector};

/// How a pod gets from one revision to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum PodUpdatePolicy {
    #[default]
    ReCreate,
    InPlaceIfPossible,
    InPlaceOnly,
}

impl PodUpdatePolicy {
    /// Lists each policy with its name in a spec.
    pub const CHOICES: [(&str, Self); 3] = [
        ("ReCreate", Self::ReCreate),
        ("InPlaceIfPossible", Self::InPlaceIfPossible),
        ("InPlaceOnly", Self::InPlaceOnly),
    ];

    /// Returns whether the policy updates any pod in place.
    pub fn is_in_place(self) -> bool {
        self != Self::ReCreate
    }
}

/// Which pods are updated first. Use one of the two lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Priority {
    /// Groups pods by the first of these label keys that they have, earlier keys first. Within a group, the
    /// larger number at the end of the label's value goes first. Pods with none of the keys go before all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order_priority: Vec<OrderTerm>,
    /// The pod with the larger sum of matching weights goes first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub weight_priority: Vec<WeightTerm>,
}

/// Orders pods by one label.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OrderTerm {
    /// The label's key.
    pub ordered_key: String,
}

/// Gives some pods a weight.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WeightTerm {
    /// From 0 to 100.
    pub weight: i32,
    /// The pods that get the weight.
    pub match_selector: Selector,
}

/// A label whose pods are spread evenly over a rollout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ScatterTerm {
    /// The label's key.
    pub key: String,
    /// The label's value.
    pub value: String,
}

impl Priority {
    /// Returns whether no priority is given.
    pub fn is_empty(&self) -> bool {
        self.order_priority.is_empty() && self.weight_priority.is_empty()
    }

    /// Reports the faults of the priority at `path`.
    pub fn validate(&self, path: &str, findings: &mut Findings) {
        if !self.order_priority.is_empty() && !self.weight_priority.is_empty() {
            findings.error(path, "use either orderPriority or weightPriority, not both");
        }
        for (index, term) in self.order_priority.iter().enumerate() {
            findings.label_key(format_args!("{path}.orderPriority[{index}].orderedKey"), &term.ordered_key);
        }
        for (index, term) in self.weight_priority.iter().enumerate() {
            if !(0..=100).contains(&term.weight) {
                findings
                    .error(format_args!("{path}.weightPriority[{index}].weight"), "must be from 0 to 100");
            }
            let path = format!("{path}.weightPriority[{index}].matchSelector");
            if term.match_selector.is_empty() {
                findings.error(&path, "must not be empty");
            }
            term.match_selector.validate(&path, findings);
        }
    }
}

/// How new images are pulled onto nodes ahead of an in-place update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PreDownload {
    /// How many nodes pull at once.
    pub parallelism: u32,
    pub timeout_seconds: u32,
    /// Pulling starts once this many pods are updated and ready.
    pub min_updated_ready_pods: Amount,
}

impl Default for PreDownload {
    fn default() -> Self {
        Self { parallelism: 1, timeout_seconds: 300, min_updated_ready_pods: Amount::Count(0) }
    }
}
