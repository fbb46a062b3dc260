use serde_json::{Value, json};

use super::*;
use crate::testing::{converted, patched, refused, round_trip, with_spec, yaml};

fn state(spec: &str) -> Value {
    let base = yaml(
        "{apiVersion: apps.kruise.io/v1alpha1, metadata: {name: db}, spec: {
            targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db},
            requiredPersistentTopology: {nodeTopologyKeys: [zone]}}}",
    );
    with_spec(&base, spec)
}

fn preferring(weight: i64, keys: &str) -> String {
    format!("preferredPersistentTopology: [{{weight: {weight}, preference: {{nodeTopologyKeys: [{keys}]}}}}]")
}

#[test]
fn each_fault_is_refused_at_its_field() {
    const PREFERRED: &str = "spec.preferredPersistentTopology[0]";
    const KEYS: &str = "spec.requiredPersistentTopology.nodeTopologyKeys";
    let requiring = |keys: &str| format!("requiredPersistentTopology: {{nodeTopologyKeys: [{keys}]}}");
    for (spec, path) in [
        (preferring(100, "host"), ""),
        ("persistentPodAnnotations: [{key: Example.com/ip}]".into(), ""),
        ("targetRef: {apiVersion: apps}".into(), "spec.targetRef.apiVersion"),
        ("targetRef: {kind: ''}".into(), "spec.targetRef.kind"),
        ("targetRef: {name: null}".into(), "spec.targetRef.name"),
        ("requiredPersistentTopology: null".into(), "spec.requiredPersistentTopology"),
        (requiring(""), KEYS),
        (requiring(&"a,".repeat(33)), KEYS),
        (requiring("a, 'b c'"), &format!("{KEYS}[1]")),
        (preferring(0, "host"), &format!("{PREFERRED}.weight")),
        (preferring(101, "host"), &format!("{PREFERRED}.weight")),
        (preferring(1, "''"), &format!("{PREFERRED}.preference.nodeTopologyKeys[0]")),
        ("persistentPodAnnotations: [{key: a/b/c}]".into(), "spec.persistentPodAnnotations[0].key"),
        ("persistentPodStateRetentionPolicy: Never".into(), "spec.persistentPodStateRetentionPolicy"),
    ] {
        assert_eq!(refused::<PersistentPodState>(&state(&spec), None), path, "{spec}");
    }
}

#[test]
fn the_target_may_only_change_its_version_or_be_migrated() {
    let change = |target| refused::<PersistentPodState>(&state(target), Some(&state("")));
    assert_eq!(change("targetRef: {apiVersion: apps/v2}"), "");
    assert_eq!(change("targetRef: {apiVersion: apps.kruise.io/v1beta1}"), "");
    assert_eq!(change("targetRef: {apiVersion: x.io/v1}"), "spec.targetRef");
    assert_eq!(change("targetRef: {name: other}"), "spec.targetRef");
}

#[test]
fn an_inherited_weight_is_made_one_that_a_pod_can_have() {
    for (given, weights) in [(500, vec![100]), (0, vec![]), (-3, vec![])] {
        let old = state(&preferring(given, "host"));
        let preferred = PersistentPodState::resolve(&old).unwrap().preferred;
        assert_eq!(preferred.iter().map(|it| it.weight).collect::<Vec<_>>(), weights);
        assert_eq!(
            refused::<PersistentPodState>(&patched(&old, "metadata: {labels: {a: b}}"), Some(&old)),
            ""
        );
    }
}

#[test]
fn v1beta1_has_the_same_model_under_other_names() {
    let alpha = state(&preferring(5, "host"));
    let beta = converted::<PersistentPodState>(&alpha, BETA);
    assert_eq!(beta["spec"]["requiredPersistentTopology"], json!({"keys": ["zone"]}));
    assert_eq!(beta["spec"]["preferredPersistentTopology"][0]["preference"], json!({"keys": ["host"]}));
    assert_eq!(PersistentPodState::resolve(&beta), PersistentPodState::resolve(&alpha));
    assert_eq!(round_trip::<PersistentPodState>(&alpha), alpha);
    let faulty = with_spec(&beta, "requiredPersistentTopology: {keys: ['-']}");
    assert_eq!(refused::<PersistentPodState>(&faulty, None), "spec.requiredPersistentTopology.keys[0]");
}

#[test]
fn annotated_keys_are_trimmed_and_checked() {
    let annotations =
        json!({REQUIRED_TOPOLOGY: " zone , rack,", PREFERRED_TOPOLOGY: "host", POD_ANNOTATIONS: "ip"});
    let keys = AnnotatedKeys::read(|key| annotations[key].as_str()).unwrap();
    let mut generated = state("");
    json_patch::merge(&mut generated["spec"], &keys.spec_patch());
    let spec = PersistentPodState::resolve(&generated).unwrap();
    assert_eq!(spec.required, ["zone", "rack"]);
    assert_eq!(spec.preferred, [PreferredTopology { weight: 100, keys: vec!["host".into()] }]);
    assert_eq!(spec.annotation_keys, ["ip"]);

    for (annotations, at_fault) in [
        (json!({POD_ANNOTATIONS: "ip"}), REQUIRED_TOPOLOGY),
        (json!({PREFERRED_TOPOLOGY: "zone host"}), PREFERRED_TOPOLOGY),
        (json!({REQUIRED_TOPOLOGY: "zone", POD_ANNOTATIONS: "a,".repeat(33)}), POD_ANNOTATIONS),
    ] {
        assert_eq!(AnnotatedKeys::read(|key| annotations[key].as_str()).unwrap_err().path, at_fault);
    }
}
