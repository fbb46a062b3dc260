//! WorkloadSpread: divides the pods of one workload between subsets of nodes.

mod convert;
mod marks;
mod nodes;
mod read;
mod status;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

pub use marks::{MEMBERSHIP, Membership, PINNED, Pinned};
use serde_json::Value;
pub use status::{ANY_VERSION, SCHEDULABLE, SpreadSubsetStatus, Status};

use crate::conversion::{self, ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::names::group_of;
use crate::{
    Amount, CustomResourceDefinition, FieldError, Findings, Gate, Gates, Kind, Selector, TargetRef, workload,
};

/// WorkloadSpread annotation: `true` keeps the subsets' labels and annotations off adopted pods.
const LEAVE_ADOPTED_METADATA: &str = "workloadspread.kruise.io/ignore-patch-existing-pods-metadata";

/// A subset in which a pod found no node is skipped for this long.
pub const UNSCHEDULABLE_SECONDS: i64 = 300;

/// A WorkloadSpread's spec, with every default resolved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadSpread {
    pub target: TargetRef,
    /// Only the target's pods that match are spread. An empty selector selects all pods.
    pub selector: Selector,
    /// Where in the target its size is read, if not in the usual place.
    pub replicas_paths: Vec<String>,
    /// There is at least one subset.
    pub subsets: Vec<SpreadSubset>,
    /// The seconds after which a pod that finds no node is moved to a later subset.
    pub reschedule_after: Option<u32>,
    pub patches_adopted_metadata: bool,
}

/// One subset of the nodes, with its limit and what it adds to its pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpreadSubset {
    pub name: String,
    /// A percentage is of the workload's size, rounded up.
    pub max_replicas: Option<Amount>,
    /// A node selector term that is not empty, as in a pod.
    pub required: Option<Value>,
    pub preferred: Vec<Value>,
    pub tolerations: Vec<Value>,
    /// A well-formed strategic merge patch for the whole pod.
    pub patch: Option<Value>,
}

/// The kinds of target that need no configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuiltIn {
    CloneSet,
    Deployment,
    ReplicaSet,
    Job,
    StatefulSet,
    AdvancedStatefulSet,
}

const BUILT_IN: [(&str, &str, BuiltIn); 6] = [
    ("apps.kruise.io", "CloneSet", BuiltIn::CloneSet),
    ("apps", "Deployment", BuiltIn::Deployment),
    ("apps", "ReplicaSet", BuiltIn::ReplicaSet),
    ("batch", "Job", BuiltIn::Job),
    ("apps", "StatefulSet", BuiltIn::StatefulSet),
    ("apps.kruise.io", "StatefulSet", BuiltIn::AdvancedStatefulSet),
];

impl BuiltIn {
    /// Returns the built-in kind that a reference names, at any API version.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        BUILT_IN.iter().find(|row| (row.0, row.1) == (group_of(api_version), kind)).map(|row| row.2)
    }
}

impl TargetRef {
    /// Returns the target's kind, if a WorkloadSpread supports that kind without configuration.
    pub fn built_in(&self) -> Option<BuiltIn> {
        BuiltIn::of(&self.api_version, &self.kind)
    }

    /// Returns whether the workload's pods are put into subsets by ordinal, and not by count.
    pub fn has_ordinals(&self) -> bool {
        matches!(self.built_in(), Some(BuiltIn::StatefulSet | BuiltIn::AdvancedStatefulSet))
    }

    /// Returns whether the workload looks at deletion costs when it scales down.
    pub fn heeds_costs(&self) -> bool {
        matches!(self.built_in(), Some(BuiltIn::CloneSet | BuiltIn::Deployment | BuiltIn::ReplicaSet))
    }
}

impl WorkloadSpread {
    /// Returns the index of the subset that has this name.
    pub fn position(&self, subset: &str) -> Option<usize> {
        self.subsets.iter().position(|candidate| candidate.name == subset)
    }

    /// Whether a limit depends on the workload's size.
    pub fn needs_size(&self) -> bool {
        self.subsets.iter().any(|subset| subset.max_replicas.is_some_and(Amount::is_percent))
    }
}

impl SpreadSubset {
    /// Returns the most pods that the subset takes, or `None` if it has no limit.
    pub fn limit(&self, workload_size: u32) -> Option<u32> {
        self.max_replicas.map(|amount| amount.round_up(workload_size))
    }
}

const COLUMNS: &[Column] = &[
    Column::new("WorkloadName", "string", ".spec.targetRef.name"),
    Column::new("WorkloadKind", "string", ".spec.targetRef.kind"),
    Column::new("Adaptive", "string", ".spec.scheduleStrategy.type"),
    Column::new("Age", "date", ".metadata.creationTimestamp"),
    Column::new("Reason", "string", ".status.conditions[?(@.type==\"Ready\")].reason"),
];

impl Kind for WorkloadSpread {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "WorkloadSpread";
    const PLURAL: &'static str = "workloadspreads";
    const STORED_VERSION: &'static str = ALPHA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Divides the pods of one workload between subsets of nodes, by count or by share.";
        Builder::<Self>::new(description, &["ws"], COLUMNS)
            .version::<wire::Spec, Status>(ALPHA)
            .version::<wire::Spec, Status>(BETA)
            .edit(convert::schema_to_beta)
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert::<Self>(object, to_version, convert::to_beta, convert::to_alpha)
    }

    fn apply_defaults(_: &mut Value, _: Option<&Value>, _: &Gates) {}

    fn validate(object: &Value, old: Option<&Value>, gates: &Gates) -> Findings {
        let (spread, mut findings) = workload::admit(object, old, read::read);
        conversion::check_remainder::<Self>(object, old, &mut findings);
        if !gates.is_on(Gate::WorkloadSpread) && old.is_none_or(|old| old["spec"] != object["spec"]) {
            findings.error("spec", "would have no effect, since the feature gate WorkloadSpread is off");
        }
        if let (Some(new), Some(Ok(old))) = (spread, old.map(Self::resolve))
            && !new.target.is_same_or_migrated(&old.target)
        {
            findings
                .error("spec.targetRef", "is immutable, except for the version, or to follow a migration");
        }
        findings
    }
}
