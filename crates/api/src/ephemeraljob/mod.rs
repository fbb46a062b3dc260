//! EphemeralJob: runs ephemeral containers in the pods that a selector matches.

mod read;
mod status;
#[cfg(test)]
mod tests;
mod wire;

use serde_json::{Value, json};
pub use status::{FailedTarget, Status, condition, phase};

use crate::conversion::{self, ALPHA};
use crate::crd::{Builder, Column};
use crate::json::{each, fill, set};
use crate::{CustomResourceDefinition, FieldError, Findings, Gates, Kind, Selector, template, workload};

/// This environment variable of an ephemeral container holds the UID of the job that added the container.
pub const JOB_ID_ENV: &str = "KRUISE_EJOB_ID";
/// OpenKruise puts this finalizer on its jobs. It guards nothing, because ephemeral containers cannot be removed.
pub const INHERITED_FINALIZER: &str = "apps.kruise.io/ephemeralcontainers-cleanup";
/// The path of the containers in a job.
pub const CONTAINERS_PATH: &str = "spec.template.ephemeralContainers";

/// An EphemeralJob's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct EphemeralJob {
    pub selector: Selector,
    /// The containers as they were written. There is at least one, and each has a name of its own.
    pub containers: Vec<Value>,
    pub replicas: Option<u32>,
    pub parallelism: u32,
    pub paused: bool,
    pub active_deadline_seconds: Option<u32>,
    pub ttl_seconds_after_finished: u32,
}

impl EphemeralJob {
    /// Returns whether one of the job's containers has this name.
    pub fn has_container(&self, name: &str) -> bool {
        self.containers.iter().any(|container| container["name"] == name)
    }
}

const COLUMNS: &[Column] = &[
    Column::new("STATUS", "string", ".status.phase"),
    Column::count("MATCH", ".status.match"),
    Column::count("SUCCEED", ".status.succeeded"),
    Column::count("FAILED", ".status.failed"),
    Column::count("RUNNING", ".status.running"),
    Column::count("WAITING", ".status.waiting"),
    Column::AGE,
];

impl Kind for EphemeralJob {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "EphemeralJob";
    const PLURAL: &'static str = "ephemeraljobs";
    const STORED_VERSION: &'static str = ALPHA;
    const VERSIONS: &'static [&'static str] = &[ALPHA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Runs ephemeral containers in the pods that a selector matches.";
        let probe_time = json!({"type": "string", "format": "date-time", "description": "Only OpenKruise sets this time."});
        Builder::<Self>::new(description, &["ejob"], COLUMNS)
            .version::<wire::Spec, Status>(ALPHA)
            .edit(|schema| {
                each(schema, "properties.status.properties.conditions.items.properties", &mut |fields| {
                    set(fields, "lastProbeTime", probe_time.clone());
                });
            })
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert_single::<Self>(object, to_version)
    }

    /// A stored template stays as it is, so that a write to the metadata is no change to the spec.
    fn apply_defaults(object: &mut Value, old: Option<&Value>, _: &Gates) {
        if old.is_none_or(|old| old["spec"]["template"] != object["spec"]["template"]) {
            each(object, CONTAINERS_PATH, &mut fill_required_fields);
        }
    }

    fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
        let (job, mut findings) = workload::admit(object, old, read::read);
        // A job that could never be acted on has started nothing, and so may be repaired.
        if let Some((job, before)) = job.zip(old.and_then(|old| Self::resolve(old).ok())) {
            const FROZEN: &str = "cannot be changed; create another EphemeralJob";
            if job.selector != before.selector {
                findings.error("spec.selector", FROZEN);
            }
            if defaulted(job.containers) != defaulted(before.containers) {
                findings.error(CONTAINERS_PATH, FROZEN);
            }
        }
        findings
    }
}

/// Fills in Kubernetes' defaults for the two fields without which OpenKruise refuses a job.
fn fill_required_fields(container: &mut Value) {
    let mut complete = container.clone();
    template::fill_container(&mut complete);
    for field in ["imagePullPolicy", "terminationMessagePolicy"] {
        fill(container, field, complete[field].take());
    }
}

fn defaulted(mut containers: Vec<Value>) -> Vec<Value> {
    containers.iter_mut().for_each(template::fill_container);
    containers
}
