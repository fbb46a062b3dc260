//! SidecarSet: containers that are injected into other people's pods, and upgraded apart from them.

mod content;
mod defaults;
mod hash;
pub mod marks;
mod read;
#[cfg(test)]
mod tests;
mod wire;

pub use content::{Annotations, Content, PatchPolicy, Sidecar, Source, Transfer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use wire::{Expressions, ResourcesExpr, ResourcesPolicy};

use crate::conversion::{self, ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::json::{each, set, set_metadata, take, take_metadata};
use crate::{
    Amount, Condition, CustomResourceDefinition, FieldError, Findings, Gate, Gates, Kind, Priority,
    ScatterTerm, Selector, workload,
};

/// The label that every namespace has its own name in.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// A set's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct SidecarSet {
    pub selector: Selector,
    /// An empty selector selects all namespaces.
    pub namespace_selector: Selector,
    pub content: Content,
    pub is_injection_paused: bool,
    pub pin: Option<Pin>,
    pub update: UpdateStrategy,
    pub history_limit: u32,
    pub custom_version: Option<String>,
    /// The set that this one displaces wherever both apply.
    pub canary_of: Option<String>,
}

/// The revision that new pods get instead of the latest.
#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    pub target: PinTarget,
    /// Pods that the update strategy would upgrade get the latest.
    pub is_partial: bool,
}

/// Names the revision that new pods are pinned to.
#[derive(Clone, Debug, PartialEq)]
pub enum PinTarget {
    Name(String),
    CustomVersion(String),
}

/// Says how a SidecarSet upgrades the sidecars of running pods.
#[derive(Clone, Debug, PartialEq)]
pub struct UpdateStrategy {
    pub is_rolling: bool,
    pub is_paused: bool,
    /// An empty selector selects all pods.
    pub selector: Selector,
    pub partition: Amount,
    pub max_unavailable: Amount,
    pub priority: Priority,
    pub scatter: Vec<ScatterTerm>,
}

/// What the controller has counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Pods that are selected and have the sidecars.
    pub matched_pods: u32,
    /// Matched pods that have the latest sidecars.
    pub updated_pods: u32,
    /// Matched pods that are ready, with no upgrade under way.
    pub ready_pods: u32,
    /// Pods that are both updated and ready.
    pub updated_ready_pods: u32,
    /// Pods that are selected but lack the sidecars. The condition Injected says why.
    pub not_injected_pods: u32,
    /// Matched pods whose sidecars differ in more than their images. They must be recreated.
    pub not_upgradable_pods: u32,
    /// Matched pods with earlier volumes, pull secrets or init containers. They must be recreated.
    pub drifted_pods: u32,
    /// The ControllerRevision that holds the present spec.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub latest_revision: String,
    /// How often a revision's name was taken. It goes into the next name.
    pub collision_count: i32,
    /// Whether the upgrade is complete, what it waits for, and which pods it cannot reach.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What the rollout waits for, with causes before their consequences. The condition Waiting says it in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<crate::Wait>,
    /// How the rollout stands, if a rollout policy applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Box<crate::rolloutpolicy::StagedStatus>>,
}

const COLUMNS: &[Column] = &[
    Column::count("MATCHED", ".status.matchedPods"),
    Column::count("UPDATED", ".status.updatedPods"),
    Column::count("READY", ".status.readyPods"),
    Column::AGE,
];

impl Kind for SidecarSet {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "SidecarSet";
    const PLURAL: &'static str = "sidecarsets";
    const STORED_VERSION: &'static str = BETA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = false;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let without = |field: &'static str| {
            move |schema: &mut Value| {
                each(schema, "properties.spec.properties", &mut |fields| drop(take(fields, field)));
            }
        };
        Builder::<Self>::new("Injects containers into pods, and upgrades them in place.", &[], COLUMNS)
            .version::<wire::Spec, Status>(ALPHA)
            .edit(without("customVersion"))
            .version::<wire::Spec, Status>(BETA)
            .edit(without("namespace"))
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert::<Self>(object, to_version, to_beta, to_alpha)
    }

    fn apply_defaults(object: &mut Value, old: Option<&Value>, _: &Gates) {
        defaults::apply(object, old);
    }

    fn validate(object: &Value, old: Option<&Value>, gates: &Gates) -> Findings {
        let (new, mut findings) = workload::admit(object, old, read::read);
        conversion::check_remainder::<Self>(object, old, &mut findings);
        if old.is_none() && !gates.is_on(Gate::PodWebhook) {
            findings.warn(
                "spec",
                format_args!("no pod gets these sidecars until feature gate {} is on", Gate::PodWebhook),
            );
        }
        if let Some((new, old)) = new.zip(old.and_then(|old| Self::resolve(old).ok())) {
            read::check_update(&new, &old, &mut findings);
        }
        findings
    }
}

fn to_beta(object: &mut Value) {
    let version = take_metadata(object, "labels", marks::CUSTOM_VERSION);
    each(object, "spec", &mut |spec| {
        if let Some(version) = &version {
            set(spec, "customVersion", version.clone());
        }
        if let Some(namespace) = take(spec, "namespace").filter(|name| name != "") {
            set(spec, "namespaceSelector", json!({"matchLabels": {NAMESPACE_NAME: namespace}}));
        }
    });
}

fn to_alpha(object: &mut Value) {
    let version = object.get_mut("spec").and_then(|spec| take(spec, "customVersion"));
    // The API server fails a conversion that returns a malformed label.
    if let Some(version) = version.filter(|it| it.as_str().is_some_and(crate::names::is_label_value)) {
        set_metadata(object, "labels", marks::CUSTOM_VERSION, version);
    }
}
