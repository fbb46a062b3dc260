//! Advanced DaemonSet: one pod on each eligible node.

mod convert;
mod read;
#[cfg(test)]
mod tests;
mod wire;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::conversion::{self, ALPHA, BETA, version_of};
use crate::crd::{Builder, Column};
use crate::json::{each, fill, take};
use crate::wire::is_zero;
use crate::workload::warnings::WorkloadEdit;
use crate::workload::{self, DEFAULT_HISTORY_LIMIT};
use crate::{
    Amount, Condition, CustomResourceDefinition, FieldError, Findings, Gates, Kind, Lifecycle,
    PodUpdatePolicy, PreDownload, Selector, Template,
};

/// DaemonSet annotation: which revision a pod gets when it is created on a node outside the update window,
/// `Previous` (the default) or `Latest`.
pub const CREATE_OUTSIDE_WINDOW: &str = "refit.dev/create-outside-window";

/// This annotation is v1alpha1's form of `scaleStrategy.partitionedScaling`.
const PROGRESSIVE_CREATE: &str = "daemonset.kruise.io/progressive-create-pod";

/// Native DaemonSets count their templates in this annotation.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

const DEFAULT_BURST: u32 = 250;

/// A DaemonSet's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet {
    pub selector: Selector,
    /// The template is as the user wrote it, since admission adds no pod defaults for this kind.
    pub template: Template,
    pub min_ready_seconds: u32,
    pub revision_history_limit: u32,
    /// See [`DaemonSet::burst`].
    pub burst_replicas: Amount,
    /// Only `pre_delete` is ever set.
    pub lifecycle: Lifecycle,
    /// The partition also holds back the first creation of pods.
    pub partitioned_scaling: bool,
    /// [`CREATE_OUTSIDE_WINDOW`] is not `Latest`.
    pub create_from_previous_revision: bool,
    /// A manifest that was exported from a native DaemonSet has this annotation. Refit never increases the number,
    /// so it identifies only the set's first template.
    pub template_generation: Option<String>,
    pub update: UpdateStrategy,
}

/// Says how a DaemonSet brings its pods to a new revision.
#[derive(Clone, Debug, PartialEq)]
pub struct UpdateStrategy {
    pub on_delete: bool,
    /// `ReCreate` stands for `Standard`. The policy is never `InPlaceOnly`.
    pub policy: PodUpdatePolicy,
    /// This many pods stay at the old revision. A percentage is of the eligible nodes, rounded down.
    pub partition: Amount,
    /// See [`UpdateStrategy::budgets`].
    pub max_unavailable: Amount,
    pub max_surge: Amount,
    pub paused: bool,
    /// Only nodes with these labels are updated. An empty selector selects all nodes.
    pub node_selector: Selector,
    pub pre_download: PreDownload,
}

impl DaemonSet {
    /// Returns the most creations, deletions or updates that one reconcile makes, which is at least 1.
    pub fn burst(&self, eligible_nodes: u32) -> u32 {
        self.burst_replicas.round_down(eligible_nodes).max(1)
    }
}

impl UpdateStrategy {
    /// Returns `maxUnavailable` and `maxSurge` as counts, of which at least one is above 0.
    pub fn budgets(&self, eligible_nodes: u32) -> (u32, u32) {
        match (self.max_unavailable.round_up(eligible_nodes), self.max_surge.round_up(eligible_nodes)) {
            (0, 0) => (1, 0),
            budgets => budgets,
        }
    }
}

impl Default for DaemonSet {
    fn default() -> Self {
        Self {
            selector: Selector::default(),
            template: Template::default(),
            min_ready_seconds: 0,
            revision_history_limit: DEFAULT_HISTORY_LIMIT,
            burst_replicas: Amount::Count(DEFAULT_BURST),
            lifecycle: Lifecycle::default(),
            partitioned_scaling: false,
            create_from_previous_revision: true,
            template_generation: None,
            update: UpdateStrategy::default(),
        }
    }
}

impl Default for UpdateStrategy {
    fn default() -> Self {
        Self {
            on_delete: false,
            policy: PodUpdatePolicy::ReCreate,
            partition: Amount::Count(0),
            max_unavailable: Amount::Count(1),
            max_surge: Amount::Count(0),
            paused: false,
            node_selector: Selector::default(),
            pre_download: PreDownload::default(),
        }
    }
}

/// What the controller last observed. The counters count nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Nodes that should have a pod.
    pub desired_number_scheduled: u32,
    /// Nodes that should have a pod and do.
    pub current_number_scheduled: u32,
    /// Nodes that have a pod but would not get one now.
    pub number_misscheduled: u32,
    /// Nodes whose pod is ready.
    pub number_ready: u32,
    /// Nodes whose pod has been ready for minReadySeconds.
    #[serde(skip_serializing_if = "is_zero")]
    pub number_available: u32,
    /// Nodes that should have an available pod and do not.
    #[serde(skip_serializing_if = "is_zero")]
    pub number_unavailable: u32,
    /// Nodes whose pod has the present template.
    pub updated_number_scheduled: u32,
    /// The hash of the present template's revision.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub update_revision: String,
    /// How often a revision's name was already taken.
    pub collision_count: i32,
    /// Whether the set is ready, and which nodes a rollout waits for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What the rollout waits for, with causes before their consequences. The condition Waiting says it in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<crate::Wait>,
    /// How the rollout stands, if a RolloutPolicy or ClusterRolloutPolicy applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Box<crate::rolloutpolicy::StagedStatus>>,
}

const COLUMNS: &[Column] = &[
    Column::count("DESIRED", ".status.desiredNumberScheduled"),
    Column::count("CURRENT", ".status.currentNumberScheduled"),
    Column::count("READY", ".status.numberReady"),
    Column::count("UP-TO-DATE", ".status.updatedNumberScheduled"),
    Column::count("AVAILABLE", ".status.numberAvailable"),
    Column::AGE,
    Column::CONTAINERS,
    Column::IMAGES,
];

impl Kind for DaemonSet {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "DaemonSet";
    const PLURAL: &'static str = "daemonsets";
    const STORED_VERSION: &'static str = BETA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let description =
            "Runs one pod on each eligible node, and updates them node by node under your control.";
        Builder::<Self>::new(description, &["daemon", "ads"], COLUMNS)
            .version::<wire::Spec, Status>(ALPHA)
            .edit(|schema| {
                each(schema, "properties.spec.properties", &mut |fields| drop(take(fields, "scaleStrategy")));
                each(schema, "properties.status.properties", &mut convert::status_to_alpha);
            })
            .version::<wire::Spec, Status>(BETA)
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert::<Self>(object, to_version, convert::to_beta, convert::to_alpha)
    }

    fn apply_defaults(object: &mut Value, _: Option<&Value>, _: &Gates) {
        if version_of::<Self>(object) == ALPHA {
            convert::respell_surging(object);
        }
        each(object, "spec", &mut |spec| {
            fill(spec, "burstReplicas", DEFAULT_BURST);
            fill(spec, "revisionHistoryLimit", DEFAULT_HISTORY_LIMIT);
            fill(spec, "updateStrategy.type", "RollingUpdate");
            if spec["updateStrategy"]["type"] == "RollingUpdate" {
                fill(spec, "updateStrategy.rollingUpdate.rollingUpdateType", "Standard");
                each(spec, "updateStrategy.rollingUpdate", &mut fill_budgets);
            }
        });
    }

    fn validate(object: &Value, old: Option<&Value>, gates: &Gates) -> Findings {
        let (model, mut findings) = workload::admit(object, old, read::read);
        conversion::check_remainder::<Self>(object, old, &mut findings);
        if let Some(set) = &model {
            read::warn_of_edit(set, WorkloadEdit { object, old, gates }, &mut findings);
        }
        if let Some(old) = old {
            workload::check_selector_is_kept(object, old, &mut findings);
        }
        findings
    }
}

fn fill_budgets(rolling: &mut Value) {
    let surge = &rolling["maxSurge"];
    if rolling["maxUnavailable"].is_null() && (surge.is_null() || surge == 0 || surge == "0%") {
        fill(rolling, "maxUnavailable", 1);
        fill(rolling, "maxSurge", 0);
    }
}
