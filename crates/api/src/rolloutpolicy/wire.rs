//! The spec as users write it. The comments become the schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::wire::Int32;
use crate::{IntOrString, Selector};

/// Which workloads are rolled out in stages, and how their new revisions are judged.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    /// Picks workloads by their own labels. It is required, and {} picks all.
    pub(super) selector: Option<Selector>,
    /// Picks the namespaces of a ClusterRolloutPolicy. Defaults to all.
    pub(super) namespace_selector: Option<Selector>,
    /// Any of CloneSet, StatefulSet, DaemonSet, UnitedDeployment and SidecarSet. Defaults to all.
    pub(super) kinds: Option<Vec<String>>,
    /// At most 20 stages. Defaults to 1 pod and then 25%. A last stage of 100% is implied.
    pub(super) stages: Option<Vec<Stage>>,
    /// How long a stage's pods must be ready before the stage passes. Defaults to 60.
    pub(super) bake_seconds: Option<Int32>,
    /// How long a container of the new revision may be unready on end. Defaults to 600.
    pub(super) ready_seconds: Option<Int32>,
    /// How often a container of the new revision may restart, besides the update's own restart. Defaults to 2.
    pub(super) max_restarts: Option<Int32>,
    /// How many of the new revision's pods may fail. A percentage is rounded down. Defaults to 10%.
    pub(super) tolerance: Option<IntOrString>,
    /// RollBack, Halt, or Auto (the default), which halts a workload that has volumeClaimTemplates and rolls any
    /// other back.
    pub(super) on_failure: Option<String>,
    /// At most 10 Prometheus queries whose results must stay within bounds.
    pub(super) checks: Option<Vec<Check>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stage {
    /// How many pods may have the new revision. A percentage is rounded up. With nodes, it defaults to 100%.
    pub(super) pods: Option<IntOrString>,
    /// Picks the nodes among which pods counts. It needs kinds to be [DaemonSet].
    pub(super) nodes: Option<Selector>,
    /// Replaces the policy's bakeSeconds for this stage.
    pub(super) bake_seconds: Option<Int32>,
    /// The stage passes only when it is promoted, for example with kubectl refit promote.
    pub(super) approval: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Check {
    /// Names the check in the status and in events.
    pub(super) name: String,
    /// PromQL that gives one number. $namespace, $workload, $newPods and $oldPods each become a quoted string.
    pub(super) query: String,
    /// The lowest result that passes. Quote a fraction, as in "0.99".
    pub(super) min: Option<IntOrString>,
    /// The highest result that passes. Quote a fraction, as in "0.5".
    pub(super) max: Option<IntOrString>,
    /// How long a pod must have had the new revision to be in $newPods. It should cover the query's range.
    /// Defaults to 60.
    pub(super) delay_seconds: Option<Int32>,
}
