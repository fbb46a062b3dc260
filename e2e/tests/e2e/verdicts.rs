//! Rollouts that a policy judges and rolls back, on the real kubelet and with a real Prometheus.

use std::collections::BTreeSet;

use anyhow::ensure;
use refit_api::rolloutpolicy::RolloutPhase::{Passed, Running};
use refit_api::rolloutpolicy::RolloutRecord;
use refit_e2e::harness::{Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::cloneset::{observed, set_container, web};

const POLICIES: &str = "clusterrolloutpolicies";
const PODS: usize = 8;

fn policy(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "refit.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn errors_check() -> Value {
    let query = "max(error_ratio{namespace=$namespace,service=$workload,pod=~$newPods})";
    json!({"name": "errors", "query": query, "max": "0.05", "delaySeconds": 1})
}

/// Starts eight pods behind a Service. Without a policy, an update would take four of them at once.
async fn start(test: &Test, name: &str) -> Vec<Value> {
    let (mut set, labels) = (web(PODS as u32), json!({"app": name}));
    let template = json!({"metadata": {"labels": labels}, "spec": {"nodeSelector": Nodes::Real.selector()}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template, "updateStrategy": {"maxUnavailable": 4}});
    json_patch::merge(&mut set, &json!({"metadata": {"name": name, "labels": labels}, "spec": spec}));
    test.apply(set).await;
    let spec = json!({"selector": labels, "ports": [{"port": 80}]});
    test.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}))
        .await;
    observed(test, name, "to pass", |set| set["status"]["rollout"]["phase"] == "Passed").await;
    serving(test, name, "1").await
}

fn ready_endpoints(slice: &Value) -> usize {
    slice.items("/endpoints").iter().filter(|endpoint| endpoint["conditions"]["ready"] == true).count()
}

/// Waits until all pods run this version, and the Service answers with it. Returns the pods.
async fn serving(test: &Test, name: &str, version: &str) -> Vec<Value> {
    let address = test.get("services", name).await.text("/spec/clusterIP").to_owned();
    test.wait_for(&format!("{name} to serve version {version}"), async || {
        let pods = test.list("pods", &format!("app={name}")).await;
        let runs = |pod: &&Value| pod.is_ready() && pod.text("/spec/containers/0/image") == image(version);
        ensure!(pods.iter().filter(runs).count() == PODS, "some pod does not run it");
        let slices = test.list("endpointslices", &format!("kubernetes.io/service-name={name}")).await;
        ensure!(slices.iter().map(ready_endpoints).sum::<usize>() == PODS, "some endpoint is not ready");
        let answer =
            test.try_exec(pods[0].name(), "app", &format!("timeout 5 wget -q -O - http://{address}")).await?;
        ensure!(answer.trim() == version, "the Service answers {answer}");
        Ok(pods)
    })
    .await
}

fn uids(pods: &[Value]) -> BTreeSet<String> {
    pods.iter().map(|pod| pod.uid().to_owned()).collect()
}

/// Sets a bad image, and does nothing else.
async fn is_caught_and_undone(test: &Test, name: &str, tag: &str, cause: &str, before: &[Value]) {
    let recorder = test.record_pods().await;
    set_container(test, name, "image", image(tag).into()).await;
    let set = observed(test, name, "to fail", |set| set.condition("Stalled")["status"] == "True").await;
    let stalled = set.condition("Stalled");
    assert!(stalled["reason"] == "RolledBack" && stalled.text("/message").contains(cause), "{stalled}");
    assert_eq!(uids(&serving(test, name, "1").await), uids(before));
    assert_eq!(test.get("clonesets", name).await["spec"], set["spec"]);
    assert_eq!(set.text("/spec/template/spec/containers/0/image"), image(tag));

    let history = recorder.finish().await;
    let states = history
        .changes
        .iter()
        .map(|change| &change.object)
        .filter(|pod| pod["metadata"]["labels"]["app"] == name);
    let is_affected = |pod: &&Value| pod.text("/spec/containers/0/image") != image("1") || !pod.is_ready();
    let affected: BTreeSet<_> = states.filter(is_affected).map(Value::name).collect();
    assert_eq!(affected.len(), 1, "{tag} has reached {affected:?}");
}

/// No stage can pass by time alone until the good image comes, so a slow machine changes no outcome.
async fn a_crash_and_errors_fail_and_then_a_good_image_passes(test: &Test) {
    let spec = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.namespace}},
        "selector": {"matchLabels": {"app": "shop"}},
        "stages": [{"pods": 1}, {"pods": "50%"}],
        "bakeSeconds": 3600,
        "maxRestarts": 0,
        "checks": [errors_check()],
    });
    test.apply(policy("ClusterRolloutPolicy", &test.namespace, spec)).await;
    let pods = start(test, "shop").await;
    let target = |pod: &Value| {
        let labels = json!({"namespace": test.namespace, "service": "shop", "pod": pod.name()});
        json!({"targets": [format!("{}:80", pod.text("/status/podIP"))], "labels": labels})
    };
    let targets: Vec<_> = pods.iter().map(target).collect();
    let jobs = [json!({"job_name": "shop", "metrics_path": "/metrics.txt", "static_configs": targets})];

    is_caught_and_undone(test, "shop", "crashing", "Crashing", &pods).await;
    let prometheus = test.start_prometheus(test.address_of_checks(), &jobs);
    is_caught_and_undone(test, "shop", "errors", "0.9 is above its max of 0.05", &pods).await;
    drop(prometheus);

    let recorder = test.record("controllerrevisions").await;
    set_container(test, "shop", "image", image("2").into()).await;
    let lacks_data = |set: &Value| set.items("/status/waiting").iter().any(|wait| wait["reason"] == "NoData");
    observed(test, "shop", "to wait for Prometheus", lacks_data).await;
    test.patch(POLICIES, &test.namespace, json!({"spec": {"bakeSeconds": 1}})).await;
    let prometheus = test.start_prometheus(test.address_of_checks(), &jobs);
    assert_eq!(uids(&serving(test, "shop", "2").await), uids(&pods));
    let set = observed(test, "shop", "to pass", Value::is_ready).await;
    drop(prometheus);
    assert_eq!(set["status"]["currentRevision"], set["status"]["updateRevision"]);
    let history = recorder.finish().await;
    let mut steps = Vec::new();
    for revision in history.states_of(set.text("/status/updateRevision")) {
        if let Ok(record) =
            serde_json::from_str::<RolloutRecord>(revision.text("/metadata/annotations/refit.dev~1rollout"))
        {
            steps.push((record.phase, record.needs));
        }
    }
    steps.dedup();
    assert!(matches!(steps[..], [(Running, 1), (Running, 4), (Running, 8), (Passed, _)]), "{steps:?}");
}

async fn a_missing_image_fails(test: &Test) {
    let spec = json!({"selector": {"matchLabels": {"app": "blog"}}, "readySeconds": 20});
    test.apply(policy("RolloutPolicy", "quick", spec)).await;
    let pods = start(test, "blog").await;
    is_caught_and_undone(test, "blog", "missing", "ImagePull", &pods).await;
}

#[tokio::test]
async fn a_bad_image_reaches_one_pod_of_eight_and_is_undone_and_a_good_one_passes() {
    let Some(test) = Test::with_real_node().await else { return };
    if Test::has_program("prometheus") {
        tokio::join!(
            Box::pin(a_crash_and_errors_fail_and_then_a_good_image_passes(&test)),
            Box::pin(a_missing_image_fails(&test))
        );
    }
}

#[tokio::test]
async fn a_bad_policy_is_refused_with_the_fields_path() {
    let test = Test::new().await;
    let with_check = |edit: Value| {
        let mut check = errors_check();
        json_patch::merge(&mut check, &edit);
        json!({"checks": [check]})
    };
    for (kind, mut spec, expected) in [
        ("RolloutPolicy", json!({"stages": [{"pods": 1}, {"pods": "101%"}]}), "spec.stages[1].pods"),
        (
            "RolloutPolicy",
            json!({"stages": [{"nodes": {"matchLabels": {"zone": "a"}}}]}),
            "spec.stages[0].nodes",
        ),
        ("RolloutPolicy", with_check(json!({})), "--namespaced-checks"),
        ("ClusterRolloutPolicy", with_check(json!({"max": null})), "spec.checks[0]"),
        (
            "ClusterRolloutPolicy",
            with_check(json!({"query": "up{pod=~\"$newPods\"}"})),
            "spec.checks[0].query",
        ),
        ("ClusterRolloutPolicy", json!({"checks": [errors_check(), errors_check()]}), "spec.checks[1].name"),
    ] {
        spec["selector"] = json!({"matchLabels": {"only": test.namespace}});
        let error = test.try_create(policy(kind, &test.namespace, spec)).await.unwrap_err();
        assert!(error.code == 422 && error.message.contains(expected), "{expected}: {error}");
    }
}
