use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::testing::*;

fn rolling(fields: &str) -> String {
    format!("updateStrategy: {{rollingUpdate: {{{fields}}}}}")
}

fn claims(name: &str, spec: &str) -> String {
    format!("volumeClaimTemplates: [{{metadata: {{name: {name}}}, spec: {{{spec}}}}}]")
}

fn pull_policy(object: &Value) -> &Value {
    &object["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"]
}

#[test]
fn defaults_and_status_are_those_that_openkruise_wrote() {
    let stored = left_by_openkruise("statefulset-settled", "StatefulSet").remove(0);
    let manifest = with_spec(
        &stored,
        "persistentVolumeClaimRetentionPolicy: null, podManagementPolicy: null, revisionHistoryLimit: null, updateStrategy: null",
    );
    assert_eq!(defaulted::<StatefulSet>(manifest, None), stored);
    assert_eq!(json!(serde_json::from_value::<Status>(stored["status"].clone()).unwrap()), stored["status"]);
}

#[test]
fn faults_are_reported_at_their_paths() {
    let in_rolling =
        |fields: &str, field: &str| (rolling(fields), format!("spec.updateStrategy.rollingUpdate{field}"));
    let in_spec = |spec: &str, field: &str| (spec.to_owned(), format!("spec.{field}"));
    for (spec, path) in [
        in_rolling("partition: -1", ".partition"),
        in_rolling("maxUnavailable: 0%", ".maxUnavailable"),
        in_rolling("minReadySeconds: 301", ".minReadySeconds"),
        in_rolling("unorderedUpdate: {}", ".unorderedUpdate"),
        in_rolling("podUpdatePolicy: Swap", ".podUpdatePolicy"),
        in_spec("updateStrategy: {type: OnDelete, rollingUpdate: {}}", "updateStrategy.rollingUpdate"),
        in_spec("podManagementPolicy: Any", "podManagementPolicy"),
        in_spec("scaleStrategy: {maxUnavailable: 10%}", "scaleStrategy.maxUnavailable"),
        in_spec("reserveOrdinals: [1, '3']", "reserveOrdinals[1]"),
        in_spec("reserveOrdinals: [-1]", "reserveOrdinals[0]"),
        in_spec("reserveOrdinals: ['5-3']", "reserveOrdinals[0]"),
        in_spec("ordinals: {start: -1}", "ordinals.start"),
        in_spec("ordinals: {start: 1}", "ordinals.start"),
        in_spec(
            "persistentVolumeClaimRetentionPolicy: {whenScaled: delete}",
            "persistentVolumeClaimRetentionPolicy.whenScaled",
        ),
        in_spec("volumeClaimUpdateStrategy: {type: Grow}", "volumeClaimUpdateStrategy.type"),
        in_spec(
            &claims("data", "resources: {requests: {storage: 1GB}}"),
            "volumeClaimTemplates[0].spec.resources.requests.storage",
        ),
    ] {
        assert_eq!(refused::<StatefulSet>(&workload(BETA, &spec), None), path, "{spec}");
    }
    let long_name = patched(&workload(BETA, ""), &format!("metadata: {{name: {}}}", "a".repeat(53)));
    assert_eq!(refused::<StatefulSet>(&long_name, None), "metadata.name");
}

#[test]
fn a_native_manifest_goes_parallel_and_in_place_without_a_readiness_gate() {
    let old = defaulted::<StatefulSet>(
        workload(BETA, "replicas: 14, serviceName: web, minReadySeconds: 600"),
        None,
    );
    let fast = rolling("maxUnavailable: 25%, podUpdatePolicy: InPlaceIfPossible");
    let new = with_spec(&old, &format!("podManagementPolicy: Parallel, {fast}"));
    assert_eq!(refused::<StatefulSet>(&new, Some(&old)), "");
    let set = StatefulSet::resolve(&new).unwrap();
    assert_eq!((set.min_ready_seconds, set.update_budget(), set.parallel), (600, 3, true));
    assert_eq!(refused::<StatefulSet>(&with_spec(&old, "serviceName: db"), Some(&old)), "spec.serviceName");
}

#[test]
fn a_start_ordinal_counts_only_under_its_gate_but_may_stay_stored() {
    let stored = workload(BETA, "replicas: 4, ordinals: {start: 2}, reserveOrdinals: [0, '3-4', 7]");
    let set = StatefulSet::resolve(&stored).unwrap();
    let wanted =
        |on| set.wanted(&Gates::default().with(Gate::StatefulSetStartOrdinal, on)).iter().collect::<Vec<_>>();
    assert_eq!((wanted(true), wanted(false)), (vec![2, 5, 6, 8], vec![1, 2, 5, 6]));
    assert_eq!(refused::<StatefulSet>(&with_spec(&stored, "replicas: 5"), Some(&stored)), "");
    assert_eq!(
        refused::<StatefulSet>(&with_spec(&stored, "ordinals: {start: 3}"), Some(&stored)),
        "spec.ordinals.start"
    );
}

#[test]
fn a_stored_retention_that_is_not_understood_keeps_claims() {
    let stored =
        workload(BETA, "persistentVolumeClaimRetentionPolicy: {whenScaled: delete, whenDeleted: Delete}");
    let retention = StatefulSet::resolve(&stored).unwrap().retention;
    assert_eq!(retention, Retention { delete_when_deleted: true, delete_when_scaled: false });
}

#[test]
fn an_unset_pull_policy_follows_the_orphaned_revision_and_then_the_stored_set() {
    let manifest = workload(BETA, "");
    let mut created = manifest.clone();
    let unrelated = patched(&manifest["spec"]["template"], "spec: {hostname: other}");
    assert!(!adopt_pull_policies(&mut created, &unrelated));
    assert_eq!(pull_policy(&defaulted::<StatefulSet>(created.clone(), None)), "Always");

    assert!(adopt_pull_policies(&mut created, &crate::template::normalize(&manifest["spec"]["template"])));
    let stored = defaulted::<StatefulSet>(created, None);
    assert_eq!(pull_policy(&stored), "IfNotPresent");
    assert_eq!(defaulted::<StatefulSet>(manifest, Some(&stored)), stored);
}

#[test]
fn while_claims_grow_with_the_rollout_only_their_size_may_change() {
    let gates = Gates::default().with(Gate::StatefulSetAutoResizePVCGate, true);
    let old = workload(BETA, &claims("data", "accessModes: [A, B], storageClassName: fast"));
    for (change, path) in [
        (claims("data", "accessModes: [B, A], resources: {requests: {storage: 2Gi}}"), ""),
        (claims("data", "accessModes: [A]"), "spec.volumeClaimTemplates[0].spec.accessModes"),
        (
            claims("data", "accessModes: [A, B], storageClassName: slow"),
            "spec.volumeClaimTemplates[0].spec.storageClassName",
        ),
        (claims("logs", ""), "spec.volumeClaimTemplates spec.volumeClaimTemplates[0]"),
    ] {
        let free = with_spec(&old, &change);
        let growing = with_spec(&free, "volumeClaimUpdateStrategy: {type: OnPodRollingUpdate}");
        assert_eq!(paths(&admit::<StatefulSet>(&free, Some(&old), &gates)), "");
        assert_eq!(paths(&admit::<StatefulSet>(&growing, Some(&old), &gates)), path);
    }
}

#[test]
fn in_place_only_refuses_what_would_stall() {
    let old = defaulted::<StatefulSet>(workload(BETA, &rolling("podUpdatePolicy: InPlaceOnly")), None);
    let container =
        |rest: &str| format!("template: {{spec: {{containers: [{{name: app, image: 'web:2', {rest}}}]}}}}");
    for (change, path) in [
        (container(""), ""),
        (container("imagePullPolicy: Never"), "spec.template.spec.containers[0].imagePullPolicy"),
        (claims("data", ""), "spec.volumeClaimTemplates[0]"),
    ] {
        assert_eq!(refused::<StatefulSet>(&with_spec(&old, &change), Some(&old)), path);
    }
}

#[test]
fn a_replace_through_v1alpha1_keeps_reserved_ordinals() {
    let seen = converted::<StatefulSet>(&workload(BETA, "reserveOrdinals: [1]"), ALPHA);
    assert_eq!(seen["spec"].get("reserveOrdinals"), None);
    let replaced = defaulted::<StatefulSet>(workload(ALPHA, "replicas: 5"), Some(&seen));
    let set = StatefulSet::resolve(&converted::<StatefulSet>(&replaced, BETA)).unwrap();
    assert_eq!((set.replicas, set.ordinals.reserved), (5, vec![1..=1]));
}

#[test]
fn carried_fields_are_validated_too() {
    let forged = converted::<StatefulSet>(&workload(BETA, "reserveOrdinals: [-1]"), ALPHA);
    assert_eq!(refused::<StatefulSet>(&forged, None), "spec.reserveOrdinals[0]");
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn conversion_loses_nothing(object in workloads(BETA, "{
        metadata: {annotations: {team: a}},
        spec: {reserveOrdinals: [[], [1, '3-4']], ordinals: {start: [0, 2]}, lifecycle: {preDelete: {markPodNotReady: true}},
               scaleStrategy: {maxUnavailable: [1, 5%]}, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},
               volumeClaimUpdateStrategy: {type: OnDelete}, minReadySeconds: 3},
        status: {updatedReadyReplicas: 1}}")
    ) {
        prop_assert_eq!(&round_trip::<StatefulSet>(&object), &object);
        let alpha = converted::<StatefulSet>(&object, ALPHA);
        prop_assert_eq!(round_trip::<StatefulSet>(&alpha), alpha);
    }
}
