use serde_json::json;

use super::*;
use crate::testing::{refused, with_spec};

fn policy(spec: &str) -> Value {
    with_spec(&json!({"apiVersion": "refit.dev/v1alpha1", "spec": {"selector": {}}}), spec)
}

fn rules(spec: &str) -> StagingRules {
    ClusterRolloutPolicy::resolve(&policy(spec)).unwrap().0
}

#[test]
fn the_last_stage_always_covers_all_pods() {
    let stages = |spec| -> Vec<_> {
        rules(spec).stages.iter().map(|stage| format!("{}/{}s", stage.pods, stage.bake_seconds)).collect()
    };
    assert_eq!(stages(""), ["1/60s", "25%/60s", "100%/60s"]);
    assert_eq!(stages("stages: [], bakeSeconds: 5"), ["100%/5s"]);
    assert_eq!(stages("stages: [{pods: 2, bakeSeconds: 0}, {pods: 100%}]"), ["2/0s", "100%/60s"]);
    assert_eq!(stages("kinds: [DaemonSet], stages: [{nodes: {matchLabels: {a: b}}}]"), ["100%/60s"; 2]);
}

#[test]
fn a_fault_is_refused_at_its_path() {
    let many = |item: &str, count| vec![item; count].join(",");
    for (spec, path) in [
        ("checks: [{name: a, query: up, min: 1, max: '1.5'}]", ""),
        ("selector: null", "spec.selector"),
        ("namespaceSelector: {}", "spec.namespaceSelector"),
        ("kinds: [Deployment]", "spec.kinds[0]"),
        ("kinds: [CloneSet, SidecarSet]", "spec.kinds[1]"),
        ("stages: [{}]", "spec.stages[0].pods"),
        ("stages: [{pods: 1}, {pods: 0}]", "spec.stages[1].pods"),
        ("stages: [{pods: 101%}]", "spec.stages[0].pods"),
        ("stages: [{pods: 1, bakeSeconds: -1}]", "spec.stages[0].bakeSeconds"),
        ("stages: [{nodes: {}}]", "spec.stages[0].nodes"),
        (&format!("stages: [{}]", many("{pods: 1}", 21)), "spec.stages"),
        ("readySeconds: 0", "spec.readySeconds"),
        ("maxRestarts: -1", "spec.maxRestarts"),
        ("tolerance: 100%", "spec.tolerance"),
        ("onFailure: Undo", "spec.onFailure"),
        ("checks: [{name: a, query: up}]", "spec.checks[0].max"),
        ("checks: [{name: a, query: up, max: NaN}]", "spec.checks[0].max"),
        ("checks: [{name: a, query: up, min: 2, max: 1}]", "spec.checks[0].min"),
        ("checks: [{name: a, query: ' ', max: 1}]", "spec.checks[0].query"),
        ("checks: [{name: 'a b', query: up, max: 1}]", "spec.checks[0].name"),
        (&format!("checks: [{}]", many("{name: a, query: up, max: 1}", 2)), "spec.checks[1].name"),
    ] {
        assert_eq!(refused::<RolloutPolicy>(&policy(spec), None), path, "{spec}");
    }
    assert_eq!(
        refused::<ClusterRolloutPolicy>(&policy("namespaceSelector: {}, kinds: [SidecarSet]"), None),
        ""
    );
}

#[test]
fn a_stored_policy_with_a_fault_still_selects() {
    assert_eq!(rules("readySeconds: 0").fault.unwrap(), "spec.readySeconds: must be at least 1");
    assert_eq!(rules("").fault, None);
}

#[test]
fn a_request_reads_back() {
    for value in ["promote:abc:2", "promote:abc:2:x:y", "skip:abc", "abort:abc:1", "retry:abc:10:00"] {
        assert_eq!(RolloutRequest::parse(value).unwrap().to_string(), value);
    }
    for value in ["", "skip", "promote:abc", "promote:abc:-1", "undo:abc", &format!("skip:{:200}", 1)] {
        assert_eq!(RolloutRequest::parse(value), None, "{value}");
    }
}
