use serde_json::{Value, json};

use crate::cloneset::CloneSet;
use crate::conversion::{ALPHA, BETA};
use crate::daemonset::DaemonSet;
use crate::podunavailablebudget::PodUnavailableBudget;
use crate::sidecarset::SidecarSet;
use crate::statefulset::StatefulSet;
use crate::testing::{admit, converted, defaulted, patched, paths, with_spec, workload, yaml};
use crate::uniteddeployment::UnitedDeployment;
use crate::{Findings, Gate, Gates, Kind};

const PARALLELISM: &str = "apps.kruise.io/image-predownload-parallelism";

type Admit = fn(&Value, Option<&Value>, &Gates) -> Findings;

/// Admits an edit of an object that has passed admission itself.
fn edit<K: Kind>(object: &Value, old: Option<&Value>, gates: &Gates) -> Findings {
    admit::<K>(object, old.map(|old| defaulted::<K>(old.clone(), None)).as_ref(), gates)
}

/// Admits a workload as the template of a UnitedDeployment.
fn in_united(field: &str, object: &Value, old: Option<&Value>, gates: &Gates) -> Findings {
    edit::<UnitedDeployment>(&united(field, object), old.map(|old| united(field, old)).as_ref(), gates)
}

fn united(field: &str, set: &Value) -> Value {
    let mut metadata = patched(&set["metadata"], "labels: {app: web}");
    metadata.as_object_mut().unwrap().remove("name");
    let mut object = with_spec(set, "updateStrategy: null, replicas: 4, topology: {subsets: [{name: a}]}");
    object["metadata"] = json!({"name": "web"});
    object["spec"]["template"] = json!({field: {"metadata": metadata, "spec": set["spec"]}});
    object
}

/// Every workload in both versions, updated in place, with its gate for pre-download.
fn workloads() -> Vec<(Admit, Value, Gate)> {
    const ROLLING: &str = "updateStrategy: {rollingUpdate: {podUpdatePolicy: InPlaceIfPossible}}";
    const DAEMONS: &str = "updateStrategy: {rollingUpdate: {rollingUpdateType: InPlaceIfPossible}}";
    let gate = Gate::PreDownloadImageForInPlaceUpdate;
    let mut all: Vec<(Admit, Value, Gate)> = Vec::new();
    for (version, clones) in [(ALPHA, "updateStrategy: {type: InPlaceIfPossible}"), (BETA, ROLLING)] {
        let (clones, ordered) = (workload(version, clones), workload(version, ROLLING));
        all.push((edit::<CloneSet>, clones.clone(), gate));
        all.push((|new, old, gates| in_united("cloneSetTemplate", new, old, gates), clones, gate));
        all.push((edit::<StatefulSet>, ordered.clone(), gate));
        all.push((
            |new, old, gates| in_united("advancedStatefulSetTemplate", new, old, gates),
            ordered,
            gate,
        ));
        all.push((edit::<DaemonSet>, workload(version, DAEMONS), Gate::PreDownloadImageForDaemonSetUpdate));
    }
    all
}

#[track_caller]
fn assert_warns(findings: Findings, path: &str, text: impl ToString) {
    let [only] = &findings.warnings[..] else { panic!("{findings:?}") };
    let (at, message) = only.split_once(": ").unwrap();
    assert!(at.ends_with(path) && message.contains(&text.to_string()), "{only}");
    assert_eq!(findings.errors, []);
}

#[track_caller]
fn assert_silent(findings: Findings) {
    assert_eq!(findings, Findings::default());
}

fn on(gate: Gate) -> Gates {
    Gates::default().with(gate, true)
}

fn off(gate: Gate) -> Gates {
    Gates::default().with(gate, false)
}

fn annotated(object: &Value, parallelism: u32) -> Value {
    patched(object, &format!("metadata: {{annotations: {{{PARALLELISM}: '{parallelism}'}}}}"))
}

fn with_container(object: &Value, fields: &str) -> Value {
    with_spec(
        object,
        &format!("template: {{spec: {{containers: [{{name: app, image: 'web:1', {fields}}}]}}}}"),
    )
}

fn with_cpu(object: &Value, cpu: u32) -> Value {
    with_container(object, &format!("resources: {{requests: {{cpu: {cpu}}}}}"))
}

#[test]
fn a_pre_download_annotation_names_its_gate_when_it_is_set_or_changed() {
    for (admit, plain, gate) in workloads() {
        let (two, three) = (annotated(&plain, 2), annotated(&plain, 3));
        let path = format!("metadata.annotations[{PARALLELISM}]");
        assert_warns(admit(&two, None, &off(gate)), &path, gate);
        assert_warns(admit(&two, Some(&plain), &off(gate)), &path, gate);
        assert_warns(admit(&three, Some(&two), &off(gate)), &path, gate);
        assert_silent(admit(&two, None, &on(gate)));
    }
}

#[test]
fn a_later_write_is_not_warned_again() {
    for (admit, plain, _) in workloads() {
        let mut set = annotated(&plain, 2);
        if !set["spec"]["updateStrategy"]["rollingUpdate"]["podUpdatePolicy"].is_null() {
            set = with_in_place_field(&set, 2);
        }
        assert_silent(admit(&with_container(&set, "args: [a]"), Some(&set), &Gates::default()));
    }
}

fn with_in_place_field(object: &Value, parallelism: u32) -> Value {
    let field = format!("inPlaceUpdateStrategy: {{imagePreDownloadParallelism: {parallelism}}}");
    with_spec(object, &format!("updateStrategy: {{rollingUpdate: {{{field}}}}}"))
}

#[test]
fn a_pre_download_field_names_its_gate_and_an_annotation_may_not_contradict_it() {
    let (set, gate) = (with_in_place_field(&workload(BETA, ""), 2), Gate::PreDownloadImageForInPlaceUpdate);
    for admit in [edit::<CloneSet> as Admit, edit::<StatefulSet>] {
        assert_warns(
            admit(&set, None, &off(gate)),
            "inPlaceUpdateStrategy.imagePreDownloadParallelism",
            gate,
        );
        let contradicted = admit(&annotated(&set, 3), Some(&set), &on(gate));
        assert_eq!(paths(&contradicted), format!("metadata.annotations[{PARALLELISM}]"));
        let mirrored = annotated(&set, 2);
        assert_silent(admit(&with_in_place_field(&mirrored, 3), Some(&mirrored), &on(gate)));
    }
}

#[test]
fn a_pre_download_annotation_that_is_written_through_v1beta1_is_stored() {
    let written = defaulted::<CloneSet>(annotated(&workload(BETA, ""), 4), None);
    let stored = CloneSet::resolve(&converted::<CloneSet>(&written, ALPHA)).unwrap();
    assert_eq!(stored.update.pre_download.parallelism, 4);
}

#[test]
fn a_cpu_change_that_recreates_pods_names_the_gate_that_would_avoid_it() {
    let gate = Gate::InPlaceWorkloadVerticalScaling;
    for (admit, plain, _) in workloads() {
        let (old, new) = (with_cpu(&plain, 1), with_cpu(&plain, 2));
        assert_warns(admit(&new, Some(&old), &off(gate)), "containers[0].resources.requests.cpu", gate);
        assert_silent(admit(&new, Some(&old), &on(gate)));
        // The gate would not avoid these recreations.
        assert_silent(admit(&new, Some(&plain), &off(gate)));
        let with_args = with_container(&plain, "args: [a], resources: {requests: {cpu: 2}}");
        assert_silent(admit(&with_args, Some(&old), &off(gate)));
    }
    let recreated = workload(ALPHA, "");
    assert_silent(edit::<CloneSet>(&with_cpu(&recreated, 2), Some(&with_cpu(&recreated, 1)), &off(gate)));

    let strict = workload(ALPHA, "updateStrategy: {type: InPlaceOnly}");
    let refused = edit::<CloneSet>(&with_cpu(&strict, 2), Some(&with_cpu(&strict, 1)), &off(gate));
    assert!(refused.errors[0].message.contains(gate.name()) && refused.warnings.is_empty(), "{refused:?}");
}

#[test]
fn a_memory_change_in_a_subsets_patch_names_the_gate() {
    let base = united("cloneSetTemplate", &workload(ALPHA, "updateStrategy: {type: InPlaceIfPossible}"));
    let sized = |size: &str| {
        let patch =
            format!("{{spec: {{containers: [{{name: app, resources: {{requests: {{memory: {size}}}}}}}]}}}}");
        with_spec(&base, &format!("topology: {{subsets: [{{name: a, patch: {patch}}}]}}"))
    };
    assert_warns(
        edit::<UnitedDeployment>(&sized("2Gi"), Some(&sized("1Gi")), &Gates::default()),
        "subsets[0].patch.spec.containers[0].resources.requests.memory",
        Gate::InPlaceWorkloadVerticalScaling,
    );
}

#[test]
fn metadata_that_a_container_reads_as_env_names_the_gate_that_restarts_it() {
    let gate = Gate::InPlaceUpdateEnvFromMetadata;
    for (admit, plain, _) in workloads() {
        let env = r#"env: [{name: MODE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['mode']"}}}]"#;
        let old = with_container(&plain, env);
        let labelled =
            |key: &str| with_spec(&old, &format!("template: {{metadata: {{labels: {{{key}: b}}}}}}"));
        assert_warns(admit(&labelled("mode"), Some(&old), &off(gate)), "metadata.labels[mode]", gate);
        assert_silent(admit(&labelled("other"), Some(&old), &off(gate)));
        assert_silent(admit(&labelled("mode"), Some(&old), &on(gate)));
    }
}

#[test]
fn a_partition_that_is_raised_over_updated_pods_says_that_they_stay() {
    const FLAT: &str = "replicas: 4, updateStrategy: {partition: N}";
    const NESTED: &str = "replicas: 4, updateStrategy: {rollingUpdate: {partition: N}}";
    const DAEMONS: &str = "updateStrategy: {rollingUpdate: {partition: N}}";
    let halfway = "status: {currentRevision: a, updateRevision: b, updatedReplicas: 2, \
        desiredNumberScheduled: 4, updatedNumberScheduled: 2}";
    let done = "status: {currentRevision: b, updateRevision: b, updatedReplicas: 4, \
        desiredNumberScheduled: 4, updatedNumberScheduled: 4}";
    let gate = Gate::CloneSetPartitionRollback;
    for (admit, version, spec, text) in [
        (edit::<CloneSet> as Admit, ALPHA, FLAT, gate.name()),
        (edit::<CloneSet>, BETA, NESTED, gate.name()),
        (edit::<StatefulSet>, ALPHA, NESTED, "restore the earlier template"),
        (edit::<StatefulSet>, BETA, NESTED, "restore the earlier template"),
        (edit::<DaemonSet>, ALPHA, DAEMONS, "restore the earlier template"),
        (edit::<DaemonSet>, BETA, DAEMONS, "restore the earlier template"),
    ] {
        let at = |partition: &str| workload(version, &spec.replace('N', partition));
        let (old, gates) = (patched(&at("1"), halfway), off(gate));
        assert_warns(admit(&at("3"), Some(&old), &gates), ".partition", text);
        assert_eq!(admit(&at("3"), Some(&old), &on(gate)).warnings.is_empty(), text == gate.name());
        assert_silent(admit(&at("2"), Some(&old), &gates));
        assert_silent(admit(&at("3"), Some(&patched(&at("3"), halfway)), &gates));
        // Both prepare the next canary.
        assert_silent(admit(&at("3"), Some(&patched(&at("0"), done)), &gates));
        assert_silent(admit(&with_container(&at("3"), "args: [a]"), Some(&old), &gates));
    }
}

#[test]
fn a_subsets_raised_partition_names_the_gate() {
    let revisions = [(ALPHA, "updateStatus: {updatedRevision: b}"), (BETA, "updatedRevision: b")];
    for (version, revision) in revisions {
        let base = united("cloneSetTemplate", &workload(version, "scaleStrategy: null"));
        let at = |count: u32| {
            with_spec(&base, &format!("updateStrategy: {{manualUpdate: {{partitions: {{a: {count}}}}}}}"))
        };
        let old = |current: &str| {
            let subsets = "subsetStatuses: [{name: a, replicas: 4}]";
            patched(
                &at(1),
                &format!("status: {{currentRevision: {current}, {revision}, updatedReplicas: 3, {subsets}}}"),
            )
        };
        let gate = Gate::CloneSetPartitionRollback;
        assert_warns(edit::<UnitedDeployment>(&at(2), Some(&old("a")), &off(gate)), "partitions[a]", gate);
        assert_silent(edit::<UnitedDeployment>(&at(2), Some(&old("a")), &on(gate)));
        assert_silent(edit::<UnitedDeployment>(&at(2), Some(&old("b")), &off(gate)));
    }
}

#[test]
fn a_start_ordinal_names_its_gate_whenever_it_would_decide_which_pods_exist() {
    let (set, gate) = (workload(BETA, "ordinals: {start: 5}"), Gate::StatefulSetStartOrdinal);
    assert!(edit::<StatefulSet>(&set, None, &off(gate)).errors[0].message.contains(gate.name()));
    assert_warns(
        edit::<StatefulSet>(&with_spec(&set, "replicas: 2"), Some(&set), &off(gate)),
        "ordinals.start",
        gate,
    );
    assert_silent(edit::<StatefulSet>(&with_spec(&set, "minReadySeconds: 2"), Some(&set), &off(gate)));
}

#[test]
fn a_daemon_set_that_surges_onto_its_own_host_port_is_warned() {
    let gates = Gates::default();
    for version in [ALPHA, BETA] {
        let surging = workload(version, "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}");
        let listening = with_container(&surging, "ports: [{containerPort: 80}]");
        assert_silent(edit::<DaemonSet>(&listening, None, &gates));
        let sidecar =
            "initContainers: [{name: a, restartPolicy: Always, ports: [{containerPort: 1, hostPort: 80}]}]";
        for set in [
            with_container(&surging, "ports: [{containerPort: 8080, hostPort: 80}]"),
            with_spec(&listening, "template: {spec: {hostNetwork: true}}"),
            with_spec(&surging, &format!("template: {{spec: {{{sidecar}}}}}")),
        ] {
            assert_warns(edit::<DaemonSet>(&set, Some(&surging), &gates), "maxSurge", "host port 80");
            assert_silent(edit::<DaemonSet>(&with_spec(&set, "minReadySeconds: 1"), Some(&set), &gates));
            let replacing =
                with_spec(&set, "updateStrategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}");
            assert_silent(edit::<DaemonSet>(&replacing, None, &gates));
        }
    }
}

#[test]
fn a_budget_names_the_gate_of_an_operation_that_it_cannot_guard() {
    let budget = yaml("{metadata: {name: web}, spec: {selector: {matchLabels: {a: b}}, maxUnavailable: 1}}");
    let deletes = patched(&budget, "metadata: {annotations: {kruise.io/pub-protect-operations: DELETE}}");
    let gate = Gate::PodUnavailableBudgetUpdateGate;
    assert_warns(edit::<PodUnavailableBudget>(&budget, None, &off(gate)), "spec", gate);
    assert_warns(edit::<PodUnavailableBudget>(&budget, Some(&deletes), &off(gate)), "spec", gate);
    assert_silent(edit::<PodUnavailableBudget>(&deletes, None, &off(gate)));
    assert_silent(edit::<PodUnavailableBudget>(
        &with_spec(&budget, "maxUnavailable: 2"),
        Some(&budget),
        &off(gate),
    ));
    let gate = Gate::PodUnavailableBudgetDeleteGate;
    assert_warns(edit::<PodUnavailableBudget>(&deletes, None, &off(gate)), "spec", gate);
}

#[test]
fn a_sidecar_set_names_the_gate_without_which_it_injects_nothing() {
    let set = yaml(
        "{metadata: {name: a}, spec: {selector: {matchLabels: {a: b}}, containers: [{name: a, image: a}]}}",
    );
    assert_warns(edit::<SidecarSet>(&set, None, &off(Gate::PodWebhook)), "spec", Gate::PodWebhook);
    assert_silent(edit::<SidecarSet>(&set, Some(&set), &off(Gate::PodWebhook)));
}

#[test]
fn a_united_deployment_refuses_what_its_workloads_could_not_follow() {
    let claims =
        "volumeClaimTemplates: [{metadata: {name: data, M}, spec: {resources: {requests: {storage: 1Gi}}}}]";
    let [old, new] =
        ["labels: {}", "labels: {backup: daily}"].map(|it| workload(BETA, &claims.replace('M', it)));
    for field in ["statefulSetTemplate", "advancedStatefulSetTemplate"] {
        let findings = in_united(field, &new, Some(&old), &Gates::default());
        assert_eq!(paths(&findings), format!("spec.template.{field}.spec.volumeClaimTemplates"));
    }
    for (field, strategy, path) in [
        ("cloneSetTemplate", "partition: N", "partition"),
        ("cloneSetTemplate", "rollingUpdate: {partition: N}", "rollingUpdate.partition"),
        ("advancedStatefulSetTemplate", "rollingUpdate: {partition: N}", "rollingUpdate.partition"),
    ] {
        let refused = ["0", "2"].map(|partition| {
            let set = workload(ALPHA, &format!("updateStrategy: {{{}}}", strategy.replace('N', partition)));
            paths(&in_united(field, &set, None, &Gates::default()))
        });
        assert_eq!(refused, [String::new(), format!("spec.template.{field}.spec.updateStrategy.{path}")]);
    }
    let listed = workload(ALPHA, "scaleStrategy: {podsToDelete: [web-a]}");
    let findings = in_united("cloneSetTemplate", &listed, None, &Gates::default());
    assert_eq!(paths(&findings), "spec.template.cloneSetTemplate.spec.scaleStrategy.podsToDelete");
}
