//! PersistentPodState: sends a recreated pod back to the node or zone where it ran.

mod annotations;
mod convert;
mod read;
mod status;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::BTreeSet;

pub use annotations::{
    AUTO_GENERATE, AnnotatedKeys, GENERATED_FROM, GENERATION_ANNOTATIONS, INJECTED, POD_ANNOTATIONS,
    PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY,
};
use serde_json::Value;
pub use status::{PodRecord, Status};

use crate::conversion::{self, ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::{CustomResourceDefinition, FieldError, Findings, Gates, Kind, TargetRef, workload};

/// Kubernetes refuses a preferred node affinity term with a greater weight.
const MAX_WEIGHT: u32 = 100;
/// Each list of keys or preferences has at most this many entries, since every record repeats them.
const MAX_ENTRIES: usize = 32;

/// A PersistentPodState's spec, with every default resolved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PersistentPodState {
    pub target: TargetRef,
    /// The node labels whose recorded values a recreated pod must find again.
    pub required: Vec<String>,
    pub preferred: Vec<PreferredTopology>,
    /// The pod annotations that are published in the records.
    pub annotation_keys: Vec<String>,
    /// The retention policy is `WhenDeleted`, not `WhenScaled`.
    pub keeps_scaled_away: bool,
}

/// Node labels whose recorded values a recreated pod should find again.
#[derive(Clone, Debug, PartialEq)]
pub struct PreferredTopology {
    /// The weight is from 1 to 100.
    pub weight: u32,
    pub keys: Vec<String>,
}

impl PersistentPodState {
    /// Returns the keys of all node labels that are recorded.
    pub fn topology_keys(&self) -> BTreeSet<&str> {
        let preferred = self.preferred.iter().flat_map(|topology| &topology.keys);
        self.required.iter().chain(preferred).map(String::as_str).collect()
    }
}

const COLUMNS: &[Column] = &[
    Column::new("TARGET", "string", ".spec.targetRef.name"),
    Column::count("RECORDS", ".status.recordedPods"),
    Column::new("READY", "string", ".status.conditions[?(@.type==\"Ready\")].status"),
    Column::new("REASON", "string", ".status.conditions[?(@.type==\"Ready\")].reason"),
    Column::AGE,
    Column::wide("MESSAGE", ".status.conditions[?(@.type==\"Ready\")].message"),
];

impl Kind for PersistentPodState {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "PersistentPodState";
    const PLURAL: &'static str = "persistentpodstates";
    const STORED_VERSION: &'static str = ALPHA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Sends a recreated pod of a StatefulSet back to the node or zone where it ran.";
        Builder::<Self>::new(description, &[], COLUMNS)
            .version::<wire::Spec, Status>(ALPHA)
            .version::<wire::Spec, Status>(BETA)
            .edit(convert::schema_to_beta)
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert::<Self>(object, to_version, convert::to_beta, convert::to_alpha)
    }

    fn apply_defaults(_: &mut Value, _: Option<&Value>, _: &Gates) {}

    fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
        let (state, mut findings) = workload::admit(object, old, read::read);
        conversion::check_remainder::<Self>(object, old, &mut findings);
        if let (Some(new), Some(Ok(old))) = (state, old.map(Self::resolve))
            && !new.target.is_same_or_migrated(&old.target)
        {
            findings.error(
                "spec.targetRef",
                "is immutable, except for the version and between native and Advanced StatefulSet",
            );
        }
        findings
    }
}
