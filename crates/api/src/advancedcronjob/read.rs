//! Builds the model from the spec, and notes the faults that it finds.

use serde_json::{Value, json};

use super::{
    AdvancedCronJob, ChildKind, Concurrency, DEFAULT_FAILED_HISTORY, DEFAULT_SUCCESSFUL_HISTORY, wire,
};
use crate::wire::decode_spec;
use crate::workload::Faults;
use crate::{Findings, Template, names};

const DEADLINE: &str = "spec.startingDeadlineSeconds";
const POLICY: &str = "spec.concurrencyPolicy";
/// A child's name adds a dash and ten digits.
const NAME_SUFFIX_LENGTH: usize = 11;
const LONGEST_LABEL_VALUE: usize = 63;

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<AdvancedCronJob> {
    let spec: wire::Spec = decode_spec(object, &mut faults.fatal)?;
    let templates = &object["spec"]["template"];
    let given: Vec<_> =
        ChildKind::ALL.into_iter().filter(|kind| !templates[kind.field()].is_null()).collect();
    let [child_kind] = given[..] else {
        let fields = ChildKind::ALL.map(ChildKind::field).join(", ");
        faults.fatal.error("spec.template", format_args!("must have exactly one of {fields}"));
        return None;
    };
    check_name(object["metadata"]["name"].as_str().unwrap_or_default(), child_kind, &mut faults.minor);
    let deadline = spec.starting_deadline_seconds.map(|seconds| seconds.min(i32::MAX.into()));
    let starting_deadline_seconds = faults.fatal.count(DEADLINE, deadline);
    if starting_deadline_seconds == Some(0) {
        faults.minor.error(DEADLINE, "must be at least 1, or every run would be too late to start");
    }
    let successful =
        faults.fatal.count("spec.successfulJobsHistoryLimit", spec.successful_jobs_history_limit);
    let failed = faults.fatal.count("spec.failedJobsHistoryLimit", spec.failed_jobs_history_limit);
    Some(AdvancedCronJob {
        schedule: spec.schedule,
        time_zone: spec.time_zone,
        starting_deadline_seconds,
        concurrency: read_concurrency(spec.concurrency_policy.as_deref(), child_kind, faults),
        paused: spec.paused == Some(true),
        successful_history: successful.unwrap_or(DEFAULT_SUCCESSFUL_HISTORY),
        failed_history: failed.unwrap_or(DEFAULT_FAILED_HISTORY),
        child_kind,
        child: read_child(&templates[child_kind.field()], &child_kind.path(), faults),
    })
}

fn check_name(name: &str, kind: ChildKind, findings: &mut Findings) {
    let (longest, why) = match kind {
        ChildKind::ImageListPullJob => (LONGEST_LABEL_VALUE, ""),
        _ => {
            (LONGEST_LABEL_VALUE - NAME_SUFFIX_LENGTH, ", since each run adds 11 and is a label of its pods")
        }
    };
    if name.len() > longest {
        findings.error("metadata.name", format_args!("must have at most {longest} characters{why}"));
    } else if name.contains('.') {
        findings.error("metadata.name", "must not contain a dot");
    }
}

fn read_concurrency(given: Option<&str>, kind: ChildKind, faults: &mut Faults) -> Concurrency {
    use Concurrency::{Allow, Forbid, Replace};
    let policy =
        faults.fatal.choice(POLICY, given, &[("Allow", Allow), ("Forbid", Forbid), ("Replace", Replace)]);
    let pulls_images = kind == ChildKind::ImageListPullJob;
    if pulls_images && policy == Some(Allow) {
        faults
            .minor
            .error(POLICY, "must be Replace or Forbid for images, since runs would pull the same ones");
    }
    policy.unwrap_or(if pulls_images { Replace } else { Allow })
}

/// Keeps only what a child gets from its template.
fn read_child(template: &Value, path: &str, faults: &mut Faults) -> Template {
    if !template["spec"].is_object() {
        faults.fatal.error(format_args!("{path}.spec"), "is required, and must be an object");
    }
    let given = &template["metadata"];
    if !given.is_null() && !given.is_object() {
        faults.fatal.error(format_args!("{path}.metadata"), "must be an object");
    }
    let mut metadata = json!({});
    for map in ["labels", "annotations"].into_iter().filter(|map| !given[map].is_null()) {
        let path = format!("{path}.metadata.{map}");
        let Some(entries) = given[map].as_object().filter(|it| it.values().all(Value::is_string)) else {
            faults.fatal.error(path, "must map keys to strings");
            continue;
        };
        for (key, value) in entries {
            if map == "labels" {
                faults.minor.label_key(&path, key);
                faults.minor.label_value(format_args!("{path}[{key}]"), value.as_str().unwrap_or_default());
            } else if !names::is_label_key(&key.to_ascii_lowercase()) {
                faults.minor.label_key(&path, key);
            }
        }
        metadata[map] = given[map].clone();
    }
    Template::new(&json!({"metadata": metadata, "spec": template["spec"]}))
}
