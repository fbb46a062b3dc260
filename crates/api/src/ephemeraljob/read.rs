//! Builds the model from the spec, and notes the faults that it finds.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{CONTAINERS_PATH, EphemeralJob, JOB_ID_ENV, wire};
use crate::json::{is_unset, items};
use crate::wire::decode_spec;
use crate::workload::Faults;
use crate::{Findings, names};

const DEFAULT_TTL_SECONDS: u32 = 1800;
const MAX_CONTAINERS: usize = 100;
/// Kubernetes allows these fields in other containers, but not in an ephemeral one.
const FORBIDDEN_FIELDS: [&str; 9] = [
    "ports",
    "resources",
    "resizePolicy",
    "restartPolicy",
    "restartPolicyRules",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "lifecycle",
];
const FORBIDDEN: &str = "cannot be set for an ephemeral container";

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<EphemeralJob> {
    let spec: wire::Spec = decode_spec(object, &mut faults.fatal)?;
    spec.selector.validate("spec.selector", &mut faults.fatal);
    if spec.selector.is_empty() {
        faults.minor.error("spec.selector", "must not be empty, or it would select every pod");
    }
    let containers = spec.template.ephemeral_containers.0;
    check_containers(&containers, faults);
    let Faults { fatal, minor } = faults;
    let deadline = spec.active_deadline_seconds.map(|seconds| seconds.min(i32::MAX.into()));
    Some(EphemeralJob {
        selector: spec.selector,
        containers,
        replicas: fatal.count("spec.replicas", spec.replicas),
        parallelism: fatal.count("spec.parallelism", spec.parallelism).unwrap_or(1),
        paused: spec.paused == Some(true),
        active_deadline_seconds: fatal.count("spec.activeDeadlineSeconds", deadline),
        ttl_seconds_after_finished: minor
            .count("spec.ttlSecondsAfterFinished", spec.ttl_seconds_after_finished)
            .unwrap_or(DEFAULT_TTL_SECONDS),
    })
}

fn check_containers(containers: &[Value], faults: &mut Faults) {
    if !(1..=MAX_CONTAINERS).contains(&containers.len()) {
        faults.fatal.error(CONTAINERS_PATH, format_args!("must list from 1 to {MAX_CONTAINERS} containers"));
        return;
    }
    let mut seen = BTreeSet::new();
    for (index, container) in containers.iter().enumerate() {
        let path = format!("{CONTAINERS_PATH}[{index}]");
        let name = container["name"].as_str().unwrap_or_default();
        if !names::is_dns_label(name) {
            let rule = "at most 63 lower-case letters, digits or '-'";
            faults.fatal.error(format_args!("{path}.name"), format_args!("{name:?} is not a name: {rule}"));
        } else if !seen.insert(name) {
            faults.fatal.error(format_args!("{path}.name"), format_args!("{name:?} is used twice"));
        }
        if !container["env"].is_array() && !container["env"].is_null() {
            faults.fatal.error(format_args!("{path}.env"), "must be a list");
        }
        check_ephemeral_rules(&path, container, &mut faults.minor);
    }
}

/// Checks what sets an ephemeral container apart. The API server judges the rest, as it would a regular container.
fn check_ephemeral_rules(path: &str, container: &Value, findings: &mut Findings) {
    for field in FORBIDDEN_FIELDS.into_iter().filter(|field| !is_empty(&container[field])) {
        findings.error(format_args!("{path}.{field}"), FORBIDDEN);
    }
    for (index, mount) in items(&container["volumeMounts"]).iter().enumerate() {
        for field in ["subPath", "subPathExpr"].into_iter().filter(|field| !is_unset(&mount[field])) {
            findings.error(format_args!("{path}.volumeMounts[{index}].{field}"), FORBIDDEN);
        }
    }
    if let Some(index) = items(&container["env"]).iter().position(|variable| variable["name"] == JOB_ID_ENV) {
        findings.error(format_args!("{path}.env[{index}].name"), "is set by the job; leave it out");
    }
    let target = &container["targetContainerName"];
    if !is_unset(target) && !target.as_str().is_some_and(names::is_dns_label) {
        findings.error(format_args!("{path}.targetContainerName"), "must be the name of a container");
    }
}

/// Go clients write `resources: {}` into every container.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(list) => list.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => is_unset(other),
    }
}
