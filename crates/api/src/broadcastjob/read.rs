//! Builds the model from the spec, and notes the faults that it finds.

use serde_json::Value;

use super::{BroadcastJob, NAME_LABEL, OnPodFailure, UID_LABEL, wire};
use crate::json::items;
use crate::wire::decode_spec;
use crate::workload::Faults;
use crate::{Amount, Findings, Template, names};

const DEADLINE: &str = "spec.completionPolicy.activeDeadlineSeconds";
const TTL: &str = "spec.completionPolicy.ttlSecondsAfterFinished";

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<BroadcastJob> {
    check_name(object["metadata"]["name"].as_str().unwrap_or_default(), faults);
    let spec: wire::Spec = decode_spec(object, &mut faults.fatal)?;
    let template = spec.template.unwrap_or_default().0;
    check_template(&template, faults);
    let (completion, failure) =
        (spec.completion_policy.unwrap_or_default(), spec.failure_policy.unwrap_or_default());
    let types = [("Always", true), ("Never", false)];
    let completes =
        faults.minor.choice("spec.completionPolicy.type", completion.kind.as_deref(), &types) != Some(false);
    let deadline = completion.active_deadline_seconds.map(|seconds| seconds.min(i32::MAX.into()));
    let deadline_seconds = faults.minor.count(DEADLINE, deadline);
    if deadline_seconds == Some(0) && completes {
        faults.minor.error(DEADLINE, "must be at least 1, or the job would fail before any pod runs");
    }
    let ttl_seconds = faults.minor.count(TTL, completion.ttl_seconds_after_finished);
    for (path, seconds) in [(DEADLINE, deadline_seconds), (TTL, ttl_seconds)] {
        if seconds.is_some() && !completes {
            faults.minor.error(path, "must not be set for type Never, since the job does not complete");
        }
    }
    let parallelism = faults.fatal.amount("spec.parallelism", spec.parallelism.as_ref());
    Some(BroadcastJob {
        template: Template::new(&template),
        parallelism: parallelism.unwrap_or(Amount::Count(i32::MAX.unsigned_abs())),
        paused: spec.paused == Some(true),
        completes,
        deadline_seconds: deadline_seconds.filter(|_| completes),
        ttl_seconds: ttl_seconds.filter(|_| completes),
        on_failure: read_failure_type(failure.kind.as_deref(), &mut faults.minor),
        restart_limit: faults
            .minor
            .count("spec.failurePolicy.restartLimit", failure.restart_limit)
            .unwrap_or(0),
    })
}

fn check_name(name: &str, faults: &mut Faults) {
    if !names::is_label_value(name) {
        faults
            .fatal
            .error("metadata.name", "must have at most 63 characters, since it becomes a label of the pods");
    } else if name.contains('.') {
        faults.minor.error("metadata.name", "must not contain a dot, since it begins the pods' host names");
    }
}

fn check_template(template: &Value, faults: &mut Faults) {
    if items(&template["spec"]["containers"]).is_empty() {
        faults.fatal.error("spec.template.spec.containers", "must list at least one container");
    }
    if !matches!(template["spec"]["restartPolicy"].as_str(), Some("Never" | "OnFailure")) {
        faults.minor.error("spec.template.spec.restartPolicy", "must be set to Never or OnFailure");
    }
    for key in [NAME_LABEL, UID_LABEL] {
        if !template["metadata"]["labels"][key].is_null() {
            let path = format_args!("spec.template.metadata.labels[{key}]");
            faults.minor.error(path, "must not be set, since the controller sets it");
        }
    }
}

fn read_failure_type(given: Option<&str>, findings: &mut Findings) -> OnPodFailure {
    use OnPodFailure::{Continue, FailFast, Pause};
    let types = [("Continue", Continue), ("FailFast", FailFast), ("Pause", Pause)];
    // OpenKruise stores any word, and carries on after a failure if it does not know that word.
    let otherwise = if given.is_none_or(str::is_empty) { FailFast } else { Continue };
    findings.choice("spec.failurePolicy.type", given, &types).unwrap_or(otherwise)
}
