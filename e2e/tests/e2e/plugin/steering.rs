//! The commands that follow and steer a rollout, `restart` and `resize`.

use refit_e2e::harness::{Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::json;

use super::{claim_templates, lives, refit, rolled_out, run, workload};
use crate::cloneset::web;

#[tokio::test]
async fn each_kind_is_paused_promoted_and_rolled_back() {
    let test = Test::new().await;
    let alpha = json!({"replicas": 3, "updateStrategy": {"type": "InPlaceIfPossible", "partition": 2}});
    let rolling = json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}});
    let mut stateful = rolling.clone();
    stateful["replicas"] = 3.into();
    let steer = async |kind: &str, short: &str, version: &str, spec| {
        test.apply(workload(&format!("apps.kruise.io/{version}"), kind, short, spec)).await;
        let name = format!("{short}/{short}");
        let on =
            async |command: &str, rest: &str| refit(&test, format!("{command} {name} {rest}").trim()).await;
        let with_tag = async |tag: &str| {
            let pods = test.list("pods", &format!("app={short}")).await;
            pods.iter()
                .filter(|pod| !pod.is_terminating() && pod.text("/spec/containers/0/image") == image(tag))
                .count()
        };
        rolled_out(&test, &name).await;
        on("undo", "").await.fails(1, "has no earlier revision");

        assert!(on("pause", "").await.succeeds().ends_with(" paused\n"));
        assert!(on("pause", "").await.succeeds().ends_with(" unchanged\n"));
        on("set image", &format!("app={}", image("2"))).await.succeeds();
        let is_paused = async || on("why", "-o json").await.json()["causes"][0]["reason"] == "Paused";
        test.wait_until("the pause to be the cause", is_paused).await;
        assert_eq!(with_tag("2").await, 0);

        on("resume", "").await.succeeds();
        assert!(rolled_out(&test, &name).await.ends_with("up to its partition: 1 of 3 updated and ready\n"));
        on("promote", "--partition 3").await.fails(1, "only lowers");
        on("promote", "").await.succeeds();
        assert!(rolled_out(&test, &name).await.ends_with("complete: 3 of 3 updated and ready\n"));

        let history = on("history", "-o json").await.json();
        let changed = history.items("/revisions/1/diff").iter().filter_map(|row| row.as_str());
        let changed: Vec<_> =
            changed.filter(|row| row.starts_with(['+', '-'])).map(|row| row.replace(' ', "")).collect();
        assert_eq!(changed, [format!("--image:{}", image("1")), format!("+-image:{}", image("2"))]);

        on("undo", "").await.succeeds();
        rolled_out(&test, &name).await;
        assert_eq!(with_tag("1").await, 3);
        let after = on("history", "-o json").await.json();
        assert_eq!(
            after["revisions"][1]["name"], history["revisions"][0]["name"],
            "the revision was not reused"
        );
    };
    tokio::join!(
        steer("CloneSet", "clone", "v1alpha1", alpha),
        steer("StatefulSet", "asts", "v1beta1", stateful),
        steer("DaemonSet", "ads", "v1beta1", rolling),
    );
}

#[tokio::test]
async fn a_missed_deadline_fails_the_watch_and_text_cannot_reach_the_terminal() {
    let test = Test::new().await;
    let mut set = web(1);
    set["metadata"]["annotations"] = json!({"kubernetes.io/change-cause": "\u{1b}]0;owned\u{7}"});
    set["spec"]["progressDeadlineSeconds"] = 1.into();
    set["spec"]["template"]["spec"]["containers"][0]["image"] = "\u{1b}[2Jweb:broken".into();
    test.apply(set).await;

    refit(&test, "status clone web -w --timeout 2m").await.fails(1, "missed its progress deadline");
    test.wait_until("the pod to exist", async || !test.pods().await.is_empty()).await;
    refit(&test, "status clone/other").await.fails(1, "there is no CloneSet other");
    let printed =
        refit(&test, "status clone/web").await.stdout + &refit(&test, "history clone/web").await.succeeds();
    assert!(!printed.contains(['\u{1b}', '\u{7}']), "{printed:?}");
    assert!(printed.contains(r"\u{1b}[2Jweb:broken") && printed.contains(r"\u{1b}]0;owned"), "{printed}");
}

#[tokio::test]
async fn kubectl_completes_commands_flags_and_workloads() {
    let test = Test::new().await;
    test.apply(web(0)).await;
    let folder = test.cluster.dir().join(format!("data/{}", test.namespace));
    std::fs::create_dir_all(&folder).unwrap();
    std::os::unix::fs::symlink(
        test.cluster.dir().join("bin/kubectl-refit"),
        folder.join("kubectl_complete-refit"),
    )
    .unwrap();
    let namespace = &test.namespace;
    for (line, expected) in [
        ("pro".to_owned(), "promote\n"),
        ("plan --fail".to_owned(), "--fail-on-recreate\n"),
        (format!("set image -n {namespace} clone/"), "clone/web\n"),
    ] {
        let mut kubectl = test.cluster.tool("kubectl");
        kubectl.env("PATH", std::env::join_paths([&folder, &test.cluster.dir().join("bin")]).unwrap());
        kubectl.args(["__complete", "refit"]).args(line.split(' '));
        let printed = run(kubectl, "").await.succeeds();
        assert!(printed.starts_with(expected), "{printed}");
    }
}

#[tokio::test]
async fn containers_restart_in_place_one_pod_at_a_time() {
    let Some(test) = Test::with_real_node().await else { return };
    let mut set = workload("apps.kruise.io/v1alpha1", "CloneSet", "web", json!({"replicas": 2}));
    let pod = &mut set["spec"]["template"]["spec"];
    pod["nodeSelector"] = Nodes::Real.selector();
    pod["terminationGracePeriodSeconds"] = 2.into();
    pod["containers"][1]["command"] = json!(["sleep", "3600"]);
    test.apply(set).await;
    rolled_out(&test, "cloneset/web").await;
    let before = lives(&test).await;
    refit(&test, "restart cloneset/web -c proxy").await.fails(1, "has no container proxy");

    let requests = test.record("containerrecreaterequests").await;
    refit(&test, "restart cloneset/web -c app --timeout 3m").await.succeeds();

    assert_eq!(lives(&test).await, before.into_iter().map(|(uid, _)| (uid, vec![1, 0])).collect::<Vec<_>>());
    requests.finish().await.replay(|_, requests| {
        assert!(requests.values().filter(|request| request["status"]["phase"] != "Completed").count() <= 1);
    });
}

#[tokio::test]
async fn resize_follows_each_claim_and_stops_at_what_needs_the_user() {
    let test = Test::new().await;
    for (name, class) in [("db", "standard"), ("fixed", "fixed-size")] {
        let mut claims = claim_templates();
        claims[0]["spec"]["storageClassName"] = class.into();
        test.apply(workload(
            "apps/v1",
            "StatefulSet",
            name,
            json!({"replicas": 2, "volumeClaimTemplates": claims}),
        ))
        .await;
    }
    test.ready_pods(4).await;
    let before = lives(&test).await;
    refit(&test, "resize sts/db logs=2Gi").await.fails(1, "no claim template logs; it has [data]");
    refit(&test, "resize sts/db data=1Mi").await.fails(1, "cannot shrink");

    for size in ["2Gi", "3Gi"] {
        let printed = refit(&test, &format!("resize sts/db data={size} --timeout 2m")).await.succeeds();
        assert!(printed.contains(&format!("data-db-0: Done, {size} of {size}")), "{printed}");
        assert_eq!(
            test.get("persistentvolumeclaims", "data-db-1").await.text("/status/capacity/storage"),
            size
        );
    }
    refit(&test, "resize sts/fixed data=2Gi --timeout 2m").await.fails(1, "ExpansionNotAllowed");
    assert_eq!(test.list("volumeresizes", "").await.len(), 2);
    assert_eq!(lives(&test).await, before);
}
