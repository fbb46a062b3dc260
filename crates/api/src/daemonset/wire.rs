//! The spec as users write it. Doc comments here become the descriptions in the CRD.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::wire::{Int32, RawObject};
use crate::{IntOrString, Lifecycle, Selector};

/// The pod to run on each node, and how to update it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["selector", "template"]))]
pub(super) struct Spec {
    /// The labels of this set's pods. It must match the template, and cannot be changed.
    pub(super) selector: Option<Selector>,
    /// The pods to create. Its node selector, node affinity and tolerations decide which nodes get one.
    pub(super) template: Option<RawObject>,
    /// How long a pod must be ready before it counts as available.
    pub(super) min_ready_seconds: Option<Int32>,
    /// How many unused revisions to keep. Defaults to 10.
    pub(super) revision_history_limit: Option<Int32>,
    /// The most pods to create, delete or update in one step: a count, or a percentage of the eligible nodes
    /// rounded down, and at least 1. Defaults to 250.
    pub(super) burst_replicas: Option<IntOrString>,
    /// Lets your own controller hold a pod before it is deleted. This kind has only the preDelete hook.
    pub(super) lifecycle: Option<Lifecycle>,
    pub(super) scale_strategy: Option<Scale>,
    pub(super) update_strategy: Option<Update>,
}

/// How pods are added.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Scale {
    /// Lets the partition hold back the creation of pods too, so that a new set reaches the nodes in stages.
    pub(super) partitioned_scaling: Option<bool>,
}

/// How pods follow a change of the template.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Update {
    /// RollingUpdate (the default), or OnDelete to update only pods that you delete.
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    pub(super) rolling_update: Option<Rolling>,
}

/// The pace and reach of a rolling update.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rolling {
    /// Standard (the default) replaces pods. InPlaceIfPossible updates them in place where it can.
    pub(super) rolling_update_type: Option<String>,
    /// How many nodes may be without an available pod: a count, or a percentage of the eligible nodes rounded
    /// up. Defaults to 1, or to 0 with maxSurge.
    pub(super) max_unavailable: Option<IntOrString>,
    /// How many nodes may run the new pod beside the old one: a count, or a percentage of the eligible nodes
    /// rounded up. Use this or maxUnavailable.
    pub(super) max_surge: Option<IntOrString>,
    /// How many pods stay at an old revision: a count, or a percentage of the eligible nodes rounded down.
    pub(super) partition: Option<IntOrString>,
    /// Updates only the nodes with these labels.
    pub(super) selector: Option<Selector>,
    /// Starts no further updates. New nodes still get a pod.
    pub(super) paused: Option<bool>,
}
