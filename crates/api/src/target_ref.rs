//! The reference by which a policy names its workload.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::names::group_of;

/// Names a workload in the namespace of the PodUnavailableBudget or WorkloadSpread that holds the reference.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
// Only the budget's CRD takes its schema from this type.
#[schemars(description = "A workload in the budget's namespace.")]
pub struct TargetRef {
    /// The workload's group and version, such as apps/v1.
    pub api_version: String,
    /// The workload's kind.
    pub kind: String,
    /// The workload's name.
    pub name: String,
}

impl TargetRef {
    /// Returns the workload's API group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Returns whether an owner reference with these fields names this workload, at any API version.
    pub fn is(&self, api_version: &str, kind: &str, name: &str) -> bool {
        self.name == name && self.kind == kind && self.group() == group_of(api_version)
    }

    /// Returns whether both references name the same workload, at any API version.
    pub fn is_same(&self, other: &Self) -> bool {
        self.is(&other.api_version, &other.kind, &other.name)
    }

    /// Returns whether both references name the same workload, or two between which `kubectl refit migrate` moves pods.
    pub fn is_same_or_migrated(&self, other: &Self) -> bool {
        self.name == other.name && self.native_kind() == other.native_kind()
    }

    fn native_kind(&self) -> (&str, &str) {
        match (self.group(), &*self.kind) {
            ("apps.kruise.io", "CloneSet") => ("apps", "Deployment"),
            ("apps.kruise.io", kind @ ("StatefulSet" | "DaemonSet")) => ("apps", kind),
            other => other,
        }
    }
}

impl fmt::Display for TargetRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
