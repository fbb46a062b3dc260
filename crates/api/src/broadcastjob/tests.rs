use serde_json::{Value, json};

use super::*;
use crate::testing::*;

fn job(spec: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "sweep", "image": "sweep:1"}]});
    let base = json!({
        "apiVersion": "apps.kruise.io/v1alpha1",
        "metadata": {"name": "sweep"},
        "spec": {"template": {"spec": pod}},
    });
    with_spec(&base, spec)
}

#[test]
fn the_written_defaults_are_those_that_the_controller_assumes() {
    let written = defaulted::<BroadcastJob>(job(""), None);
    let spec = &written["spec"];
    assert_eq!(spec["completionPolicy"], json!({"type": "Always"}));
    assert_eq!(spec["failurePolicy"], json!({"type": "FailFast"}));
    assert_eq!(spec["parallelism"], 2_147_483_647);
    assert_eq!(spec["template"]["spec"]["dnsPolicy"], "ClusterFirst");
    let [bare, written] = [job(""), written].map(|job| BroadcastJob::resolve(&job).unwrap());
    assert_eq!(BroadcastJob { template: bare.template.clone(), ..written }, bare);
    assert_eq!(bare.restart_limit, 0);

    let unchanged = defaulted::<BroadcastJob>(job("paused: true"), Some(&job("")));
    assert_eq!(unchanged["spec"]["template"], job("")["spec"]["template"]);
}

#[test]
fn what_cannot_run_is_refused_at_its_field_but_only_when_it_is_new() {
    for (spec, path) in [
        ("parallelism: 0", ""),
        ("parallelism: 10%, template: {spec: {restartPolicy: OnFailure, activeDeadlineSeconds: 5}}", ""),
        ("completionPolicy: {activeDeadlineSeconds: 99999999999, ttlSecondsAfterFinished: 0}", ""),
        ("parallelism: -1", "parallelism"),
        ("parallelism: many", "parallelism"),
        ("template: {spec: {restartPolicy: null}}", "template.spec.restartPolicy"),
        ("template: {spec: {containers: []}}", "template.spec.containers"),
        (
            "template: {metadata: {labels: {broadcastjob-name: a}}}",
            "template.metadata.labels[broadcastjob-name]",
        ),
        ("completionPolicy: {type: Sometimes}", "completionPolicy.type"),
        ("completionPolicy: {activeDeadlineSeconds: 0}", "completionPolicy.activeDeadlineSeconds"),
        ("completionPolicy: {ttlSecondsAfterFinished: -1}", "completionPolicy.ttlSecondsAfterFinished"),
        (
            "completionPolicy: {type: Never, activeDeadlineSeconds: 5}",
            "completionPolicy.activeDeadlineSeconds",
        ),
        (
            "completionPolicy: {type: Never, ttlSecondsAfterFinished: 5}",
            "completionPolicy.ttlSecondsAfterFinished",
        ),
        ("failurePolicy: {type: Retry}", "failurePolicy.type"),
        ("failurePolicy: {restartLimit: -1}", "failurePolicy.restartLimit"),
    ] {
        let (job, under) =
            (job(spec), |root| if path.is_empty() { String::new() } else { format!("{root}.{path}") });
        assert_eq!(refused::<BroadcastJob>(&job, None), under("spec"), "{spec}");
        assert_eq!(paths(&check_spec(&job["spec"], "spec.child.spec")), under("spec.child.spec"), "{spec}");
        assert_eq!(refused::<BroadcastJob>(&with_spec(&job, "paused: true"), Some(&job)), "", "{spec}");
    }
    for (name, path) in
        [("a".repeat(63), ""), ("a".repeat(64), "metadata.name"), ("a.b".into(), "metadata.name")]
    {
        let named = patched(&job(""), &format!("metadata: {{name: {name}}}"));
        assert_eq!(refused::<BroadcastJob>(&named, None), path, "{name}");
    }
}

#[test]
fn a_stored_job_with_unknown_policies_goes_on_as_it_did_under_openkruise() {
    let stored = job("completionPolicy: {type: always}, failurePolicy: {type: failfast}");
    let spec = BroadcastJob::resolve(&stored).unwrap();
    assert_eq!((spec.completes, spec.on_failure), (true, OnPodFailure::Continue));
    assert_eq!(round_trip::<BroadcastJob>(&stored), stored);
}
