use serde_json::json;

use super::*;
use crate::testing::{admit, converted, defaulted, patched, paths, refused, round_trip, with_spec};

type Budget = PodUnavailableBudget;

fn budget(version: &str, spec: &str) -> Value {
    let base = json!({
        "apiVersion": format!("policy.kruise.io/{version}"),
        "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1},
    });
    with_spec(&base, spec)
}

fn annotated(object: &Value, annotations: &str) -> Value {
    patched(object, &format!("metadata: {{annotations: {{{annotations}}}}}"))
}

fn gates(flags: &str) -> Gates {
    Gates::parse(&[flags.to_owned()]).unwrap()
}

#[test]
fn bad_input_is_refused_at_its_path() {
    for (spec, path) in [
        ("", ""),
        ("selector: null", "spec.selector"),
        ("selector: {matchLabels: null}", "spec.selector"),
        ("targetRef: {apiVersion: v1, kind: A, name: a}", "spec.targetRef"),
        ("selector: null, targetRef: {apiVersion: apps/v1, kind: A}", "spec.targetRef.name"),
        ("selector: null, targetRef: {apiVersion: a/b/c, kind: A, name: a}", "spec.targetRef.apiVersion"),
        ("maxUnavailable: null", "spec.maxUnavailable"),
        ("maxUnavailable: -1", "spec.maxUnavailable"),
        ("maxUnavailable: 101%", "spec.maxUnavailable"),
        ("maxUnavailable: null, minAvailable: half", "spec.minAvailable"),
        ("minAvailable: 1", "spec.minAvailable"),
        ("protectOperations: [EVICT, DRAIN]", "spec.protectOperations"),
        ("protectTotalReplicas: 0", "spec.protectTotalReplicas"),
        ("ignoredPodSelector: {}", "spec.ignoredPodSelector"),
    ] {
        assert_eq!(refused::<Budget>(&budget(BETA, spec), None), path, "{spec}");
    }
}

#[test]
fn a_count_annotation_must_parse_and_agree_with_its_field() {
    let path = "metadata.annotations[pub.kruise.io/protect-total-replicas]";
    let with = |object, text| annotated(&object, &format!("pub.kruise.io/protect-total-replicas: '{text}'"));
    assert_eq!(refused::<Budget>(&with(budget(ALPHA, ""), "five"), None), path);
    assert_eq!(refused::<Budget>(&with(budget(BETA, "protectTotalReplicas: 4"), "5"), None), path);
}

#[test]
fn the_limit_may_change_but_not_the_pods() {
    let old = budget(ALPHA, "");
    assert_eq!(refused::<Budget>(&budget(ALPHA, "maxUnavailable: null, minAvailable: 50%"), Some(&old)), "");
    assert_eq!(
        refused::<Budget>(&budget(ALPHA, "selector: {matchLabels: {a: b}}"), Some(&old)),
        "spec.selector"
    );
}

#[test]
fn a_budget_is_refused_with_both_gates_off() {
    assert_eq!(paths(&admit::<Budget>(&budget(ALPHA, ""), None, &gates("PodWebhook=false"))), "spec");
}

#[test]
fn percentages_round_up_in_both_limits() {
    assert_eq!(Limit::MaxUnavailable(Amount::percent(25)).desired(10), 7);
    assert_eq!(Limit::MinAvailable(Amount::percent(25)).desired(10), 3);
    assert_eq!(Limit::MaxUnavailable(Amount::Count(3)).desired(2), 0);
    assert_eq!(Limit::MinAvailable(Amount::Count(3)).desired(2), 3);
}

#[test]
fn an_update_implies_a_resize_unless_the_gate_tells_them_apart() {
    let spec = Budget::resolve(&budget(ALPHA, "")).unwrap();
    let guards = |operation, flags| spec.guards(operation, &gates(flags));
    assert!(guards(Operation::Evict, "") && guards(Operation::Update, "") && guards(Operation::Resize, ""));
    let off = "PodUnavailableBudgetUpdateGate=false";
    assert!(
        guards(Operation::Evict, off) && !guards(Operation::Update, off) && !guards(Operation::Resize, off)
    );
    assert!(!guards(Operation::Resize, "InPlacePodVerticalScaling=true"));
}

#[test]
fn every_field_survives_being_stored_as_v1alpha1() {
    let spec = "protectOperations: [EVICT, RESIZE], protectTotalReplicas: 5, ignoredPodSelector: {matchLabels: {a: b}}";
    let beta = defaulted::<Budget>(budget(BETA, spec), None);
    let alpha = converted::<Budget>(&beta, ALPHA);
    let annotations = json!({
        "kruise.io/pub-protect-operations": "EVICT,RESIZE",
        "pub.kruise.io/protect-total-replicas": "5",
        "refit.dev/ignored-pod-selector": r#"{"matchLabels":{"a":"b"}}"#,
    });
    assert_eq!(
        (&alpha["metadata"]["annotations"], &alpha["spec"]),
        (&annotations, &budget(ALPHA, "")["spec"])
    );
    assert_eq!(Budget::resolve(&alpha), Budget::resolve(&beta));
    for object in [beta, alpha, budget(BETA, spec)] {
        assert_eq!(round_trip::<Budget>(&object), object);
    }
}

#[test]
fn editing_either_spelling_in_v1beta1_moves_the_other() {
    let alpha = annotated(&budget(ALPHA, ""), "kruise.io/pub-protect-operations: 'EVICT, UPDATE,'");
    let old = converted::<Budget>(&alpha, BETA);
    assert_eq!(old["spec"]["protectOperations"], json!(["EVICT", "UPDATE"]));
    let stored = |edited: Value| {
        assert_eq!(refused::<Budget>(&edited, Some(&old)), "");
        Budget::resolve(&converted::<Budget>(&defaulted::<Budget>(edited, Some(&old)), ALPHA))
            .unwrap()
            .operations
    };
    assert_eq!(stored(with_spec(&old, "protectOperations: [DELETE]")), [Operation::Delete]);
    assert_eq!(stored(annotated(&old, "kruise.io/pub-protect-operations: RESIZE")), [Operation::Resize]);
    assert_eq!(stored(with_spec(&old, "protectOperations: null")).len(), 3);
}
