//! AdvancedCronJob: a Job, a BroadcastJob or an ImageListPullJob on a schedule.
//!
//! The schedule and its zone stay text here. `refit-cron` reads them, so that programs that only need the types carry
//! no zone database.

mod child;
mod read;
mod status;
#[cfg(test)]
mod tests;
mod wire;

pub use child::ChildKind;
use serde_json::{Value, json};
pub use status::{ActiveRun, Status};

use crate::broadcastjob::BroadcastJob;
use crate::conversion::{self, ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::images::{self, ImageListPullJob};
use crate::json::{each, fill, is_unset, set, take};
use crate::workload::{self, Faults};
use crate::{CustomResourceDefinition, FieldError, Findings, Gates, Kind, Template, Time};

/// Annotation on a child: the time for which it was scheduled, in RFC 3339.
pub const SCHEDULED_AT: &str = "apps.kruise.io/scheduled-at";

const DEFAULT_SUCCESSFUL_HISTORY: u32 = 3;
const DEFAULT_FAILED_HISTORY: u32 = 1;

/// An AdvancedCronJob's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct AdvancedCronJob {
    pub schedule: String,
    pub time_zone: Option<String>,
    pub starting_deadline_seconds: Option<u32>,
    pub concurrency: Concurrency,
    pub paused: bool,
    pub successful_history: u32,
    pub failed_history: u32,
    pub child_kind: ChildKind,
    /// The `metadata` and the `spec` of each child.
    pub child: Template,
}

/// Says what happens when a run is due while an earlier run has not finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concurrency {
    Allow,
    Forbid,
    Replace,
}

/// Returns the name of the child for one scheduled time. OpenKruise uses the same names.
pub fn child_name(parent: &str, scheduled: Time) -> String {
    format!("{parent}-{}", scheduled.millis().div_euclid(1000))
}

const COLUMNS: &[Column] = &[
    Column::new("SCHEDULE", "string", ".spec.schedule"),
    Column::new("TYPE", "string", ".status.type"),
    Column::new("LASTSCHEDULETIME", "date", ".status.lastScheduleTime"),
    Column::AGE,
    Column::wide("TIMEZONE", ".spec.timeZone"),
    Column::wide("NEXT", ".status.nextScheduleTime"),
];

impl Kind for AdvancedCronJob {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "AdvancedCronJob";
    const PLURAL: &'static str = "advancedcronjobs";
    const STORED_VERSION: &'static str = BETA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Creates a Job, a BroadcastJob or an ImageListPullJob on a schedule.";
        Builder::<Self>::new(description, &["acj"], COLUMNS)
            .version::<wire::Spec, Status>(ALPHA)
            .edit(embed_spec::<BroadcastJob>(ChildKind::BroadcastJob))
            .edit(|schema| each(schema, "properties.spec.properties.template.properties", &mut drop_images))
            .version::<wire::Spec, Status>(BETA)
            .edit(embed_spec::<BroadcastJob>(ChildKind::BroadcastJob))
            .edit(embed_spec::<ImageListPullJob>(ChildKind::ImageListPullJob))
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        let to_alpha = |object: &mut Value| each(object, "spec.template", &mut drop_images);
        conversion::convert::<Self>(object, to_version, |_| {}, to_alpha)
    }

    fn apply_defaults(object: &mut Value, old: Option<&Value>, gates: &Gates) {
        let pulls_images = !stored(object)["spec"]["template"][ChildKind::ImageListPullJob.field()].is_null();
        each(object, "spec", &mut |spec| {
            fill(spec, "concurrencyPolicy", if pulls_images { "Replace" } else { "Allow" });
            fill(spec, "paused", false);
            fill(spec, "successfulJobsHistoryLimit", DEFAULT_SUCCESSFUL_HISTORY);
            fill(spec, "failedJobsHistoryLimit", DEFAULT_FAILED_HISTORY);
        });
        for kind in ChildKind::ALL {
            let old = old.map(|old| &old["spec"]["template"][kind.field()]);
            each(object, &kind.path(), &mut |child| apply_child_defaults(kind, child, old, gates));
        }
    }

    fn validate(object: &Value, old: Option<&Value>, gates: &Gates) -> Findings {
        let read = |object: &Value, faults: &mut Faults| {
            let cron_job = read::read(object, faults)?;
            child::check(&cron_job, gates, &mut faults.minor);
            Some(cron_job)
        };
        let before = old.map(stored);
        let (cron_job, mut findings) = workload::admit(&stored(object), before.as_ref(), read);
        if let (Some(cron_job), Some(Ok(before))) = (cron_job, before.as_ref().map(Self::resolve))
            && cron_job.child_kind != before.child_kind
        {
            let kept = before.child_kind.field();
            findings
                .error("spec.template", format_args!("must keep its {kept}; create a new AdvancedCronJob"));
        }
        findings
    }
}

/// Returns an object of either API version in the stored one, in which no template is hidden in an annotation.
pub fn stored(object: &Value) -> Value {
    AdvancedCronJob::convert(object.clone(), BETA).unwrap_or_else(|_| object.clone())
}

fn drop_images(templates: &mut Value) {
    take(templates, ChildKind::ImageListPullJob.field());
}

/// Returns the edit that gives a template the schema of its own kind's spec.
fn embed_spec<K: Kind>(kind: ChildKind) -> impl FnOnce(&mut Value) {
    move |schema| {
        let child = json!(K::definition().spec.versions.pop().and_then(|version| version.schema));
        let spec = &child["openAPIV3Schema"]["properties"]["spec"];
        let path = format!("properties.spec.properties.template.properties.{}.properties", kind.field());
        each(schema, &path, &mut |fields| set(fields, "spec", spec.clone()));
    }
}

fn apply_child_defaults(kind: ChildKind, child: &mut Value, old: Option<&Value>, gates: &Gates) {
    if kind != ChildKind::ImageListPullJob {
        if workload::template_takes_defaults(child, old, gates) {
            workload::apply_template_defaults(child, gates);
        }
    } else if is_unset(&child["spec"]["completionPolicy"]["type"]) {
        ImageListPullJob::apply_defaults(child, None, gates);
        fill(child, "spec.imagePullPolicy", images::IF_NOT_PRESENT);
    }
}
