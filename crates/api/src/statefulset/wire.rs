//! The spec as users write it. Doc comments here become the descriptions in the CRD.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::wire::{InPlaceStrategy, Int32, RawList, RawObject};
use crate::{IntOrString, Lifecycle, Priority, Selector};

/// The pods to run, and how to scale and update them.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["selector", "template"]))]
pub(super) struct Spec {
    /// How many pods to run, at most 1,000,000. Defaults to 1.
    pub(super) replicas: Option<Int32>,
    /// The labels of this set's pods. It must match the template, and cannot be changed.
    pub(super) selector: Option<Selector>,
    /// The pods to create.
    pub(super) template: Option<RawObject>,
    /// Claims that each ordinal gets for itself, as volumes of the same names.
    pub(super) volume_claim_templates: Option<RawList>,
    /// The headless Service under which the pods get their DNS names. It cannot be changed.
    pub(super) service_name: Option<String>,
    /// OrderedReady (the default) handles one pod at a time, in order. Parallel does not wait.
    pub(super) pod_management_policy: Option<String>,
    /// How long a pod must be ready before it counts as available. If the rolling update sets this too, the
    /// larger value holds.
    pub(super) min_ready_seconds: Option<Int32>,
    /// How many unused revisions to keep. Defaults to 10.
    pub(super) revision_history_limit: Option<Int32>,
    pub(super) update_strategy: Option<Update>,
    /// Ordinals that get no pod: integers, or inclusive ranges such as "3-5". At most 5,000 entries.
    pub(super) reserve_ordinals: Option<Vec<IntOrString>>,
    pub(super) ordinals: Option<Ordinals>,
    pub(super) lifecycle: Option<Lifecycle>,
    pub(super) scale_strategy: Option<Scale>,
    pub(super) persistent_volume_claim_retention_policy: Option<Retention>,
    pub(super) volume_claim_update_strategy: Option<ClaimUpdate>,
}

/// How pods are numbered.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Ordinals {
    /// The first ordinal. Anything but 0 needs feature gate StatefulSetStartOrdinal.
    pub(super) start: Option<Int32>,
}

/// How pods are added.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Scale {
    /// No pods are added while this many are unavailable: a count, or a percentage of replicas rounded down
    /// to at least 1. Needs Parallel. Unset is no limit.
    pub(super) max_unavailable: Option<IntOrString>,
}

/// What becomes of claims made from the claim templates.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Retention {
    /// Retain (the default) or Delete, for when the set is deleted.
    pub(super) when_deleted: Option<String>,
    /// Retain (the default) or Delete, for when an ordinal is scaled away or reserved.
    pub(super) when_scaled: Option<String>,
}

/// How existing claims follow their template.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ClaimUpdate {
    /// OnDelete (the default) leaves them alone. OnPodRollingUpdate grows them as part of the rolling update,
    /// and needs feature gate StatefulSetAutoResizePVCGate.
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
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

/// The pace and order of a rolling update.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rolling {
    /// How many pods stay at the old revision; those with the lowest ordinals, unless the update is
    /// unordered. Defaults to 0.
    pub(super) partition: Option<Int32>,
    /// How many pods may be down during an update: a count, or a percentage of replicas rounded down to at
    /// least 1. Defaults to 1. Under OrderedReady they go together and return in order.
    pub(super) max_unavailable: Option<IntOrString>,
    /// ReCreate (the default), InPlaceIfPossible or InPlaceOnly.
    pub(super) pod_update_policy: Option<String>,
    /// Starts no further updates. Scaling goes on.
    pub(super) paused: Option<bool>,
    /// How long a pod must be ready before it counts as available, at most 300.
    pub(super) min_ready_seconds: Option<Int32>,
    pub(super) unordered_update: Option<Unordered>,
    pub(super) in_place_update_strategy: Option<InPlaceStrategy>,
}

/// Updates pods by priority instead of from the highest ordinal down. Needs Parallel.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Unordered {
    pub(super) priority_strategy: Option<Priority>,
}
