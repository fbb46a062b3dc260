//! `migrate` restarts no pod in either direction, wherever it is interrupted.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{claim_templates, kubectl, lives, refit, rolled_out, workload};

/// Kills the command as it announces a step, which is just before or while it takes it.
pub(super) async fn interrupt(test: &Test, line: &str, step: &'static str) {
    let mut plugin = test.cluster.tool("kubectl-refit");
    let mut child =
        plugin.args(line.split(' ')).args(["-n", &test.namespace]).stdout(Stdio::piped()).spawn().unwrap();
    tokio::task::spawn_blocking(move || {
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        lines.find(|line| line.contains(step));
        child.kill().unwrap();
        child.wait().unwrap();
    })
    .await
    .unwrap();
}

pub(super) async fn natively_rolled_out(test: &Test, kind: &str) {
    kubectl(test, &format!("rollout status {kind}.apps/web --timeout 2m"), "").await.succeeds();
}

async fn there_and_back(kind: &str, spec: Value) {
    let test = Test::new().await;
    let (native, advanced) = (format!("{kind}s.apps"), format!("{kind}s.apps.kruise.io"));
    let name = if kind == "daemonset" { "DaemonSet" } else { "StatefulSet" };
    test.apply(workload("apps/v1", name, "web", spec)).await;
    natively_rolled_out(&test, kind).await;
    let (first, recorder) = (test.get(&native, "web").await, test.record_pods().await);
    let claims = test.record("persistentvolumeclaims").await;
    let owners = async || -> Vec<String> {
        test.pods().await.iter().map(|pod| pod.text("/metadata/ownerReferences/0/uid").into()).collect()
    };
    let forth = format!("migrate {kind}/web --timeout 2m");
    refit(&test, &format!("status {kind}/web")).await.fails(1, "kubectl refit migrate");
    assert!(refit(&test, &format!("{forth} --dry-run")).await.succeeds().contains("2. delete"));
    assert!(test.list(&advanced, "").await.is_empty());

    for step in [". delete", ". wait"] {
        interrupt(&test, &forth, step).await;
    }
    refit(&test, &forth).await.succeeds();
    rolled_out(&test, &format!("{kind}/web")).await;
    assert_eq!(owners().await, [test.get(&advanced, "web").await.uid(); 3]);
    assert!(test.list(&native, "").await.is_empty());

    // The native controller does not know a revision that Refit has made.
    let before = lives(&test).await;
    let policy = if kind == "daemonset" { "rollingUpdateType" } else { "podUpdatePolicy" };
    let strategy = json!({"rollingUpdate": {policy: "InPlaceIfPossible"}});
    let untouched = recorder.finish().await;
    assert!(untouched.changes.iter().all(|change| !change.object.is_terminating()));
    assert!(before.iter().all(|(_, restarts)| restarts == &[0, 0]));
    test.patch(&advanced, "web", json!({"spec": {"updateStrategy": strategy}})).await;
    refit(&test, &format!("set image {kind}/web app={}", image("2"))).await.succeeds();
    rolled_out(&test, &format!("{kind}/web")).await;
    test.ready_pods(3).await;
    let before = lives(&test).await;

    refit(&test, &format!("{forth} --to native")).await.fails(1, policy);
    let back = format!("{forth} --to native --drop-fields");
    for step in [". delete", ". create", ". wait", ". give", ". delete configmap"] {
        interrupt(&test, &back, step).await;
    }
    refit(&test, &back).await.succeeds();
    natively_rolled_out(&test, kind).await;

    let last = test.get(&native, "web").await;
    assert_eq!(owners().await, [last.uid(); 3]);
    assert_eq!(last["spec"]["updateStrategy"], first["spec"]["updateStrategy"]);
    assert_eq!(lives(&test).await, before);
    assert!(claims.finish().await.changes.iter().all(|change| !change.object.is_terminating()));
    assert!(test.list("configmaps", "").await.iter().all(|map| !map.name().starts_with("refit-migrate")));
}

#[tokio::test]
async fn a_statefulset_goes_there_and_back() {
    let retention = json!({"whenDeleted": "Delete"});
    let spec = json!({"replicas": 3, "volumeClaimTemplates": claim_templates(), "persistentVolumeClaimRetentionPolicy": retention});
    there_and_back("statefulset", spec).await;
}

#[tokio::test]
async fn a_daemonset_goes_there_and_back() {
    there_and_back("daemonset", json!({})).await;
}

#[tokio::test]
async fn a_set_in_the_middle_of_a_rollout_is_left_alone() {
    let test = Test::new().await;
    let mut set = workload("apps/v1", "StatefulSet", "web", json!({"replicas": 2}));
    set["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 2}});
    test.apply(&set).await;
    test.ready_pods(2).await;
    set["spec"]["template"]["spec"]["containers"][0]["image"] = image("2").into();
    test.apply(&set).await;
    test.wait_for_object("statefulsets.apps", "web", "to be seen", |set| {
        set["status"]["observedGeneration"] == 2
    })
    .await;

    refit(&test, "migrate sts/web").await.fails(1, "finish its rollout first");
    refit(&test, "migrate ud/web").await.fails(1, "only a CloneSet, a StatefulSet or a DaemonSet");
    assert!(test.list("statefulsets.apps.kruise.io", "").await.is_empty());
}
