//! Runs bare pods on both kinds of node, to check that the simulated kubelet shows what the real one shows.

mod model;

use anyhow::ensure;
use refit_e2e::{
    Object, Test,
    harness::{Nodes, image},
    on_both_nodes,
};
use serde_json::{Value, json};

on_both_nodes!(
    a_new_image_is_acknowledged_before_the_ids_change_together,
    another_tag_of_the_same_image_restarts_but_keeps_image_and_image_id,
    a_missing_image_leaves_the_old_ids_and_going_back_makes_a_new_container,
    a_resize_restarts_only_where_the_policy_says_so,
    a_resize_beyond_the_node_is_infeasible,
    ready_follows_the_readiness_gates,
    a_container_waits_for_its_config_map_key,
    init_containers_finish_and_sidecars_keep_running,
);

fn pod(nodes: Nodes, tag: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web", "labels": {"app": "web"}},
        "spec": {"nodeSelector": nodes.selector(), "containers": [{
            "name": "app",
            "image": image(tag),
            "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
        }]},
    })
}

fn app(pod: &Value) -> &Value {
    pod.container_status("app")
}

async fn wait(test: &Test, description: &str, check: impl Fn(&Value) -> bool) -> Value {
    test.wait_for_object("pods", "web", description, check).await
}

async fn start(test: &Test, pod: Value) -> Value {
    test.create(pod).await;
    wait(test, "to be ready", Value::is_ready).await
}

async fn set_image(test: &Test, tag: &str) {
    test.patch("pods", "web", json!({"spec": {"containers": [{"name": "app", "image": image(tag)}]}})).await;
}

async fn request(test: &Test, resource: &str, amount: &str) {
    let container = json!({"name": "app", "resources": {"requests": {resource: amount}}});
    test.patch("pods", "web/resize", json!({"spec": {"containers": [container]}})).await;
}

async fn restarted(test: &Test, before: &Value) -> Value {
    wait(test, "to restart", |pod| pod.is_ready() && app(pod)["containerID"] != app(before)["containerID"])
        .await
}

async fn a_new_image_is_acknowledged_before_the_ids_change_together(test: &Test, nodes: Nodes) {
    let before = start(test, pod(nodes, "1")).await;
    let recorder = test.record_pods().await;

    set_image(test, "2").await;

    let after = restarted(test, &before).await;
    assert_eq!(app(&after)["image"], image("2"));
    assert_eq!(after["status"]["podIP"], before["status"]["podIP"]);
    let history = recorder.finish().await;
    let acknowledged = history.states_of("web").find(|pod| pod["status"]["observedGeneration"] == 2).unwrap();
    // A real kubelet writes only its latest status, so a busy one may never publish the acknowledgement by itself.
    if matches!(nodes, Nodes::Simulated) {
        assert!(acknowledged.is_ready());
        assert_eq!(app(acknowledged)["containerID"], app(&before)["containerID"]);
    }
    for state in history.states_of("web") {
        let is_acknowledged = state["status"]["observedGeneration"] == 2;
        assert!(is_acknowledged || app(state)["containerID"] == app(&before)["containerID"], "{state}");
        let changed = ["containerID", "imageID", "restartCount"].map(|id| app(state)[id] != app(&before)[id]);
        assert!(changed == [true; 3] || changed == [false; 3], "{}", app(state));
    }
}

async fn another_tag_of_the_same_image_restarts_but_keeps_image_and_image_id(test: &Test, nodes: Nodes) {
    let before = start(test, pod(nodes, "2")).await;

    set_image(test, "2-alias").await;

    let after = restarted(test, &before).await;
    assert_eq!(app(&after)["restartCount"], 1);
    assert_eq!(app(&after)["imageID"], app(&before)["imageID"]);
    assert_eq!(app(&after)["image"], app(&before)["image"]);
}

async fn a_missing_image_leaves_the_old_ids_and_going_back_makes_a_new_container(test: &Test, nodes: Nodes) {
    let before = start(test, pod(nodes, "1")).await;

    set_image(test, "missing").await;

    let cannot_pull =
        |pod: &Value| ["ErrImagePull", "ImagePullBackOff"].contains(&app(pod).text("/state/waiting/reason"));
    let stuck = wait(test, "to fail its pull", cannot_pull).await;
    assert!(!stuck.is_ready());
    assert_eq!(stuck["status"]["phase"], "Running");
    assert_eq!(app(&stuck)["containerID"], app(&before)["containerID"]);
    assert_eq!(app(&stuck)["imageID"], app(&before)["imageID"]);

    set_image(test, "1").await;

    assert_eq!(app(&restarted(test, &before).await)["imageID"], app(&before)["imageID"]);
}

async fn a_resize_restarts_only_where_the_policy_says_so(test: &Test, nodes: Nodes) {
    let mut pod = pod(nodes, "1");
    pod["spec"]["containers"][0]["resizePolicy"] =
        json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    let before = start(test, pod).await;
    let recorder = test.record_pods().await;
    let is_resizing = |pod: &Value| !pod.condition("PodResizeInProgress").is_null();

    request(test, "cpu", "50m").await;

    let after =
        wait(test, "to grow", |pod| app(pod)["resources"]["requests"]["cpu"] == "50m" && !is_resizing(pod))
            .await;
    assert_eq!(app(&after)["containerID"], app(&before)["containerID"]);
    let history = recorder.finish().await;
    // A busy real kubelet may finish the resize before it has published the status in between.
    assert!(nodes == Nodes::Real || history.states_of("web").any(is_resizing));
    assert!(history.states_of("web").all(Value::is_ready));

    request(test, "memory", "64Mi").await;

    wait(test, "to restart with more memory", |pod| {
        app(pod)["restartCount"] == 1 && app(pod)["resources"]["requests"]["memory"] == "64Mi"
    })
    .await;
}

async fn a_resize_beyond_the_node_is_infeasible(test: &Test, nodes: Nodes) {
    start(test, pod(nodes, "1")).await;

    request(test, "cpu", "20000").await;

    let pod =
        wait(test, "to refuse", |pod| pod.condition("PodResizePending")["reason"] == "Infeasible").await;
    assert!(pod.is_ready());
    assert_eq!(app(&pod)["resources"]["requests"]["cpu"], "10m");
    let message = pod.condition("PodResizePending").text("/message");
    assert!(message.starts_with("Node didn't have enough capacity: cpu, requested: 20000000, "), "{message}");

    request(test, "cpu", "10m").await;

    wait(test, "to forget the resize", |pod| pod.condition("PodResizePending").is_null()).await;
}

async fn ready_follows_the_readiness_gates(test: &Test, nodes: Nodes) {
    let mut pod = pod(nodes, "1");
    pod["spec"]["readinessGates"] = json!([{"conditionType": "Open"}]);
    let set_gate = async |status: &str| {
        test.patch(
            "pods",
            "web/status",
            json!({"status": {"conditions": [{"type": "Open", "status": status}]}}),
        )
        .await
    };
    let held_with = async |message: &str| {
        let pod = wait(test, message, |pod| pod.condition("Ready")["message"] == message).await;
        assert_eq!(pod.condition("Ready")["reason"], "ReadinessGatesNotReady");
        assert_eq!(pod.condition("ContainersReady")["status"], "True");
    };

    test.create(pod).await;
    held_with(r#"corresponding condition of pod readiness gate "Open" does not exist."#).await;
    set_gate("True").await;
    wait(test, "to be ready", Value::is_ready).await;
    set_gate("False").await;
    held_with(r#"the status of pod readiness gate "Open" is not "True", but False"#).await;
}

async fn a_container_waits_for_its_config_map_key(test: &Test, nodes: Nodes) {
    let barrier = |data| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "barrier"}, "data": data});
    let mut pod = pod(nodes, "1");
    pod["spec"]["containers"][0]["env"] =
        json!([{"name": "GO", "valueFrom": {"configMapKeyRef": {"name": "barrier", "key": "go"}}}]);
    test.apply(barrier(json!({}))).await;
    test.create(pod).await;

    let pod =
        wait(test, "to wait", |pod| app(pod)["state"]["waiting"]["reason"] == "CreateContainerConfigError")
            .await;
    assert_eq!(pod["status"]["phase"], "Pending");
    assert_eq!(pod.condition("Ready")["message"], "containers with unready status: [app]");

    test.apply(barrier(json!({"go": "true"}))).await;
    assert_eq!(app(&wait(test, "to be ready", Value::is_ready).await)["restartCount"], 0);
}

async fn init_containers_finish_and_sidecars_keep_running(test: &Test, nodes: Nodes) {
    let mut pod = pod(nodes, "1");
    pod["spec"]["initContainers"] = json!([
        {"name": "setup", "image": image("1"), "command": ["true"]},
        {"name": "sidecar", "image": image("1"), "restartPolicy": "Always"},
    ]);

    let pod = start(test, pod).await;

    assert_eq!(pod.container_status("setup")["state"]["terminated"]["reason"], "Completed");
    assert_eq!(pod.container_status("sidecar")["ready"], true);
    assert!(pod.container_status("sidecar")["state"]["running"].is_object());
    assert_eq!(pod["status"]["qosClass"], "Burstable");
    test.delete("pods", "web").await;
    test.wait_until_gone("pods", "web").await;
}

#[tokio::test]
async fn the_real_node_serves_exec_logs_and_services() {
    let Some(test) = Test::with_real_node().await else { return };
    let server = start(&test, pod(Nodes::Real, "2")).await;
    let mut client = pod(Nodes::Real, "1");
    client["metadata"] = json!({"name": "client"});
    test.create(client).await;
    let service = test
        .apply("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}")
        .await;

    let fetch = format!("timeout 5 wget -qO- http://{}", service.text("/spec/clusterIP"));
    let answer =
        test.wait_for("the Service to answer", async || test.try_exec("client", "app", &fetch).await).await;

    assert_eq!(answer, "2\n");
    assert_eq!(test.kubectl(&["logs", "web"]).await, "version 2\n");
    let direct = refit_e2e::net::http_get(&format!("http://{}/", server.text("/status/podIP"))).await;
    assert_eq!(direct.unwrap(), "2\n");
    test.wait_for("pods to reach the API server", async || {
        let script = "echo GET / HTTP/1.0 | nc -w 5 $KUBERNETES_SERVICE_HOST 443";
        ensure!(test.try_exec("client", "app", script).await?.contains("HTTPS server"));
        Ok(())
    })
    .await;
}
