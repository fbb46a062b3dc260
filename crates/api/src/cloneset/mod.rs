//! CloneSet: interchangeable pods that can be updated in place.

mod claims;
mod convert;
mod edit;
mod read;
#[cfg(test)]
mod tests;
mod wire;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::conversion::{self, ALPHA, BETA, version_of};
use crate::crd::{Builder, Column};
use crate::json::{each, fill};
use crate::wire::is_zero;
use crate::workload::warnings::WorkloadEdit;
use crate::workload::{self, DEFAULT_HISTORY_LIMIT};
use crate::{
    Amount, Condition, CustomResourceDefinition, FieldError, Findings, Gates, Kind, Lifecycle,
    PodUpdatePolicy, PreDownload, Priority, ScatterTerm, Selector, Template,
};

/// This key is v1alpha1's form of `scaleStrategy.excludePreparingDelete`.
pub(crate) const EXCLUDE_PREPARING_DELETE: &str = "apps.kruise.io/cloneset-scaling-exclude-preparing-delete";

const DEFAULT_MAX_UNAVAILABLE: Amount = Amount::percent(20);

/// A CloneSet's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct CloneSet {
    /// The count is at most [`crate::MAX_REPLICAS`].
    pub replicas: u32,
    pub selector: Selector,
    pub template: Template,
    pub claim_templates: Vec<Value>,
    pub min_ready_seconds: u32,
    pub revision_history_limit: u32,
    pub progress_deadline_seconds: Option<u32>,
    pub lifecycle: Lifecycle,
    pub scale: ScaleStrategy,
    pub update: UpdateStrategy,
}

/// Says how a CloneSet adds and removes pods.
#[derive(Clone, Debug, PartialEq)]
pub struct ScaleStrategy {
    pub pods_to_delete: Vec<String>,
    /// `None` stands for no limit.
    pub max_unavailable: Option<Amount>,
    pub reuse_claims: bool,
    pub exclude_preparing_delete: bool,
}

/// Says how a CloneSet brings its pods to a new revision.
#[derive(Clone, Debug, PartialEq)]
pub struct UpdateStrategy {
    pub on_delete: bool,
    /// The policy is always `ReCreate` if `on_delete` is set.
    pub policy: PodUpdatePolicy,
    pub partition: Amount,
    pub max_unavailable: Amount,
    pub max_surge: Amount,
    pub paused: bool,
    pub priority: Priority,
    pub scatter: Vec<ScatterTerm>,
    pub grace_seconds: u32,
    pub pre_download: PreDownload,
}

impl UpdateStrategy {
    /// Returns how many of `replicas` pods stay at the old revision.
    ///
    /// A percentage below 100% always lets one pod be updated, or the canary of a small set would do nothing. For
    /// example, 90% of 5 replicas rounds up to 5, which is lowered to 4. A set of 1 replica keeps its only pod old.
    pub fn partition_of(&self, replicas: u32) -> u32 {
        let partition = self.partition.round_up(replicas).min(replicas);
        let lets_one_through = self.partition.is_percent() && !self.partition.is_hundred_percent();
        partition - u32::from(lets_one_through && partition == replicas && replicas > 1)
    }
}

impl Default for CloneSet {
    fn default() -> Self {
        Self {
            replicas: 1,
            selector: Selector::default(),
            template: Template::default(),
            claim_templates: Vec::new(),
            min_ready_seconds: 0,
            revision_history_limit: DEFAULT_HISTORY_LIMIT,
            progress_deadline_seconds: None,
            lifecycle: Lifecycle::default(),
            scale: ScaleStrategy::default(),
            update: UpdateStrategy::default(),
        }
    }
}

impl Default for ScaleStrategy {
    fn default() -> Self {
        Self {
            pods_to_delete: Vec::new(),
            max_unavailable: None,
            reuse_claims: true,
            exclude_preparing_delete: false,
        }
    }
}

impl Default for UpdateStrategy {
    fn default() -> Self {
        Self {
            on_delete: false,
            policy: PodUpdatePolicy::ReCreate,
            partition: Amount::Count(0),
            max_unavailable: DEFAULT_MAX_UNAVAILABLE,
            max_surge: Amount::Count(0),
            paused: false,
            priority: Priority::default(),
            scatter: Vec::new(),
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
    /// Pods that are neither terminating nor finished.
    pub replicas: u32,
    /// Pods that are ready.
    pub ready_replicas: u32,
    /// Pods that have been ready for minReadySeconds and wait at no lifecycle hook.
    pub available_replicas: u32,
    /// Pods at the update revision.
    pub updated_replicas: u32,
    /// Ready pods at the update revision.
    pub updated_ready_replicas: u32,
    /// Available pods at the update revision.
    #[serde(skip_serializing_if = "is_zero")]
    pub updated_available_replicas: u32,
    /// How many pods the partition lets reach the update revision.
    #[serde(skip_serializing_if = "is_zero")]
    pub expected_updated_replicas: u32,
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

const COLUMNS: &[Column] = &[
    Column::count("DESIRED", ".spec.replicas"),
    Column::count("UPDATED", ".status.updatedReplicas"),
    Column::count("UPDATED_READY", ".status.updatedReadyReplicas"),
    Column::count("UPDATED_AVAILABLE", ".status.updatedAvailableReplicas"),
    Column::count("READY", ".status.readyReplicas"),
    Column::count("TOTAL", ".status.replicas"),
    Column::AGE,
    Column::CONTAINERS,
    Column::IMAGES,
    Column::wide("SELECTOR", ".status.labelSelector"),
];

impl Kind for CloneSet {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "CloneSet";
    const PLURAL: &'static str = "clonesets";
    const STORED_VERSION: &'static str = ALPHA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        Builder::<Self>::new("Runs interchangeable pods, and can update them in place.", &["clone"], COLUMNS)
            .with_scale()
            .version::<wire::AlphaSpec, Status>(ALPHA)
            .version::<wire::BetaSpec, Status>(BETA)
            .edit(|schema| {
                let scale = &mut schema["properties"]["spec"]["properties"]["scaleStrategy"];
                scale["properties"]["enablePVCReuse"]["default"] = false.into();
            })
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert::<Self>(object, to_version, convert::to_beta, convert::to_alpha)
    }

    fn apply_defaults(object: &mut Value, old: Option<&Value>, gates: &Gates) {
        if workload::template_takes_defaults(object, old, gates) {
            workload::apply_template_defaults(object, gates);
        }
        let is_beta = version_of::<Self>(object) == BETA;
        each(object, "spec", &mut |spec| {
            fill(spec, "replicas", 1);
            fill(spec, "revisionHistoryLimit", DEFAULT_HISTORY_LIMIT);
            if is_beta { fill_beta_strategies(spec) } else { fill_alpha_strategies(spec) }
        });
        if is_beta {
            edit::copy_new_annotations_to_fields(object, old);
        }
    }

    fn validate(object: &Value, old: Option<&Value>, gates: &Gates) -> Findings {
        let (model, mut findings) = workload::admit(object, old, read::read);
        conversion::check_remainder::<Self>(object, old, &mut findings);
        if let Some(set) = &model {
            edit::warn(set, WorkloadEdit { object, old, gates }, &mut findings);
        }
        if let Some(old) = old {
            workload::check_selector_is_kept(object, old, &mut findings);
            claims::warn_of_losses(object, old, gates, &mut findings);
            if model.is_some_and(|set| set.update.policy == PodUpdatePolicy::InPlaceOnly) {
                workload::check_change_is_in_place(object, old, gates, &mut findings);
            }
        }
        findings
    }
}

fn fill_alpha_strategies(spec: &mut Value) {
    fill(spec, "scaleStrategy", json!({}));
    fill(spec, "updateStrategy.type", "ReCreate");
    if spec["updateStrategy"]["type"] != "OnDelete" {
        each(spec, "updateStrategy", &mut |rolling| fill_rolling(rolling, "type"));
    }
}

fn fill_beta_strategies(spec: &mut Value) {
    fill(spec, "scaleStrategy.enablePVCReuse", false);
    fill(spec, "updateStrategy.type", "RollingUpdate");
    if spec["updateStrategy"]["type"] == "RollingUpdate" {
        fill(spec, "updateStrategy.rollingUpdate.podUpdatePolicy", "ReCreate");
        each(spec, "updateStrategy.rollingUpdate", &mut |rolling| fill_rolling(rolling, "podUpdatePolicy"));
    }
}

fn fill_rolling(rolling: &mut Value, policy_field: &str) {
    fill(rolling, "partition", 0);
    fill(rolling, "maxUnavailable", DEFAULT_MAX_UNAVAILABLE.to_string());
    fill(rolling, "maxSurge", 0);
    if matches!(rolling[policy_field].as_str(), Some("InPlaceIfPossible" | "InPlaceOnly")) {
        fill(rolling, "inPlaceUpdateStrategy", json!({}));
    }
}
