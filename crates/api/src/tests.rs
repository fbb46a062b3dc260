//! Promises that hold for every kind.

mod type_names;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::cloneset::CloneSet;
use crate::conversion::{ALPHA, BETA};
use crate::daemonset::DaemonSet;
use crate::statefulset::StatefulSet;
use crate::testing::*;
use crate::{Gate, Gates, Kind, Template, definitions, template};

fn assert_structural_and_described(schema: &Value, path: &str) {
    let is_raw_list = schema["type"].is_null() && schema["x-kubernetes-preserve-unknown-fields"] == true;
    assert!(
        is_raw_list || schema["type"].is_string() != (schema["x-kubernetes-int-or-string"] == true),
        "{path} needs one type"
    );
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_standard = ["apiVersion", "kind", "metadata"].contains(&name.as_str());
        assert!(is_standard || field["description"].is_string(), "{path}.{name} needs a description");
        assert_structural_and_described(field, &format!("{path}.{name}"));
    }
    for child in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
        assert_structural_and_described(child, &format!("{path}[]"));
    }
}

#[test]
fn every_field_of_every_definition_has_one_type_and_a_description() {
    for definition in definitions() {
        assert_eq!(definition.spec.versions.iter().filter(|version| version.storage).count(), 1);
        for version in definition.spec.versions {
            let schema = serde_json::to_value(version.schema).unwrap();
            assert_structural_and_described(&schema["openAPIV3Schema"], &definition.spec.names.kind);
        }
    }
}

fn check_common_rules<K: Kind>() {
    for version in K::VERSIONS {
        for (spec, path) in [
            ("", ""),
            ("selector: null", "spec.selector"),
            ("selector: {matchLabels: {app: db}}", "spec.template.metadata.labels"),
            ("template: {spec: {containers: []}}", "spec.template.spec.containers"),
            ("template: {spec: {restartPolicy: Never}}", "spec.template.spec.restartPolicy"),
            ("template: {spec: {activeDeadlineSeconds: 5}}", "spec.template.spec.activeDeadlineSeconds"),
            ("minReadySeconds: -1", "spec.minReadySeconds"),
            ("minReadySeconds: 99999999999", "spec.minReadySeconds"),
            ("minReadySeconds: soon", "spec.minReadySeconds"),
            ("revisionHistoryLimit: -1", "spec.revisionHistoryLimit"),
            ("updateStrategy: {type: Fast}", "spec.updateStrategy.type"),
            (
                "lifecycle: {preDelete: {finalizersHandler: ['a b']}}",
                "spec.lifecycle.preDelete.finalizersHandler[0]",
            ),
        ] {
            assert_eq!(refused::<K>(&workload(version, spec), None), path, "{} {version} {spec}", K::KIND);
        }
        let old = workload(version, "");
        let moved =
            with_spec(&old, "selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}");
        assert_eq!(refused::<K>(&moved, Some(&old)), "spec.selector");

        let faulty = workload(version, "minReadySeconds: -1, updateStrategy: {type: Fast}");
        assert_eq!(refused::<K>(&patched(&faulty, "metadata: {labels: {a: b}}"), Some(&faulty)), "");
        assert_eq!(
            refused::<K>(&with_spec(&faulty, "revisionHistoryLimit: -1"), Some(&faulty)),
            "spec.revisionHistoryLimit"
        );
    }
    assert!(K::resolve(&workload(K::STORED_VERSION, "minReadySeconds: -1")).is_ok());
    assert!(K::resolve(&workload(K::STORED_VERSION, "selector: {matchLabels: null}")).is_err());
    assert_eq!(K::convert(workload(ALPHA, ""), "v2").unwrap_err().path, "apiVersion");
}

#[test]
fn every_workload_refuses_the_common_faults_but_only_when_they_are_new() {
    check_common_rules::<CloneSet>();
    check_common_rules::<StatefulSet>();
    check_common_rules::<DaemonSet>();
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, field)| pointers(field, format!("{at}/{}", key.replace('/', "~1")), all)),
        Value::Array(list) => {
            list.iter().enumerate().for_each(|(i, item)| pointers(item, format!("{at}/{i}"), all))
        }
        _ => {}
    }
    all.push(at);
}

/// A real object with one field, at any depth, replaced by a value of any type.
fn damaged(file: &str, kind: &str) -> impl Strategy<Value = (Value, Value)> + use<> {
    let object = left_by_openkruise(file, kind).remove(0);
    let mut all = Vec::new();
    pointers(&object, String::new(), &mut all);
    all.retain(|pointer| pointer != "/apiVersion");
    let odd = vec![
        json!(null),
        json!(-1),
        json!(1e300),
        json!(u64::MAX),
        json!(""),
        json!("é%"),
        json!([[]]),
        json!({}),
        json!(true),
    ];
    let versions = prop::sample::select(vec![ALPHA, BETA]);
    (prop::sample::select(all), prop::sample::select(odd), versions).prop_map(
        move |(pointer, odd, version)| {
            let mut old = object.clone();
            old["apiVersion"] = format!("apps.kruise.io/{version}").into();
            let mut new = old.clone();
            *new.pointer_mut(&pointer).unwrap() = odd;
            (old, new)
        },
    )
}

fn survives<K: Kind>((old, odd): (Value, Value)) {
    let gates = Gates::default().with(Gate::InPlaceWorkloadVerticalScaling, true);
    for version in K::VERSIONS {
        assert!(K::convert(odd.clone(), version).is_ok());
    }
    if K::validate(&odd, None, &gates).errors.is_empty() {
        assert!(K::resolve(&converted::<K>(&odd, K::STORED_VERSION)).is_ok(), "admitted but unusable: {odd}");
    }
    admit::<K>(&odd, Some(&old), &gates);
    admit::<K>(&old, Some(&odd), &gates);
    assert_eq!(paths(&K::validate(&odd, Some(&odd), &gates)), "", "an unchanged object is refused: {odd}");

    let pod = &odd["spec"]["template"];
    let stored = template::revision_data(pod);
    assert_eq!(
        Template::new(&stored["spec"]["template"]).normalized_hash(),
        Template::new(pod).normalized_hash(),
        "{pod}"
    );
    template::claim_templates_hash(crate::json::items(&odd["spec"]["volumeClaimTemplates"]));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn an_odd_clone_set_harms_nothing(objects in damaged("cloneset-in-grace-period", "CloneSet")) {
        survives::<CloneSet>(objects);
    }

    #[test]
    fn an_odd_stateful_set_harms_nothing(objects in damaged("statefulset-settled", "StatefulSet")) {
        survives::<StatefulSet>(objects);
    }

    #[test]
    fn an_odd_daemon_set_harms_nothing(objects in damaged("daemonset-settled", "DaemonSet")) {
        survives::<DaemonSet>(objects);
    }
}
