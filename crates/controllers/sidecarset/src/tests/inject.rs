use refit_api::json::items;
use refit_api::sidecarset::marks;
use refit_api::{FieldError, Findings, Time};
use serde_json::{Value, json};

use super::fixture::{HOT, entry, pod, set, yaml};
use crate::admission::stand_in_pod;
use crate::history::SetRevision;
use crate::inject::{Injection, inject};

fn pod_with(patch: &str) -> Value {
    let mut pod = pod("web");
    json_patch::merge(&mut pod, &yaml(patch));
    pod
}

/// The sets are called `a`, `b` and so on.
fn try_inject(pod: &Value, specs: &[&str], sorts_by_name: bool) -> Result<Value, FieldError> {
    let sets: Vec<_> = ["a", "b"].iter().zip(specs).map(|(name, spec)| entry(&set(name, spec))).collect();
    let injections: Vec<_> = (sets.iter())
        .map(|set| Injection {
            set: set.name(),
            revision: SetRevision { name: "r", content: &set.spec.content },
        })
        .collect();
    inject(pod, &injections, sorts_by_name, Time::from_seconds(0))
}

fn injected(pod: &str, specs: &[&str]) -> Value {
    try_inject(&pod_with(pod), specs, false).unwrap()
}

/// The first container of `pod` after a set with one container, which has `fields`.
fn sidecar(pod: &str, fields: &str) -> Value {
    injected(pod, &[&format!("containers: [{{name: s, image: s, {fields}}}]")])["spec"]["containers"][0]
        .take()
}

fn names(list: &Value) -> String {
    items(list).iter().map(|it| it["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn nothing_but_the_sidecar_and_its_marks_is_added_and_unknown_fields_survive() {
    let before = pod_with("future: 1, spec: {future: [null], containers: [{name: app, future: {a: 1.5}}]}");
    let mut after =
        try_inject(&before, &["containers: [{name: log, image: 'log:1', future: true}]"], false).unwrap();

    let log = after["spec"]["containers"].as_array_mut().unwrap().remove(0);
    assert_eq!((&log["future"], log.get("podInjectPolicy")), (&json!(true), None));
    assert_eq!(log["env"], json!([{"name": "IS_INJECTED", "value": "true"}]));
    let marks = after["metadata"].as_object_mut().unwrap().remove("annotations").unwrap();
    assert_eq!(after, before);
    assert_eq!(marks.as_object().unwrap().len(), 3);
    assert_eq!(marks[marks::INJECTED_LIST], "a");
    let hash = set("a", "containers: [{name: log, image: 'log:1', future: true}]")["metadata"]["annotations"]
        [marks::HASH]
        .take();
    assert_eq!(
        marks[marks::HASH],
        format!(
            r#"{{"a":{{"updateTimestamp":"1970-01-01T00:00:00Z","hash":{hash},"sidecarSetName":"a","sidecarList":["log"],"controllerRevision":"r"}}}}"#
        )
    );
}

#[test]
fn sidecars_go_around_the_pods_own_and_replace_a_container_of_their_name_where_it_stands() {
    let pod = pod_with(
        "spec: {containers: [{name: app}, {name: own, args: [x]}, {name: last}], initContainers: [{name: i}]}",
    );
    let specs = [
        "containers: [{name: z, image: s}, {name: own, image: s}, {name: y, image: s, podInjectPolicy: AfterAppContainer}], \
         initContainers: [{name: k, image: s}, {name: m, image: s, podInjectPolicy: BeforeAppContainer}]",
        "containers: [{name: x, image: s}], initContainers: [{name: j, image: s}]",
    ];
    let spec = try_inject(&pod, &specs, false).unwrap()["spec"].take();
    assert_eq!(names(&spec["containers"]), "z x app own last y");
    assert_eq!(spec["containers"][3].get("args"), None);
    assert_eq!(names(&spec["initContainers"]), "m i j k");
    assert_eq!(names(&try_inject(&pod, &specs, true).unwrap()["spec"]["containers"]), "x z app own last y");
}

#[test]
fn variables_are_transferred_unless_missing_or_taken() {
    let pod = "metadata: {labels: {main: app}}, \
        spec: {containers: [{name: app, env: [{name: C, valueFrom: {x: y}}, {name: A, value: app}, {name: B}, {name: D}]}]}";
    let by_label = "sourceContainerName: gone, sourceContainerNameFrom: {fieldRef: {fieldPath: \"metadata.labels['main']\"}}";
    let fields = format!(
        "env: [{{name: A, value: own}}], \
         transferEnv: [{{{by_label}, envName: C, envNames: [B, A, NONE]}}, {{sourceContainerName: gone, envName: D}}]"
    );
    let env = sidecar(pod, &fields)["env"].take();
    assert_eq!(names(&env), "A IS_INJECTED B C");
    assert_eq!((&env[0]["value"], &env[3]["valueFrom"]), (&json!("own"), &json!({"x": "y"})));
}

#[test]
fn shared_mounts_bring_their_variables_and_skip_paths_in_use() {
    let pod = "spec: {volumes: [{name: own}], containers: [\
        {name: app, env: [{name: POD}, {name: OTHER}], volumeDevices: [{name: disk, devicePath: /dev/a}], \
         volumeMounts: [{name: logs, mountPath: /logs, subPathExpr: 'x/$(POD)'}, {name: tmp, mountPath: /tmp}]}, \
        {name: agent, env: [{name: IS_INJECTED, value: 'true'}], volumeMounts: [{name: agent, mountPath: /agent}]}]}";
    let sharing =
        sidecar(pod, "shareVolumePolicy: {type: enabled}, volumeDevices: [{name: own, devicePath: /tmp}]");
    assert_eq!(
        ["volumeMounts", "volumeDevices", "env"].map(|list| names(&sharing[list])),
        ["logs", "own", "IS_INJECTED POD"]
    );
    let sharing = sidecar(pod, "shareVolumeDevicePolicy: {type: enabled}");
    assert_eq!(["volumeMounts", "volumeDevices"].map(|list| names(&sharing[list])), ["", "disk"]);
}

#[test]
fn only_used_volumes_are_added_and_the_pods_own_win() {
    let spec = injected(
        "spec: {volumes: [{name: both, own: true}], imagePullSecrets: [{name: p}]}",
        &["containers: [{name: s, image: s, volumeMounts: [{name: used, mountPath: /a}, {name: both, mountPath: /b}]}], \
           volumes: [{name: unused}, {name: used}, {name: both}], imagePullSecrets: [{name: q}, {name: p}]"],
    )["spec"]
        .take();
    assert_eq!([names(&spec["volumes"]), names(&spec["imagePullSecrets"])], ["both used", "p q"]);
    assert_eq!(spec["volumes"][0]["own"], true);
}

#[test]
fn a_sidecar_may_use_a_volume_of_the_pod_and_a_pod_without_it_is_refused() {
    for spec in [
        "containers: [{name: s, image: s, volumeMounts: [{name: data, mountPath: /a}]}]",
        "initContainers: [{name: s, image: s, volumeDevices: [{name: data, devicePath: /dev/a}]}]",
    ] {
        let volumes =
            injected("spec: {volumes: [{name: data, own: true}]}", &[spec])["spec"]["volumes"].take();
        assert_eq!(volumes, json!([{"name": "data", "own": true}]));
        assert_eq!(
            try_inject(&pod("web"), &[spec], false).unwrap_err().to_string(),
            "spec.volumes: cannot inject SidecarSet a: s uses the volume \"data\", which neither the pod nor the set has"
        );
    }
}

#[test]
fn a_set_is_validated_with_a_stand_in_for_each_volume_that_a_pod_could_bring() {
    let mounts = ["own", "data", "data", "No_Name"].map(|name| format!("{{name: {name}, mountPath: /a}}"));
    let spec = format!(
        "volumes: [{{name: own}}], containers: [{{name: s, image: s, volumeMounts: [{}]}}]",
        mounts.join(", ")
    );
    let mut findings = Findings::default();
    let pod = stand_in_pod(&entry(&set("a", &spec)).spec.content, &mut findings);
    assert_eq!(names(&pod["volumes"]), "own data");
    assert_eq!(
        findings.warnings,
        ["spec.containers[0].volumeMounts[1].name: selected pods that have no volume \"data\" are refused"]
    );
}

const PATCHES: &str = "patchPodMetadata: [{annotations: {kept: set, new: set}}, \
    {annotations: {lost: set}, patchPolicy: Overwrite}, \
    {annotations: {merged: '{\"b\": 2}', verbatim: '{\"c\": 3}'}, patchPolicy: MergePatchJson}]";

#[test]
fn annotations_follow_their_policy() {
    let pod = injected("metadata: {annotations: {kept: pod, lost: pod, merged: '{\"a\": 1}'}}", &[PATCHES]);
    let values =
        ["kept", "new", "lost", "merged", "verbatim"].map(|key| &pod["metadata"]["annotations"][key]);
    assert_eq!(values, ["pod", "set", "set", r#"{"a":1,"b":2}"#, r#"{"c": 3}"#]);
    let refusal =
        try_inject(&pod_with("metadata: {annotations: {merged: '{'}}"), &[PATCHES], false).unwrap_err();
    assert_eq!(refusal.to_string(), "metadata.annotations[merged]: cannot inject SidecarSet a: must be JSON");
}

const SIZED: &str = "spec: {\
    containers: [{name: app, resources: {limits: {cpu: 1, memory: 1Gi}, requests: {cpu: 400m, memory: '10'}}}, {name: s}], \
    initContainers: [{name: once}, {name: native, restartPolicy: Always, resources: {limits: {cpu: 3}}}]}";

fn sized(policy: &str, cpu: &str) -> Result<Value, FieldError> {
    let both = format!("{{cpu: '{cpu}', memory: memory/4}}");
    let policy = format!("{{{policy}, resourcesExpr: {{limits: {both}, requests: {both}}}}}");
    let spec = format!("containers: [{{name: s, image: s, resourcesPolicy: {policy}}}]");
    Ok(try_inject(&pod_with(SIZED), &[&spec], false)?["spec"]["containers"][1]["resources"].take())
}

#[test]
fn a_sidecar_is_sized_by_the_running_containers_and_unlimited_if_one_of_them_is() {
    let requests = "requests: {cpu: 200m, memory: '3'}";
    assert_eq!(
        sized("targetContainersMode: sum", "cpu/2"),
        Ok(yaml(&format!("limits: {{cpu: '2'}}, {requests}")))
    );
    assert_eq!(sized("targetContainersMode: max", "cpu/2").unwrap()["limits"], json!({"cpu": "1500m"}));
    let app_only = sized("targetContainersMode: sum, targetContainersNameRegex: pp", "cpu/2");
    assert_eq!(app_only.unwrap()["limits"], json!({"cpu": "500m", "memory": "256Mi"}));
}

#[test]
fn a_pod_that_cannot_be_sized_is_refused() {
    let refusal = |policy, cpu| sized(policy, cpu).unwrap_err().message;
    assert!(
        refusal("targetContainersMode: sum, targetContainersNameRegex: ^s$", "cpu").contains("no container")
    );
    assert!(refusal("targetContainersMode: sum", "cpu - 1").ends_with("requests.cpu comes to -600m"));
}

#[test]
fn a_hot_sidecar_has_a_working_and_an_empty_slot() {
    let pod = injected("", &[&format!("containers: [{{name: p, image: 'p:1', upgradeStrategy: {HOT}}}]")]);
    let (containers, annotations) = (&pod["spec"]["containers"], &pod["metadata"]["annotations"]);
    assert_eq!(names(containers), "p-1 p-2 app");
    assert_eq!([&containers[0]["image"], &containers[1]["image"]], ["p:1", "proxy:empty"]);
    assert_eq!(annotations[marks::WORKING_SLOTS], r#"{"p":"p-1"}"#);
    assert_eq!(names(&containers[1]["env"]), "IS_INJECTED SIDECARSET_VERSION SIDECARSET_VERSION_ALT");
    let seen = |slot: usize, variable: usize| {
        let path = containers[slot]["env"][variable]["valueFrom"]["fieldRef"]["fieldPath"].as_str().unwrap();
        &annotations[path.split('\'').nth(1).unwrap()]
    };
    assert_eq!([seen(0, 1), seen(0, 2), seen(1, 1), seen(1, 2)], ["1", "0", "0", "1"]);
}

#[test]
fn a_pod_that_passes_twice_is_injected_once() {
    let spec = format!(
        "{PATCHES}, imagePullSecrets: [{{name: q}}], volumes: [{{name: v}}], initContainers: [{{name: i, image: i}}], \
         containers: [{{name: p, image: p, upgradeStrategy: {HOT}, shareVolumePolicy: {{type: enabled}}, \
         volumeMounts: [{{name: v, mountPath: /v}}]}}]"
    );
    let once = injected("", &[&spec, ""]);
    assert_eq!(try_inject(&once, &[&spec, ""], false), Ok(once));
}

#[test]
fn two_sets_with_the_same_container_refuse_the_pod() {
    let refusal = try_inject(&pod("web"), &["", ""], false).unwrap_err();
    assert_eq!(refusal.message, "cannot inject SidecarSet b: SidecarSet a has a container \"proxy\" too");
}
