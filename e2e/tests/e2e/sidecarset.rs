//! SidecarSets through the real API server: injection, admission, and upgrades on both kinds of node.

mod budgets;

use refit_e2e::harness::{Nodes, image};
use refit_e2e::{Object, Test, on_both_nodes};
use serde_json::{Value, json};

use crate::cloneset::{identities, rolled_out, web};

const SETS: &str = "sidecarsets";
const EMPTY_IMAGE: &str = "localhost:5000/pause:1";

on_both_nodes!(an_upgrade_restarts_only_the_sidecars, a_hot_upgrade_always_leaves_one_slot_serving);

/// Named after the test's namespace. Gives its pods with `app=web` the container `proxy`, unless `spec` differs.
fn set(test: &Test, spec: Value) -> Value {
    let mut set = json!({
        "apiVersion": "apps.kruise.io/v1beta1", "kind": "SidecarSet", "metadata": {"name": test.namespace},
        "spec": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.namespace}},
            "selector": {"matchLabels": {"app": "web"}},
            "containers": [{"name": "proxy", "image": image("1")}],
        },
    });
    spec.as_object().unwrap().iter().for_each(|(field, value)| set["spec"][field] = value.clone());
    set
}

fn pod(name: &str, nodes: Nodes) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": "web"}},
        "spec": {
            "nodeSelector": nodes.selector(), "terminationGracePeriodSeconds": 1,
            "containers": [{"name": "app", "image": image("1")}],
        },
    })
}

/// `sidecars` are paths under the spec, such as `containers/0`.
async fn set_images(test: &Test, set: &str, sidecars: &[&str], image: &str) -> Value {
    let replace = |at| json!({"op": "replace", "path": format!("/spec/{at}/image"), "value": image});
    test.patch(SETS, set, sidecars.iter().map(replace).collect()).await
}

async fn upgraded(test: &Test, set: &str, pods: i64) -> Value {
    test.wait_for_object(SETS, set, &format!("to have {pods} updated and ready pods"), |set| {
        set["status"]["observedGeneration"] == set["metadata"]["generation"]
            && set.int("/status/updatedReadyPods") == pods
            && set.is_ready()
    })
    .await
}

fn names(pod: &Value) -> Vec<&str> {
    pod.items("/spec/containers").iter().map(|container| container.text("/name")).collect()
}

fn restarts(pod: &Value, container: &str) -> i64 {
    pod.container_status(container).int("/restartCount")
}

#[tokio::test]
async fn the_example_covers_its_first_pod_and_is_upgraded_in_place() {
    let test = Test::new().await;
    // In all namespaces, the set would clash with other tests' sets that have a container of the same name.
    let namespaces = json!({"matchLabels": {"kubernetes.io/metadata.name": test.namespace}});
    let confined = format!("  namespaceSelector: {namespaces}\n  selector:");
    test.apply_all(&include_str!("../../../examples/sidecarset.yaml").replacen("  selector:", &confined, 1))
        .await;
    let set = upgraded(&test, "log-agent", 3).await;
    assert_eq!(set.condition("Injected")["status"], "True");
    let before = test.pods().await;
    assert_eq!(before[0].text("/spec/containers/0/volumeMounts/0/mountPath"), "/var/log/nginx");

    set_images(&test, "log-agent", &["containers/0"], "busybox:1.37").await;
    upgraded(&test, "log-agent", 3).await;
    let after = test.pods().await;
    assert_eq!(identities(&after), identities(&before));
    assert!(after.iter().all(|pod| (restarts(pod, "agent"), restarts(pod, "app")) == (1, 0)));

    // Going back patches the first revision, whose command has a character that Go escapes.
    set_images(&test, "log-agent", &["containers/0"], "busybox:1.36").await;
    let back = upgraded(&test, "log-agent", 3).await;
    assert_eq!(back["status"]["latestRevision"], set["status"]["latestRevision"]);
    assert!(back.condition("FailedUpdate").is_null(), "{}", back["status"]);
}

async fn an_upgrade_restarts_only_the_sidecars(test: &Test, nodes: Nodes) {
    let sidecar = |name| json!({"name": name, "image": image("1")});
    let native = json!({"name": "native", "image": image("1"), "restartPolicy": "Always"});
    test.create(set(
        test,
        json!({"containers": [sidecar("proxy"), sidecar("agent")], "initContainers": [native]}),
    ))
    .await;
    test.create(pod("web", nodes)).await;
    upgraded(test, &test.namespace, 1).await;
    let before = test.get("pods", "web").await;

    set_images(test, &test.namespace, &["containers/0", "containers/1", "initContainers/0"], &image("2"))
        .await;
    upgraded(test, &test.namespace, 1).await;

    let after = test.get("pods", "web").await;
    assert_eq!(["proxy", "agent", "native", "app"].map(|name| restarts(&after, name)), [1, 1, 1, 0]);
    assert_eq!(after.container_status("app")["containerID"], before.container_status("app")["containerID"]);
    if nodes == Nodes::Real {
        for (container, version) in [("proxy", "2"), ("native", "2"), ("app", "1")] {
            assert_eq!(
                test.exec("web", container, "cat /www/index.html").await.trim(),
                version,
                "{container}"
            );
        }
    }
    let is_marked = |pod: &Value| pod.condition("SidecarSetUpgradable")["status"] == "True";
    test.wait_for_object("pods", "web", "to be marked as upgradable", is_marked).await;
}

async fn a_hot_upgrade_always_leaves_one_slot_serving(test: &Test, nodes: Nodes) {
    let strategy = json!({"upgradeType": "HotUpgrade", "hotUpgradeEmptyImage": EMPTY_IMAGE});
    let proxy = json!({"name": "proxy", "image": image("1"), "upgradeStrategy": strategy});
    test.create(set(test, json!({"containers": [proxy]}))).await;
    test.create(pod("web", nodes)).await;
    upgraded(test, &test.namespace, 1).await;
    let recorder = test.record_pods().await;

    set_images(test, &test.namespace, &["containers/0"], &image("2")).await;
    upgraded(test, &test.namespace, 1).await;

    let after = test.get("pods", "web").await;
    assert_eq!(
        [after.text("/spec/containers/0/image"), after.text("/spec/containers/1/image")],
        [EMPTY_IMAGE, &image("2")]
    );
    assert_eq!(["proxy-1", "proxy-2", "app"].map(|name| restarts(&after, name)), [1, 1, 0]);
    for pod in recorder.finish().await.states_of("web") {
        let serves = |slot: &Value| {
            let status = pod.container_status(slot.text("/name"));
            status["ready"] == true && status["image"] == slot["image"] && slot["image"] != EMPTY_IMAGE
        };
        assert!(pod.items("/spec/containers")[..2].iter().any(serves), "{pod:#}");
    }
    if nodes == Nodes::Real {
        let seen = test
            .exec("web", "proxy-2", "echo $(cat /www/index.html) $SIDECARSET_VERSION $SIDECARSET_VERSION_ALT")
            .await;
        let version =
            after["metadata"]["annotations"]["version.sidecarset.kruise.io/proxy-2"].as_str().unwrap();
        assert_eq!(seen.trim(), format!("2 {version} 1"));
    }
}

#[tokio::test]
async fn a_workloads_update_and_a_sidecar_upgrade_do_not_undo_each_other() {
    let test = Test::new().await;
    test.create(set(&test, json!({"updateStrategy": {"maxUnavailable": "100%"}}))).await;
    let mut workload = web(4);
    // Out of alphabetical order, which a patch of both must keep.
    let containers =
        |tag| json!([{"name": "app", "image": image(tag)}, {"name": "agent", "image": image(tag)}]);
    workload["spec"]["template"]["spec"]["containers"] = containers("1");
    workload["spec"]["updateStrategy"]["maxUnavailable"] = json!("100%");
    workload["spec"]["template"]["metadata"]["labels"]["start-ms"] = json!("400");
    test.create(workload).await;
    let before = rolled_out(&test, "web").await;

    let new_image = image("2");
    tokio::join!(
        test.patch(
            "clonesets",
            "web",
            json!({"spec": {"template": {"spec": {"containers": containers("2")}}}})
        ),
        set_images(&test, &test.namespace, &["containers/0"], &new_image),
    );
    upgraded(&test, &test.namespace, 4).await;

    let after = rolled_out(&test, "web").await;
    assert_eq!(identities(&after), identities(&before));
    for pod in &after {
        assert!(pod.items("/spec/containers").iter().all(|container| container["image"] == new_image));
        assert_eq!((restarts(pod, "proxy"), restarts(pod, "app")), (1, 1));
    }
}

#[tokio::test]
async fn sidecars_come_after_the_spread_and_before_the_launch_order() {
    let test = Test::new().await;
    let size = json!({"targetContainersMode": "sum", "resourcesExpr": {"requests": {"cpu": "cpu*50%"}}});
    let proxy = json!({"name": "proxy", "image": image("1"), "resourcesPolicy": size});
    test.create(set(&test, json!({"selector": {"matchLabels": {"mesh": "on"}}, "containers": [proxy]})))
        .await;
    let app = json!({"name": "app", "resources": {"requests": {"cpu": "20m"}}});
    let patch = json!({"metadata": {"labels": {"mesh": "on"}}, "spec": {"containers": [app]}});
    test.create(json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "WorkloadSpread", "metadata": {"name": "web"},
        "spec": {
            "targetRef": {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "name": "web"},
            "subsets": [{"name": "all", "patch": patch}],
        },
    }))
    .await;
    let mut workload = web(1);
    workload["spec"]["template"]["metadata"]["annotations"] =
        json!({"apps.kruise.io/container-launch-priority": "Ordered"});
    test.create(workload).await;

    let pod = rolled_out(&test, "web").await.remove(0);
    assert_eq!(names(&pod), ["proxy", "app"]);
    assert_eq!(pod.text("/spec/containers/0/resources/requests/cpu"), "10m");
    assert_eq!(pod.text("/spec/containers/1/env/0/valueFrom/configMapKeyRef/key"), "p_-1");
}

#[tokio::test]
async fn edits_pins_and_canaries_are_in_force_at_once_and_missed_pods_are_reported() {
    let test = Test::new().await;
    let name = &test.namespace;
    test.create(pod("early", Nodes::Simulated)).await;
    let mut alpha = set(
        &test,
        json!({"namespace": name, "namespaceSelector": null, "updateStrategy": {"type": "NotUpdate"}}),
    );
    alpha["apiVersion"] = json!("apps.kruise.io/v1alpha1");
    alpha["metadata"]["labels"] = json!({"apps.kruise.io/sidecarset-custom-version": "v1"});
    test.create(alpha).await;
    let pods = format!("{}?dryRun=All", test.path("pods").await);
    let injected = async |labels: Value| {
        let mut pod = pod("trial", Nodes::Simulated);
        pod["metadata"]["labels"] = labels;
        test.api.post(&pods, &pod).await.unwrap().object["spec"]["containers"][0]["image"].take()
    };
    let plain = || json!({"app": "web"});
    let counted = test
        .wait_for_object(SETS, name, "to count a pod", |set| set.int("/status/notInjectedPods") == 1)
        .await;
    assert_eq!(counted.condition("Injected")["reason"], "OlderThanSet");
    assert_eq!(counted["spec"]["customVersion"], "v1");

    let pin = json!({"revision": {"customVersion": "v1"}});
    let relabelled =
        test.try_patch(SETS, name, json!({"spec": {"customVersion": "v2", "injectionStrategy": pin}})).await;
    assert!(
        relabelled
            .is_err_and(|refusal| refusal.code == 422 && refusal.message.contains("custom version \"v1\""))
    );
    test.patch(
        SETS,
        name,
        json!({"spec": {"customVersion": "v2", "containers": [{"name": "proxy", "image": "proxy:2"}]}}),
    )
    .await;
    assert_eq!(injected(plain()).await, "proxy:2");
    test.patch(SETS, name, json!({"spec": {"injectionStrategy": pin}})).await;
    assert_eq!(injected(plain()).await, image("1"));

    let mut canary = set(
        &test,
        json!({
            "selector": {"matchLabels": {"track": "new"}}, "updateStrategy": {"type": "NotUpdate"},
            "containers": [{"name": "proxy", "image": "proxy:3"}],
        }),
    );
    let annotations =
        json!({"apps.kruise.io/sidecarset-canary": "true", "apps.kruise.io/sidecarset-base": name});
    canary["metadata"] = json!({"name": format!("{name}-new"), "annotations": annotations});
    test.create(canary).await;
    assert_eq!(injected(json!({"app": "web", "track": "new"})).await, "proxy:3");
    assert_eq!(injected(plain()).await, image("1"));
}

#[tokio::test]
async fn a_sidecar_mounts_a_volume_of_the_pod_and_a_pod_without_it_is_refused() {
    let test = Test::new().await;
    let mounts = json!([{"name": "data", "mountPath": "/data"}]);
    let proxy = json!({"name": "proxy", "image": image("1"), "volumeMounts": mounts});
    test.create(set(&test, json!({"containers": [proxy]}))).await;

    let mut pod = pod("web", Nodes::Simulated);
    let refusal = test.try_create(pod.clone()).await.unwrap_err();
    assert!(refusal.message.contains("proxy uses the volume \"data\""), "{refusal}");
    pod["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    assert_eq!(test.create(pod).await.text("/spec/containers/0/volumeMounts/0/name"), "data");
}

#[tokio::test]
async fn bad_input_is_refused_with_its_path() {
    let test = Test::new().await;
    test.create(set(&test, json!({"volumes": [{"name": "shared", "emptyDir": {}}]}))).await;
    let agent = |field: &str, value: Value| json!({"containers": [{"name": "agent", "image": "agent:1", field: value}]});
    let beside = |field: &str, value: Value| json!({"containers": [{"name": "agent", "image": "agent:1"}], field: value});
    let sized = |pattern, cpu| {
        let expressions = json!({"limits": {"cpu": cpu}});
        agent(
            "resourcesPolicy",
            json!({"targetContainersMode": "sum", "targetContainersNameRegex": pattern, "resourcesExpr": expressions}),
        )
    };
    for (spec, path) in [
        (json!({}), "spec.containers[0].name"),
        (beside("volumes", json!([{"name": "shared", "configMap": {"name": "other"}}])), "spec.volumes[0]"),
        (beside("volumes", json!([{"name": "twice"}, {"name": "twice"}])), "spec.volumes[1].name"),
        (
            agent("volumeMounts", json!([{"name": "No_Name", "mountPath": "/a"}])),
            "spec.containers[0].volumeMounts[0].name",
        ),
        (agent("ports", json!("80")), "spec.containers"),
        (sized("(", "cpu"), "spec.containers[0].resourcesPolicy.targetContainersNameRegex"),
        (sized("app", "cpu*cpu"), "spec.containers[0].resourcesPolicy.resourcesExpr.limits.cpu"),
        (
            beside("patchPodMetadata", json!([{"annotations": {"a": "b"}}])),
            "spec.patchPodMetadata[0].annotations[a]",
        ),
        (
            beside("injectionStrategy", json!({"revision": {"revisionName": "none"}})),
            "spec.injectionStrategy.revision",
        ),
    ] {
        let mut second = set(&test, spec);
        second["metadata"]["name"] = json!(format!("{}-2", test.namespace));
        let refusal = test.try_create(second).await.unwrap_err();
        assert!(refusal.code == 422 && refusal.message.contains(path), "{path}: {refusal}");
    }
}

#[tokio::test]
async fn an_outage_stops_only_selected_pods_and_afterwards_annotations_come_with_an_upgrade() {
    let test = Test::exclusive().await;
    test.create(set(&test, json!({}))).await;
    let mut annotated = pod("web", Nodes::Simulated);
    annotated["metadata"]["annotations"] = json!({"mesh": r#"{"own":1}"#});
    test.create(annotated).await;
    upgraded(&test, &test.namespace, 1).await;
    test.stop_managers_once_entries_are_narrow().await;

    assert_eq!(test.try_create(pod("refused", Nodes::Simulated)).await.unwrap_err().code, 500);
    let mut other = pod("other", Nodes::Simulated);
    other["metadata"]["labels"]["app"] = json!("other");
    assert_eq!(names(&test.create(other).await), ["app"]);

    test.start_managers(&["--feature-gates=SidecarSetPatchPodMetadataDefaultsAllowed=true"]).await;
    let patch = json!({"annotations": {"mesh": r#"{"set":2}"#}, "patchPolicy": "MergePatchJson"});
    test.patch(SETS, &test.namespace, json!({"spec": {"patchPodMetadata": [patch]}})).await;
    upgraded(&test, &test.namespace, 1).await;
    assert_eq!(test.get("pods", "web").await.text("/metadata/annotations/mesh"), r#"{"own":1}"#);

    set_images(&test, &test.namespace, &["containers/0"], &image("2")).await;
    upgraded(&test, &test.namespace, 1).await;
    let pod = test.get("pods", "web").await;
    assert_eq!(
        (pod.text("/metadata/annotations/mesh"), restarts(&pod, "proxy")),
        (r#"{"own":1,"set":2}"#, 1)
    );
}

/// No stage can pass before a bad image has failed, and a good one cannot fail, however slow the machine is.
#[tokio::test]
async fn under_a_policy_a_bad_sidecar_reaches_one_pod_and_a_good_one_passes() {
    let test = Test::new().await;
    let (name, labels) = (test.namespace.as_str(), json!({"test": test.namespace}));
    let stages = json!([{"pods": 1, "approval": true}]);
    let spec =
        json!({"selector": {"matchLabels": labels}, "stages": stages, "bakeSeconds": 0, "readySeconds": 1});
    let (kind, metadata) = ("ClusterRolloutPolicy", json!({"name": name}));
    test.create(
        json!({"apiVersion": "refit.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}),
    )
    .await;
    let mut set = set(&test, json!({"updateStrategy": {"maxUnavailable": "100%"}}));
    set["metadata"]["labels"] = labels;
    test.create(set).await;
    for pod_name in ["a", "b", "c"] {
        test.create(pod(pod_name, Nodes::Simulated)).await;
    }
    upgraded(&test, name, 3).await;
    let is_in = |phase: &'static str| move |set: &Value| set["status"]["rollout"]["phase"] == phase;
    test.wait_for_object(SETS, name, "to pass", is_in("Passed")).await;
    let runs = |pod: &Value, tag: &str| pod.text("/spec/containers/0/image") == image(tag);
    let have_all = async |tag: &str| test.pods().await.iter().all(|pod| runs(pod, tag) && pod.is_ready());

    set_images(&test, name, &["containers/0"], &image("broken")).await;
    let failed = test.wait_for_object(SETS, name, "to fail", is_in("RolledBack")).await;
    assert_eq!(failed.condition("Stalled")["reason"], "RolledBack");
    test.wait_until("all pods to be back", async || have_all("1").await).await;
    assert_eq!(test.pods().await.iter().filter(|pod| restarts(pod, "proxy") > 0).count(), 1);
    test.wait_until("a new pod to get the good sidecar", async || {
        let probe = pod("new", Nodes::Simulated);
        let path = format!("{}?dryRun=All", test.path("pods").await);
        test.api.post(&path, &probe).await.is_ok_and(|reply| runs(&reply.object, "1"))
    })
    .await;

    test.patch("clusterrolloutpolicies", name, json!({"spec": {"readySeconds": 3600}})).await;
    set_images(&test, name, &["containers/0"], &image("2")).await;
    let awaits_approval =
        |set: &Value| set.items("/status/waiting").iter().any(|it| it["reason"] == "Approval");
    let waiting = test.wait_for_object(SETS, name, "to wait for approval", awaits_approval).await;
    assert_eq!(test.pods().await.iter().filter(|pod| runs(pod, "2")).count(), 1);
    let request = format!("promote:{}:1", waiting.text("/status/rollout/revision"));
    test.patch(SETS, name, json!({"metadata": {"annotations": {"refit.dev/request": request}}})).await;
    test.wait_for_object(SETS, name, "to pass", is_in("Passed")).await;
    assert!(have_all("2").await);
}
