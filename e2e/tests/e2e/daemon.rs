//! The node daemon and the manager's side of it: env from metadata, launch priority, container restarts.

use refit_api::Kind;
use refit_api::containerrecreaterequest::ContainerRecreateRequest;
use refit_e2e::harness::{Manifest, Metrics, Nodes, image};
use refit_e2e::{Object, Test, net, on_both_nodes};
use serde_json::{Value, json};

use crate::budget::{allowing, budget};

pub(crate) const REQUESTS: &str = "containerrecreaterequests.v1alpha1.apps.kruise.io";
const LAUNCH_PRIORITY: &str = include_str!("../../../examples/launch-priority.yaml");

fn update_state(pod: &Value) -> Value {
    let text = pod["metadata"]["annotations"]["apps.kruise.io/inplace-update-state"].as_str();
    text.map_or(Value::Null, |text| text.parse().unwrap())
}

fn restarts(pod: &Value, container: &str) -> i64 {
    pod.container_status(container).int("/restartCount")
}

pub(crate) fn request(name: &str, pod: &str, container: &str, strategy: Value) -> Value {
    json!({
        "apiVersion": "apps.kruise.io/v1alpha1",
        "kind": "ContainerRecreateRequest",
        "metadata": {"name": name},
        "spec": {"podName": pod, "containers": [{"name": container}], "strategy": strategy},
    })
}

pub(crate) fn pod(name: &str, nodes: Nodes, mut spec: Value) -> Value {
    spec["nodeSelector"] = nodes.selector();
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

/// A CloneSet whose one container reads the annotation `mode`, and keeps `/notes` over restarts.
fn reader(mut container: Value) -> Value {
    let mut set = LAUNCH_PRIORITY.into_json();
    let from = json!({"fieldRef": {"fieldPath": "metadata.annotations['mode']"}});
    (container["name"], container["image"]) = ("app".into(), image("1").into());
    container["env"] = json!([{"name": "MODE", "valueFrom": from}]);
    container["volumeMounts"] = json!([{"name": "notes", "mountPath": "/notes"}]);
    set["spec"]["template"]["spec"]["containers"] = json!([container]);
    set["spec"]["template"]["spec"]["volumes"] = json!([{"name": "notes", "emptyDir": {}}]);
    set
}

async fn set_mode(test: &Test, mode: &str) {
    let patch = json!({"spec": {"template": {"metadata": {"annotations": {"mode": mode}}}}});
    test.patch("clonesets", "web", patch).await;
}

async fn rolled_out(test: &Test) -> Value {
    let is_done =
        |set: &Value| set.is_ready() && set["status"]["observedGeneration"] == set["metadata"]["generation"];
    test.wait_for_object("clonesets", "web", "to roll out", is_done).await;
    test.ready_pods(1).await.remove(0)
}

/// Returns the request, whose containers must all have succeeded.
async fn succeeded(test: &Test, name: &str) -> Value {
    let is_cleaned_up = |it: &Value| it["metadata"]["labels"]["crr.apps.kruise.io/active"].is_null();
    let request = test.wait_for_object(REQUESTS, name, "to complete", is_cleaned_up).await;
    let (status, states) = (&request["status"], request.items("/status/containerRecreateStates"));
    assert!(status["phase"] == "Completed" && status["message"].is_null() && !states.is_empty(), "{status}");
    assert!(states.iter().all(|it| it["phase"] == "Succeeded" && it["isKilled"] == true), "{status}");
    request
}

#[tokio::test]
async fn one_change_restarts_the_sidecar_for_its_env_and_then_updates_the_main_image() {
    let Some(test) = Test::with_real_node().await else { return };
    test.apply(LAUNCH_PRIORITY).await;
    let before = rolled_out(&test).await;
    let recorder = test.record_pods().await;

    let change = json!([
        {"op": "replace", "path": "/spec/template/metadata/annotations/proxy-config", "value": "v2"},
        {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image("2")},
    ]);
    test.patch("clonesets", "web", change).await;

    let after = rolled_out(&test).await;
    assert_eq!((after.uid(), restarts(&after, "proxy"), restarts(&after, "main")), (before.uid(), 1, 1));
    assert_eq!(test.exec(after.name(), "proxy", "echo $CONFIG").await, "v2\n");
    assert_eq!(test.exec(after.name(), "main", "cat /www/index.html").await, "2\n");
    let history = recorder.finish().await;
    let states: Vec<_> = history.states_of(after.name()).collect();
    let midway =
        states.iter().map(|pod| update_state(pod)).find(|it| it["preCheckBeforeNext"].is_object()).unwrap();
    assert_eq!(midway["nextContainerImages"], json!({"main": image("2")}));
    assert_eq!(midway["preCheckBeforeNext"], json!({"containersRequiredReady": ["proxy"]}));
    let second_batch = states.iter().find(|pod| pod.text("/spec/containers/0/image") == image("2")).unwrap();
    assert!(restarts(second_batch, "proxy") == 1 && second_batch.container_status("proxy")["ready"] == true);
    let end = update_state(&after);
    assert!(end["nextContainerImages"].is_null() && end["preCheckBeforeNext"].is_null(), "{end}");
    let batches: Value =
        end.items("/containerBatchesRecord").iter().map(|it| it["containers"].clone()).collect();
    assert_eq!(batches, json!([["proxy"], ["main"]]));
}

#[tokio::test]
async fn a_value_of_several_lines_reaches_a_container_that_has_no_shell() {
    let Some(test) = Test::with_real_node().await else { return };
    let script = r#"trap 'exit 0' TERM; rm /bin/sh /bin/env /bin/cat; echo "[$MODE]"; sleep 9999 & wait"#;
    test.apply(reader(json!({"command": ["sh", "-c", script]}))).await;
    rolled_out(&test).await;

    set_mode(&test, " one\ntwo=2 ").await;

    let pod = rolled_out(&test).await;
    assert_eq!(restarts(&pod, "app"), 1);
    // The container is ready before its script has printed anything.
    test.wait_until("the log", async || test.kubectl(&["logs", pod.name()]).await.ends_with("]\n")).await;
    assert_eq!(test.kubectl(&["logs", pod.name()]).await, "[ one\ntwo=2 ]\n");
}

on_both_nodes!(a_deployments_containers_start_in_order);

async fn a_deployments_containers_start_in_order(test: &Test, nodes: Nodes) {
    // A probe that timed out would make a container unready after the next has started.
    let probe =
        json!({"httpGet": {"port": 80}, "initialDelaySeconds": 1, "periodSeconds": 1, "timeoutSeconds": 30});
    let names = ["first", "second", "third"];
    let containers = names.map(|name| json!({"name": name, "image": image("1"), "readinessProbe": probe}));
    let metadata = json!({
        "labels": {"app": "web", "start-ms": "200"},
        "annotations": {"apps.kruise.io/container-launch-priority": "Ordered"},
    });
    let template =
        json!({"metadata": metadata, "spec": {"containers": containers, "nodeSelector": nodes.selector()}});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
    let recorder = test.record_pods().await;

    test.apply(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}),
    )
    .await;

    let pod = test.ready_pods(1).await.remove(0);
    let mut ready_counts = Vec::new();
    for state in recorder.finish().await.states_of(pod.name()) {
        let ready = names.iter().take_while(|name| state.container_status(name)["ready"] == true).count();
        let has_started = |name: &&str| state.container_status(name)["containerID"].is_string();
        assert!(!names.iter().skip(ready + 1).any(has_started), "{}", state["status"]);
        ready_counts.push(ready);
    }
    assert!(ready_counts.contains(&1) && ready_counts.contains(&2), "{ready_counts:?}");
    let barrier = test.get("configmaps", &format!("{}-barrier", pod.name())).await;
    assert_eq!(barrier["data"], json!({"p_0": "true", "p_-1": "true", "p_-2": "true"}));
    assert_eq!(barrier.text("/metadata/ownerReferences/0/uid"), pod.uid());
}

#[tokio::test]
async fn admission_names_a_bad_priority_or_request() {
    let test = Test::with_all_versions().await;
    let env = json!([{"name": "KRUISE_CONTAINER_PRIORITY", "value": "high"}]);
    let containers = json!([{"name": "app", "image": "a"}, {"name": "proxy", "image": "a", "env": env}]);
    let refusal = test.try_create(pod("bad", Nodes::Simulated, json!({"containers": containers}))).await;
    assert!(refusal.unwrap_err().message.contains("spec.containers[1].env[0].value"));

    test.create(pod("web", Nodes::Simulated, json!({"containers": [containers[0]]}))).await;
    test.ready_pods(1).await;
    for (pod, container, path) in [("other", "app", "spec.podName"), ("web", "db", "spec.containers[0].name")]
    {
        let refusal = test.try_create(request("bad", pod, container, json!({}))).await.unwrap_err();
        assert!(refusal.message.contains(path), "{refusal}");
    }
    let mut good = request("good", "web", "app", json!({}));
    good["apiVersion"] = "apps.kruise.io/v1beta1".into();
    (good["spec"]["activeDeadlineSeconds"], good["spec"]["ttlSecondsAfterFinished"]) = (3.into(), 0.into());
    test.create(good).await;
    let refusal = test.try_patch(REQUESTS, "good", json!({"spec": {"podName": "other"}})).await.unwrap_err();
    assert!(refusal.code == 404 || refusal.message.contains("cannot be changed"), "{refusal}");
    // A simulated node has no daemon, so the deadline ends the request.
    test.wait_until_gone(REQUESTS, "good").await;
}

#[tokio::test]
async fn a_request_drains_the_pod_runs_its_hooks_and_restarts_a_native_sidecar_too() {
    let Some(test) = Test::with_real_node().await else { return };
    let mounts = json!([{"name": "notes", "mountPath": "/notes"}]);
    let serve = "trap 'exit 0' TERM; httpd -f -vv -p 81 -h /www 2>>/notes/log & wait";
    let spec = json!({
        "readinessGates": [{"conditionType": "KruisePodReady"}],
        "volumes": [{"name": "notes", "emptyDir": {}}],
        "initContainers": [{
            "name": "proxy", "image": image("1"), "restartPolicy": "Always", "volumeMounts": mounts,
            "command": ["sh", "-c", serve],
            "ports": [{"name": "admin", "containerPort": 81}],
            "lifecycle": {"preStop": {"httpGet": {"port": "admin", "path": "/drain"}}},
        }],
        "containers": [{
            "name": "app", "image": image("1"), "volumeMounts": mounts,
            "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "echo exec-hook >>/notes/log; exit 3"]}}},
        }],
    });
    test.create(pod("web", Nodes::Real, spec)).await;
    test.ready_pods(1).await;
    let recorder = test.record_pods().await;

    test.apply(include_str!("../../../examples/containerrecreaterequest.yaml")).await;

    assert!(succeeded(&test, "restart-web").await["metadata"]["finalizers"].is_null());
    let pod = test.ready_pods(1).await.remove(0);
    assert_eq!((restarts(&pod, "app"), restarts(&pod, "proxy")), (1, 1));
    let log = test.exec("web", "app", "grep -o -e exec-hook -e /drain /notes/log").await;
    assert_eq!(log, "exec-hook\n/drain\n");
    let history = recorder.finish().await;
    let first_unready = history.states_of("web").find(|pod| !pod.is_ready()).unwrap();
    assert!(first_unready.condition("KruisePodReady").text("/message").contains("restart-web"));
    assert_eq!(first_unready.condition("ContainersReady")["status"], "True");
    let beta = ContainerRecreateRequest::convert(test.get(REQUESTS, "restart-web").await, "v1beta1").unwrap();
    assert_eq!(beta.condition("PreRecreateGrace")["reason"], "PreRecreateGrace");
    assert_eq!(beta.items("/status/containerStatusSnapshot").len(), 2);
    let is_reported = async || test.events(&pod).await.iter().any(|it| it["reason"] == "FailedPreStopHook");
    test.wait_until("the failed hook to be reported", is_reported).await;
}

/// The pods have no readiness gate and stay ready in their hooks, so only the request's hold keeps the place.
#[tokio::test]
async fn requests_wait_for_a_budget_and_keep_their_place_beyond_its_booking_and_the_leaders_death() {
    if !Test::has_real_node() {
        return;
    }
    let test = Test::exclusive().await;
    let hook =
        json!({"preStop": {"exec": {"command": ["sh", "-c", "until [ -e /tmp/go ]; do sleep 0.1; done"]}}});
    let containers = [json!({"name": "app", "image": image("1"), "lifecycle": hook})];
    for name in ["a", "b", "c"] {
        let mut pod =
            pod(name, Nodes::Real, json!({"containers": containers, "terminationGracePeriodSeconds": 300}));
        pod["metadata"]["labels"] = json!({"app": "web"});
        test.create(pod).await;
    }
    test.ready_pods(3).await;
    test.apply(budget("two", json!({"minAvailable": 2}))).await;
    allowing(&test, "two", 1).await;
    let is_stopping = |it: &Value| it["status"]["containerRecreateStates"][0]["message"] == "stopping";
    test.create(request("a", "a", "app", json!({}))).await;
    test.wait_for_object(REQUESTS, "a", "to stop its container", is_stopping).await;

    test.create(request("b", "b", "app", json!({}))).await;

    let waits =
        |it: &Value| it["status"]["phase"] == "Pending" && it.text("/status/message").ends_with("Budget two");
    test.wait_for_object(REQUESTS, "b", "to name the budget", waits).await;
    test.kill_leader().await;
    test.leader().await;
    let has_no_booking = |it: &Value| it["status"]["unavailablePods"]["a"].is_null();
    test.wait_for_object("podunavailablebudgets", "two", "to drop its booking", has_no_booking).await;
    test.wait_for("a manager to answer", async || Ok(test.try_delete(REQUESTS, "a").await?)).await;
    test.wait_for_object(REQUESTS, "a", "to end", |it| it["status"]["phase"] == "Completed").await;
    test.wait_until("an eviction to be refused", async || {
        test.try_evict("c").await.map(drop).unwrap_err().code == 429
    })
    .await;
    assert!(waits(&test.get(REQUESTS, "b").await));

    for name in ["b", "a"] {
        // The shell may end with its container, and so fail.
        _ = test.try_exec(name, "app", "touch /tmp/go").await;
    }
    succeeded(&test, "b").await;
    test.wait_until_gone(REQUESTS, "a").await;
    allowing(&test, "two", 1).await;
    assert_eq!(
        test.ready_pods(3).await.iter().map(|pod| restarts(pod, "app")).collect::<Vec<_>>(),
        [1, 1, 0]
    );
    // Their hooks would hold up the namespace's deletion.
    for name in ["a", "b", "c"] {
        test.exec(name, "app", "touch /tmp/go").await;
    }
}

/// Its hook notes that it runs, and ends only once `/notes/go` exists.
fn reader_with_a_slow_hook() -> Value {
    let hook = "touch /notes/stopping; until [ -e /notes/go ]; do sleep 0.1; done";
    let mut set = reader(json!({"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", hook]}}}}));
    set["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 120.into();
    set
}

/// Kills the daemon in the middle of a stop, and lets the container restart before the next daemon starts.
async fn kill_the_daemon_while_it_stops(test: &Test, pod: &str) {
    let daemon = test.cluster.daemon().unwrap();
    test.wait_for("the hook to run", async || test.try_exec(pod, "app", "test -e /notes/stopping").await)
        .await;
    daemon.process.kill().await.unwrap();
    // The shell may end with its container, and so fail.
    _ = test.try_exec(pod, "app", "touch /notes/go; kill 1").await;
    test.wait_for_object("pods", pod, "to restart", |pod| restarts(pod, "app") == 1).await;
    daemon.start(&[]).await.unwrap();
}

#[tokio::test]
async fn an_update_says_that_it_waits_for_the_daemon_and_survives_its_death() {
    if !Test::has_real_node() {
        return;
    }
    let test = Test::exclusive().await;
    let daemon = test.cluster.daemon().unwrap();
    daemon.process.kill().await.unwrap();
    test.apply(reader_with_a_slow_hook()).await;
    let pod = rolled_out(&test).await;

    set_mode(&test, "green").await;

    let waits = |set: &Value| set.condition("Waiting")["reason"] == "NodeDaemon";
    let set = test.wait_for_object("clonesets", "web", "to wait for the daemon", waits).await;
    assert!(set.condition("Waiting").text("/message").contains("real-0"));
    daemon.start(&[]).await.unwrap();
    kill_the_daemon_while_it_stops(&test, pod.name()).await;
    assert_eq!(restarts(&rolled_out(&test).await, "app"), 1);
    assert_eq!(test.exec(pod.name(), "app", "echo $MODE").await, "green\n");
}

#[tokio::test]
async fn a_forced_request_outlasts_the_runtime_and_the_daemon_and_restarts_once() {
    if !Test::has_real_node() {
        return;
    }
    let test = Test::exclusive().await;
    let (node, daemon) = (test.cluster.real_node().unwrap(), test.cluster.daemon().unwrap());
    test.apply(reader_with_a_slow_hook()).await;
    let pod = rolled_out(&test).await;
    test.cluster.process("containerd").stop().await.unwrap();

    test.create(request("forced", pod.name(), "app", json!({"forceRecreate": true}))).await;

    let waits = |it: &Value| it.text("/status/message").contains("container runtime");
    test.wait_for_object(REQUESTS, "forced", "to report the runtime", waits).await;
    let is_up = async || {
        Metrics::scrape(&daemon.url("/metrics")).await.unwrap().value("refit_daemon_runtime_up", &[])
    };
    test.wait_until("the metric to report the runtime", async || is_up().await == Some(0.0)).await;
    assert!(net::http_get(&daemon.url("/healthz")).await.is_ok());
    node.start_containerd().await.unwrap();
    kill_the_daemon_while_it_stops(&test, pod.name()).await;
    succeeded(&test, "forced").await;
    assert_eq!(restarts(&test.get("pods", pod.name()).await, "app"), 1);
}

#[tokio::test]
async fn only_the_feature_gate_sends_plain_pods_to_the_webhook() {
    let test = Test::exclusive().await;
    let spec = json!({"containers": [{"name": "app", "image": "a"}, {"name": "proxy", "image": "a"}]});
    test.stop_managers_once_entries_are_narrow().await;
    assert!(
        test.create(pod("plain", Nodes::Simulated, spec.clone())).await["spec"]["readinessGates"].is_null()
    );

    test.start_managers(&["--feature-gates=KruisePodReadinessGate=true"]).await;

    let gated = test.create(pod("gated", Nodes::Simulated, spec)).await;
    assert_eq!(gated["spec"]["readinessGates"], json!([{"conditionType": "KruisePodReady"}]));
    test.ready_pods(2).await;
}
