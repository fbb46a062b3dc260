use serde_json::{Value, json};

use super::*;
use crate::testing::*;

const SECRET: &str = "hunter2";

fn distribution(spec: &str) -> Value {
    let resource = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": SECRET},
    });
    let object = json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "ResourceDistribution", "metadata": {"name": "login"},
        "spec": {"resource": resource, "targets": {"includedNamespaces": {"list": [{"name": "shop"}]}}},
    });
    with_spec(&object, spec)
}

fn resolved(spec: &str) -> ResourceDistribution {
    ResourceDistribution::resolve(&distribution(spec)).unwrap()
}

#[test]
fn a_fault_is_refused_at_its_path_and_quotes_no_value() {
    for (spec, path) in [
        ("", ""),
        ("resource: {kind: Pod}", "spec.resource.kind"),
        ("resource: {apiVersion: v2}", "spec.resource.apiVersion"),
        ("resource: {metadata: null}", "spec.resource.metadata.name"),
        ("resource: {datta: {a: hunter2}}", "spec.resource.datta"),
        ("resource: {data: {a: hunter2}}", "spec.resource.data[a]"),
        ("resource: {data: hunter2}", "spec.resource.data"),
        ("resource: {stringData: {a: [hunter2]}}", "spec.resource.stringData[a]"),
        ("resource: {immutable: hunter2}", "spec.resource.immutable"),
        ("resource: {type: kubernetes.io/service-account-token}", "spec.resource.type"),
        ("resource: {kind: ConfigMap}", "spec.resource.stringData"),
        (
            "targets: {excludedNamespaces: {list: [{name: shop}]}}",
            "spec.targets.includedNamespaces.list[0].name",
        ),
        (
            "targets: {excludedNamespaces: {list: [{name: A/b}]}}",
            "spec.targets.excludedNamespaces.list[0].name",
        ),
        (
            "targets: {namespaceLabelSelector: {matchExpressions: [{key: a, operator: Is}]}}",
            "spec.targets.namespaceLabelSelector.matchExpressions[0].operator",
        ),
    ] {
        let findings = admit::<ResourceDistribution>(&distribution(spec), None, &Gates::default());
        assert_eq!(paths(&findings), path, "{spec}");
        assert!(!format!("{findings:?}").contains(SECRET), "{findings:?}");
    }
    assert_eq!(format!("{:?}", resolved("").source), "Secret login");
}

#[test]
fn an_edit_that_the_copies_cannot_follow_is_refused() {
    for (old, new, path) in [
        ("", "resource: {stringData: {password: other}, immutable: true}", ""),
        ("", "resource: {type: Opaque}", ""),
        ("", "resource: {type: example.com/other}", "spec.resource.type"),
        ("", "resource: {metadata: {name: other}}", "spec.resource.metadata.name"),
        ("", "resource: {kind: ConfigMap, stringData: null}", "spec.resource.kind"),
        ("resource: {immutable: true}", "resource: {immutable: true, metadata: {labels: {a: b}}}", ""),
        ("resource: {immutable: true}", "resource: {immutable: true, stringData: {a: b}}", "spec.resource"),
        ("resource: {immutable: true}", "", "spec.resource"),
    ] {
        assert_eq!(
            refused::<ResourceDistribution>(&distribution(new), Some(&distribution(old))),
            path,
            "{new}"
        );
    }
}

#[test]
fn every_spelling_of_a_secret_has_the_content_that_the_api_server_returns() {
    let stored = json!({"data": {"password": "aHVudGVyMg=="}, "type": "Opaque"});
    let stored = Payload::read(SourceKind::Secret, &stored, &mut Findings::default());
    for spec in [
        "",
        "resource: {data: {password: b3RoZXI=}, immutable: false}",
        r#"resource: {stringData: null, data: {password: "aHVudGVy\r\nMh==\n"}, type: ""}"#,
    ] {
        assert!(resolved(spec).source.content == stored, "{spec}");
    }
}

#[test]
fn the_hash_is_of_the_resource_as_the_api_server_sends_it() {
    // printf '%s' '{"apiVersion":"v1","data":{"a":"\u003c"},"kind":"ConfigMap","metadata":{"name":"login"}}' | sha256sum
    let source = resolved("resource: {kind: ConfigMap, stringData: null, data: {a: '<'}}").source;
    assert_eq!(source.hash, "ad656c8f531f6435537057db0f7c34fd5f199dfab7e7b6e5e2e38cd3bc17aefa");
}

#[test]
fn exclusions_and_the_system_namespaces_always_win() {
    let targets = |spec: &str| {
        let targets = resolved(&format!("targets: {{{spec}}}")).targets;
        let names = ["shop", "labelled", "other", "kube-system", "kube-public"].into_iter();
        let names = names.filter(|name| targets.contains(name, |_| *name != "other" && *name != "shop"));
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(targets("namespaceLabelSelector: {}"), "shop");
    assert_eq!(targets("namespaceLabelSelector: {matchLabels: {a: b}}"), "shop labelled");
    assert_eq!(targets("allNamespaces: true, excludedNamespaces: {list: [{name: other}]}"), "shop labelled");
    assert_eq!(targets("includedNamespaces: {list: [{name: kube-system}]}"), "");
}

#[test]
fn v1beta1_renames_two_fields() {
    let alpha = distribution("targets: {namespaceLabelSelector: {matchLabels: {a: b}}}");
    let alpha = patched(&alpha, "status: {conditions: [{type: ConflictOccurred, failedNamespace: [shop]}]}");
    let beta = converted::<ResourceDistribution>(&alpha, BETA);
    assert_eq!(beta["spec"]["targets"]["namespaceSelector"], json!({"matchLabels": {"a": "b"}}));
    assert_eq!(beta["status"]["conditions"][0]["failedNamespaces"], json!(["shop"]));
    assert_eq!(converted::<ResourceDistribution>(&beta, ALPHA), alpha);
    assert_eq!(ResourceDistribution::resolve(&beta), ResourceDistribution::resolve(&alpha));
}
