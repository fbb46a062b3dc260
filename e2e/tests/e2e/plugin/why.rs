//! `why` names the true cause, and the command that it suggests resolves it.

use anyhow::ensure;
use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{refit, rolled_out, run};
use crate::budget::{allowing, budget};
use crate::cloneset::{set_container, web};

async fn settled(set: Value) -> Test {
    let test = Test::new().await;
    test.apply(set).await;
    rolled_out(&test, "cloneset/web").await;
    test
}

/// The first cause, once it has this reason.
async fn cause(test: &Test, reason: &str) -> Value {
    test.wait_for(&format!("why to say {reason}"), async || {
        let explanation = refit(test, "why cloneset/web -o json").await.json();
        ensure!(explanation["causes"][0]["reason"] == reason, "{explanation}");
        Ok(explanation["causes"][0].clone())
    })
    .await
}

/// Pastes the first suggestion into a shell.
async fn follow_advice(test: &Test, cause: &Value) {
    let kubectl = test.cluster.tool("kubectl");
    let mut shell = std::process::Command::new("sh");
    shell.envs(kubectl.get_envs().filter_map(|(key, value)| Some((key, value?))));
    shell.args(["-c", cause.text("/commands/0")]);
    run(shell, "").await.succeeds();
}

async fn is_resolved(test: &Test) {
    rolled_out(test, "cloneset/web").await;
    assert!(refit(test, "why cloneset/web").await.succeeds().contains("waits for nothing"));
}

#[tokio::test]
async fn a_broken_image_is_named_with_its_pod_and_node() {
    let test = settled(web(3)).await;
    for (tag, reason, detail) in
        [("missing", "ImagePull", image("missing")), ("broken", "PodNotReady", "container app".into())]
    {
        set_container(&test, "web", "image", image(tag).into()).await;
        let cause = cause(&test, reason).await;
        let pod = test.get("pods", cause.text("/subjects/0/name")).await;
        assert_eq!(pod.text("/spec/containers/0/image"), image(tag));
        assert_eq!(
            cause["subjects"],
            json!([{"name": pod.name(), "node": pod["spec"]["nodeName"], "detail": detail}])
        );
        assert_eq!(
            test.get("clonesets", "web").await["status"]["waiting"][0],
            json!({"reason": reason, "count": 1, "subjects": [{"name": pod.name(), "detail": detail}]})
        );
        refit(&test, "status cloneset/web --watch --timeout 1s").await.fails(1, "timed out");

        follow_advice(&test, &cause).await;
        is_resolved(&test).await;
    }
}

#[tokio::test]
async fn a_held_hook_is_named_with_its_handler() {
    let mut set = web(1);
    set["spec"]["template"]["metadata"]["labels"]["example.com/drain"] = "true".into();
    set["spec"]["template"]["metadata"]["finalizers"] = json!(["example.com/backup"]);
    set["spec"]["lifecycle"] = json!({
        "inPlaceUpdate": {"labelsHandler": {"example.com/drain": "true"}},
        "preDelete": {"finalizersHandler": ["example.com/backup"]},
    });
    let test = settled(set).await;

    set_container(&test, "web", "image", image("2").into()).await;
    // The hook holds the pod before the update, and again until its label is back.
    for ending in ["example.com/drain- ", "example.com/drain=true --overwrite "] {
        let held = test.wait_for(ending, async || {
            let cause = cause(&test, "InPlaceUpdateHook").await;
            let is_updated =
                test.pods().await[0].text("/metadata/labels/lifecycle.apps.kruise.io~1state") == "Updated";
            ensure!(
                cause.text("/commands/0").contains(ending) && is_updated == ending.contains('='),
                "{cause}"
            );
            Ok(cause)
        });
        follow_advice(&test, &held.await).await;
    }
    is_resolved(&test).await;

    test.patch("clonesets", "web", json!({"spec": {"replicas": 0}})).await;
    let cause = cause(&test, "PreDeleteHook").await;
    assert_eq!(cause["subjects"][0]["detail"], "example.com/backup");
    follow_advice(&test, &cause).await;
    test.ready_pods(0).await;
}

#[tokio::test]
async fn a_spent_budget_is_named_with_its_numbers() {
    let test = settled(web(3)).await;
    test.apply(budget("guard", json!({"minAvailable": 3}))).await;
    allowing(&test, "guard", 0).await;

    set_container(&test, "web", "command", json!(["serve"])).await;
    let cause = cause(&test, "PodUnavailableBudget").await;
    assert!(
        cause.text("/advice").starts_with("Budget guard needs 3 of 3 pods available, and has 3."),
        "{cause}"
    );
    follow_advice(&test, &cause).await;
    is_resolved(&test).await;
}

#[tokio::test]
async fn a_quota_is_named() {
    let test = Test::new().await;
    let hard = |pods| json!({"hard": {"pods": pods}});
    test.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "small"}, "spec": hard("2")})).await;
    test.wait_for_object("resourcequotas", "small", "to count", |quota| quota["status"]["used"].is_object())
        .await;

    test.apply(web(3)).await;
    // Admission refuses in other words while its cache lacks the quota's status.
    test.wait_for("why to name the quota", async || {
        let cause = cause(&test, "WriteRefused").await;
        let edit = format!("kubectl edit resourcequota small -n {}", test.namespace);
        ensure!(cause["commands"][0] == edit, "{cause}");
        Ok(())
    })
    .await;
    test.patch("resourcequotas", "small", json!({"spec": hard("3")})).await;
    is_resolved(&test).await;
}

#[tokio::test]
async fn an_unschedulable_pod_is_named_with_the_schedulers_reason() {
    let test = settled(web(2)).await;
    set_container(&test, "web", "resources", json!({"requests": {"cpu": "100000"}})).await;
    let cause = cause(&test, "Unschedulable").await;
    assert!(cause.text("/subjects/0/detail").contains("Insufficient cpu"), "{cause}");
    assert_eq!(test.get("pods", cause.text("/subjects/0/name")).await["status"]["phase"], "Pending");
    follow_advice(&test, &cause).await;
    is_resolved(&test).await;
}
