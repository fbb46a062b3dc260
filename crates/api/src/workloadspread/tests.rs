use super::*;
use crate::testing::*;

fn spread(version: &str, spec: &str) -> Value {
    let base = format!(
        "{{apiVersion: apps.kruise.io/{version}, metadata: {{name: web}}, spec: {{
            targetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}, subsets: [{{name: a}}]}}}}"
    );
    with_spec(&yaml(&base), spec)
}

#[track_caller]
fn assert_refused(cases: &[(&str, &str)]) {
    for (spec, path) in cases {
        assert_eq!(refused::<WorkloadSpread>(&spread(ALPHA, spec), None), *path, "{spec}");
    }
}

#[track_caller]
fn assert_subset_refused(cases: &[(&str, &str)]) {
    for (subset, path) in cases {
        assert_refused(&[(&format!("subsets: [{{name: a, {subset}}}]"), &format!("spec.subsets[0].{path}"))]);
    }
}

#[test]
fn the_target_must_be_named_in_full_and_in_its_own_group() {
    assert_refused(&[
        ("", ""),
        ("targetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout}", ""),
        ("targetRef: {name: ''}", "spec.targetRef.name"),
        ("targetRef: {kind: ''}", "spec.targetRef.kind"),
        ("targetRef: {kind: CloneSet}", "spec.targetRef.apiVersion"),
        ("targetRef: {apiVersion: a/b/c, kind: Thing}", "spec.targetRef.apiVersion"),
        ("targetFilter: {replicasPathList: [spec..replicas]}", "spec.targetFilter.replicasPathList[0]"),
    ]);
}

#[test]
fn the_target_can_change_only_its_version_or_to_follow_a_migration() {
    let old = spread(ALPHA, "");
    let change = |spec| refused::<WorkloadSpread>(&spread(ALPHA, spec), Some(&old));
    assert_eq!(change("targetRef: {apiVersion: apps/v2}"), "");
    assert_eq!(change("targetRef: {apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet}"), "");
    assert_eq!(change("targetRef: {kind: StatefulSet}"), "spec.targetRef");
    assert_eq!(change("targetRef: {name: db}"), "spec.targetRef");
}

#[test]
fn subsets_need_distinct_names() {
    assert_refused(&[
        ("subsets: []", "spec.subsets"),
        ("subsets: [{name: ''}]", "spec.subsets[0].name"),
        ("subsets: [{name: a}, {name: a}]", "spec.subsets[1].name"),
    ]);
}

#[test]
fn limits_are_all_counts_or_percentages_that_add_up() {
    let two =
        |a: &str, b: &str| format!("subsets: [{{name: a, maxReplicas: {a}}}, {{name: b, maxReplicas: {b}}}]");
    let (first, second) = ("spec.subsets[0].maxReplicas", "spec.subsets[1].maxReplicas");
    assert_refused(&[
        (&two("0", "3"), ""),
        (&two("30%", "70%"), ""),
        (&two("30%", "null"), ""),
        (&two("-1", "null"), first),
        (&two("'50'", "null"), first),
        (&two("101%", "null"), first),
        (&two("1", "50%"), second),
        (&two("30%", "71%"), second),
        (&two("30%", "69%"), second),
        (&format!("targetRef: {{kind: StatefulSet}}, {}", two("30%", "70%")), first),
    ]);
}

#[test]
fn node_terms_and_tolerations_follow_the_rules_for_pods() {
    assert_subset_refused(&[
        (
            "requiredNodeSelectorTerm: {matchExpressions: [{key: a, operator: Gt, values: [x]}]}",
            "requiredNodeSelectorTerm.matchExpressions[0].values",
        ),
        (
            "requiredNodeSelectorTerm: {matchFields: [{key: a, operator: In, values: [x]}]}",
            "requiredNodeSelectorTerm.matchFields[0].key",
        ),
        ("preferredNodeSelectorTerms: [{weight: 0, preference: {}}]", "preferredNodeSelectorTerms[0].weight"),
        ("tolerations: [{value: x}]", "tolerations[0].key"),
        ("tolerations: [{key: a, tolerationSeconds: 5}]", "tolerations[0].tolerationSeconds"),
    ]);
}

#[test]
fn a_patch_must_have_the_shape_of_a_pod() {
    assert_subset_refused(&[
        ("patch: {spec: {containers: [{image: x}]}}", "patch.spec.containers[0].name"),
        ("patch: {containers: []}", "patch.containers"),
        ("patch: {metadata: 1}", "patch.metadata"),
        ("patch: {metadata: {name: x}}", "patch.metadata.name"),
    ]);
}

#[test]
fn faults_are_reported_under_the_names_of_the_version_that_was_sent() {
    let beta = spread(BETA, "subsets: [{name: a, preferredNodeSelector: [{weight: 0, preference: {}}]}]");
    assert_eq!(refused::<WorkloadSpread>(&beta, None), "spec.subsets[0].preferredNodeSelector[0].weight");
}

#[test]
fn adaptive_needs_an_open_last_subset_and_time_to_try_them_all() {
    let adaptive = |kind: &str, seconds: i32, last: &str| {
        format!(
            "subsets: [{{name: a}}, {{name: b}}, {{name: c, {last}}}],
             scheduleStrategy: {{type: {kind}, adaptive: {{rescheduleCriticalSeconds: {seconds}}}}}"
        )
    };
    let seconds = "spec.scheduleStrategy.adaptive.rescheduleCriticalSeconds";
    assert_refused(&[
        (&adaptive("Adaptive", 147, ""), ""),
        (&adaptive("Adaptive", 148, ""), seconds),
        (&adaptive("Adaptive", -1, ""), seconds),
        (&adaptive("Fixed", 5, ""), "spec.scheduleStrategy.type"),
        (&adaptive("Adaptive", 5, "maxReplicas: 1"), "spec.subsets[2].maxReplicas"),
    ]);
}

#[test]
fn adaptive_without_a_time_is_warned_about() {
    let object = spread(ALPHA, "scheduleStrategy: {type: Adaptive}");
    let findings = WorkloadSpread::validate(&object, None, &Gates::default());
    assert_eq!((findings.errors.len(), findings.warnings.len()), (0, 1));
}

#[test]
fn with_the_gate_off_no_spec_is_accepted_but_an_old_one() {
    let (object, off) = (spread(ALPHA, ""), Gates::default().with(Gate::WorkloadSpread, false));
    assert_eq!(paths(&WorkloadSpread::validate(&object, None, &off)), "spec");
    assert_eq!(paths(&WorkloadSpread::validate(&object, Some(&object), &off)), "");
}

#[test]
fn conversion_renames_the_terms_gives_conditions_a_reason_and_loses_nothing() {
    let alpha = patched(
        &spread(ALPHA, "subsets: [{name: a, requiredNodeSelectorTerm: {}, preferredNodeSelectorTerms: []}]"),
        "status: {versionedSubsetStatuses: {v: [{conditions: [{type: Schedulable, status: 'True'}]}]}}",
    );
    let beta = converted::<WorkloadSpread>(&alpha, BETA);
    assert_eq!(
        beta["spec"]["subsets"],
        yaml("[{name: a, requiredNodeSelector: {}, preferredNodeSelector: []}]")
    );
    assert_eq!(beta["status"]["versionedSubsetStatuses"]["v"][0]["conditions"][0]["reason"], "Unknown");
    assert_eq!(beta["metadata"], alpha["metadata"]);
    assert_eq!(round_trip::<WorkloadSpread>(&alpha), alpha);
    assert_eq!(round_trip::<WorkloadSpread>(&beta), beta);
}

#[test]
fn a_patch_pins_what_it_sets_replaces_or_deletes() {
    let pinned = Pinned::by(&yaml(
        "{metadata: {labels: {tier: arm}}, spec: {containers: [
            {name: app, image: x, resources: {limits: {cpu: 1}}}, {name: log, resources: {requests: null}}]}}",
    ));
    assert_eq!(pinned, "labels:tier image:app limits.cpu:app requests.cpu:log requests.memory:log");
    assert!(Pinned(&pinned).has("image", "app") && !Pinned(&pinned).has("image", "log"));
}
