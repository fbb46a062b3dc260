//! The spec as users write it. Doc comments here become the descriptions in the CRD.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::TargetRef;
use crate::wire::Int32;
use crate::{IntOrString, Selector};

/// Which pods to protect, and how many of them may be unavailable.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    /// The labels of the pods to protect. Use this or targetRef. It cannot be changed.
    pub(super) selector: Option<Selector>,
    /// The workload whose pods to protect. Use this or selector. It can be changed only to follow a migration.
    pub(super) target_ref: Option<TargetRef>,
    /// How many pods may be unavailable: a count, or a percentage of the total rounded up. Use this or
    /// minAvailable.
    pub(super) max_unavailable: Option<IntOrString>,
    /// How many pods must stay available: a count, or a percentage of the total rounded up. Use this or
    /// maxUnavailable.
    pub(super) min_available: Option<IntOrString>,
    /// What is guarded, of DELETE, EVICT, UPDATE and RESIZE. Defaults to the first three.
    pub(super) protect_operations: Option<Vec<String>>,
    /// The total to count from, at least 1, instead of the replicas of the pods' workloads.
    pub(super) protect_total_replicas: Option<Int32>,
    /// Pods that count toward the budget, but may always be disrupted.
    pub(super) ignored_pod_selector: Option<Selector>,
}
