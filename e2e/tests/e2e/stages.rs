//! Staged rollouts of a StatefulSet and a DaemonSet: what they store, and their events and metrics.

use anyhow::ensure;
use refit_e2e::harness::{Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

const STATEFULSETS: &str = "statefulsets.apps.kruise.io";
const DAEMONSETS: &str = "daemonsets.apps.kruise.io";

/// Creates a workload under a policy of its own, and waits until its first revision has passed.
async fn start(test: &Test, (resource, kind): (&str, &str), name: &str, mut spec: Value, mut policy: Value) {
    (policy["selector"], policy["kinds"]) = (json!({}), json!([kind]));
    let metadata = json!({"name": name});
    test.apply(json!({"apiVersion": "refit.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": metadata, "spec": policy}))
        .await;
    let pod = json!({"containers": [{"name": "app", "image": image("1")}], "nodeSelector": Nodes::Simulated.selector()});
    spec["selector"] = json!({"matchLabels": {"app": name}});
    spec["template"] = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    test.apply(
        json!({"apiVersion": "apps.kruise.io/v1beta1", "kind": kind, "metadata": metadata, "spec": spec}),
    )
    .await;
    in_phase(test, resource, name, "Passed").await;
}

async fn in_phase(test: &Test, resource: &str, name: &str, phase: &str) -> Value {
    test.wait_for_object(resource, name, phase, |set| set["status"]["rollout"]["phase"] == phase).await
}

async fn set_image(test: &Test, resource: &str, name: &str, tag: &str) {
    let edit =
        json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image(tag)}]);
    test.patch(resource, name, edit).await;
}

async fn a_set_with_claims_halts_until_it_is_aborted(test: &Test) {
    let size = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let spec = json!({"replicas": 2, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": size}]});
    start(test, (STATEFULSETS, "StatefulSet"), "db", spec, json!({"readySeconds": 1})).await;
    set_image(test, STATEFULSETS, "db", "broken").await;

    let set = in_phase(test, STATEFULSETS, "db", "Halted").await;
    assert!(set.condition("Stalled").text("/message").contains("NotReady: db-1 (container app"), "{set}");
    assert_eq!(test.get("pods", "db-0").await.text("/spec/containers/0/image"), image("1"));
    test.wait_for("the failure to be announced and counted", async || {
        let (events, metrics) = (test.events(&set).await, test.metrics().await);
        for reason in ["StageStarted", "RolloutFailed"] {
            ensure!(events.iter().any(|event| event["reason"] == reason), "there is no event {reason}");
        }
        let own = [("namespace", test.namespace.as_str()), ("name", "db"), ("phase", "Halted")];
        ensure!(metrics.value("refit_rollout_stage", &own) == Some(1.0), "the stage is not reported");
        for counter in ["refit_rollouts_total", "refit_rollout_duration_seconds_count"] {
            let halted = metrics.value(counter, &[("kind", "StatefulSet"), ("outcome", "Halted")]);
            ensure!(halted >= Some(1.0), "{counter} lacks it");
        }
        Ok(())
    })
    .await;

    let request = format!("abort:{}", set.text("/status/rollout/revision"));
    test.patch(STATEFULSETS, "db", json!({"metadata": {"annotations": {"refit.dev/request": request}}}))
        .await;
    let is_back = |set: &Value| set["status"]["currentReplicas"] == 2 && set["status"]["readyReplicas"] == 2;
    let set = test.wait_for_object(STATEFULSETS, "db", "to go back", is_back).await;
    assert_eq!(
        (set.text("/status/rollout/phase"), set.text("/status/rollout/cause")),
        ("RolledBack", "Aborted")
    );
}

async fn a_daemon_set_waits_for_approval_after_its_first_zone(test: &Test) {
    let zone = json!({"matchLabels": {"topology.kubernetes.io/zone": "a"}});
    let policy = json!({"stages": [{"nodes": zone, "pods": 1, "approval": true}], "bakeSeconds": 0});
    start(test, (DAEMONSETS, "DaemonSet"), "agent", json!({}), policy).await;
    set_image(test, DAEMONSETS, "agent", "2").await;

    let waits = |set: &Value| set.items("/status/waiting").iter().any(|wait| wait["reason"] == "Approval");
    let set = test.wait_for_object(DAEMONSETS, "agent", "to wait for approval", waits).await;
    let mut updated = test.list("pods", "app=agent").await;
    updated.retain(|pod| pod.text("/spec/containers/0/image") == image("2"));
    assert_eq!(updated.iter().map(|pod| pod.text("/spec/nodeName")).collect::<Vec<_>>(), ["sim-0"]);

    let request = format!("promote:{}:1", set.text("/status/rollout/revision"));
    test.patch(DAEMONSETS, "agent", json!({"metadata": {"annotations": {"refit.dev/request": request}}}))
        .await;
    in_phase(test, DAEMONSETS, "agent", "Passed").await;
}

#[tokio::test]
async fn stateful_sets_and_daemon_sets_go_through_stages() {
    let test = Test::new().await;
    tokio::join!(
        Box::pin(a_set_with_claims_halts_until_it_is_aborted(&test)),
        Box::pin(a_daemon_set_waits_for_approval_after_its_first_zone(&test))
    );
}
