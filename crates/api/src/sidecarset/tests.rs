use serde_json::{Value, json};

use super::marks::{CUSTOM_VERSION, HASH, HASH_WITHOUT_IMAGE};
use super::*;
use crate::template;
use crate::testing::*;

fn logs(spec: &str) -> Value {
    let base = "{apiVersion: apps.kruise.io/v1beta1, metadata: {name: logs}, \
        spec: {selector: {matchLabels: {app: web}}, containers: [{name: log, image: 'log:1'}]}}";
    with_spec(&yaml(base), spec)
}

fn hashes(object: &Value) -> [&str; 2] {
    [HASH, HASH_WITHOUT_IMAGE].map(|key| object["metadata"]["annotations"][key].as_str().unwrap())
}

#[test]
fn hashes_and_revision_names_are_those_of_openkruise() {
    assert_eq!(
        hashes(&defaulted::<SidecarSet>(logs(""), None)),
        [
            "f4z74444x5c84fw5v789f59d7fwbdd47dwvbw4bv9vwx4fxv24x4b488v4d54wc4",
            "4424wfff8b57d47vb7684zc4bb5478vxwwdcz7dd2xdwbf4d4446424d4w29cwd5"
        ]
    );
    let stored = left_by_openkruise("sidecar-spread-and-budget", "SidecarSet").remove(0);
    assert_eq!(hashes(&defaulted::<SidecarSet>(stored.clone(), None)), hashes(&stored));
    let content = SidecarSet::resolve(&stored).unwrap().content;
    assert_eq!(template::revision_hash(&content.data.to_value(), 0), "5f94794bbb");
    let revision = left_by_openkruise("sidecar-spread-and-budget", "ControllerRevision").remove(1);
    assert_eq!(Content::of_revision(&revision), Some(content));
}

#[test]
fn a_stored_hash_is_kept_while_its_inputs_are_unchanged() {
    let old =
        patched(&logs(""), &format!("metadata: {{annotations: {{{HASH}: a, {HASH_WITHOUT_IMAGE}: b}}}}"));
    let after = |spec| defaulted::<SidecarSet>(logs(spec), Some(&old));
    assert_eq!(hashes(&after("volumes: [{name: v}], initContainers: [{name: i, image: i}]")), ["a", "b"]);
    assert!(matches!(hashes(&after("containers: [{name: log, image: 'log:2'}]")), [new, "b"] if new != "a"));
    assert_ne!(hashes(&after("initContainers: [{name: i, image: i, restartPolicy: Always}]"))[1], "b");
}

#[test]
fn faults_are_refused_with_their_path() {
    let hot = "upgradeStrategy: {upgradeType: HotUpgrade, hotUpgradeEmptyImage: e}";
    let slot_clash = format!("containers: [{{name: a, image: a, {hot}}}, {{name: a-2, image: a}}]");
    for (spec, path) in [
        ("initContainers: [{name: i, image: i, restartPolicy: Always}]", ""),
        ("selector: null", "spec.selector"),
        ("namespaceSelector: {}", "spec.namespaceSelector"),
        ("containers: []", "spec.containers"),
        ("containers: [{name: a}]", "spec.containers[0].image"),
        ("initContainers: [{name: log, image: i}]", "spec.initContainers[0].name"),
        (&slot_clash, "spec.containers[1].name"),
        ("containers: [{name: a, image: a, podInjectPolicy: Beside}]", "spec.containers[0].podInjectPolicy"),
        ("updateStrategy: {partition: 1, selector: {matchLabels: {a: b}}}", "spec.updateStrategy.partition"),
        ("updateStrategy: {maxUnavailable: -1}", "spec.updateStrategy.maxUnavailable"),
        ("injectionStrategy: {revision: {}}", "spec.injectionStrategy.revision"),
        (
            "patchPodMetadata: [{annotations: {a: '{'}, patchPolicy: MergePatchJson}]",
            "spec.patchPodMetadata[0].annotations[a]",
        ),
    ] {
        assert_eq!(refused::<SidecarSet>(&logs(spec), None), path, "{spec}");
    }
    let update = |spec: &str| refused::<SidecarSet>(&logs(spec), Some(&logs("")));
    assert_eq!(update("containers: [{name: other, image: a}]"), "spec.containers[0].name");
    assert_eq!(
        update(&format!("containers: [{{name: log, image: a, {hot}}}]")),
        "spec.containers[0].upgradeStrategy.upgradeType"
    );
}

#[test]
fn settings_that_defeat_themselves_get_a_warning() {
    for spec in [
        "updateStrategy: {maxUnavailable: 0}",
        "containers: [{name: a, image: a, upgradeStrategy: {upgradeType: HotUpgrade}}]",
        "injectionStrategy: {revision: {customVersion: v1}}",
    ] {
        let findings = admit::<SidecarSet>(&logs(spec), None, &Gates::default());
        assert_eq!((findings.errors.len(), findings.warnings.len()), (0, 1), "{spec}");
    }
}

#[test]
fn the_namespace_and_the_custom_version_move_between_versions() {
    let version =
        format!("{{apiVersion: apps.kruise.io/v1alpha1, metadata: {{labels: {{{CUSTOM_VERSION}: v1}}}}}}");
    let alpha = patched(&logs("namespace: mesh"), &version);
    let beta = converted::<SidecarSet>(&alpha, BETA);
    assert_eq!(beta["spec"]["namespaceSelector"], json!({"matchLabels": {NAMESPACE_NAME: "mesh"}}));
    assert_eq!(beta["spec"]["customVersion"], "v1");
    assert_eq!(SidecarSet::resolve(&beta), SidecarSet::resolve(&alpha));
    assert_eq!(round_trip::<SidecarSet>(&alpha), alpha);
}
