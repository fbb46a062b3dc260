//! Advanced StatefulSet: pods with ordinals and their own PVCs.

mod defaults;
mod ordinals;
mod read;
#[cfg(test)]
mod tests;
mod wire;

pub use defaults::adopt_pull_policies;
pub use ordinals::{Ordinals, Wanted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::conversion::{self, ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::json::{each, take};
use crate::wire::is_zero;
use crate::workload::warnings::WorkloadEdit;
use crate::workload::{self, DEFAULT_HISTORY_LIMIT, Faults};
use crate::{
    Amount, Condition, CustomResourceDefinition, FieldError, Findings, Gate, Gates, Kind, Lifecycle,
    PodUpdatePolicy, PreDownload, Priority, Selector, Template,
};

/// A StatefulSet's spec, with every default resolved. Fields behind a feature gate hold what the user wrote;
/// the methods that take [`Gates`] say what is in force.
#[derive(Clone, Debug, PartialEq)]
pub struct StatefulSet {
    /// The count is at most [`crate::MAX_REPLICAS`].
    pub replicas: u32,
    pub selector: Selector,
    pub template: Template,
    pub claim_templates: Vec<Value>,
    /// The name may be empty.
    pub service_name: String,
    /// `podManagementPolicy` is `Parallel`, not `OrderedReady`.
    pub parallel: bool,
    /// The larger of `spec.minReadySeconds` and the rolling update's.
    pub min_ready_seconds: u32,
    pub revision_history_limit: u32,
    pub lifecycle: Lifecycle,
    pub ordinals: Ordinals,
    /// `scaleStrategy.maxUnavailable`; see [`StatefulSet::scale_budget`].
    pub scale_max_unavailable: Option<Amount>,
    pub retention: Retention,
    /// `volumeClaimUpdateStrategy.type` is `OnPodRollingUpdate`.
    pub grow_claims: bool,
    pub update: UpdateStrategy,
}

/// Says when PVCs are deleted. The default keeps them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub delete_when_deleted: bool,
    pub delete_when_scaled: bool,
}

/// Says how a StatefulSet brings its pods to a new revision.
#[derive(Clone, Debug, PartialEq)]
pub struct UpdateStrategy {
    /// If this is set, all other fields here have their defaults.
    pub on_delete: bool,
    pub policy: PodUpdatePolicy,
    /// The partition is a count of pods that stay old, not an ordinal. It may exceed `replicas`.
    pub partition: u32,
    /// See [`StatefulSet::update_budget`].
    pub max_unavailable: Amount,
    pub paused: bool,
    /// The priority is set, though perhaps empty, whenever the spec has `unorderedUpdate`.
    pub unordered: Option<Priority>,
    pub grace_seconds: u32,
    pub pre_download: PreDownload,
}

impl StatefulSet {
    /// The ordinals that should have a pod.
    pub fn wanted(&self, gates: &Gates) -> Wanted {
        let start = if gates.is_on(Gate::StatefulSetStartOrdinal) { self.ordinals.start } else { 0 };
        Wanted::new(start, self.replicas, &self.ordinals.reserved)
    }

    /// Returns how many wanted pods may be down during an update, which is at least 1.
    pub fn update_budget(&self) -> u32 {
        self.update.max_unavailable.round_down(self.replicas).max(1)
    }

    /// Returns how many pods may be unavailable while scaling up, which is at least 1. `None` stands for no limit.
    pub fn scale_budget(&self) -> Option<u32> {
        self.scale_max_unavailable.map(|limit| limit.round_down(self.replicas).max(1))
    }

    /// Returns `None` while the gate is off. The owners of PVCs are then left alone.
    pub fn retention_in_force(&self, gates: &Gates) -> Option<Retention> {
        gates.is_on(Gate::StatefulSetAutoDeletePVC).then_some(self.retention)
    }

    /// Returns whether a rollout grows the PVCs under these gates.
    pub fn grows_claims(&self, gates: &Gates) -> bool {
        self.grow_claims && gates.is_on(Gate::StatefulSetAutoResizePVCGate)
    }
}

impl Default for StatefulSet {
    fn default() -> Self {
        Self {
            replicas: 1,
            selector: Selector::default(),
            template: Template::default(),
            claim_templates: Vec::new(),
            service_name: String::new(),
            parallel: false,
            min_ready_seconds: 0,
            revision_history_limit: DEFAULT_HISTORY_LIMIT,
            lifecycle: Lifecycle::default(),
            ordinals: Ordinals::default(),
            scale_max_unavailable: None,
            retention: Retention::default(),
            grow_claims: false,
            update: UpdateStrategy::default(),
        }
    }
}

impl Default for UpdateStrategy {
    fn default() -> Self {
        Self {
            on_delete: false,
            policy: PodUpdatePolicy::ReCreate,
            partition: 0,
            max_unavailable: Amount::Count(1),
            paused: false,
            unordered: None,
            grace_seconds: 0,
            pre_download: PreDownload::default(),
        }
    }
}

/// What the controller last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// The set's pods, terminating ones included.
    pub replicas: u32,
    /// Pods that are ready.
    pub ready_replicas: u32,
    /// Pods that have been ready for minReadySeconds and wait at no lifecycle hook.
    pub available_replicas: u32,
    /// Pods at the current revision.
    pub current_replicas: u32,
    /// Pods at the update revision.
    pub updated_replicas: u32,
    /// Ready pods at the update revision.
    #[serde(skip_serializing_if = "is_zero")]
    pub updated_ready_replicas: u32,
    /// Available pods at the update revision.
    #[serde(skip_serializing_if = "is_zero")]
    pub updated_available_replicas: u32,
    /// The revision that all pods had when a rollout last finished.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub current_revision: String,
    /// The revision of the present template.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub update_revision: String,
    /// The selector as a string, for autoscalers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
    /// How often a revision's name was already taken.
    pub collision_count: i32,
    /// For each claim template, how far the claims have followed it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volume_claims: Vec<VolumeClaimStatus>,
    /// Whether the set is ready, and what a rollout waits for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What the rollout waits for, with causes before their consequences. The condition Waiting says it in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<crate::Wait>,
    /// How the rollout stands, if a RolloutPolicy or ClusterRolloutPolicy applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Box<crate::rolloutpolicy::StagedStatus>>,
}

/// The claims made from one claim template.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeClaimStatus {
    /// The claim template's name.
    pub volume_claim_name: String,
    /// Claims with the template's class and access modes that ask for at least its size.
    pub compatible_replicas: u32,
    /// Those of them that have the size they ask for.
    pub compatible_ready_replicas: u32,
}

const COLUMNS: &[Column] = &[
    Column::count("DESIRED", ".spec.replicas"),
    Column::count("CURRENT", ".status.replicas"),
    Column::count("UPDATED", ".status.updatedReplicas"),
    Column::count("READY", ".status.readyReplicas"),
    Column::AGE,
    Column::CONTAINERS,
    Column::IMAGES,
];

/// The versions differ in nothing but these fields of the spec, which v1alpha1 lacks.
const BETA_ONLY: [&str; 6] = [
    "reserveOrdinals",
    "ordinals",
    "lifecycle",
    "scaleStrategy",
    "persistentVolumeClaimRetentionPolicy",
    "volumeClaimUpdateStrategy",
];

fn drop_beta_only(object: &mut Value, path: &str) {
    each(object, path, &mut |fields| BETA_ONLY.iter().for_each(|field| drop(take(fields, field))));
}

impl Kind for StatefulSet {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "StatefulSet";
    const PLURAL: &'static str = "statefulsets";
    const STORED_VERSION: &'static str = BETA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Runs pods with stable names and claims, and can update many at once or in place.";
        Builder::<Self>::new(description, &["sts", "asts"], COLUMNS)
            .with_scale()
            .version::<wire::Spec, Status>(ALPHA)
            .edit(|schema| drop_beta_only(schema, "properties.spec.properties"))
            .version::<wire::Spec, Status>(BETA)
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert::<Self>(object, to_version, |_| {}, |object| drop_beta_only(object, "spec"))
    }

    fn apply_defaults(object: &mut Value, old: Option<&Value>, gates: &Gates) {
        defaults::apply(object, old, gates);
    }

    fn validate(object: &Value, old: Option<&Value>, gates: &Gates) -> Findings {
        // The object is checked as it will be stored, with the fields that an annotation carries. The paths are
        // the same in both API versions.
        let stored = |object: &Value| Self::convert(object.clone(), BETA).unwrap_or_else(|_| object.clone());
        let (object, old) = (stored(object), old.map(stored));
        let (model, mut findings) =
            workload::admit(&object, old.as_ref(), |object: &Value, faults: &mut Faults| {
                read::read(object, faults).inspect(|set| read::check_gates(set, gates, &mut faults.minor))
            });
        if let Some(set) = &model {
            read::warn_of_edit(
                set,
                WorkloadEdit { object: &object, old: old.as_ref(), gates },
                &mut findings,
            );
        }
        if let (Some(set), Some(old)) = (model, old) {
            read::check_update(&set, &object, &old, gates, &mut findings);
        }
        findings
    }
}
