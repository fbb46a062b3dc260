//! The rights that a marker needs, the guard of NodePodProbes, and the annotations for virtual nodes.

use refit_api::podprobe::{SERVERLESS_MARKERS, SERVERLESS_PROBES};
use refit_webhook::Verdict;
use serde_json::{Value, json};

use super::fixture::{marker, pod, view};
use crate::admission::serverless::annotated;
use crate::admission::{judge_node_spec, rights_for};

#[test]
fn a_marker_needs_the_rights_for_what_its_probes_do() {
    let tcp = "probe: {exec: null, tcpSocket: {port: 80}}";
    let resources = |probes: &[&str]| -> Vec<_> {
        rights_for(&marker("health", probes), "shop")
            .iter()
            .map(|it| format!("{} {}", it.verb, it.resource))
            .collect()
    };
    assert_eq!(resources(&[""]), ["patch pods", "create pods/exec"]);
    assert_eq!(resources(&[tcp]), ["patch pods", "get pods/proxy"]);
    assert_eq!(resources(&["probe: {exec: null, httpGet: {port: 80}}", ""]).len(), 3);
}

#[test]
fn only_the_manager_changes_the_probes_of_a_node() {
    let is_allowed = |user: &str, old: Value, new: Value| {
        let request = json!({
            "uid": "u", "kind": {"group": "", "kind": ""}, "operation": "UPDATE", "userInfo": {"username": user},
            "oldObject": {"spec": old}, "object": {"spec": new},
        });
        judge_node_spec(&serde_json::from_value(request).unwrap(), "manager") == Verdict::Allow
    };
    let probes = || json!({"podProbes": [{"name": "web"}]});
    assert!(is_allowed("manager", json!({}), probes()) && is_allowed("admin", probes(), probes()));
    assert!(!is_allowed("admin", Value::Null, probes()) && !is_allowed("admin", probes(), json!({})));
}

#[test]
fn a_new_pod_lists_the_probes_with_conditions_of_the_markers_that_select_it() {
    let mut markers = [
        marker("b", &["containerName: proxy, probe: {exec: null, tcpSocket: {port: admin}}"]),
        marker("c-same-type", &["name: other"]),
        marker("d-same-name", &["containerName: proxy, podConditionType: Other"]),
        marker("e-init", &["containerName: setup, podConditionType: Init"]),
        marker("f-no-type", &["podConditionType: null, markerPolicy: [{state: Failed, labels: {a: b}}]"]),
        marker("a", &["podConditionType: First"]),
        marker("unselected", &["name: third, podConditionType: Third"]),
    ];
    markers[6]["spec"]["selector"]["matchLabels"]["app"] = "db".into();
    let mut given = pod("web");
    given["metadata"]["annotations"][SERVERLESS_MARKERS] = "unselected".into();
    assert_eq!(annotated(&given, markers[3..5].iter().map(view).collect()), None);

    let annotations =
        annotated(&given, markers.iter().map(view).collect()).unwrap()["metadata"]["annotations"].take();
    assert_eq!(annotations[SERVERLESS_MARKERS], "a,b");
    let listed: Value = annotations[SERVERLESS_PROBES].as_str().unwrap().parse().unwrap();
    let probe = json!({"tcpSocket": {"port": "admin"}});
    assert_eq!(
        listed[1],
        json!({"name": "up", "containerName": "proxy", "probe": probe, "podConditionType": "Up"})
    );
    assert!(listed[2].is_null());
}
