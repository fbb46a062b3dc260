//! ResourceDistribution: a Secret or ConfigMap that is kept in chosen namespaces.

mod read;
mod source;
mod status;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::BTreeSet;

use serde_json::Value;
pub use source::{Payload, SourceKind, SourceObject};
pub use status::{DistributionCondition, Obstacle, Status};

use crate::conversion::{self, ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::json::{each, set, take};
use crate::{CustomResourceDefinition, FieldError, Findings, Gates, Kind, Selector, workload};

/// Annotation of a copy: the name of its distribution.
pub const FROM: &str = "kruise.io/resourcedistribution.resource.from";
/// Annotation of a copy: the SHA-256 of the `spec.resource` that it was made from.
pub const HASH: &str = "kruise.io/resourcedistribution.resource.hashcode";
/// Annotation of a copy: the keys of the labels and annotations that came from the distribution, as JSON.
pub const DISTRIBUTED_KEYS: &str = "refit.dev/distributed-keys";

/// These namespaces never get a copy.
const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "kube-public"];

/// A ResourceDistribution's spec.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceDistribution {
    pub source: SourceObject,
    pub targets: NamespaceTargets,
}

/// The namespaces that get a copy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceTargets {
    pub all: bool,
    /// These are targets whether or not they exist. It is empty if `all` is set, and has no excluded name.
    pub listed: BTreeSet<String>,
    /// The selector is never empty.
    pub selector: Option<Selector>,
    excluded: BTreeSet<String>,
}

impl NamespaceTargets {
    /// Returns whether an existing namespace is a target. `matches` applies a selector to its labels.
    pub fn contains(&self, name: &str, matches: impl FnOnce(&Selector) -> bool) -> bool {
        !self.excluded.contains(name)
            && (self.all || self.listed.contains(name) || self.selector.as_ref().is_some_and(matches))
    }

    /// Returns whether namespaces that are not listed can be targets, now or later.
    pub fn is_open_ended(&self) -> bool {
        self.all || self.selector.is_some()
    }
}

const COLUMNS: &[Column] = &[
    Column::count("TOTAL", ".status.desired"),
    Column::count("SUCCEED", ".status.succeeded"),
    Column::count("FAILED", ".status.failed"),
];

/// Each row has the path of an object, that of its schema's fields, and a field's name in v1alpha1 and in v1beta1.
const RENAMED: [[&str; 4]; 2] = [
    [
        "spec.targets",
        "properties.spec.properties.targets.properties",
        "namespaceLabelSelector",
        "namespaceSelector",
    ],
    [
        "status.conditions",
        "properties.status.properties.conditions.items.properties",
        "failedNamespace",
        "failedNamespaces",
    ],
];

fn rename(object: &mut Value, path: &str, from: &str, to: &str) {
    each(object, path, &mut |fields| take(fields, from).into_iter().for_each(|value| set(fields, to, value)));
}

impl Kind for ResourceDistribution {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "ResourceDistribution";
    const PLURAL: &'static str = "resourcedistributions";
    const STORED_VERSION: &'static str = ALPHA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = false;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Keeps a copy of a Secret or ConfigMap in each of the chosen namespaces.";
        Builder::<Self>::new(description, &["distributor"], COLUMNS)
            .version::<wire::Spec, Status>(ALPHA)
            .version::<wire::Spec, Status>(BETA)
            .edit(|schema| {
                RENAMED.iter().for_each(|[_, path, alpha, beta]| rename(schema, path, alpha, beta))
            })
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert::<Self>(
            object,
            to_version,
            |object| RENAMED.iter().for_each(|[path, _, alpha, beta]| rename(object, path, alpha, beta)),
            |object| RENAMED.iter().for_each(|[path, _, alpha, beta]| rename(object, path, beta, alpha)),
        )
    }

    fn apply_defaults(_: &mut Value, _: Option<&Value>, _: &Gates) {}

    fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
        let (new, mut findings) = workload::admit(object, old, read::read);
        conversion::check_remainder::<Self>(object, old, &mut findings);
        if let (Some(new), Some(Ok(old))) = (new, old.map(Self::resolve)) {
            read::check_change(&old.source, &new.source, &mut findings);
        }
        findings
    }
}
