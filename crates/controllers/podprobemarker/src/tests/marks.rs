//! What results do to a pod.

use refit_runtime::{Cause, Failure, Intent};
use serde_json::{Value, json};

use super::fixture::{Fixture, marker};

const POLICIES: &str = "markerPolicy: [
    {state: Succeeded, labels: {role: main, up: '1'}, annotations: {cost: '10'}},
    {state: Failed, labels: {role: spare, down: '1'}}]";

fn marks(fixture: &Fixture) -> Value {
    let metadata = &fixture.pods[0]["metadata"];
    json!([metadata["labels"], metadata["annotations"]["cost"], fixture.condition("Up")["status"]])
}

fn marks_of(state: &str, status: &str) -> Value {
    match state {
        "Succeeded" => json!([{"app": "web", "role": "main", "up": "1"}, "10", status]),
        "Failed" => json!([{"app": "web", "role": "spare", "down": "1"}, null, status]),
        _ => json!([{"app": "web"}, null, status]),
    }
}

#[test]
fn each_change_of_state_is_one_write_that_leaves_only_that_states_marks() {
    let mut fixture = Fixture::with(&[POLICIES]);
    assert_eq!(fixture.settle(), 0, "there is no result yet");
    for (state, status) in
        [("Succeeded", "True"), ("Failed", "False"), ("Succeeded", "True"), ("Unknown", "False")]
    {
        assert_eq!(fixture.report(&[["health#up", state, ""]]), 1);
        assert_eq!(marks(&fixture), marks_of(state, status));
    }
}

#[test]
fn a_condition_follows_the_message_and_is_otherwise_left_alone() {
    let mut fixture = Fixture::with(&[""]);
    for (message, writes) in [("one", 1), ("one", 0), ("two", 1), ("", 1)] {
        assert_eq!(fixture.report(&[["health#up", "Failed", message]]), writes);
        assert_eq!(fixture.condition("Up")["message"].as_str().unwrap_or_default(), message);
    }
}

#[test]
fn marks_return_when_they_are_changed_by_hand_and_follow_an_edited_policy() {
    let mut fixture = Fixture::with(&[POLICIES]);
    fixture.report(&[["health#up", "Succeeded", ""]]);
    for pointer in ["/metadata/labels/role", "/metadata/annotations/cost", "/status/conditions"] {
        let part = fixture.pods[0].pointer_mut(pointer).unwrap();
        *part =
            if part.is_array() { json!([{"type": "Initialized", "status": "True"}]) } else { "other".into() };
        assert_eq!((fixture.settle(), marks(&fixture)), (1, marks_of("Succeeded", "True")), "{pointer}");
    }
    fixture.markers[0]["spec"]["probes"][0]["markerPolicy"][0]["annotations"]["weight"] = "5".into();
    fixture.settle();
    assert_eq!(fixture.pods[0]["metadata"]["annotations"]["weight"], "5");
}

#[test]
fn a_result_counts_only_for_a_probe_that_the_node_was_given_by_a_marker_in_force() {
    let mut fixture = Fixture::with(&[POLICIES]);
    assert_eq!(
        fixture.report(&[["up", "Failed", ""], ["other#up", "Failed", ""], ["health#", "Failed", ""]]),
        0
    );
    fixture.report(&[["health#up", "Succeeded", ""]]);
    fixture.markers[0]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert_eq!(fixture.report(&[["health#up", "Failed", ""]]), 0);
    assert_eq!(marks(&fixture), marks_of("Succeeded", "True"));
}

#[test]
fn a_refused_write_is_reported_once_on_the_marker() {
    let mut fixture = Fixture::with(&[POLICIES, "name: more, podConditionType: More"]);
    fixture.report(&[["health#up", "Succeeded", ""]]);
    fixture.pods[0]["metadata"]["labels"]["role"] = "other".into();
    let events =
        fixture.plan_node(&[Failure::on_pod(Intent::Maintain, "shop/web", Cause::Refused, "no")]).events;
    let reported: Vec<_> =
        events.iter().map(|it| (it.on.as_ref().unwrap().key.to_string(), it.cause.as_deref())).collect();
    assert_eq!(reported, [("shop/health".to_owned(), Some("no"))]);
}

#[test]
fn the_older_marker_has_a_shared_condition_and_the_newer_a_shared_key() {
    let mut fixture = Fixture::with(&[POLICIES]);
    fixture.markers.push(marker("later", &[POLICIES]));
    fixture.report(&[["later#up", "Failed", ""], ["health#up", "Succeeded", ""]]);
    assert_eq!(marks(&fixture), marks_of("Failed", "True"));
    assert_eq!([fixture.reason(0), fixture.reason(1)], ["Probing", "ConditionTypeTaken"]);
}

#[test]
fn on_a_virtual_node_the_providers_condition_picks_the_policy() {
    let mut fixture = Fixture { serves_virtual_nodes: false, ..Fixture::with(&[POLICIES]) };
    fixture.node["metadata"]["labels"]["type"] = "virtual-kubelet".into();
    assert_eq!(
        (fixture.settle(), &*fixture.reason(0), fixture.status(0).matched_pods),
        (0, "VirtualNode", 1)
    );
    fixture.serves_virtual_nodes = true;
    assert_eq!(fixture.reason(0), "WaitingForResults");
    for (status, state) in [("True", "Succeeded"), ("False", "Failed"), ("Unknown", "Unknown")] {
        fixture.pods[0]["status"]["conditions"] =
            json!([{"type": "Initialized", "status": "True"}, {"type": "Up", "status": status}]);
        fixture.settle();
        assert_eq!(marks(&fixture), marks_of(state, status));
    }
    assert!(fixture.stored.is_null() && fixture.reason(0) == "Probing");
}
