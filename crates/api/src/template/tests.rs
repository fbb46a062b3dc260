use serde_json::json;

use super::*;
use crate::testing::{left_by_openkruise, patched, yaml};
use crate::{Gate, Gates, go};

/// A template with one container, `app`, and `fields` added to it.
fn with_container(fields: &str) -> Value {
    let container = patched(&json!({"name": "app", "image": "web:1"}), &format!("{{{fields}}}"));
    json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container]}})
}

fn differs_at(a: &Value, b: &Value) -> Option<String> {
    first_difference(&normalize(a), &normalize(b))
}

fn rich() -> Value {
    yaml(include_str!("../../testdata/template.yaml"))
}

fn rich_from_the_api_server() -> Value {
    serde_json::from_str(include_str!("../../testdata/template-defaulted.json")).unwrap()
}

#[test]
fn a_template_means_the_same_after_a_trip_through_the_api_server() {
    assert_eq!(differs_at(&rich(), &rich_from_the_api_server()), None);
    assert_eq!(
        Template::new(&rich()).normalized_hash(),
        Template::new(&rich_from_the_api_server()).normalized_hash()
    );
}

#[test]
fn a_revision_has_the_shape_that_go_prints() {
    let mut template = rich();
    defaults::fill_kubernetes_defaults(&mut template);
    // The server adds this alias and gRPC's default; since 1.34 it leaves out empty timestamps.
    let mut expected =
        patched(&rich_from_the_api_server(), "{$patch: replace, spec: {serviceAccount: null}}");
    expected["spec"]["containers"][0]["livenessProbe"]["grpc"]["service"] = Value::Null;
    expected["metadata"]["creationTimestamp"] = Value::Null;
    expected["spec"]["volumes"][11]["ephemeral"]["volumeClaimTemplate"]["metadata"] =
        json!({"creationTimestamp": null});
    assert_eq!(first_difference(&revision_data(&template)["spec"]["template"], &expected), None);
}

#[test]
fn the_normalized_hash_does_not_change_between_releases() {
    assert_eq!(Template::new(&rich()).normalized_hash(), 9_681_972_016_967_844_596);
}

#[test]
fn empty_values_that_mean_something_are_kept() {
    for (spec, path) in [
        ("automountServiceAccountToken: false", "spec.automountServiceAccountToken"),
        ("terminationGracePeriodSeconds: 0", "spec.terminationGracePeriodSeconds"),
        ("securityContext: {runAsUser: 0}", "spec.securityContext"),
        ("nodeSelector: {name: ''}", "spec.nodeSelector"),
        ("nodeSelector: {lifecycle: ''}", "spec.nodeSelector"),
        ("fromTheFuture: {}", "spec.fromTheFuture"),
        ("fromTheFuture: false", "spec.fromTheFuture"),
    ] {
        let plain = with_container("");
        assert_eq!(differs_at(&plain, &patched(&plain, &format!("spec: {{{spec}}}"))).as_deref(), Some(path));
    }
    let spread = |term: &str| yaml(&format!("spec: {{topologySpreadConstraints: [{{{term}}}]}}"));
    assert!(differs_at(&spread("labelSelector: {matchLabels: {}}"), &spread("")).is_some());
}

#[test]
fn admission_pulls_always_except_for_init_containers() {
    let mut template = yaml(
        "spec: {hostNetwork: true, initContainers: [{image: 'a:1'}], containers: [{image: 'a:1', ports: [{containerPort: 80}]}]}",
    );
    let given = template.clone();
    apply_defaults(&mut template, &Gates::default().with(Gate::TemplateNoDefaults, true));
    assert_eq!(template, given);

    apply_defaults(&mut template, &Gates::default());
    assert_eq!(template["spec"]["containers"][0]["imagePullPolicy"], "Always");
    assert_eq!(template["spec"]["initContainers"][0]["imagePullPolicy"], "IfNotPresent");
    assert_eq!(template["spec"]["containers"][0]["ports"][0].get("hostPort"), None);

    apply_defaults(
        &mut template,
        &Gates::default().with(Gate::DefaultHostNetworkHostPortsInPodTemplates, true),
    );
    assert_eq!(template["spec"]["containers"][0]["ports"][0]["hostPort"], 80);
}

#[test]
fn revisions_get_the_names_that_openkruise_gives_them() {
    let data = revision_data(&with_container("image: 'web:2'"));
    assert_eq!([revision_hash(&data, 0), revision_hash(&data, 1)], ["7d969dddcf", "7d969dddcd"]);

    for (file, kind) in [
        ("cloneset-at-partition", "CloneSet"),
        ("cloneset-in-grace-period", "CloneSet"),
        ("statefulset-settled", "StatefulSet"),
    ] {
        let set = left_by_openkruise(file, kind).remove(0);
        let hash = revision_hash(&revision_data(&set["spec"]["template"]), 0);
        assert_eq!(set["status"]["updateRevision"], format!("web-{hash}"));
    }
}

#[test]
fn a_manifest_gives_the_revision_that_openkruise_made_of_it() {
    let mut template =
        left_by_openkruise("daemonset-settled", "DaemonSet").remove(0)["spec"]["template"].take();
    template = patched(&template, "{metadata: {creationTimestamp: null}, spec: {nodeSelector: null}}");
    apply_defaults(&mut template, &Gates::default());
    assert_eq!(
        revision_data(&template),
        left_by_openkruise("statefulset-settled", "ControllerRevision")[0]["data"]
    );
}

#[test]
fn claim_templates_are_hashed_by_name_in_declaration_order() {
    let claims = yaml(
        "[{metadata: {name: b, labels: {x: y}}, status: {phase: Pending}},
          {metadata: {name: a}, spec: {storageClassName: fast, resources: {requests: {storage: 1024Mi}}, accessModes: [ReadWriteOnce]}}]",
    );
    let printed = concat!(
        r#"[{"metadata":{"name":"a","creationTimestamp":null},"spec":{"accessModes":["ReadWriteOnce"],"#,
        r#""resources":{"requests":{"storage":"1Gi"}},"storageClassName":"fast"},"status":{}},"#,
        r#"{"metadata":{"name":"b","creationTimestamp":null},"spec":{"resources":{}},"status":{}}]"#,
    );
    assert_eq!(claim_templates_hash(claims.as_array().unwrap()), go::hash(printed).to_string());
    assert_eq!(claim_templates_hash(&[]), "");
}

#[test]
fn images_and_metadata_change_in_place() {
    let old = patched(
        &with_container("resources: {}"),
        "metadata: {annotations: {gone: a}, finalizers: [kept, gone]}",
    );
    let new = patched(&with_container("image: web"), "metadata: {labels: {new: b}, finalizers: [kept]}");
    let only = |name: &str| [name.to_owned()].into();
    let expected = InPlaceDifference {
        images: only("app"),
        labels: only("new"),
        annotations: only("gone"),
        finalizers: only("gone"),
        ..InPlaceDifference::default()
    };
    assert_eq!(in_place_difference(&old, &new, &Gates::default()), Ok(expected));
}

#[test]
fn metadata_cannot_change_in_place_under_a_container_that_may_not_start_again() {
    let path = "metadata.labels['mode']";
    for (policy, is_possible) in [("null", true), ("Always", true), ("OnFailure", false), ("Never", false)] {
        let env = format!("env: [{{name: MODE, valueFrom: {{fieldRef: {{fieldPath: \"{path}\"}}}}}}]");
        let old = with_container(&format!("restartPolicy: {policy}, {env}"));
        let obstacle = |patch| in_place_difference(&old, &patched(&old, patch), &Gates::default()).err();
        assert_eq!(obstacle("metadata: {labels: {mode: b}}"), (!is_possible).then(|| path.into()));
        assert_eq!(obstacle("metadata: {labels: {tier: b}}"), None);
    }
}

#[test]
fn any_other_change_is_named_by_its_path() {
    let old = with_container("env: [{name: A, value: a}]");
    let changed = |fields: &str| with_container(&format!("env: [{{name: A, value: a}}], {fields}"));
    for (new, path) in [
        (with_container("image: 'web:2', env: [{name: A, value: b}]"), "spec.containers[0].env[0].value"),
        (changed("name: other"), "spec.containers[0].name"),
        (changed("image: 'web:2', imagePullPolicy: Always"), "spec.containers[0].imagePullPolicy"),
        (patched(&old, "spec: {initContainers: [{name: init}]}"), "spec.initContainers"),
        (patched(&old, "spec: {fromTheFuture: 1}"), "spec.fromTheFuture"),
    ] {
        assert_eq!(in_place_difference(&old, &new, &Gates::default()), Err(path.into()));
    }
}

#[test]
fn a_resize_needs_its_gate_existing_entries_and_the_same_qos_class() {
    let resize = |from: &str, to: &str, on| {
        let [old, new] = [from, to].map(|resources| with_container(&format!("resources: {{{resources}}}")));
        let gates = Gates::default().with(Gate::InPlaceWorkloadVerticalScaling, on);
        in_place_difference(&old, &new, &gates).map(|change| change.resources.len())
    };
    let refused = |field: &str| Err(format!("spec.containers[0].resources.{field}"));
    let pinned = "limits: {cpu: 2, memory: 1Gi}";

    assert_eq!(resize("requests: {cpu: 1}", "requests: {cpu: 2}", true), Ok(1));
    assert_eq!(resize("requests: {cpu: 1}", "requests: {cpu: 1000m}", false), Ok(0));
    assert_eq!(resize("requests: {cpu: 1}", "requests: {cpu: 2}", false), refused("requests.cpu"));
    assert_eq!(
        resize("requests: {cpu: 1}", "requests: {cpu: 1, memory: 1Gi}", true),
        refused("requests.memory")
    );
    assert_eq!(resize("limits: {a.io/gpu: 1}", "limits: {a.io/gpu: 2}", true), refused("limits[a.io/gpu]"));
    assert_eq!(
        resize(&format!("{pinned}, requests: {{cpu: 1}}"), &format!("{pinned}, requests: {{cpu: 2}}"), true),
        refused("requests.cpu")
    );
}
