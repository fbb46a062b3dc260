use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::testing::*;

fn rolling(version: &str, fields: &str) -> Value {
    workload(version, &format!("updateStrategy: {{rollingUpdate: {{{fields}}}}}"))
}

#[test]
fn defaults_and_status_are_those_that_openkruise_wrote() {
    let stored = left_by_openkruise("daemonset-settled", "DaemonSet").remove(0);
    let manifest =
        with_spec(&stored, "burstReplicas: null, revisionHistoryLimit: null, updateStrategy: null");
    assert_eq!(defaulted::<DaemonSet>(manifest, None), stored);

    let status: Status =
        serde_json::from_value(converted::<DaemonSet>(&stored, BETA)["status"].take()).unwrap();
    assert_eq!((status.update_revision.as_str(), status.number_available), ("7ff8b78cb8", 4));
    assert_eq!(json!(status).get("numberUnavailable"), None);
}

#[test]
fn a_budget_that_is_left_out_complements_the_other() {
    for (version, fields, budgets) in [
        (BETA, "", (1, 0)),
        (BETA, "maxSurge: 0", (1, 0)),
        (BETA, "maxSurge: 2", (0, 2)),
        (BETA, "maxUnavailable: 25%", (3, 0)),
        (ALPHA, "rollingUpdateType: Surging", (0, 1)),
    ] {
        let manifest = rolling(version, fields);
        assert_eq!(refused::<DaemonSet>(&manifest, None), "", "{fields}");
        for object in [defaulted::<DaemonSet>(manifest.clone(), None), manifest] {
            assert_eq!(
                DaemonSet::resolve(&converted::<DaemonSet>(&object, BETA)).unwrap().update.budgets(10),
                budgets
            );
        }
    }
}

#[test]
fn faults_in_the_rolling_update_are_refused_except_under_on_delete() {
    for (fields, field) in [
        ("maxUnavailable: 0", "maxUnavailable"),
        ("maxUnavailable: 1, maxSurge: 1", "maxSurge"),
        ("maxSurge: 1, rollingUpdateType: InPlaceIfPossible", "maxSurge"),
        ("partition: 101%", "partition"),
        ("partition: -1", "partition"),
        ("rollingUpdateType: Surging", "rollingUpdateType"),
        ("selector: {matchExpressions: [{key: a, operator: In}]}", "selector.matchExpressions[0].values"),
    ] {
        let object = rolling(BETA, fields);
        assert_eq!(refused::<DaemonSet>(&object, None), format!("spec.updateStrategy.rollingUpdate.{field}"));
        assert_eq!(refused::<DaemonSet>(&with_spec(&object, "updateStrategy: {type: OnDelete}"), None), "");
    }
}

#[test]
fn only_the_pre_delete_hook_can_be_newly_set() {
    let stored = workload(
        BETA,
        "lifecycle: {preNormal: {finalizersHandler: [a]}, preDelete: {finalizersHandler: [b]}}",
    );
    assert_eq!(refused::<DaemonSet>(&stored, None), "spec.lifecycle.preNormal");
    assert_eq!(refused::<DaemonSet>(&with_spec(&stored, "minReadySeconds: 5"), Some(&stored)), "");
    let lifecycle = DaemonSet::resolve(&stored).unwrap().lifecycle;
    assert!(lifecycle.pre_normal.is_none() && lifecycle.pre_delete.is_some());
}

#[test]
fn a_burst_is_at_least_one() {
    assert_eq!(DaemonSet::resolve(&workload(BETA, "burstReplicas: 5%")).unwrap().burst(10), 1);
}

#[test]
fn creation_from_the_previous_revision_is_the_default_that_an_annotation_turns_off() {
    let annotated = |value| {
        patched(
            &workload(BETA, ""),
            &format!("metadata: {{annotations: {{{CREATE_OUTSIDE_WINDOW}: {value}}}}}"),
        )
    };
    assert!(DaemonSet::resolve(&annotated("Previous")).unwrap().create_from_previous_revision);
    assert!(DaemonSet::resolve(&workload(BETA, "")).unwrap().create_from_previous_revision);
    assert!(!DaemonSet::resolve(&annotated("Latest")).unwrap().create_from_previous_revision);
    assert_eq!(
        refused::<DaemonSet>(&annotated("old"), None),
        format!("metadata.annotations[{CREATE_OUTSIDE_WINDOW}]")
    );
}

#[test]
fn partitioned_scaling_stays_off_once_it_is_turned_off() {
    let alpha = patched(
        &workload(ALPHA, ""),
        &format!("metadata: {{annotations: {{{PROGRESSIVE_CREATE}: 'true'}}}}"),
    );
    let stored = converted::<DaemonSet>(&alpha, BETA);
    assert!(DaemonSet::resolve(&stored).unwrap().partitioned_scaling);

    let turned_off = with_spec(&stored, "scaleStrategy: {partitionedScaling: false}");
    assert!(!DaemonSet::resolve(&round_trip::<DaemonSet>(&turned_off)).unwrap().partitioned_scaling);
}

const METADATA: &str =
    "metadata: {annotations: {daemonset.kruise.io/progressive-create-pod: ['true', 'false']}}";
const UPDATE: &str =
    "updateStrategy: {rollingUpdate: {rollingUpdateType: [Standard, Surging], maxSurge: [0, 2]}}";

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn conversion_from_v1alpha1_loses_nothing(
        object in workloads(ALPHA, &format!("{{{METADATA}, spec: {{{UPDATE}}}, status: {{daemonSetHash: abc}}}}")),
    ) {
        prop_assert_eq!(&round_trip::<DaemonSet>(&object), &object);
        prop_assert_eq!(DaemonSet::resolve(&converted::<DaemonSet>(&object, BETA)), DaemonSet::resolve(&object));
    }

    #[test]
    fn conversion_from_v1beta1_loses_nothing(object in workloads(BETA, &format!(
        "{{{METADATA}, spec: {{{UPDATE}, scaleStrategy: {{partitionedScaling: [true, false]}}}}, status: {{updateRevision: abc}}}}"
    ))) {
        prop_assert_eq!(round_trip::<DaemonSet>(&object), object);
    }
}
