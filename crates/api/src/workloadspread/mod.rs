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
pub use status::{ANY_VERSION, SCHEDULABLE, Status, SubsetStatus};

use crate::conversion::{self, ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::{Amount, CustomResourceDefinition, FieldError, Findings, Gate, Gates, Kind, Selector, workload};

/// WorkloadSpread annotation: `true` keeps the subsets' labels and annotations off adopted pods.
const LEAVE_ADOPTED_METADATA: &str = "workloadspread.kruise.io/ignore-patch-existing-pods-metadata";

/// How long a subset that had no room for a pod is passed over.
pub const UNSCHEDULABLE_SECONDS: i64 = 300;

/// A WorkloadSpread's spec, with every default resolved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadSpread {
    pub target: Target,
    /// Which of the target's pods are spread. Empty selects all.
    pub selector: Selector,
    /// Where in the target its size is read, if not in the usual place.
    pub replicas_paths: Vec<String>,
    /// Never empty.
    pub subsets: Vec<Subset>,
    /// The seconds after which a pod that finds no node is moved to a later subset.
    pub reschedule_after: Option<u32>,
    pub patches_adopted_metadata: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subset {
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

/// The workload that a spread is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub name: String,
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
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        BUILT_IN.iter().find(|row| (row.0, row.1) == (group_of(api_version), kind)).map(|row| row.2)
    }
}

/// The group of an `apiVersion`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Target {
    pub fn built_in(&self) -> Option<BuiltIn> {
        BuiltIn::of(&self.api_version, &self.kind)
    }

    /// Whether a reference names this workload, at any version.
    pub fn is(&self, api_version: &str, kind: &str, name: &str) -> bool {
        self.name == name && self.kind == kind && group_of(&self.api_version) == group_of(api_version)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.is(&other.api_version, &other.kind, &other.name)
    }

    /// Its pods take subsets by ordinal, not by count.
    pub fn has_ordinals(&self) -> bool {
        matches!(self.built_in(), Some(BuiltIn::StatefulSet | BuiltIn::AdvancedStatefulSet))
    }

    /// It looks at deletion costs when it scales down.
    pub fn heeds_costs(&self) -> bool {
        matches!(self.built_in(), Some(BuiltIn::CloneSet | BuiltIn::Deployment | BuiltIn::ReplicaSet))
    }
}

impl WorkloadSpread {
    pub fn position(&self, subset: &str) -> Option<usize> {
        self.subsets.iter().position(|candidate| candidate.name == subset)
    }

    /// Whether a limit depends on the workload's size.
    pub fn needs_size(&self) -> bool {
        self.subsets.iter().any(|subset| subset.max_replicas.is_some_and(Amount::is_percent))
    }
}

impl Subset {
    pub fn limit(&self, workload_size: u32) -> Option<u32> {
        self.max_replicas.map(|amount| amount.round_up(workload_size))
    }
}

const COLUMNS: &[Column] = &[
    Column::new("WorkloadName", "string", ".spec.targetRef.name"),
    Column::new("WorkloadKind", "string", ".spec.targetRef.kind"),
    Column::new("Adaptive", "string", ".spec.scheduleStrategy.type"),
    Column::new("Age", "date", ".metadata.creationTimestamp"),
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
            && !new.target.is_same(&old.target)
        {
            findings.error("spec.targetRef", "is immutable, except for the version");
        }
        findings
    }
}
