//! RolloutPolicy and ClusterRolloutPolicy: the stages that a workload's rollouts go through, and what fails them.

mod read;
mod record;
mod request;
mod status;
#[cfg(test)]
mod tests;
mod wire;

pub use record::{FailureCause, RolloutPhase, RolloutRecord, TrialNote};
pub use request::{RequestVerb, RolloutRequest};
use serde_json::Value;
pub use status::StagedStatus;

use crate::conversion::{self, ALPHA};
use crate::crd::{Builder, Column};
use crate::{Amount, CustomResourceDefinition, FieldError, Findings, Gates, Kind, Selector, workload};

/// ControllerRevision annotation holding a [`RolloutRecord`].
pub const RECORD: &str = "refit.dev/rollout";
/// ControllerRevision annotation: the pods with claims that this rollout, or one that it superseded, has reached.
pub const REACHED_PODS: &str = "refit.dev/reached-pods";
/// Workload annotation holding a [`RolloutRequest`].
pub const REQUEST: &str = "refit.dev/request";
/// Pod annotation holding a [`TrialNote`].
pub const TRIAL: &str = "refit.dev/trial";
/// Annotation of a subset's workload: the policy of its UnitedDeployment, as `KIND/NAME`.
pub const INHERITED_POLICY: &str = "refit.dev/rollout-policy";

/// The kinds that a policy can apply to.
pub const STAGED_KINDS: [&str; 5] =
    ["CloneSet", "StatefulSet", "DaemonSet", "UnitedDeployment", "SidecarSet"];

/// The spec of either kind of policy, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct StagingRules {
    pub selector: Selector,
    /// This is empty in a namespaced policy.
    pub namespace_selector: Selector,
    pub kinds: Vec<&'static str>,
    /// The last stage always covers all pods.
    pub stages: Vec<PolicyStage>,
    /// The time is at least 1 second.
    pub ready_seconds: u32,
    pub max_restarts: u32,
    pub tolerance: Amount,
    pub on_failure: OnFailure,
    pub checks: Vec<Check>,
    /// What is wrong with a policy that was stored without admission. Such a policy holds the rollouts that it
    /// selects, because ignoring it would let them reach all pods.
    pub fault: Option<String>,
}

/// One step of a rollout.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyStage {
    pub pods: Amount,
    /// The nodes among which `pods` counts. This is empty unless the policy is only for DaemonSets.
    pub nodes: Selector,
    pub bake_seconds: u32,
    pub needs_approval: bool,
}

/// What becomes of a revision that fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// A workload with claim templates halts, and any other is rolled back.
    Auto,
    RollBack,
    Halt,
}

/// A Prometheus query whose result must stay within bounds. It has at least one bound.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    pub query: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub delay_seconds: u32,
}

/// A policy for the workloads of its own namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct RolloutPolicy(pub StagingRules);

/// A policy for the workloads of all namespaces, and for SidecarSets.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterRolloutPolicy(pub StagingRules);

const COLUMNS: &[Column] = &[
    Column::new("KINDS", "string", ".spec.kinds"),
    Column::new("ON-FAILURE", "string", ".spec.onFailure"),
    Column::AGE,
];

macro_rules! policy_kind {
    ($kind:ident, $plural:literal, namespaced: $namespaced:literal, $description:literal) => {
        impl Kind for $kind {
            const GROUP: &'static str = "refit.dev";
            const KIND: &'static str = stringify!($kind);
            const PLURAL: &'static str = $plural;
            const STORED_VERSION: &'static str = ALPHA;
            const VERSIONS: &'static [&'static str] = &[ALPHA];
            const NAMESPACED: bool = $namespaced;

            type Status = ();

            fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
                workload::resolve(stored, read::read::<Self>).map(Self)
            }

            fn definition() -> CustomResourceDefinition {
                let builder = Builder::<Self>::new($description, &[], COLUMNS);
                builder.version::<wire::Spec, ()>(ALPHA).without_status().build()
            }

            fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
                conversion::convert_single::<Self>(object, to_version)
            }

            /// Defaults are resolved as the object is read, so that it is stored as it was written.
            fn apply_defaults(_: &mut Value, _: Option<&Value>, _: &Gates) {}

            fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
                workload::admit(object, old, read::read::<Self>).1
            }
        }
    };
}

policy_kind!(
    RolloutPolicy,
    "rolloutpolicies",
    namespaced: true,
    "Takes the rollouts of a namespace's workloads through stages, judges them, and undoes those that fail."
);
policy_kind!(
    ClusterRolloutPolicy,
    "clusterrolloutpolicies",
    namespaced: false,
    "Takes the rollouts of workloads in all namespaces through stages, judges them, and undoes those that fail."
);
