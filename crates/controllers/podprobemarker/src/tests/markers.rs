//! A marker's finalizer and status.

use refit_api::Time;
use refit_api::podprobe::FINALIZER;
use refit_runtime::{Plan, Verb};
use serde_json::{Value, json};

use super::fixture::{Fixture, marker, status_of, view};
use crate::plan::marker::{release, turned_off};
use crate::snapshot::Marker;

fn finalizers_after(mut plan: Plan) -> Value {
    let Verb::Patch { patch, .. } = plan.actions.remove(0).writes.remove(0).verb else { panic!("no patch") };
    assert!(plan.status.is_none());
    patch["metadata"]["finalizers"].clone()
}

#[test]
fn the_finalizer_comes_before_any_status_and_goes_after_the_last_probe() {
    let mut fixture = Fixture::with(&[""]);
    fixture.markers[0]["metadata"]["finalizers"] = json!(["example.com/keep"]);
    let both = finalizers_after(fixture.plan_marker(0));
    assert_eq!(both, json!(["example.com/keep", FINALIZER]));

    fixture.markers[0]["metadata"]["finalizers"] = both;
    fixture.markers[0]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    let deleted = view::<Marker>(&fixture.markers[0]);
    assert_eq!(release(&deleted, true), Plan::default());
    for plan in [release(&deleted, false), turned_off(&deleted, Time::default())] {
        assert_eq!(finalizers_after(plan), json!(["example.com/keep"]));
    }
}

#[test]
fn a_generation_is_observed_once_the_nodes_have_exactly_its_probes() {
    let mut fixture = Fixture::with(&["", "name: more, podConditionType: More"]);
    assert_eq!((fixture.status(0).observed_generation, &*fixture.reason(0)), (0, "Distributing"));
    fixture.settle();
    assert_eq!((fixture.status(0).observed_generation, &*fixture.reason(0)), (1, "WaitingForResults"));
    fixture.markers[0] = marker("health", &[""]);
    assert_eq!(fixture.status(0).observed_generation, 0, "the removed probe is still on the node");
    fixture.report(&[["health#up", "Failed", ""]]);
    let status = fixture.status(0);
    assert_eq!(
        (status.observed_generation, status.matched_pods, &*status.conditions[0].status),
        (1, 1, "True")
    );
}

#[test]
fn a_probe_that_fits_no_container_or_port_is_left_out_and_reported() {
    for (probe, has_host_network, reason) in [
        ("containerName: setup", false, "ContainerNotFound"),
        ("probe: {exec: null, tcpSocket: {port: admin}}", false, "PortNotFound"),
        ("probe: {exec: null, httpGet: {port: 81}}", true, "PortNotDeclared"),
        ("probe: {exec: null, httpGet: {port: 81}}", false, "WaitingForResults"),
        ("probe: {exec: null, httpGet: {port: 80}}", true, "WaitingForResults"),
    ] {
        let mut fixture = Fixture::with(&[probe]);
        fixture.pods[0]["spec"]["hostNetwork"] = has_host_network.into();
        fixture.settle();
        let warnings: Vec<_> = fixture.plan_marker(0).events.iter().map(|event| event.reason).collect();
        let is_left_out = reason != "WaitingForResults";
        assert_eq!((&*fixture.reason(0), fixture.on_node().is_empty()), (reason, is_left_out), "{probe}");
        assert_eq!(warnings, Vec::from_iter(is_left_out.then_some(reason)));
    }
}

#[test]
fn the_daemons_problem_reaches_the_marker_as_one_printable_line() {
    let mut fixture = Fixture::with(&[""]);
    fixture.report(&[["health#up", "Succeeded", ""]]);
    fixture.stored["status"]["podProbeStatuses"][0]["problems"] =
        json!([{"name": "health#up", "message": "no\nruntime"}]);
    assert_eq!(
        fixture.status(0).conditions[0].message,
        "Probe up cannot be run by the node's daemon (web): no runtime"
    );
    assert_eq!(fixture.plan_marker(0).events[0].cause.as_deref(), Some("no runtime"));
    assert_eq!(fixture.settle(), 0);
}

#[test]
fn an_invalid_spec_and_a_gate_that_is_off_stall_the_marker() {
    let fixture = Fixture::with(&[]);
    let off = status_of(turned_off(&view::<Marker>(&marker("health", &[""])), Time::default()));
    for (status, reason) in [(fixture.status(0), "InvalidSpec"), (off, "FeatureGateOff")] {
        assert_eq!((&*status.conditions[1].kind, &*status.conditions[1].reason), ("Stalled", reason));
    }
}
