use serde_json::Value;

use super::*;
use crate::testing::{defaulted, patched, refused, with_spec, yaml};

fn job(container: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: apps.kruise.io/v1alpha1, metadata: {{name: debug}}, spec: {{selector: {{matchLabels: {{app: web}}}},
          template: {{ephemeralContainers: [{{name: debug, image: 'tools:1', {container}}}]}}}}}}"
    ))
}

#[test]
fn a_job_runs_in_one_pod_at_a_time_and_is_kept_for_half_an_hour() {
    let spec = EphemeralJob::resolve(&job("")).unwrap();
    assert_eq!((spec.parallelism, spec.replicas, spec.ttl_seconds_after_finished), (1, None, 1800));
}

#[test]
fn the_two_policies_get_the_defaults_of_kubernetes() {
    let expected = job("imagePullPolicy: IfNotPresent, terminationMessagePolicy: File");
    assert_eq!(defaulted::<EphemeralJob>(job(""), None), expected);
    assert_eq!(defaulted::<EphemeralJob>(job(""), Some(&job(""))), job(""));
}

#[test]
fn what_kubernetes_refuses_in_an_ephemeral_container_is_refused_by_its_path() {
    for (container, field) in [
        ("ports: [{containerPort: 80}]", "ports"),
        ("resources: {limits: {cpu: 1}}", "resources"),
        ("readinessProbe: {exec: {command: [a]}}", "readinessProbe"),
        ("lifecycle: {preStop: {exec: {command: [a]}}}", "lifecycle"),
        ("restartPolicy: Always", "restartPolicy"),
        ("volumeMounts: [{name: a, mountPath: /a, subPath: b}]", "volumeMounts[0].subPath"),
        ("env: [{name: KRUISE_EJOB_ID, value: other}]", "env[0].name"),
        ("env: text", "env"),
        ("targetContainerName: 7", "targetContainerName"),
    ] {
        assert_eq!(refused::<EphemeralJob>(&job(container), None), format!("{CONTAINERS_PATH}[0].{field}"));
    }
    assert_eq!(refused::<EphemeralJob>(&job("resources: {}, targetContainerName: app"), None), "");
}

#[test]
fn a_job_that_cannot_run_or_would_reach_every_pod_is_refused() {
    for (spec, path) in [
        ("selector: {matchLabels: null}", "spec.selector"),
        ("template: {ephemeralContainers: []}", CONTAINERS_PATH),
        ("template: {ephemeralContainers: {name: a}}", CONTAINERS_PATH),
        ("template: {ephemeralContainers: [7]}", "spec.template.ephemeralContainers[0].name"),
        (
            "template: {ephemeralContainers: [{name: a}, {name: a}]}",
            "spec.template.ephemeralContainers[1].name",
        ),
        ("replicas: -1", "spec.replicas"),
        ("parallelism: -1", "spec.parallelism"),
        ("activeDeadlineSeconds: -1", "spec.activeDeadlineSeconds"),
        ("ttlSecondsAfterFinished: -1", "spec.ttlSecondsAfterFinished"),
    ] {
        assert_eq!(refused::<EphemeralJob>(&with_spec(&job(""), spec), None), path, "{spec}");
    }
}

#[test]
fn the_selector_and_the_containers_are_frozen_and_the_rest_is_not() {
    let stored = defaulted::<EphemeralJob>(job(""), None);
    let refused = |new: &Value| refused::<EphemeralJob>(new, Some(&stored));
    assert_eq!(refused(&job("args: [other]")), CONTAINERS_PATH);
    assert_eq!(refused(&with_spec(&stored, "selector: {matchLabels: {app: db}}")), "spec.selector");
    assert_eq!(refused(&with_spec(&job(""), "paused: true, parallelism: 5, replicas: 2")), "");
}

#[test]
fn an_inherited_job_keeps_its_empty_selector_and_one_without_containers_can_be_repaired() {
    let everywhere = with_spec(&job(""), "selector: {matchLabels: null}");
    assert!(EphemeralJob::resolve(&everywhere).is_ok());
    let released = patched(&everywhere, "metadata: {finalizers: []}");
    assert_eq!(refused::<EphemeralJob>(&released, Some(&everywhere)), "");
    let empty = with_spec(&job(""), "template: {ephemeralContainers: []}");
    assert_eq!(refused::<EphemeralJob>(&job(""), Some(&empty)), "");
}
