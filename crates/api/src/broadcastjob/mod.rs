//! BroadcastJob: a pod that runs to completion on each fitting node.

mod read;
mod status;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

use serde_json::{Value, json};
pub use status::{FailedNode, NodeFailure, Status, condition, phase};

use crate::conversion::{self, ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::json::{each, fill, set};
use crate::workload::{self, Faults};
use crate::{Amount, CustomResourceDefinition, FieldError, Findings, Gate, Gates, Kind, Template, template};

/// Pod label: the name of the pod's job.
pub const NAME_LABEL: &str = "broadcastjob-name";
/// Pod label: the UID of the pod's job.
pub const UID_LABEL: &str = "broadcastjob-controller-uid";

/// A BroadcastJob's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct BroadcastJob {
    pub template: Template,
    /// How many pods may be active at once. A percentage is of the job's nodes, rounded up.
    pub parallelism: Amount,
    pub paused: bool,
    /// This is false for the completion type `Never`, which has neither a deadline nor a TTL.
    pub completes: bool,
    pub deadline_seconds: Option<u32>,
    pub ttl_seconds: Option<u32>,
    pub on_failure: OnPodFailure,
    /// A pod under `restartPolicy: OnFailure` has failed once its containers have restarted more often than this.
    pub restart_limit: u32,
}

/// Says what a failed pod does to its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnPodFailure {
    Continue,
    FailFast,
    Pause,
}

const COLUMNS: &[Column] = &[
    Column::count("DESIRED", ".status.desired"),
    Column::count("ACTIVE", ".status.active"),
    Column::count("SUCCEEDED", ".status.succeeded"),
    Column::count("FAILED", ".status.failed"),
    Column::AGE,
    Column::new("PHASE", "string", ".status.phase"),
];

impl Kind for BroadcastJob {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "BroadcastJob";
    const PLURAL: &'static str = "broadcastjobs";
    const STORED_VERSION: &'static str = BETA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Runs a pod to completion on each node that the pod fits.";
        let mut definition = Builder::<Self>::new(description, &["bcj"], COLUMNS)
            .version::<wire::Spec, Status>(ALPHA)
            .edit(add_probe_time)
            .version::<wire::Spec, Status>(BETA)
            .edit(add_probe_time)
            .build();
        // Both versions have the same fields, so the API server converts them without a webhook.
        definition.spec.conversion = None;
        definition
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert::<Self>(object, to_version, |_| {}, |_| {})
    }

    fn apply_defaults(object: &mut Value, old: Option<&Value>, gates: &Gates) {
        let old_spec = old.map(|old| &old["spec"]);
        each(object, "spec", &mut |spec| apply_spec_defaults(spec, old_spec, gates));
    }

    fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
        workload::admit(object, old, read::read).1
    }
}

/// Writes the defaults into a job's spec, wherever that is. A template that `old_spec` already had gets none.
pub fn apply_spec_defaults(spec: &mut Value, old_spec: Option<&Value>, gates: &Gates) {
    fill(spec, "completionPolicy.type", "Always");
    fill(spec, "failurePolicy.type", "FailFast");
    fill(spec, "parallelism", i32::MAX);
    if !gates.is_on(Gate::TemplateNoDefaults)
        && old_spec.is_none_or(|old| old["template"] != spec["template"])
    {
        each(spec, "template", &mut |pod| template::apply_defaults(pod, gates));
    }
}

/// Returns all that admission would refuse in a new job with this spec, which is at `path` in its object. The pod
/// template's own fields are left to the API server.
pub fn check_spec(spec: &Value, path: &str) -> Findings {
    let mut faults = Faults::default();
    read::read(&json!({"spec": spec}), &mut faults);
    let reroot = |error: FieldError| FieldError { path: error.path.replacen("spec", path, 1), ..error };
    let errors = faults.fatal.errors.into_iter().chain(faults.minor.errors).map(reroot).collect();
    Findings { errors, ..Findings::default() }
}

/// Keeps a field that OpenKruise has written into the conditions of finished jobs.
fn add_probe_time(schema: &mut Value) {
    let description = "When the condition was last checked. Only jobs that OpenKruise ended have this.";
    each(schema, "properties.status.properties.conditions.items.properties", &mut |fields| {
        set(
            fields,
            "lastProbeTime",
            json!({"type": "string", "format": "date-time", "description": description}),
        );
    });
}
