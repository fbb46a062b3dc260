//! The spec as users write it. Doc comments here become the descriptions in the CRD.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::wire::{InPlaceStrategy, Int32, RawList, RawObject};
use crate::{IntOrString, Lifecycle, Priority, ScatterTerm, Selector};

pub(super) type AlphaSpec = Spec<AlphaScale, AlphaUpdate>;
pub(super) type BetaSpec = Spec<BetaScale, BetaUpdate>;

/// The pods to run, and how to scale and update them.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["selector", "template"]))]
pub(super) struct Spec<Scale, Update> {
    /// How many pods to run, at most 1,000,000. Defaults to 1.
    pub(super) replicas: Option<Int32>,
    /// The labels of this set's pods. It must match the template, and cannot be changed.
    pub(super) selector: Option<Selector>,
    /// The pods to create.
    pub(super) template: Option<RawObject>,
    /// Claims that each pod gets for itself, as volumes of the same names.
    pub(super) volume_claim_templates: Option<RawList>,
    /// How long a pod must be ready before it counts as available.
    pub(super) min_ready_seconds: Option<Int32>,
    /// How many unused revisions to keep. Defaults to 10.
    pub(super) revision_history_limit: Option<Int32>,
    /// How long a rollout may make no progress before condition Progressing turns False. It goes on all
    /// the same.
    pub(super) progress_deadline_seconds: Option<Int32>,
    pub(super) lifecycle: Option<Lifecycle>,
    /// How pods are added and removed.
    pub(super) scale_strategy: Option<Scale>,
    /// How pods follow a change of the template.
    pub(super) update_strategy: Option<Update>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Scale {
    /// Pods to delete. They are replaced unless replicas is lowered too. Names leave the list once their
    /// pods are gone.
    pub(super) pods_to_delete: Option<Vec<String>>,
    /// No pods are added while this many are unavailable: a count, or a percentage of replicas rounded up.
    /// Unset is no limit.
    pub(super) max_unavailable: Option<IntOrString>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct AlphaScale {
    #[serde(flatten)]
    pub(super) common: Scale,
    /// Deletes the claims of a pod that was evicted, failed or was deleted by hand, instead of passing them
    /// to its replacement.
    #[serde(rename = "disablePVCReuse")]
    pub(super) disable_pvc_reuse: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct BetaScale {
    #[serde(flatten)]
    pub(super) common: Scale,
    /// Passes the claims of a pod that was evicted, failed or was deleted by hand to its replacement, instead
    /// of deleting them. Off by default, unlike in v1alpha1.
    #[serde(rename = "enablePVCReuse")]
    pub(super) enable_pvc_reuse: Option<bool>,
    /// Replaces a pod as soon as it waits at the preDelete hook.
    pub(super) exclude_preparing_delete: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rolling {
    /// How many pods stay at the old revision: a count, or a percentage of replicas rounded up. Defaults to 0.
    pub(super) partition: Option<IntOrString>,
    /// How many pods may be unavailable during an update: a count, or a percentage of replicas, rounded down
    /// with maxSurge and up without. Defaults to 20%.
    pub(super) max_unavailable: Option<IntOrString>,
    /// How many extra pods an update may create: a count, or a percentage of replicas rounded up. The extra
    /// pods stay, and as many old ones are deleted. Defaults to 0.
    pub(super) max_surge: Option<IntOrString>,
    /// Starts no further updates. Scaling goes on.
    pub(super) paused: Option<bool>,
    pub(super) priority_strategy: Option<Priority>,
    /// Labels whose pods are spread evenly over a rollout, instead of being updated together.
    pub(super) scatter_strategy: Option<Vec<ScatterTerm>>,
    pub(super) in_place_update_strategy: Option<InPlaceStrategy>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct AlphaUpdate {
    /// ReCreate (the default), InPlaceIfPossible, InPlaceOnly, or OnDelete to update only pods that you
    /// delete.
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    #[serde(flatten)]
    pub(super) rolling: Rolling,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct BetaUpdate {
    /// RollingUpdate (the default), or OnDelete to update only pods that you delete.
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    /// The pace and order of a rolling update.
    pub(super) rolling_update: Option<BetaRolling>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct BetaRolling {
    /// ReCreate (the default), InPlaceIfPossible or InPlaceOnly.
    pub(super) pod_update_policy: Option<String>,
    #[serde(flatten)]
    pub(super) rolling: Rolling,
}
