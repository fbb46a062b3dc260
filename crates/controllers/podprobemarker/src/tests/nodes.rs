//! Which probes a node is given.

use serde_json::json;

use super::fixture::{Fixture, marker, pod, view, yaml};
use crate::snapshot::Marker;
use crate::snapshot::node_probes::NodeProbes;

#[test]
fn a_node_gets_its_object_once_it_is_ready_and_not_virtual() {
    for (node, gets_one) in [
        ("{}", true),
        ("{status: {conditions: []}}", false),
        ("{metadata: {labels: {type: virtual-kubelet}}}", false),
    ] {
        let mut fixture = Fixture { markers: Vec::new(), ..Fixture::with(&[]) };
        json_patch::merge(&mut fixture.node, &yaml(node));
        fixture.settle();
        assert_eq!(fixture.stored["spec"] == json!({}), gets_one, "{node}");
    }
}

#[test]
fn an_entry_has_the_pods_identity_and_the_numbers_of_named_ports() {
    let mut fixture = Fixture::with(&["containerName: proxy, probe: {exec: null, httpGet: {port: admin}}"]);
    fixture.settle();
    let probe = json!({"httpGet": {"port": 81, "path": "/", "scheme": "HTTP"}});
    let probes = json!([{"name": "health#up", "containerName": "proxy", "probe": probe}]);
    let entry =
        json!({"name": "web", "namespace": "shop", "uid": "web", "IP": "192.0.2.1", "probes": probes});
    assert_eq!(fixture.stored["spec"]["podProbes"], json!([entry]));

    fixture.pods[0]["status"]["podIP"] = "192.0.2.2".into();
    fixture.settle();
    assert_eq!(fixture.stored["spec"]["podProbes"][0]["IP"], "192.0.2.2");
}

#[test]
fn a_pod_loses_its_entry_as_soon_as_it_is_not_matched() {
    for change in [
        "{metadata: {labels: {app: db}}}",
        "{metadata: {namespace: other}}",
        "{metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}}",
        "{status: {phase: Succeeded}}",
        "{status: {conditions: []}}",
    ] {
        let mut fixture = Fixture::with(&[""]);
        fixture.settle();
        assert_eq!(fixture.on_node(), ["web:health#up"]);
        json_patch::merge(&mut fixture.pods[0], &yaml(change));
        fixture.settle();
        assert_eq!(
            (fixture.stored["spec"].clone(), fixture.status(0).matched_pods),
            (json!({}), 0),
            "{change}"
        );
    }
}

#[test]
fn an_inherited_spec_loses_its_hosts_and_its_orphans_and_the_results_stay_in_force() {
    let mut fixture = Fixture::with(&["probe: {exec: null, tcpSocket: {port: 80, host: other}}"]);
    fixture.stored = yaml(
        "metadata: {name: n}
spec: {podProbes: [{name: web, namespace: shop, uid: web, IP: '', probes: [
  {name: 'gone#up', containerName: app, probe: {exec: {command: [a]}}},
  {name: 'health#up', containerName: app, probe: {tcpSocket: {port: 80, host: other}}}]}]}
status: {podProbeStatuses: [{uid: web, probeStates: [{name: 'health#up', state: Succeeded}]}]}",
    );
    fixture.settle();
    assert_eq!(fixture.on_node(), ["web:health#up"]);
    assert_eq!(
        fixture.stored["spec"]["podProbes"][0]["probes"][0]["probe"],
        json!({"tcpSocket": {"port": 80}})
    );
    assert_eq!((&fixture.condition("Up")["status"], &*fixture.reason(0)), (&json!("True"), "PartlyIgnored"));
}

#[test]
fn deleting_a_marker_removes_no_probe_of_a_marker_with_a_similar_name() {
    let mut fixture = Fixture::with(&[]);
    fixture.markers = vec![marker("way", &[""]), marker("gateway", &[""]), marker("gateway", &[""])];
    fixture.markers[2]["metadata"]["namespace"] = "other".into();
    fixture.settle();
    fixture.markers[0]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    fixture.settle();
    assert_eq!(fixture.on_node(), ["web:gateway#up"]);
    let stored = view::<NodeProbes>(&fixture.stored);
    let held: Vec<_> = fixture.markers.iter().map(|it| stored.holds(&view::<Marker>(it).meta)).collect();
    assert_eq!(held, [false, true, false]);
}

#[test]
fn a_new_marker_displaces_no_probe_of_a_full_pod() {
    let probes: Vec<_> = (0..32).map(|at| format!("name: p{at}, podConditionType: C{at}")).collect();
    let mut fixture = Fixture::with(&probes.iter().map(String::as_str).collect::<Vec<_>>());
    fixture.markers.push(marker("a-newer", &[""]));
    fixture.markers[1]["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
    fixture.settle();
    assert_eq!((fixture.on_node().len(), &*fixture.reason(1)), (32, "PodLimitExceeded"));
}

#[test]
fn a_namespace_that_overfills_a_node_takes_no_room_from_another() {
    let mut fixture = Fixture::with(&[&format!("probe: {{exec: {{command: [{}]}}}}", "a".repeat(30_000))]);
    fixture.pods = (0..40).map(|at| pod(&format!("large-{at}"))).chain([pod("small")]).collect();
    fixture.markers.push(marker("modest", &[""]));
    for object in [&mut fixture.pods[40], &mut fixture.markers[1]] {
        object["metadata"]["namespace"] = "other".into();
        object["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
    }
    fixture.settle();
    let on_node = fixture.on_node();
    assert!(on_node.len() > 25 && on_node.contains(&"small:modest#up".into()), "{on_node:?}");
    assert!(fixture.stored.to_string().len() < 1 << 20);
    assert_eq!([fixture.reason(0), fixture.reason(1)], ["NodeLimitExceeded", "WaitingForResults"]);
    assert_eq!(fixture.status(0).observed_generation, 1);
}
