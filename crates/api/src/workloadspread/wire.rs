//! The v1alpha1 spec as users write it. Doc comments here become the descriptions in the CRD.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::wire::{Int32, RawObject};
use crate::{IntOrString, Selector};

/// The workload, and the subsets that its pods go to.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["subsets", "targetRef"]))]
pub(super) struct Spec {
    pub(super) target_ref: Option<TargetRef>,
    pub(super) target_filter: Option<TargetFilter>,
    /// A new pod joins the first of these that has room.
    #[serde(default)]
    pub(super) subsets: Vec<Subset>,
    pub(super) schedule_strategy: Option<Strategy>,
}

/// The workload, in the same namespace. It need not exist yet, and can be changed only to follow a migration.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["apiVersion", "kind", "name"]))]
pub(super) struct TargetRef {
    /// The workload's group and version.
    pub(super) api_version: String,
    /// CloneSet, Deployment, ReplicaSet, Job, StatefulSet, or a kind allowed in kruise-configuration.
    pub(super) kind: String,
    /// The workload's name.
    pub(super) name: String,
}

/// Narrows the spread to a part of the workload.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TargetFilter {
    /// Only pods with these labels are spread.
    pub(super) selector: Option<Selector>,
    /// Percentages are of the sum of the workload's integers at these paths, such as spec.groups.1.replicas.
    pub(super) replicas_path_list: Vec<String>,
}

/// Some nodes, and how many pods go there.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub(super) struct Subset {
    /// Unique in this spread. Pods remember it, so renaming a subset leaves them in none.
    pub(super) name: String,
    /// The most pods: a count, or a percentage of the workload's size rounded up. Unlimited if unset.
    pub(super) max_replicas: Option<IntOrString>,
    /// The nodes that these pods must run on, in addition to their own node affinity.
    pub(super) required_node_selector_term: Option<Term>,
    /// The nodes that these pods prefer.
    pub(super) preferred_node_selector_terms: Vec<PreferredTerm>,
    /// Added to the pods' own tolerations.
    pub(super) tolerations: Vec<Toleration>,
    /// A strategic merge patch for the metadata and spec of new pods.
    pub(super) patch: Option<RawObject>,
}

/// Requirements on a node, all of which must hold.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(crate) struct Term {
    /// Requirements on the node's labels.
    pub(super) match_expressions: Vec<Requirement>,
    /// Requirements on the node's metadata.name.
    pub(super) match_fields: Vec<Requirement>,
}

/// A requirement on one label or field.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Requirement {
    /// The label or field.
    pub(super) key: String,
    /// In, NotIn, Exists, DoesNotExist, Gt or Lt.
    pub(super) operator: String,
    /// The values for In and NotIn, or one integer for Gt and Lt.
    #[serde(default)]
    pub(super) values: Vec<String>,
}

/// A preference for some nodes.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PreferredTerm {
    /// How much it counts, from 1 to 100.
    pub(super) weight: Int32,
    pub(super) preference: Term,
}

/// Lets pods run on nodes that have a taint.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Toleration {
    /// The taint's key; empty for all.
    pub(super) key: String,
    /// Equal (the default) or Exists.
    pub(super) operator: String,
    /// The taint's value, for Equal.
    pub(super) value: String,
    /// NoSchedule, PreferNoSchedule or NoExecute; empty for all.
    pub(super) effect: String,
    /// How long a pod stays after a NoExecute taint appears.
    pub(super) toleration_seconds: Option<i64>,
}

/// What happens to a pod that finds no node in its subset.
#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Strategy {
    /// Fixed (the default) leaves it pending. Adaptive moves it to a later subset.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["Adaptive", "Fixed", ""]))]
    pub(super) kind: Option<String>,
    pub(super) adaptive: Option<Adaptive>,
}

/// Settings for Adaptive.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Adaptive {
    /// Scheduling is never simulated, whatever this says.
    pub(super) disable_simulation_schedule: Option<bool>,
    /// How long a pod may find no node before it is deleted, so that its replacement joins a later subset.
    pub(super) reschedule_critical_seconds: Option<Int32>,
}
