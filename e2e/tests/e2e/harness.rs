//! What other tests rely on from the cluster and the harness.

use refit_e2e::{Object, Test, sim};
use serde_json::{Value, json};

fn deployment(replicas: usize, spec: Value) -> Value {
    let mut deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": spec},
        },
    });
    deployment["spec"]["template"]["spec"]["containers"] = json!([{"name": "app", "image": "web:1"}]);
    deployment
}

#[tokio::test]
async fn ordinary_pods_land_on_simulated_nodes_with_addresses_of_their_own() {
    let test = Test::new().await;

    test.apply(deployment(12, json!({}))).await;

    let pods = test.ready_pods(12).await;
    assert!(pods.iter().all(|pod| pod.text("/spec/nodeName").starts_with("sim-")));
    let addresses: std::collections::HashSet<_> = pods.iter().map(|pod| pod.text("/status/podIP")).collect();
    assert_eq!(addresses.len(), 12);
}

#[tokio::test]
async fn answers_carry_code_message_and_warnings() {
    let test = Test::new().await;

    let refusal =
        test.try_apply("{apiVersion: v1, kind: Pod, metadata: {name: empty}, spec: {}}").await.unwrap_err();
    let reply =
        test.try_create("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, typo: 1}").await.unwrap();

    assert_eq!(refusal.code, 422);
    assert!(refusal.message.contains("spec.containers"), "{refusal}");
    assert_eq!(reply.warnings, [r#"unknown field "typo""#]);
}

#[tokio::test]
async fn an_added_node_runs_pods_and_can_be_drained() {
    let test = Test::exclusive().await;
    let mut node = sim::node("extra");
    node["metadata"]["labels"]["pool"] = json!("extra");
    node["status"]["capacity"]["pods"] = json!("2");
    assert_eq!(test.add_node(node).await["status"]["allocatable"]["pods"], "2");
    test.apply(deployment(2, json!({"nodeSelector": {"pool": "extra"}}))).await;
    test.ready_pods(2).await;
    test.patch("nodes", "sim-0", json!({"metadata": {"labels": {"pool": "extra"}}})).await;

    test.kubectl(&["drain", "extra", "--ignore-daemonsets"]).await;

    assert!(test.ready_pods(2).await.iter().all(|pod| pod["spec"]["nodeName"] == "sim-0"));
    drop(test);
    assert_eq!(Test::new().await.list("nodes", "pool=extra").await.len(), 0);
}

#[tokio::test]
async fn a_standby_takes_over_from_a_killed_leader() {
    let test = Test::exclusive().await;

    let killed = test.kill_leader().await;

    assert_ne!(test.leader().await.metrics_url(), killed.metrics_url());
}

#[tokio::test]
async fn manager_flags_last_only_as_long_as_the_test() {
    let flag = "--feature-gates=PodIndexLabel=false";
    let leader_has_flag = async |test: &Test| {
        let pid = test.leader().await.process.pid().unwrap();
        std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap().contains(flag)
    };
    let test = Test::exclusive().await;

    test.restart_managers(&[flag]).await;

    assert!(leader_has_flag(&test).await);
    drop(test);
    assert!(!leader_has_flag(&Test::new().await).await);
}
