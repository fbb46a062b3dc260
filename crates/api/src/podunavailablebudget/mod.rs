//! PodUnavailableBudget: how many of an application's pods may be disrupted at once, by any means.

mod convert;
mod read;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::conversion::{self, ALPHA, BETA, version_of};
use crate::crd::{Builder, Column};
use crate::json::{each, take};
use crate::{
    Amount, Condition, CustomResourceDefinition, FieldError, Findings, Gate, Gates, Kind, Selector,
    TargetRef, Time, workload,
};

/// Pod annotations that name a budget of the pod. The first that is set counts; OpenKruise's releases
/// know only the second.
pub const RELATED_BUDGET: [&str; 2] = ["pub.kruise.io/related-pub", "kruise.io/related-pub"];
/// Pod annotation: `true` lets anyone disrupt the pod.
pub const NO_PROTECT: &str = "pub.kruise.io/no-protect";
/// A pod counts as unavailable if the key of one of its labels has this prefix.
pub const UNAVAILABLE_LABEL_PREFIX: &str = "unavailable-pod.kruise.io/";

/// A budget's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct PodUnavailableBudget {
    pub scope: Scope,
    pub limit: Limit,
    pub operations: Vec<Operation>,
    /// This number is used in place of the size of the workloads.
    pub total_replicas: Option<u32>,
    /// The pods that match are counted, but are not guarded.
    pub ignored_pods: Option<Selector>,
}

/// Which pods a budget is about.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Selector(Selector),
    Target(TargetRef),
}

/// A budget's `maxUnavailable` or `minAvailable`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    MaxUnavailable(Amount),
    MinAvailable(Amount),
}

impl Limit {
    /// How many of `total` pods must stay available.
    pub fn desired(self, total: u32) -> u32 {
        match self {
            Self::MaxUnavailable(amount) => total.saturating_sub(amount.round_up(total)),
            Self::MinAvailable(amount) => amount.round_up(total),
        }
    }

    /// Returns whether the number of pods that must stay available depends on the total number of pods.
    pub fn depends_on_total(self) -> bool {
        !matches!(self, Self::MinAvailable(Amount::Count(_)))
    }
}

/// A kind of disruption that a budget can guard against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Delete,
    Evict,
    Update,
    /// A change of cpu or memory that restarts nothing.
    Resize,
}

impl PodUnavailableBudget {
    /// Returns whether the budget guards against this operation under these gates.
    pub fn guards(&self, operation: Operation, gates: &Gates) -> bool {
        let lists = |operation| self.operations.contains(&operation);
        let (gate, is_listed) = match operation {
            Operation::Delete | Operation::Evict => (Gate::PodUnavailableBudgetDeleteGate, lists(operation)),
            Operation::Update => (Gate::PodUnavailableBudgetUpdateGate, lists(operation)),
            Operation::Resize => {
                let is_an_update = !gates.is_on(Gate::InPlacePodVerticalScaling);
                (
                    Gate::PodUnavailableBudgetUpdateGate,
                    lists(operation) || (is_an_update && lists(Operation::Update)),
                )
            }
        };
        is_listed && gates.is_on(gate)
    }

    /// Returns whether any of the gates that turn budgets on is on.
    pub fn is_enabled(gates: &Gates) -> bool {
        gates.is_on(Gate::PodUnavailableBudgetDeleteGate) || gates.is_on(Gate::PodUnavailableBudgetUpdateGate)
    }
}

/// The budget's count. Admission spends from it, and the controller gives back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// How many more pods may be disrupted now.
    pub unavailable_allowed: i32,
    /// Pods that are available, and not about to be disrupted.
    pub current_available: i32,
    /// How many pods must stay available.
    pub desired_available: i32,
    /// How many pods the workloads should have.
    pub total_replicas: i32,
    /// Pods whose deletion or eviction was admitted but has not been seen yet, and since when.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub disrupted_pods: BTreeMap<String, Time>,
    /// Pods whose update was admitted a moment ago, and when.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unavailable_pods: BTreeMap<String, Time>,
    /// Those of unavailablePods in which a sidecar upgrade has been seen to begin.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub upgrading_pods: Vec<String>,
    /// Whether the budget protects any pod, and if not, why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

const COLUMNS: &[Column] = &[
    Column::count("Allowed", ".status.unavailableAllowed"),
    Column::count("Current", ".status.currentAvailable"),
    Column::count("Desired", ".status.desiredAvailable"),
    Column::count("Total", ".status.totalReplicas"),
    Column::wide("Protection", ".status.conditions[?(@.type==\"Protecting\")].reason"),
];

impl Kind for PodUnavailableBudget {
    const GROUP: &'static str = "policy.kruise.io";
    const KIND: &'static str = "PodUnavailableBudget";
    const PLURAL: &'static str = "podunavailablebudgets";
    const STORED_VERSION: &'static str = ALPHA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let description =
            "Limits how many pods of an application may be deleted, evicted or updated at once.";
        Builder::<Self>::new(description, &["pub"], COLUMNS)
            .version::<wire::Spec, Status>(ALPHA)
            .edit(|schema| {
                each(schema, "properties.spec.properties", &mut |fields| {
                    convert::ALL.iter().for_each(|spelling| drop(take(fields, spelling.field)));
                });
            })
            .version::<wire::Spec, Status>(BETA)
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert::<Self>(object, to_version, convert::to_beta, convert::to_alpha)
    }

    fn apply_defaults(object: &mut Value, old: Option<&Value>, _: &Gates) {
        if version_of::<Self>(object) == BETA {
            convert::follow_edits(object, old);
        }
    }

    fn validate(object: &Value, old: Option<&Value>, gates: &Gates) -> Findings {
        let (new, mut findings) = workload::admit(object, old, read::read);
        conversion::check_remainder::<Self>(object, old, &mut findings);
        let old = old.and_then(|old| Self::resolve(old).ok());
        if let Some(new) = &new {
            read::warn_of_unguarded(new, old.as_ref(), gates, &mut findings);
        }
        if !Self::is_enabled(gates) {
            let gates = "PodUnavailableBudgetDeleteGate or PodUnavailableBudgetUpdateGate";
            findings.error("spec", format_args!("a budget has no effect unless {gates} is on"));
        }
        if let Some((new, old)) = new.zip(old)
            && new.scope != old.scope
            && !matches!((&new.scope, &old.scope), (Scope::Target(a), Scope::Target(b)) if a.is_same_or_migrated(b))
        {
            let field = if matches!(old.scope, Scope::Selector(_)) { "selector" } else { "targetRef" };
            findings.error(format_args!("spec.{field}"), "cannot be changed; create another budget instead");
        }
        findings
    }
}
