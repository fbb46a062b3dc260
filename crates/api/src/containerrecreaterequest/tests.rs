use serde_json::{Value, json};

use super::*;
use crate::testing::*;

type Request = ContainerRecreateRequest;

fn request(version: &str, spec: &str) -> Value {
    let base = json!({
        "apiVersion": format!("apps.kruise.io/{version}"),
        "metadata": {"name": "restart", "labels": {POD_UID: "u", NODE_NAME: "n"}},
        "spec": {"podName": "web-0", "containers": [{"name": "app"}]},
    });
    with_spec(&base, spec)
}

fn midway() -> Value {
    let mut object = request(ALPHA, "");
    object["status"] = json!({"phase": "Recreating"});
    object["metadata"]["annotations"] = json!({
        SNAPSHOT: r#"[{"name":"app","ready":true,"restartCount":1,"containerID":"containerd://b"}]"#,
        UNREADY_ACQUIRED: "2026-01-05T10:00:00Z",
    });
    object
}

#[test]
fn each_fault_is_refused_at_its_field() {
    for version in Request::VERSIONS {
        for (spec, path) in [
            ("", ""),
            ("podName: null", "spec.podName"),
            ("podName: ../secrets", "spec.podName"),
            ("containers: []", "spec.containers"),
            ("containers: [{name: a}, {name: a}]", "spec.containers[1].name"),
            ("activeDeadlineSeconds: 2", "spec.activeDeadlineSeconds"),
            ("activeDeadlineSeconds: 99999999999", ""),
            ("ttlSecondsAfterFinished: -1", "spec.ttlSecondsAfterFinished"),
            ("strategy: {failurePolicy: Retry}", "spec.strategy.failurePolicy"),
            ("strategy: {minStartedSeconds: -1}", "spec.strategy.minStartedSeconds"),
            ("strategy: {unreadyGracePeriodSeconds: -1}", "spec.strategy.unreadyGracePeriodSeconds"),
            ("strategy: {terminationGracePeriodSeconds: -1}", "spec.strategy.terminationGracePeriodSeconds"),
        ] {
            assert_eq!(refused::<Request>(&request(version, spec), None), path, "{version} {spec}");
        }
    }
}

#[test]
fn the_spec_the_target_and_the_start_of_the_grace_period_are_fixed() {
    let old = midway();
    let refused_for = |patch: &str| refused::<Request>(&patched(&old, patch), Some(&old));
    assert_eq!(refused_for("spec: {podName: web-1}"), "spec");
    for (map, key) in [("labels", POD_UID), ("labels", NODE_NAME), ("annotations", UNREADY_ACQUIRED)] {
        let path = format!("metadata.{map}[{key}]");
        assert_eq!(refused_for(&format!("metadata: {{{map}: {{{key}: other}}}}")), path);
    }
    assert_eq!(refused_for("metadata: {labels: {team: a}}"), "");
    assert_eq!(refused::<Request>(&old, Some(&request(ALPHA, ""))), "");
}

#[test]
fn the_annotations_of_v1alpha1_are_the_status_of_v1beta1() {
    let beta = converted::<Request>(&midway(), BETA);
    assert_eq!(beta["metadata"]["annotations"], Value::Null);
    assert_eq!(beta["status"]["containerStatusSnapshot"][0]["containerID"], "containerd://b");
    let grace = &beta["status"]["conditions"][0];
    assert_eq!([&grace["type"], &grace["reason"]], ["PreRecreateGrace"; 2]);
    assert_eq!(grace["lastTransitionTime"], "2026-01-05T10:00:00Z");
}

#[test]
fn the_condition_says_when_the_pod_could_not_be_made_unready() {
    let mut alpha = midway();
    alpha["metadata"]["annotations"][NO_READINESS_GATE] = "true".into();
    assert_eq!(converted::<Request>(&alpha, BETA)["status"]["conditions"][0]["reason"], "NoReadinessGate");
    assert_eq!(round_trip::<Request>(&alpha), alpha);
}

#[test]
fn both_versions_say_whether_the_request_has_failed() {
    let now = crate::Time::default();
    let ended = |message: &str, phase: &str| {
        let states = serde_json::json!({"containerRecreateStates": [{"name": "app", "phase": phase}]});
        let mut status: super::Status = serde_json::from_value(states).unwrap();
        status.complete(message, now);
        let mut alpha = midway();
        alpha["status"] = serde_json::json!(status.with_conditions(1, now));
        assert_eq!(round_trip::<Request>(&alpha), alpha);
        let beta = converted::<Request>(&alpha, BETA);
        let last = crate::json::items(&beta["status"]["conditions"]).last().unwrap().clone();
        ["type", "status", "reason"].map(|field| last[field].as_str().unwrap().to_owned()).join(" ")
    };
    assert_eq!(ended("", "Succeeded"), "Ready True Succeeded");
    assert_eq!(ended("", "Failed"), "Stalled True Failed");
    assert_eq!(ended("the pod is gone", "Pending"), "Stalled True GivenUp");
}

#[test]
fn odd_content_survives_a_round_trip() {
    let foreign = "status: {phase: Recreating, conditions: [{type: Mine, status: 'False'}, \
        {type: PreRecreateGrace, status: 'True', message: theirs, lastTransitionTime: '2026-01-05T10:00:00Z'}]}";
    let unreadable = format!("metadata: {{annotations: {{{SNAPSHOT}: '[', {UNREADY_ACQUIRED}: soon}}}}");
    let offset = format!("metadata: {{annotations: {{{UNREADY_ACQUIRED}: '2026-01-05T11:00:00+01:00'}}}}");
    for object in [
        midway(),
        patched(&midway(), "status: null"),
        patched(&midway(), &unreadable),
        patched(&midway(), &offset),
        patched(&request(BETA, ""), foreign),
    ] {
        assert_eq!(round_trip::<Request>(&object), object);
    }
}
