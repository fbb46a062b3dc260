//! The commands that show and steer a staged rollout, for all five kinds.

use refit_e2e::{Object, Test};
use std::process::Command;

use refit_e2e::harness::image;
use serde_json::{Value, json};

use super::{kubectl, refit, rolled_out, workload};

/// Waits until the status describes the present spec, and passes `check`.
async fn reported(test: &Test, object: &str, description: &str, check: impl Fn(&Value) -> bool) {
    let (resource, name) = match object.split_once('/').unwrap() {
        ("asts", name) => ("statefulsets.apps.kruise.io".into(), name),
        ("ads", name) => ("daemonsets.apps.kruise.io".into(), name),
        (kind, name) => (format!("{kind}s"), name),
    };
    let is_current = |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
    test.wait_for_object(&resource, name, description, |it| is_current(it) && check(&it["status"])).await;
}

pub(super) async fn in_phase(test: &Test, object: &str, phase: &str) {
    reported(test, object, &format!("to be {phase}"), |status| status["rollout"]["phase"] == phase).await;
}

async fn awaits_approval(test: &Test, object: &str, stage: u32) {
    let is_there = |status: &Value| {
        status["rollout"]["stage"] == stage
            && status.items("/waiting").iter().any(|wait| wait["reason"] == "Approval")
    };
    reported(test, object, &format!("to need approval for stage {stage}"), is_there).await;
}

/// `approvals` are the stages that need one.
async fn steer(test: &Test, object: &str, mut manifest: Value, approvals: &[u32]) {
    let run =
        async |command: &str, rest: &str| refit(test, format!("{command} {object} {rest}").trim()).await;
    let retag =
        async |tag: &str, flag: &str| run("set image", &format!("*={} {flag}", image(tag))).await.succeeds();
    manifest["metadata"]["labels"] = json!({"staged-in": test.namespace});
    test.apply(&manifest).await;
    in_phase(test, object, "Passed").await;
    run("abort", "").await.fails(1, "has passed; to go back, use undo");
    let plan = retag("2", "--dry-run").await;
    assert!(plan.contains(&format!("ClusterRolloutPolicy/{}", test.namespace)), "{plan}");
    assert!(plan.contains("wave 1  stage 1") && plan.contains("each stage is approved"), "{plan}");

    retag("2", "").await;
    awaits_approval(test, object, 1).await;
    let why = run("why", "").await.succeeds();
    assert!(
        why.contains("is waiting at stage 1 of") && why.contains(&format!("refit promote {object}")),
        "{why}"
    );
    run("retry", "").await.fails(1, "has not failed");
    let status = run("status", "-o json").await.json();
    assert_eq!((status.text("/stage"), status.int("/rollout/stage")), ("AwaitingApproval", 1));
    if object.starts_with("cloneset/") {
        let printed = refit(test, "doctor").await.stdout;
        assert!(printed.contains("an uninstall would stop"), "{printed}");
        let mut hook = Command::new(test.cluster.options().binaries.join("refit-manager"));
        hook.arg("--kubeconfig").arg(test.cluster.kubeconfig()).arg("prepare-uninstall");
        super::run(hook, "").await.fails(1, "first end each rollout");
    }

    assert!(run("abort", "").await.succeeds().contains("aborted; its pods go back to"));
    assert!(run("status", "--watch").await.fails(1, ": Aborted").contains("rolled back"));
    let history = run("history", "").await.succeeds();
    assert!(history.contains("  passed") && history.contains("  rolled back: Aborted"), "{history}");
    run("promote", "").await.fails(1, "use retry");
    run("retry", "").await.succeeds();
    for &stage in approvals {
        awaits_approval(test, object, stage).await;
        assert!(run("promote", "").await.succeeds().contains("promoted"));
    }
    in_phase(test, object, "Passed").await;

    retag("3", "").await;
    in_phase(test, object, "Running").await;
    retag("4", "").await;
    in_phase(test, object, "Running").await;
    assert!(run("undo", "").await.succeeds().contains("rolled back to revision 2"));
    in_phase(test, object, "Passed").await;
    retag("5", "").await;
    in_phase(test, object, "Running").await;
    assert!(run("promote", "--full").await.succeeds().contains("promoted in full"));
    rolled_out(test, object).await;

    // The plugin has written both the image and the request.
    manifest["metadata"]["annotations"] = json!({"refit.dev/request": "retry:none"});
    kubectl(test, "apply --server-side --field-manager e2e -f -", &manifest.to_string()).await.succeeds();
}

#[tokio::test]
async fn each_kind_is_promoted_aborted_retried_and_undone() {
    const ALPHA: &str = "apps.kruise.io/v1alpha1";
    const BETA: &str = "apps.kruise.io/v1beta1";
    let test = Test::new().await;
    let spec = json!({
        "selector": {"matchLabels": {"staged-in": test.namespace}},
        "stages": [{"pods": 1, "approval": true}],
        "bakeSeconds": 0,
    });
    let metadata = json!({"name": test.namespace});
    test.apply(json!({"apiVersion": "refit.dev/v1alpha1", "kind": "ClusterRolloutPolicy", "metadata": metadata, "spec": spec})).await;

    let mut zones = workload(ALPHA, "UnitedDeployment", "zones", json!({"replicas": 4}));
    let pod = zones["spec"]["template"].take();
    zones["spec"]["template"] =
        json!({"cloneSetTemplate": {"metadata": pod["metadata"], "spec": {"template": pod}}});
    zones["spec"]["topology"] = json!({"subsets": [{"name": "a"}, {"name": "b"}]});
    let spec = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.namespace}},
        "selector": {"matchLabels": {"app": "meshed"}},
        "containers": [{"name": "proxy", "image": image("1")}],
    });
    let mut sidecars = json!({"apiVersion": BETA, "kind": "SidecarSet", "metadata": metadata, "spec": spec});
    sidecars["metadata"]["labels"] = json!({"staged-in": test.namespace});
    let mesh = format!("sidecarset/{}", test.namespace);
    test.apply(&sidecars).await;
    rolled_out(&test, &mesh).await;
    test.apply(workload(ALPHA, "CloneSet", "meshed", json!({"replicas": 2}))).await;
    test.wait_for_object("sidecarsets", &test.namespace, "to have pods", |set| {
        set["status"]["readyPods"] == 2
    })
    .await;

    let two = || json!({"replicas": 2});
    let kinds = [
        ("cloneset/web", workload(ALPHA, "CloneSet", "web", two()), &[1][..]),
        ("asts/db", workload(BETA, "StatefulSet", "db", two()), &[1]),
        ("ads/logs", workload(BETA, "DaemonSet", "logs", json!({})), &[1]),
        ("uniteddeployment/zones", zones, &[1, 3]),
        (&mesh, sidecars, &[1]),
    ];
    let runs = kinds.map(|(object, manifest, approvals)| Box::pin(steer(&test, object, manifest, approvals)));
    futures::future::join_all(runs).await;
}
