use proptest::prelude::*;

use super::*;
use crate::Gate;
use crate::conversion::REMAINDER;
use crate::testing::*;

const CLAIM: &str =
    "volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]";

/// The same rolling update in each version, with the path that its fields are under.
fn in_both_versions(policy: &str, fields: &str) -> [(Value, &'static str); 2] {
    [
        (workload(ALPHA, &format!("updateStrategy: {{type: {policy}, {fields}}}")), "spec.updateStrategy"),
        (
            workload(
                BETA,
                &format!("updateStrategy: {{rollingUpdate: {{podUpdatePolicy: {policy}, {fields}}}}}"),
            ),
            "spec.updateStrategy.rollingUpdate",
        ),
    ]
}

#[test]
fn defaults_are_those_that_openkruise_wrote() {
    let stored = left_by_openkruise("cloneset-in-grace-period", "CloneSet").remove(0);
    let manifest = workload(
        ALPHA,
        "replicas: 2, updateStrategy: {type: InPlaceIfPossible, maxUnavailable: 1, inPlaceUpdateStrategy: {gracePeriodSeconds: 600}},
         volumeClaimTemplates: [{metadata: {name: data, creationTimestamp: null}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]",
    );
    let mut spec = defaulted::<CloneSet>(manifest, None)["spec"].take();
    spec["template"] = stored["spec"]["template"].clone();
    assert_eq!(spec, stored["spec"]);
}

#[test]
fn a_status_that_openkruise_wrote_is_written_back_the_same() {
    for file in ["cloneset-at-partition", "cloneset-in-grace-period"] {
        let stored = left_by_openkruise(file, "CloneSet").remove(0);
        let status: Status = serde_json::from_value(stored["status"].clone()).unwrap();
        assert_eq!(json!(status), stored["status"]);
    }
}

#[test]
fn an_unchanged_template_gets_no_defaults() {
    let old = workload(ALPHA, "");
    let scaled = defaulted::<CloneSet>(with_spec(&old, "replicas: 3"), Some(&old));
    assert_eq!(scaled["spec"]["template"], old["spec"]["template"]);

    let changed = defaulted::<CloneSet>(with_spec(&old, "template: {spec: {hostname: a}}"), Some(&old));
    assert_eq!(changed["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"], "Always");
}

#[test]
fn an_object_that_never_passed_admission_resolves_to_the_defaults() {
    let set = CloneSet::resolve(&workload(ALPHA, "progressDeadlineSeconds: 2147483647")).unwrap();
    assert_eq!(
        set,
        CloneSet { selector: set.selector.clone(), template: set.template.clone(), ..CloneSet::default() }
    );
}

#[test]
fn faults_in_the_update_strategy_are_reported_at_the_path_of_each_version() {
    for (policy, fields, field) in [
        ("ReCreate", "partition: -1", "partition"),
        ("ReCreate", "maxSurge: '3'", "maxSurge"),
        ("ReCreate", "maxUnavailable: 0%", "maxUnavailable"),
        ("InPlaceOnly", "maxSurge: 1", "maxSurge"),
        ("ReCreate", "scatterStrategy: [{key: a, value: b}, {key: a, value: b}]", "scatterStrategy[1]"),
        (
            "ReCreate",
            "priorityStrategy: {orderPriority: [{orderedKey: ''}]}",
            "priorityStrategy.orderPriority[0].orderedKey",
        ),
        (
            "ReCreate",
            "priorityStrategy: {weightPriority: [{weight: 101, matchSelector: {matchLabels: {a: b}}}]}",
            "priorityStrategy.weightPriority[0].weight",
        ),
        (
            "InPlaceOnly",
            "inPlaceUpdateStrategy: {imagePreDownloadParallelism: 5%}",
            "inPlaceUpdateStrategy.imagePreDownloadParallelism",
        ),
    ] {
        for (object, path) in in_both_versions(policy, fields) {
            assert_eq!(refused::<CloneSet>(&object, None), format!("{path}.{field}"));
        }
    }
}

#[test]
fn other_faults_are_the_same_in_both_versions() {
    for (spec, path) in [
        ("replicas: -1", "spec.replicas"),
        ("replicas: 1000001", "spec.replicas"),
        ("scaleStrategy: {podsToDelete: [a, a]}", "spec.scaleStrategy.podsToDelete"),
        ("scaleStrategy: {maxUnavailable: few}", "spec.scaleStrategy.maxUnavailable"),
        ("minReadySeconds: 10, progressDeadlineSeconds: 10", "spec.progressDeadlineSeconds"),
        ("volumeClaimTemplates: [{metadata: {}}]", "spec.volumeClaimTemplates[0].metadata.name"),
        (&format!("{CLAIM}, template: {{spec: {{volumes: [{{name: data}}]}}}}"), ""),
        ("updateStrategy: {type: OnDelete}", ""),
    ] {
        for version in CloneSet::VERSIONS {
            assert_eq!(refused::<CloneSet>(&workload(version, spec), None), path, "{spec}");
        }
    }
}

#[test]
fn surging_without_unavailability_and_fractional_percentages_are_admitted() {
    for (object, _) in in_both_versions("ReCreate", "maxUnavailable: 0, maxSurge: 12.5%") {
        assert_eq!(refused::<CloneSet>(&object, None), "");
        assert_eq!(
            CloneSet::resolve(&converted::<CloneSet>(&object, ALPHA)).unwrap().update.max_surge.round_up(16),
            2
        );
    }
}

#[test]
fn in_place_only_admits_just_the_changes_that_qualify() {
    let container = |rest: &str| format!("template: {{spec: {{containers: [{{name: app, {rest}}}]}}}}");
    for (object, _) in in_both_versions("InPlaceOnly", "") {
        let old = defaulted::<CloneSet>(
            with_spec(&object, &container("image: a, resources: {requests: {cpu: 1}}")),
            None,
        );
        let new_image = with_spec(&old, &container("image: b, resources: {requests: {cpu: 1}}"));
        let resized = with_spec(&old, &container("image: a, resources: {requests: {cpu: 2}}"));
        let resizing = Gates::default().with(Gate::InPlaceWorkloadVerticalScaling, true);

        assert_eq!(refused::<CloneSet>(&new_image, Some(&old)), "");
        assert_eq!(
            refused::<CloneSet>(&resized, Some(&old)),
            "spec.template.spec.containers[0].resources.requests.cpu"
        );
        assert_eq!(paths(&admit::<CloneSet>(&resized, Some(&old), &resizing)), "");
    }
}

#[test]
fn claim_reuse_survives_conversion_and_turning_it_off_is_warned_of() {
    let stored = defaulted::<CloneSet>(workload(ALPHA, CLAIM), None);
    let seen = converted::<CloneSet>(&stored, BETA);
    assert_eq!(seen["spec"]["scaleStrategy"]["enablePVCReuse"], true);
    assert_eq!(seen["metadata"], stored["metadata"], "an ordinary object needs no remainder");

    let only_the_version_changed = workload(BETA, CLAIM);
    let warnings = admit::<CloneSet>(&only_the_version_changed, Some(&seen), &Gates::default()).warnings;
    assert!(
        matches!(&warnings[..], [only] if only.starts_with("spec.scaleStrategy.enablePVCReuse")),
        "{warnings:?}"
    );
}

#[test]
fn an_edit_in_one_version_wins_over_what_was_carried_from_the_other() {
    let beta = workload(
        BETA,
        "scaleStrategy: {excludePreparingDelete: false}, updateStrategy: {type: OnDelete, rollingUpdate: {podUpdatePolicy: InPlaceOnly}}",
    );
    let edited = patched(
        &converted::<CloneSet>(&beta, ALPHA),
        &format!("metadata: {{labels: {{{EXCLUDE_PREPARING_DELETE}: 'true'}}}}"),
    );
    let spec = &converted::<CloneSet>(&edited, BETA)["spec"];
    assert_eq!(spec["scaleStrategy"]["excludePreparingDelete"], true);
    assert_eq!(spec["updateStrategy"], beta["spec"]["updateStrategy"]);
}

#[test]
fn a_forged_remainder_changes_no_field_and_breaks_no_object() {
    let forge = |patch: Value| {
        let mut object = workload(BETA, "scaleStrategy: {enablePVCReuse: true}");
        object["metadata"]["annotations"] = json!({REMAINDER: patch.to_string()});
        object
    };
    let stored = converted::<CloneSet>(&forge(json!({"spec": {"replicas": 9, "template": null}})), ALPHA);
    assert_eq!(CloneSet::resolve(&stored), CloneSet::resolve(&workload(ALPHA, "")));

    let mistyped = forge(json!({"spec": {"scaleStrategy": {"disablePVCReuse": "no"}}}));
    assert_eq!(refused::<CloneSet>(&mistyped, None), format!("metadata.annotations[{REMAINDER}]"));
}

const METADATA: &str = "metadata: {
    labels: {apps.kruise.io/cloneset-scaling-exclude-preparing-delete: ['true', 'false'], team: a},
    annotations: {apps.kruise.io/image-predownload-parallelism: ['4', '04', many],
                  apps.kruise.io/image-predownload-min-updated-ready-pods: ['2', 30%]}}";
const ROLLING: &str = "partition: [0, 50%], maxSurge: [0, 1], paused: [true, false], inPlaceUpdateStrategy: {
    gracePeriodSeconds: 5, imagePreDownloadParallelism: [3, '7'], imagePreDownloadMinUpdatedReadyPods: [0, 1]}";

fn alpha_objects() -> impl Strategy<Value = Value> {
    workloads(
        ALPHA,
        &format!(
            "{{{METADATA}, spec: {{scaleStrategy: {{disablePVCReuse: [true, false], podsToDelete: [[a]]}},
              updateStrategy: {{type: [ReCreate, InPlaceOnly, OnDelete, RollingUpdate, ''], {ROLLING}}}}}}}"
        ),
    )
}

fn beta_objects() -> impl Strategy<Value = Value> {
    workloads(
        BETA,
        &format!(
            "{{{METADATA}, spec: {{scaleStrategy: {{enablePVCReuse: [true, false], excludePreparingDelete: [true, false]}},
              updateStrategy: {{type: [RollingUpdate, OnDelete, Odd, ''],
                rollingUpdate: {{podUpdatePolicy: [ReCreate, InPlaceIfPossible], {ROLLING}}}}}}}}}"
        ),
    )
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn conversion_loses_nothing(object in prop_oneof![alpha_objects(), beta_objects()]) {
        prop_assert_eq!(round_trip::<CloneSet>(&object), object);
    }

    #[test]
    fn a_stored_object_is_unchanged_by_a_write_through_v1beta1(object in beta_objects()) {
        let stored = converted::<CloneSet>(&object, ALPHA);
        prop_assert_eq!(round_trip::<CloneSet>(&stored), stored);
    }

    #[test]
    fn a_stored_object_means_the_same_in_v1beta1(stored in alpha_objects()) {
        prop_assert_eq!(CloneSet::resolve(&converted::<CloneSet>(&stored, BETA)).ok(), CloneSet::resolve(&stored).ok());
    }

    #[test]
    fn what_v1beta1_asks_for_is_what_is_stored(mut object in beta_objects()) {
        // In v1beta1 only the fields count.
        crate::json::take(&mut object["metadata"], "annotations");
        prop_assert_eq!(CloneSet::resolve(&converted::<CloneSet>(&object, ALPHA)).ok(), CloneSet::resolve(&object).ok());
    }
}
