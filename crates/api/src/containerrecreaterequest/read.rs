//! Builds the model from the spec, which is the same in both API versions.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    ContainerRecreateRequest, ContainerToRecreate, DEFAULT_TERMINATION_GRACE, DEFAULT_UNREADY_GRACE,
    SNAPSHOT, UNREADY_ACQUIRED, wire,
};
use crate::wire::decode_spec;
use crate::workload::{Faults, annotation};
use crate::{Findings, Time, names};

const SHORTEST_DEADLINE: u32 = 3;

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<ContainerRecreateRequest> {
    let Faults { fatal, minor } = faults;
    let spec: wire::Spec = decode_spec(object, fatal)?;
    let pod_name = spec.pod_name.unwrap_or_default();
    if !names::is_dns_subdomain(&pod_name) {
        fatal.error("spec.podName", "must be the name of a pod");
    }
    let active_deadline_seconds = seconds("spec.activeDeadlineSeconds", spec.active_deadline_seconds, fatal);
    if active_deadline_seconds.is_some_and(|seconds| seconds < SHORTEST_DEADLINE) {
        minor.error("spec.activeDeadlineSeconds", format_args!("must be at least {SHORTEST_DEADLINE}"));
    }
    let strategy = spec.strategy.unwrap_or_default();
    let path = |field: &str| format!("spec.strategy.{field}");
    let policies = [("Fail", false), ("Ignore", true)];
    let policy = fatal.choice(path("failurePolicy"), strategy.failure_policy.as_deref(), &policies);
    let termination_grace =
        seconds(&path("terminationGracePeriodSeconds"), strategy.termination_grace_period_seconds, fatal);
    let unready_grace =
        seconds(&path("unreadyGracePeriodSeconds"), strategy.unready_grace_period_seconds, fatal);
    let snapshot = annotation(object, SNAPSHOT).and_then(|text| serde_json::from_str(text).ok());
    Some(ContainerRecreateRequest {
        pod_name,
        containers: read_containers(spec.containers.unwrap_or_default(), fatal),
        ignores_failures: policy == Some(true),
        is_ordered: strategy.ordered_recreate == Some(true),
        is_forced: strategy.force_recreate == Some(true),
        termination_grace_seconds: termination_grace.unwrap_or(DEFAULT_TERMINATION_GRACE),
        unready_grace_seconds: unready_grace.unwrap_or(DEFAULT_UNREADY_GRACE),
        min_started_seconds: minor
            .count(path("minStartedSeconds"), strategy.min_started_seconds)
            .unwrap_or(0),
        active_deadline_seconds,
        ttl_seconds_after_finished: minor
            .count("spec.ttlSecondsAfterFinished", spec.ttl_seconds_after_finished),
        unready_since: annotation(object, UNREADY_ACQUIRED).and_then(Time::parse),
        snapshot: snapshot.unwrap_or_default(),
    })
}

/// Reads an int64 field of seconds. A value above 68 years is treated as 68 years.
fn seconds(path: &str, given: Option<i64>, findings: &mut Findings) -> Option<u32> {
    findings.count(path, given.map(|seconds| seconds.min(i32::MAX.into())))
}

fn read_containers(given: Vec<wire::Container>, findings: &mut Findings) -> Vec<ContainerToRecreate> {
    if given.is_empty() {
        findings.error("spec.containers", "must name at least one container");
    }
    let mut seen = HashSet::new();
    let read = |(index, wire::Container { name, status_context, .. })| {
        if !seen.insert(name.clone()) {
            findings.error(format_args!("spec.containers[{index}].name"), "is listed twice");
        }
        let Some(context) = status_context else {
            return ContainerToRecreate { name, ..ContainerToRecreate::default() };
        };
        let restart_count = i64::from(context.restart_count).try_into().unwrap_or(0);
        ContainerToRecreate { name, id: context.container_id, restart_count }
    };
    given.into_iter().enumerate().map(read).collect()
}
