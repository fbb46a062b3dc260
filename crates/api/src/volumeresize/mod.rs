//! VolumeResize: the sizes that a StatefulSet's or CloneSet's PVCs are grown to.

mod edits;
mod read;
mod status;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::BTreeMap;

pub use edits::{REQUEST, SizeEdits, parse_sizes};
use serde_json::Value;
pub use status::{ClaimState, ClaimStatus, Status};

use crate::conversion::{self, ALPHA};
use crate::crd::{Builder, Column};
use crate::{CustomResourceDefinition, FieldError, Findings, Gates, Kind, Quantity};

/// Namespace label. With the value [`ENABLED`], editing a claim template's size grows the PVCs.
pub const NAMESPACE_LABEL: &str = "refit.dev/volume-resize";
/// This value of [`NAMESPACE_LABEL`] turns the feature on.
pub const ENABLED: &str = "enabled";
/// StatefulSet or CloneSet annotation: the sizes that its manifest asks for, as JSON.
pub const REQUESTED_STORAGE: &str = "refit.dev/requested-storage";
/// CloneSet annotation: hashes of its claim templates that differ only in sizes, with commas between them.
pub const RESIZED_TEMPLATES: &str = "refit.dev/resized-claim-templates";
/// Label of a VolumeResize that Refit made, and whose sizes follow the set's manifest.
pub const FOLLOWS_MANIFEST: &str = "refit.dev/follows-manifest";
/// A VolumeResize has this finalizer from before it deletes its StatefulSet until the set exists again.
pub const RECREATING_FINALIZER: &str = "refit.dev/recreating-statefulset";

/// Sizes by the name of their claim template.
pub type Sizes = BTreeMap<String, Quantity>;

/// The kind of set that a VolumeResize names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetKind {
    /// A native or an Advanced one.
    StatefulSet,
    CloneSet,
}

impl SetKind {
    /// Returns the kind's name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::StatefulSet => "StatefulSet",
            Self::CloneSet => "CloneSet",
        }
    }

    /// Returns the field of a VolumeResize's spec that names a set of this kind.
    pub fn field(self) -> &'static str {
        match self {
            Self::StatefulSet => "statefulSetName",
            Self::CloneSet => "cloneSetName",
        }
    }
}

/// A VolumeResize's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct VolumeResize {
    pub set_kind: SetKind,
    pub set_name: String,
    /// There is at least one size.
    pub sizes: Sizes,
    /// The limit is at least 1.
    pub max_concurrent: u32,
    pub paused: bool,
    /// `restartPolicy` is `IfRequired`, not `Never`. This is never so for a CloneSet.
    pub may_restart: bool,
    /// The delay is at least 1 second.
    pub restart_after_seconds: u32,
    /// `templatePolicy` is `Recreate`, not `Keep`.
    pub updates_template: bool,
}

const COLUMNS: &[Column] = &[
    Column::new("STATEFULSET", "string", ".spec.statefulSetName"),
    Column::count("CLAIMS", ".status.totalClaims"),
    Column::count("GROWN", ".status.grownClaims"),
    Column::new("READY", "string", ".status.conditions[?(@.type==\"Ready\")].status"),
    Column::new("REASON", "string", ".status.conditions[?(@.type==\"Ready\")].reason"),
    Column::AGE,
    Column::wide("CLONESET", ".spec.cloneSetName"),
    Column::wide("MESSAGE", ".status.conditions[?(@.type==\"Ready\")].message"),
];

impl Kind for VolumeResize {
    const GROUP: &'static str = "refit.dev";
    const KIND: &'static str = "VolumeResize";
    const PLURAL: &'static str = "volumeresizes";
    const STORED_VERSION: &'static str = ALPHA;
    const VERSIONS: &'static [&'static str] = &[ALPHA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        let mut findings = Findings::default();
        match read::read(stored, &mut findings) {
            Some(resize) => findings.into_result(resize),
            None => Err(findings.errors),
        }
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Grows the volumes of a native or Advanced StatefulSet, or of a CloneSet.";
        Builder::<Self>::new(description, &[], COLUMNS).version::<wire::Spec, Status>(ALPHA).build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert_single::<Self>(object, to_version)
    }

    /// Defaults are resolved as the object is read, so that it is stored as it was written.
    fn apply_defaults(_: &mut Value, _: Option<&Value>, _: &Gates) {}

    fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
        let mut findings =
            Findings { errors: Self::resolve(object).err().unwrap_or_default(), warnings: vec![] };
        if let Some(old) = old {
            let known = Self::resolve(old).err().unwrap_or_default();
            findings.errors.retain(|error| !known.contains(error));
            for field in [SetKind::StatefulSet, SetKind::CloneSet].map(SetKind::field) {
                if old["spec"][field] != object["spec"][field] {
                    findings.error(
                        format_args!("spec.{field}"),
                        "cannot be changed; create another VolumeResize",
                    );
                }
            }
        }
        findings
    }
}
