use serde_json::{Value, json};

use super::*;
use crate::testing::{admit, defaulted, patched, refused, with_spec, yaml};
use crate::{Gates, Kind};

/// A marker with one probe, into which `fields` are merged.
fn marker(fields: &str) -> Value {
    let base = yaml("{name: up, containerName: app, podConditionType: Up, probe: {exec: {command: [a]}}}");
    let probe = patched(&base, &format!("{{{fields}}}"));
    json!({"spec": {"selector": {"matchLabels": {"app": "web"}}, "probes": [probe]}})
}

#[test]
fn each_fault_of_a_probe_is_refused_at_its_field() {
    let http = |fields: &str| format!("probe: {{exec: null, httpGet: {{port: 80, {fields}}}}}");
    let policy = |fields: &str| format!("markerPolicy: [{{state: Failed, {fields}}}]");
    for (fields, paths) in [
        ("name: Ready".into(), ""),
        ("name: 'a#b'".into(), ".name"),
        ("containerName: ''".into(), ".containerName"),
        ("podConditionType: 'a b'".into(), ".podConditionType"),
        ("podConditionType: Ready".into(), ".podConditionType"),
        ("podConditionType: InPlaceUpdateReady".into(), ".podConditionType"),
        ("probe: {exec: {command: []}}".into(), ".probe.exec.command"),
        ("probe: {tcpSocket: {port: 80}}".into(), ".probe"),
        ("probe: {exec: null, grpc: {port: 80}}".into(), ".probe.grpc .probe"),
        ("probe: {periodSeconds: -1}".into(), ".probe.periodSeconds"),
        ("probe: {exec: null, tcpSocket: {port: 65536}}".into(), ".probe.tcpSocket.port"),
        ("probe: {exec: null, tcpSocket: {port: '80'}}".into(), ".probe.tcpSocket.port"),
        ("probe: {exec: null, tcpSocket: {port: web, host: other}}".into(), ".probe.tcpSocket.host"),
        (http("path: '/a%20b?to=http://c/%'"), ""),
        (http("host: other"), ".probe.httpGet.host"),
        (http("path: 'http://other/'"), ".probe.httpGet.path"),
        (http("path: /%zz"), ".probe.httpGet.path"),
        (http("scheme: FTP"), ".probe.httpGet.scheme"),
        (http("httpHeaders: [{name: 'a b', value: c}]"), ".probe.httpGet.httpHeaders[0].name"),
        (http(r#"httpHeaders: [{name: a, value: "b\nc: d"}]"#), ".probe.httpGet.httpHeaders[0].value"),
        (policy("annotations: {controller.kubernetes.io/pod-deletion-cost: '-10', app: db}"), ""),
        (policy("labels: {}"), ".markerPolicy[0]"),
        (policy("labels: {role: 'a b'}"), ".markerPolicy[0].labels"),
        (policy("labels: {app: db}"), ".markerPolicy[0].labels"),
        (policy("labels: {controller-revision-hash: a}"), ".markerPolicy[0].labels"),
        (policy("labels: {lifecycle.apps.kruise.io/state: Normal}"), ".markerPolicy[0].labels"),
        (policy("annotations: {apps.kruise.io/inplace-update-state: a}"), ".markerPolicy[0].annotations"),
        (policy("annotations: {refit.dev/anything: a}"), ".markerPolicy[0].annotations"),
        (policy("labels: {a: b}}, {state: Failed, labels: {c: d}"), ".markerPolicy[1].state"),
        ("markerPolicy: [{state: Unknown, labels: {a: b}}]".into(), ".markerPolicy[0].state"),
    ] {
        let found = refused::<PodProbeMarker>(&marker(&fields), None);
        assert_eq!(found.replace("spec.probes[0]", ""), paths, "{fields}");
    }
    assert_eq!(refused::<PodProbeMarker>(&marker("podConditionType: null"), None), "spec.probes[0]");
}

#[test]
fn a_marker_needs_a_lasting_selector_and_a_bounded_list_of_distinct_probes() {
    let (valid, refused) = (marker(""), refused::<PodProbeMarker>);
    assert_eq!(refused(&with_spec(&valid, "selector: {matchLabels: null}"), None), "spec.selector");
    assert_eq!(refused(&with_spec(&valid, "selector: {matchLabels: {a: b}}"), Some(&valid)), "spec.selector");
    let with_probes = |names: Vec<usize>| {
        let probe = |at| marker(&format!("name: p{at}, podConditionType: C{at}"))["spec"]["probes"][0].take();
        let mut object = valid.clone();
        object["spec"]["probes"] = names.into_iter().map(probe).collect();
        refused(&object, None)
    };
    assert_eq!(with_probes(vec![]), "spec.probes");
    assert_eq!(with_probes(vec![0, 0]), "spec.probes[1].name spec.probes[1].podConditionType");
    assert_eq!(with_probes((0..MAX_PROBES).collect()), "");
    assert_eq!(with_probes((0..=MAX_PROBES).collect()), "spec.probes");
    let long = format!("probe: {{exec: {{command: [{}]}}}}", "a".repeat(MAX_PROBE_BYTES));
    assert_eq!(refused(&marker(&long), None), "spec.probes");
}

#[test]
fn a_request_defaults_to_http_and_the_root_and_every_number_to_one() {
    let given = marker("probe: {exec: null, httpGet: {port: 80}, periodSeconds: 0}");
    let stored = defaulted::<PodProbeMarker>(given.clone(), None);
    let request = json!({"port": 80, "path": "/", "scheme": "HTTP"});
    assert_eq!(stored["spec"]["probes"][0]["probe"]["httpGet"], request);
    assert_eq!(defaulted::<PodProbeMarker>(given.clone(), Some(&given)), given);
    let probe = PodProbeMarker::resolve(&given).unwrap().probes.remove(0).probe;
    assert_eq!(json!(probe.http_get), request);
    assert_eq!([probe.period().as_secs(), probe.timeout().as_secs()], [1, 1]);
    assert_eq!([probe.initial_delay_seconds(), probe.threshold(true), probe.threshold(false)], [1, 1, 1]);
}

#[test]
fn an_inherited_marker_runs_without_its_host_and_its_forbidden_keys() {
    let stored = marker(
        "podConditionType: Ready, probe: {exec: null, tcpSocket: {port: 80, host: other}}, \
         markerPolicy: [{state: Succeeded, labels: {app: db, role: main}}]",
    );
    let PodProbeMarker { probes, ignored, .. } = PodProbeMarker::resolve(&stored).unwrap();
    assert_eq!(json!(probes[0].probe), json!({"tcpSocket": {"port": 80}}));
    assert_eq!(
        (&probes[0].condition_type, json!(probes[0].on_success.labels)),
        (&None, json!({"role": "main"}))
    );
    assert_eq!(ignored.len(), 3, "{ignored:?}");
    assert_eq!(refused::<PodProbeMarker>(&stored, Some(&stored)), "");
}

#[test]
fn a_workload_that_asks_for_enhanced_liveness_is_told_once_that_the_kubelet_keeps_the_probe() {
    let annotation = format!("template: {{metadata: {{annotations: {{{ENHANCED_LIVENESS}: 'true'}}}}}}");
    let set = crate::testing::workload("v1alpha1", &annotation);
    let warnings = |old| admit::<crate::cloneset::CloneSet>(&set, old, &Gates::default()).warnings;
    assert!(warnings(None)[0].ends_with("has no effect: liveness probes stay with the kubelet"));
    assert!(warnings(Some(&set)).is_empty());
}
