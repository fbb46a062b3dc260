use serde_json::{Value, json};

use super::*;
use crate::testing::*;

fn united(version: &str, field: &str, spec: &str) -> Value {
    let mut object = workload(version, "");
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": object["spec"]});
    object["spec"]["template"] = json!({field: template});
    with_spec(&with_spec(&object, "replicas: 4, topology: {subsets: [{name: a}, {name: b}]}"), spec)
}

fn cloned(spec: &str) -> Value {
    united(ALPHA, "cloneSetTemplate", spec)
}

fn rendered(object: &Value) -> Value {
    let united = UnitedDeployment::resolve(object).unwrap();
    united
        .render(
            &united.subsets[0],
            SubsetSettings { replicas: 2, revision: "r2", pod_revision: "r1", ..SubsetSettings::default() },
        )
        .unwrap()
}

#[test]
fn bad_subsets_are_refused_at_their_field() {
    for (subsets, path) in [
        ("{name: a, replicas: 25%}, {name: b}", ""),
        ("{name: a}, {name: a}", "[1].name"),
        ("{name: A}", "[0].name"),
        ("{name: a, replicas: 12.5%}, {name: b}", "[0].replicas"),
        ("{name: a, replicas: 1}, {name: b, minReplicas: 1}", "[0].replicas"),
        ("{name: a, minReplicas: 3, maxReplicas: 50%}, {name: b}", "[0].minReplicas"),
        ("{name: a, tolerations: [{value: x}]}", "[0].tolerations[0].key"),
        ("{name: a, patch: {containers: []}}", "[0].patch.containers"),
        ("{name: a, patch: {spec: {containers: [{image: x}]}}}", "[0].patch.spec.containers[0].name"),
        ("{name: a, patch: {metadata: {labels: {app: db}}}}", "[0].patch.metadata.labels"),
    ] {
        let found =
            refused::<UnitedDeployment>(&cloned(&format!("topology: {{subsets: [{subsets}]}}")), None);
        assert_eq!(found.replace("spec.topology.subsets", ""), path, "{subsets}");
    }
}

#[test]
fn an_impossible_allocation_is_refused_unless_the_object_already_had_one() {
    for subsets in
        ["{name: a, replicas: 5}, {name: b}", "{name: a, replicas: 3}", "{name: a, maxReplicas: 9}"]
    {
        let object = cloned(&format!("topology: {{subsets: [{subsets}]}}"));
        assert_eq!(refused::<UnitedDeployment>(&object, None), "spec.topology.subsets");
        assert_eq!(
            refused::<UnitedDeployment>(&with_spec(&object, "revisionHistoryLimit: 1"), Some(&object)),
            ""
        );
    }
}

#[test]
fn templates_are_judged_by_the_rules_of_their_kind() {
    for (field, spec, path) in [
        ("cloneSetTemplate", "updateStrategy: {type: Fast}", "updateStrategy.type"),
        ("advancedStatefulSetTemplate", "replicas: 1", "replicas"),
        ("statefulSetTemplate", "podManagementPolicy: Any", "podManagementPolicy"),
        ("deploymentTemplate", "template: {metadata: {labels: {app: db}}}", "template.metadata.labels"),
    ] {
        assert_eq!(refused::<UnitedDeployment>(&united(BETA, field, ""), None), "");
        let object = united(BETA, field, &format!("template: {{{field}: {{spec: {{{spec}}}}}}}"));
        assert_eq!(refused::<UnitedDeployment>(&object, None), format!("spec.template.{field}.spec.{path}"));
    }
}

#[test]
fn placement_and_most_of_a_stateful_set_are_immutable() {
    let old = defaulted::<UnitedDeployment>(united(ALPHA, "statefulSetTemplate", ""), None);
    for (change, path) in [
        ("topology: {subsets: [{name: a, nodeSelectorTerm: {}}]}", ""),
        ("topology: {subsets: [{name: a, tolerations: [{key: k}]}]}", "spec.topology.subsets[0].tolerations"),
        ("template: {statefulSetTemplate: {spec: {minReadySeconds: 3}}}", ""),
        (
            "template: {statefulSetTemplate: {spec: {serviceName: s}}}",
            "spec.template.statefulSetTemplate.spec.serviceName",
        ),
    ] {
        assert_eq!(refused::<UnitedDeployment>(&with_spec(&old, change), Some(&old)), path, "{change}");
    }
}

#[test]
fn without_a_total_the_counts_add_up() {
    let object =
        cloned("replicas: null, topology: {subsets: [{name: a, replicas: 2}, {name: b, replicas: 3}]}");
    assert_eq!(UnitedDeployment::resolve(&defaulted::<UnitedDeployment>(object, None)).unwrap().replicas, 5);
}

#[test]
fn both_clone_set_shapes_give_the_same_workload() {
    let shaped =
        |spec: &str| rendered(&cloned(&format!("template: {{cloneSetTemplate: {{spec: {{{spec}}}}}}}")));
    let flat =
        shaped("updateStrategy: {type: InPlaceOnly, paused: true}, scaleStrategy: {disablePVCReuse: true}");
    let nested = shaped(
        "updateStrategy: {type: RollingUpdate, rollingUpdate: {podUpdatePolicy: InPlaceOnly, paused: true}}, \
         scaleStrategy: {enablePVCReuse: false}",
    );
    assert_eq!(flat, nested);
    assert_eq!(flat["spec"]["updateStrategy"], yaml("{type: InPlaceOnly, paused: true, partition: 0}"));
}

#[test]
fn excluding_pods_that_prepare_for_deletion_can_be_turned_off_again() {
    for excludes in ["true", "false"] {
        let spec = format!("scaleStrategy: {{excludePreparingDelete: {excludes}}}");
        let workload = rendered(&cloned(&format!("template: {{cloneSetTemplate: {{spec: {{{spec}}}}}}}")));
        assert_eq!(workload["metadata"]["labels"][crate::cloneset::EXCLUDE_PREPARING_DELETE], excludes);
    }
}

#[test]
fn node_terms_join_every_term_and_the_patch_comes_last() {
    let term = "{matchFields: [{key: metadata.name, operator: In, values: [n]}]}";
    let object = cloned(&format!(
        "topology: {{subsets: [{{name: a, nodeSelectorTerm: {term}, tolerations: [{{key: k}}], \
         patch: {{spec: {{tolerations: [{{key: p}}]}}}}}}]}}"
    ));
    let pod = &rendered(&object)["spec"]["template"];
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(required["nodeSelectorTerms"], json!([yaml(term)]));
    assert_eq!(pod["spec"]["tolerations"], yaml("[{key: p}]"));
    assert_eq!(pod["metadata"]["labels"], json!({"app": "web", SUBSET: "a", REVISION: "r1"}));
}

#[test]
fn the_status_converts_without_a_remainder() {
    let status = "status: {subsetReplicas: {a: 2, b: 0}, subsetStatuses: [{name: a, replicas: 2, partition: 1}, {name: b}], \
                  updateStatus: {updatedRevision: r, currentPartitions: {a: 1, b: 0}}}";
    let object = patched(&cloned(""), status);
    let beta = converted::<UnitedDeployment>(&object, BETA);
    assert_eq!(
        beta["status"],
        json!({"updatedRevision": "r", "subsetStatuses": object["status"]["subsetStatuses"]})
    );
    assert_eq!(beta["metadata"], object["metadata"]);
    assert_eq!(round_trip::<UnitedDeployment>(&object), object);
}
