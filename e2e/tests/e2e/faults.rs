//! Real faults in the middle of rollouts. After each, a recording of all pods must show that no workload went
//! beyond its limits; all must converge; and the managers must then write nothing.
//!
//! A test has a cluster of its own and goes through several faults, so that few clusters have to start.

mod api_servers;
mod fleet;
mod link;
mod refusals;
mod rig;
mod sizing_webhook;
mod webhook_port;

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use nix::sys::signal::Signal;
use refit_e2e::harness::Metrics;
use refit_e2e::{Object, Test, wait};
use serde_json::{Value, json};

use crate::cloneset::web;
use fleet::{WORKLOADS, Workload};
use link::Mode;
use rig::Rig;
use webhook_port::{MIB, WebhookPort, closed};

const SECRET: &str = "/api/v1/namespaces/kruise-system/secrets/kruise-webhook-certs";
/// One leader has to get through the fault, with no help from a fresh start.
const LONG_LEASE: &[&str] = &["--leader-election-lease-duration=1h", "--leader-election-renew-deadline=30m"];

#[tokio::test]
async fn rollouts_survive_trouble_with_the_managers() {
    let rig = Rig::new(&WORKLOADS, &[]).await;
    a_killed_leader(&rig).await;
    a_frozen_leader(&rig).await;
    a_new_authority(&rig).await;
    slow_and_oversized_requests(&rig).await;
}

#[tokio::test]
async fn rollouts_survive_trouble_with_the_control_plane() {
    let rig = Rig::new(&WORKLOADS, LONG_LEASE).await;
    compacted_history(&rig).await;
    a_restarted_api_server(&rig).await;
    a_restarted_etcd(&rig).await;
    // Last, since the watches that it opens go on lagging.
    errors_and_lost_replies(&rig).await;
}

/// The cluster has no kubelets, since they would have to be restarted too.
#[tokio::test]
async fn the_managers_and_a_daemon_go_on_after_etcd_is_restored() {
    let test = Test::on_own_cluster(0, &[]).await;
    test.restart_managers(LONG_LEASE).await;
    let scale = async |replicas: usize| {
        let patch = json!({"spec": {"replicas": replicas}});
        test.wait_for("admission", async || Ok(test.try_patch("clonesets", "web", patch.clone()).await?))
            .await;
        let is_counted = |set: &Value| set["status"]["replicas"] == replicas;
        test.wait_for_object("clonesets", "web", "to count its pods", is_counted).await;
        assert_eq!(test.pods().await.len(), replicas);
    };
    test.wait_for("admission", async || Ok(test.try_apply(web(0)).await?)).await;
    scale(3).await;
    test.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "lone"}})).await;
    let daemon = test.cluster.start_daemon_without_runtime("lone").unwrap();
    let list_tags = async |count: usize| {
        let tags: Vec<_> = (0..count)
            .map(|tag| json!({"tag": tag.to_string(), "pullPolicy": {"ttlSecondsAfterFinished": 3600}}))
            .collect();
        let node_image = json!({
            "apiVersion": "apps.kruise.io/v1beta1", "kind": "NodeImage", "metadata": {"name": "lone"},
            "spec": {"images": {"localhost:5000/app": {"tags": tags}}},
        });
        test.wait_for("admission", async || Ok(test.try_apply(&node_image).await?)).await;
        test.wait_for_object("nodeimages", "lone", "to be answered", |it| it["status"]["desired"] == count)
            .await;
    };
    list_tags(1).await;
    test.cluster.back_up_etcd().await.unwrap();
    scale(5).await;
    test.create(budget()).await;
    // The restored etcd must not pass what a program has seen while the test runs. The daemon sees only its NodeImage,
    // so that changes last.
    let pod = test.pods().await.remove(0);
    for turn in 0..300 {
        test.patch("pods", pod.name(), json!({"metadata": {"labels": {"turn": turn.to_string()}}})).await;
    }
    list_tags(2).await;
    test.cluster.restore_etcd().await.unwrap();
    for replicas in [10, 11, 12] {
        scale(replicas).await;
    }
    list_tags(3).await;
    for process in test.cluster.managers().into_iter().map(|manager| manager.process).chain([daemon]) {
        let has_noticed_once = async || {
            let count = process.log().matches("resourceVersions went backwards").count();
            ensure!(
                count == 1,
                "{} says so {count} times:\n{}",
                process.log_file().display(),
                process.log_tail(20)
            );
            Ok(())
        };
        test.wait_for("each program to notice the restore once", has_noticed_once).await;
    }

    // The restore has taken the budget and its entries away, and the leader still repairs the configuration.
    test.create(budget()).await;
    let (resource, name) = ("validatingwebhookconfigurations", "refit-validating-webhook-configuration");
    let guards_evictions =
        |it: &Value| it.items("/webhooks").iter().any(|it| it["name"] == "vpodeviction.kb.io");
    assert!(guards_evictions(&test.get(resource, name).await));
    test.patch(resource, name, json!({"webhooks": []})).await;
    test.wait_for_object(resource, name, "to be repaired", guards_evictions).await;
}

fn budget() -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1});
    json!({"apiVersion": "policy.kruise.io/v1alpha1", "kind": "PodUnavailableBudget", "metadata": {"name": "web"}, "spec": spec})
}

/// The API server shows the webhooks a client certificate, and seems to be one of two.
#[tokio::test]
async fn a_strict_control_plane_takes_no_pod_out_of_service() {
    let credentials = api_servers::WebhookCredentials::issue();
    let mut test = Test::on_own_cluster(1, &[&credentials.api_server_flag()]).await;
    test.stop_managers().await;
    for manager in test.cluster.managers() {
        let manager = credentials.required_by(manager);
        manager.start(&["--feature-gates=InPlaceWorkloadVerticalScaling=true"]).await.unwrap();
    }
    refusals::of_updates(&test).await;
    api_servers::each_is_asked_for_a_new_entry(&test).await;
    api_servers::only_they_may_spend_a_budget(&test).await;

    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "creations"}});
    test.namespace = test.create(namespace).await.name().to_owned();
    refusals::of_new_pods(&test).await;
}

#[tokio::test]
async fn rollouts_survive_a_watch_that_goes_silent() {
    let rig = Rig::new(&WORKLOADS.map(Workload::enlarged), LONG_LEASE).await;
    let leader = rig.leader().await;
    let rollout = rig.begin_blind_rollout("a silent watch", Mode::SilencingPodWatches).await;
    // The manager's own patience comes on top of ours.
    let reopened = wait::until("a new watch", 2 * wait::DEADLINE, async || {
        ensure!(rig.link.traffic().opened_pod_watches.contains(&leader), "the leader has opened none");
        Ok(())
    });
    reopened.await.unwrap();
    rollout.assert_safe_and_complete().await;
}

async fn a_killed_leader(rig: &Rig) {
    let rollout = rig.begin_held_rollout("a killed leader").await;
    rig.test.kill_leader().await;
    rig.link.set(Mode::Healthy);
    rollout.assert_safe_and_complete().await;
}

async fn a_frozen_leader(rig: &Rig) {
    let rollout = rig.begin_held_rollout("a frozen leader").await;
    let frozen = rig.leader().await;
    let process = &rig.managers[frozen].process;
    process.signal(Signal::SIGSTOP);
    // Requests on its connections would only wait for their timeout.
    rig.service.cut_off(&rig.managers[frozen]);
    // The held replies are there when it wakes, and each invites a next step.
    rig.link.set(Mode::Healthy);
    let wrote_to_pod = |(manager, write): &(usize, String)| *manager != frozen && write.contains("/pods");
    rig.test
        .wait_until("the standby to act", async || rig.link.traffic().writes.iter().any(wrote_to_pod))
        .await;

    rig.link.set(Mode::Healthy);
    process.signal(Signal::SIGCONT);
    rig.test.wait_until("the old leader to end", async || process.pid().is_none()).await;
    rig.service.reconnect_all();
    assert!(process.log_tail(20).contains("lost the Lease"), "{}", process.log_tail(20));
    rollout.complete().await;
    let mut late = rig.link.traffic().writes.clone();
    late.retain(|(manager, write)| *manager == frozen && write.contains(&rig.test.namespace));
    assert_eq!(late, [], "the old leader wrote after it woke");
    rollout.assert_safe_and_complete().await;
}

async fn a_new_authority(rig: &Rig) {
    let test = &rig.test;
    let rollout = rig.begin_held_rollout("a new authority").await;
    let old = authority(test).await;
    let have_switched = || rig.managers.iter().all(|it| it.process.log().contains("from the new authority"));
    let client = async || {
        let ask = async || {
            let is_last = have_switched();
            assert_webhooks_answer(test).await;
            is_last
        };
        test.wait_until("both replicas to serve the new certificate", ask).await;
    };
    let rotate = async {
        test.api.delete(SECRET, &json!({})).await.unwrap();
        rig.link.set(Mode::Healthy);
    };
    tokio::join!(join_all((0..4).map(|_| client())), rotate);
    assert_ne!(authority(test).await, old);
    rollout.assert_safe_and_complete().await;
}

async fn slow_and_oversized_requests(rig: &Rig) {
    let test = &rig.test;
    let rollout = rig.begin_held_rollout("slow and oversized requests").await;
    let leader = &rig.managers[rig.leader().await];
    let port = WebhookPort::of(leader, &authority(test).await);
    let idle = port.idle_connections(1500).await;
    let open_files = Metrics::scrape(&leader.metrics_url()).await.unwrap().value("process_open_fds", &[]);
    assert!(open_files.unwrap() < 1200.0, "it has {open_files:?} open files");

    let mute = port.connection_without_handshake().await;
    let oversized = port.post("/validate-apps-kruise-io-cloneset", 1 << 40, 9 * MIB).await;
    // Together they are all that the server will hold, and each lacks its last byte.
    let stalled = join_all((0..4).map(|_| port.post("/convert", 32 * MIB + 1, 32 * MIB))).await;
    rig.link.set(Mode::Healthy);
    for _ in 0..5 {
        assert_webhooks_answer(test).await;
    }
    rollout.complete().await;
    tokio::join!(closed(mute), closed(oversized), join_all(stalled.into_iter().map(closed)));
    assert!(leader.process.pid().is_some());
    drop(idle);
    rollout.assert_safe_and_complete().await;
}

async fn errors_and_lost_replies(rig: &Rig) {
    let rollout = rig.begin_rollout("errors and lost replies", Mode::Unreliable).await;
    rollout.complete().await;
    assert_eq!(rig.link.traffic().mishaps_of_pod_writes.len(), 5);
    rollout.assert_safe_and_complete().await;
}

async fn compacted_history(rig: &Rig) {
    let (test, leader) = (&rig.test, rig.leader().await);
    let rollout = rig.begin_blind_rollout("compacted history", Mode::RefusingPodWatches).await;
    rollout.recorder.catch_up().await;
    test.cluster.compact_etcd().await.unwrap();
    rig.link.set(Mode::ListingSlowly);
    test.wait_until("a 410", async || rig.link.traffic().expired_pod_watches.contains(&leader)).await;
    rig.link.traffic().opened_pod_watches.remove(&leader);
    test.wait_until("a new watch", async || rig.link.traffic().opened_pod_watches.contains(&leader)).await;
    rollout.assert_safe_and_complete().await;
}

async fn a_restarted_api_server(rig: &Rig) {
    let rollout = rig.begin_held_rollout("a restarted API server").await;
    rig.test.cluster.process("kube-apiserver").kill().await.unwrap();
    rig.link.set(Mode::Healthy);
    rig.test.cluster.restart_api_server().await.unwrap();
    rollout.assert_safe_and_complete().await;
}

async fn a_restarted_etcd(rig: &Rig) {
    let rollout = rig.begin_held_rollout("a restarted etcd").await;
    rig.test.cluster.process("etcd").kill().await.unwrap();
    rig.link.set(Mode::Healthy);
    rig.test.cluster.restart_etcd().await.unwrap();
    rollout.assert_safe_and_complete().await;
}

async fn authority(test: &Test) -> Vec<u8> {
    BASE64_STANDARD.decode(test.api.get(SECRET).await.unwrap().text("/data/ca-cert.pem")).unwrap()
}

/// Both kinds of admission, and conversion.
async fn assert_webhooks_answer(test: &Test) {
    let mut trial = web(0);
    trial["metadata"]["name"] = "trial".into();
    let path = format!("{}?dryRun=All", test.path("clonesets.v1alpha1.apps.kruise.io").await);
    assert_eq!(test.api.post(&path, &trial).await.unwrap().object["spec"]["revisionHistoryLimit"], 10);
    let path = format!("{}?dryRun=All", test.path("daemonsets.v1alpha1.apps.kruise.io").await);
    test.api.post(&path, &crate::daemonset::agent("apps.kruise.io/v1alpha1", "trial")).await.unwrap();
}
