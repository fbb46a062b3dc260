//! ContainerRecreateRequest: restarts some containers of a running pod.

mod convert;
mod read;
mod status;
#[cfg(test)]
mod tests;
mod wire;

use serde_json::Value;
pub use status::{ContainerSnapshot, ContainerState, Phase, Status};

use crate::conversion::{self, ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::json::{each, fill};
use crate::{CustomResourceDefinition, FieldError, Findings, Gates, Kind, Time, workload};

/// Label: the UID that the pod had when the request was admitted.
pub const POD_UID: &str = "crr.apps.kruise.io/pod-uid";
/// Label: the pod's node, whose daemon watches for it.
pub const NODE_NAME: &str = "crr.apps.kruise.io/node-name";
/// Label, `true` until the request has completed.
pub const ACTIVE: &str = "crr.apps.kruise.io/active";
/// Annotation in v1alpha1: a JSON list of [`ContainerSnapshot`]s.
pub const SNAPSHOT: &str = "crr.apps.kruise.io/sync-container-statuses";
/// In v1alpha1, this annotation says when the unready grace period began. The daemon stops no container until the
/// manager has set it. The finalizer that guards the hold on the pod has the same name.
pub const UNREADY_ACQUIRED: &str = "crr.apps.kruise.io/unready-acquired";
/// Annotation in v1alpha1, `true` if the grace period began although the pod could not be made unready.
pub const NO_READINESS_GATE: &str = "refit.dev/no-readiness-gate";

/// Endpoints and proxies get this many seconds to notice that a pod has become unready.
pub const DEFAULT_UNREADY_GRACE: u32 = 1;
const DEFAULT_TERMINATION_GRACE: u32 = 30;

/// A request, with every default resolved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerRecreateRequest {
    pub pod_name: String,
    pub containers: Vec<ContainerToRecreate>,
    /// `failurePolicy` is `Ignore`.
    pub ignores_failures: bool,
    pub is_ordered: bool,
    pub is_forced: bool,
    pub termination_grace_seconds: u32,
    pub unready_grace_seconds: u32,
    pub min_started_seconds: u32,
    pub active_deadline_seconds: Option<u32>,
    pub ttl_seconds_after_finished: Option<u32>,
    /// The time is read from [`UNREADY_ACQUIRED`].
    pub unready_since: Option<Time>,
    /// The list is read from [`SNAPSHOT`].
    pub snapshot: Vec<ContainerSnapshot>,
}

/// A container to restart, as it was when the request was admitted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerToRecreate {
    pub name: String,
    /// The ID is empty if the request never went through admission.
    pub id: String,
    pub restart_count: u32,
}

const COLUMNS: &[Column] = &[
    Column::new("PHASE", "string", ".status.phase"),
    Column::new("POD", "string", ".spec.podName"),
    Column::new("NODE", "string", r".metadata.labels.crr\.apps\.kruise\.io/node-name"),
    Column::AGE,
    Column::wide("MESSAGE", ".status.message"),
];

impl Kind for ContainerRecreateRequest {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "ContainerRecreateRequest";
    const PLURAL: &'static str = "containerrecreaterequests";
    const STORED_VERSION: &'static str = ALPHA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Restarts some containers of a running pod, and keeps the pod.";
        Builder::<Self>::new(description, &["crr"], COLUMNS)
            .version::<wire::Spec, Status>(ALPHA)
            .version::<wire::Spec, status::BetaStatus>(BETA)
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert::<Self>(object, to_version, convert::to_beta, convert::to_alpha)
    }

    /// Defaults are written only at creation, since the spec cannot change later. Defaults that come from the pod
    /// are not set here.
    fn apply_defaults(object: &mut Value, old: Option<&Value>, _: &Gates) {
        if old.is_none() {
            each(object, "spec", &mut |spec| fill(spec, "strategy.failurePolicy", "Fail"));
        }
    }

    fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
        let (_, mut findings) = workload::admit(object, old, read::read);
        conversion::check_remainder::<Self>(object, old, &mut findings);
        if let Some(old) = old {
            check_is_unchanged(object, old, &mut findings);
        }
        findings
    }
}

fn check_is_unchanged(object: &Value, old: &Value, findings: &mut Findings) {
    if object["spec"] != old["spec"] {
        findings.error("spec", "cannot be changed; create another request");
    }
    for (map, key) in [("labels", POD_UID), ("labels", NODE_NAME), ("annotations", UNREADY_ACQUIRED)] {
        let before = &old["metadata"][map][key];
        if object["metadata"][map][key] != *before && !(key == UNREADY_ACQUIRED && before.is_null()) {
            findings.error(format_args!("metadata.{map}[{key}]"), "cannot be changed");
        }
    }
}
