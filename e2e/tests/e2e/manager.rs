//! The manager itself: admission, conversion, certificates, leadership, start-up and metrics.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use refit_e2e::api::{JSON_PATCH, MERGE_PATCH};
use refit_e2e::harness::{Metrics, image};
use refit_e2e::proxy::Proxy;
use refit_e2e::{Object, Test, cluster};
use serde_json::{Value, json};

const ALPHA: &str = "clonesets.v1alpha1.apps.kruise.io";
const BETA: &str = "clonesets.v1beta1.apps.kruise.io";
const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/refit-validating-webhook-configuration";
const SECRET: &str = "/api/v1/namespaces/kruise-system/secrets/kruise-webhook-certs";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kruise-system/leases/kruise-manager";

fn cloneset(version: &str) -> Value {
    json!({
        "apiVersion": format!("apps.kruise.io/{version}"),
        "kind": "CloneSet",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": 0,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {
                "metadata": {"labels": {"app": "web"}},
                "spec": {"containers": [{"name": "app", "image": image("1")}]},
            },
        },
    })
}

fn changed(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// `web` with further fields in its container.
fn with_container(fields: Value) -> Value {
    let container = changed(json!({"name": "app", "image": image("1")}), fields);
    changed(cloneset("v1alpha1"), json!({"spec": {"template": {"spec": {"containers": [container]}}}}))
}

fn pod(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
        "spec": {"containers": [{"name": "app", "image": image("1")}]},
    })
}

async fn assert_refused(test: &Test, object: Value, expected: &str) {
    let error = test.try_create(object).await.expect_err(expected);
    assert!(error.code == 422 && error.message.contains(expected), "expected {expected}: {error}");
}

/// A dry run, which needs both configurations to work.
async fn try_admission(test: &Test) -> anyhow::Result<()> {
    let path = format!("{}?dryRun=All", test.path(ALPHA).await);
    let mut object = cloneset("v1alpha1");
    object["metadata"]["name"] = "trial".into();
    let admitted = test.api.post(&path, &object).await?.object;
    ensure!(admitted["spec"]["revisionHistoryLimit"] == 10, "it got no defaults");
    Ok(())
}

#[tokio::test]
async fn an_invalid_spec_is_refused_with_the_path_as_its_version_spells_it() {
    let test = Test::with_all_versions().await;
    let alpha = json!({"spec": {"updateStrategy": {"partition": "many"}}});
    assert_refused(&test, changed(cloneset("v1alpha1"), alpha), "spec.updateStrategy.partition: ").await;
    let beta = json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": "many"}}}});
    assert_refused(
        &test,
        changed(cloneset("v1beta1"), beta),
        "spec.updateStrategy.rollingUpdate.partition: ",
    )
    .await;
}

#[tokio::test]
async fn an_invalid_pod_template_is_refused_with_the_fields_path() {
    let test = Test::new().await;
    for (fields, path) in [
        (json!({"ports": [{"containerPort": 70000}]}), "containers[0].ports[0].containerPort: "),
        (
            json!({"volumeMounts": [{"name": "none", "mountPath": "/a"}]}),
            "containers[0].volumeMounts[0].name: ",
        ),
        (json!({"command": "sleep"}), "containers.command: "),
    ] {
        assert_refused(&test, with_container(fields), &format!("spec.template.spec.{path}")).await;
    }
    let bad_quantity = with_container(json!({"resources": {"limits": {"cpu": "lots"}}}));
    assert_refused(&test, bad_quantity, "spec.template.spec.containers[0].resources.limits.cpu: ").await;
}

#[tokio::test]
async fn a_claim_template_counts_as_a_volume_and_is_validated() {
    let test = Test::new().await;
    let with_claim = |mode: &str| {
        let spec = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
        let mounting = with_container(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}));
        changed(
            mounting,
            json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}]}}),
        )
    };
    assert_refused(&test, with_claim("Sometimes"), "spec.volumeClaimTemplates[0].spec.accessModes: ").await;
    test.create(with_claim("ReadWriteOnce")).await;
}

#[tokio::test]
async fn an_unknown_pod_field_is_kept_with_a_warning() {
    let test = Test::new().await;
    let reply = test.try_create(with_container(json!({"novelty": 1}))).await.unwrap();
    assert_eq!(reply.object.int("/spec/template/spec/containers/0/novelty"), 1);
    assert_eq!(reply.warnings, [r#"unknown field "spec.template.spec.containers[0].novelty""#]);
}

#[tokio::test]
async fn only_a_live_pod_of_the_cloneset_can_be_listed_for_deletion() {
    let test = Test::with_all_versions().await;
    let web = test.create(changed(cloneset("v1beta1"), json!({"spec": {"replicas": 1}}))).await;
    test.create(pod("unowned")).await;
    let list = async |name: &str| {
        test.try_patch(BETA, "web?dryRun=All", json!({"spec": {"scaleStrategy": {"podsToDelete": [name]}}}))
            .await
    };
    for name in ["absent", "unowned", "../unowned"] {
        let error = list(name).await.expect_err(name);
        assert!(error.message.contains("spec.scaleStrategy.podsToDelete[0]: "), "{error}");
    }
    let own = test.wait_for("a pod of its own", async || {
        let is_own = |pod: &Value| pod.text("/metadata/ownerReferences/0/uid") == web.uid();
        anyhow::Context::context(test.pods().await.into_iter().find(is_own), "there is none")
    });
    list(own.await.name()).await.unwrap();
}

#[tokio::test]
async fn a_cloneset_is_converted_both_ways() {
    let test = Test::with_all_versions().await;
    let strategy = json!({"spec": {"updateStrategy": {"type": "InPlaceIfPossible", "partition": 2}}});
    test.create(changed(cloneset("v1alpha1"), strategy)).await;
    let beta = test.get(BETA, "web").await;
    assert_eq!(beta.text("/spec/updateStrategy/rollingUpdate/podUpdatePolicy"), "InPlaceIfPossible");
    assert_eq!(beta.int("/spec/updateStrategy/rollingUpdate/partition"), 2);

    test.patch(BETA, "web", json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}})).await;
    assert_eq!(test.list(ALPHA, "").await[0].int("/spec/updateStrategy/partition"), 1);
}

#[tokio::test]
async fn a_protected_cloneset_cannot_be_deleted() {
    let test = Test::with_all_versions().await;
    let label =
        |policy: Value| json!({"metadata": {"labels": {"policy.kruise.io/delete-protection": policy}}});
    test.create(changed(cloneset("v1beta1"), label("Always".into()))).await;
    assert_eq!(test.try_delete(BETA, "web").await.unwrap_err().code, 403);
    test.patch(BETA, "web", label(Value::Null)).await;
    test.delete(BETA, "web").await;
}

#[tokio::test]
async fn no_request_fails_while_the_authority_is_replaced() {
    let test = Test::exclusive().await;
    let authority = async || {
        let secret = test.api.get(SECRET).await.unwrap();
        String::from_utf8(BASE64_STANDARD.decode(secret.text("/data/ca-cert.pem")).unwrap()).unwrap()
    };
    let switches = || {
        let logs = test.cluster.managers().into_iter().map(|manager| manager.process.log());
        logs.map(|log| log.matches("from the new authority").count()).sum::<usize>()
    };
    let (old, before) = (authority().await, switches());
    test.api.patch(SECRET, MERGE_PATCH, &json!({"data": null})).await.unwrap();
    test.wait_until("both replicas to serve the new certificate", async || {
        try_admission(&test).await.unwrap();
        switches() >= before + 2
    })
    .await;

    let new = authority().await;
    let configuration = test.api.get(VALIDATING).await.unwrap();
    let bundle = BASE64_STANDARD.decode(configuration.text("/webhooks/0/clientConfig/caBundle")).unwrap();
    let bundle = String::from_utf8(bundle).unwrap();
    assert!(new != old && bundle.contains(&new) && bundle.contains(&old));
    // Restarted replicas trust only the new authority, and get new connections.
    test.restart_managers(&[]).await;
    try_admission(&test).await.unwrap();
}

#[tokio::test]
async fn an_edited_configuration_is_repaired() {
    let test = Test::exclusive().await;
    test.leader().await;
    let edit = json!([{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}]);
    test.api.patch(VALIDATING, JSON_PATCH, &edit).await.unwrap();
    let policy = async || test.api.get(VALIDATING).await.unwrap()["webhooks"][0]["failurePolicy"].take();
    test.wait_until("the edit to be undone", async || policy().await == "Fail").await;
}

#[tokio::test]
async fn the_standby_takes_over_a_released_lease() {
    let test = Test::exclusive().await;
    // So long that only a release can end the wait.
    test.restart_managers(&["--leader-election-lease-duration=1h"]).await;
    let leader = test.leader().await;
    let before = test.api.get(LEASE).await.unwrap();
    leader.process.stop().await.unwrap();

    assert_ne!(test.leader().await.metrics_url(), leader.metrics_url());
    let after = test.api.get(LEASE).await.unwrap();
    assert_eq!(after.int("/spec/leaseTransitions"), before.int("/spec/leaseTransitions") + 1);
    test.wait_for("admission to work", async || try_admission(&test).await).await;
}

#[tokio::test]
async fn after_a_clean_stop_the_first_action_needs_no_second_read_of_pods() {
    let test = Test::exclusive().await;
    test.apply(crate::cloneset::web(1)).await;
    let lost = test.ready_pods(1).await.remove(0);
    // The standby first, or it might claim the Lease on its way out.
    let leader = test.leader().await.metrics_url();
    for standby in test.cluster.managers().iter().filter(|manager| manager.metrics_url() != leader) {
        standby.process.stop().await.unwrap();
    }
    test.stop_managers().await;
    test.delete("pods", lost.name()).await;
    test.wait_until_gone("pods", lost.name()).await;

    let selected = Arc::new(AtomicUsize::new(0));
    let (seen, pods) = (selected.clone(), test.path("pods").await);
    let proxy = Proxy::start(test.cluster, move |call| {
        seen.fetch_add(usize::from(call.path() == pods && !call.is_write()), Ordering::Relaxed);
        call.forward()
    });
    let proxy = proxy.await.unwrap();
    // The manager gives its first read of the Lease one retry period, and without an answer it reads pods again.
    let patient = [
        "--leader-election-retry-period=20s",
        "--leader-election-renew-deadline=40s",
        "--leader-election-lease-duration=45s",
    ];
    test.cluster.managers().remove(0).through(&proxy).start(&patient).await.unwrap();
    test.ready_pods(1).await;
    test.stop_managers().await;
    assert_eq!(selected.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn the_standby_serves_admission_before_a_killed_leaders_lease_expires() {
    let test = Test::exclusive().await;
    test.restart_managers(&["--leader-election-lease-duration=1h"]).await;
    test.kill_leader().await;
    test.wait_for("admission to work", async || try_admission(&test).await).await;
    test.api.patch(LEASE, MERGE_PATCH, &json!({"spec": {"holderIdentity": ""}})).await.unwrap();
    // A standby that is stopped while its claim is under way may leave the Lease held for the hour.
    test.leader().await;
}

#[tokio::test]
async fn a_leader_whose_lease_is_taken_ends() {
    let test = Test::exclusive().await;
    let leader = test.leader().await;
    let taken = json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3}});
    test.api.patch(LEASE, MERGE_PATCH, &taken).await.unwrap();
    test.wait_until("the old leader to end", async || leader.process.pid().is_none()).await;
    assert!(leader.process.log_tail(5).contains("lost the Lease"));
    test.leader().await;
}

#[tokio::test]
async fn with_every_manager_down_pods_and_stored_clonesets_stay_usable() {
    let test = Test::exclusive().await;
    test.create(cloneset("v1alpha1")).await;
    test.stop_managers_once_entries_are_narrow().await;

    test.create(pod("plain")).await;
    test.patch("pods", "plain", json!({"metadata": {"labels": {"a": "b"}}})).await;
    test.delete("pods", "plain").await;
    assert!(test.try_patch(ALPHA, "web", json!({"spec": {"replicas": 1}})).await.is_err());
    test.get(ALPHA, "web").await;
    test.delete(ALPHA, "web").await;
}

#[tokio::test]
async fn an_unknown_gate_or_flag_stops_start_up() {
    let test = Test::new().await;
    for (argument, expected) in [
        ("--feature-gates=Teleport=true", "unknown feature gate \"Teleport\""),
        ("--teleport", "unexpected argument '--teleport'"),
        ("--leader-election-renew-deadline=1m", "--leader-election-lease-duration must be longer"),
    ] {
        let mut manager = Command::new(test.cluster.options().binaries.join("refit-manager"));
        // Should it start after all, it finds no cluster to act on.
        let error = cluster::run(manager.args([argument, "--kubeconfig=/nonexistent"])).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[tokio::test]
async fn metrics_have_the_names_that_dashboards_use() {
    let test = Test::new().await;
    test.leader().await;
    try_admission(&test).await.unwrap();
    let mut pages = Metrics(String::new());
    for manager in test.cluster.managers() {
        pages.0 += &Metrics::scrape(&manager.metrics_url()).await.unwrap().0;
    }
    assert_eq!(pages.value("kruise_manager_is_leader", &[]), Some(1.0));
    assert_eq!(pages.value("leader_election_master_status", &[("name", "kruise-manager")]), Some(1.0));
    let webhook = ("webhook", "/validate-apps-kruise-io-cloneset");
    for (name, labels) in [
        ("controller_runtime_webhook_requests_total", &[webhook, ("code", "200")][..]),
        ("controller_runtime_webhook_latency_seconds_count", &[webhook]),
        ("certwatcher_read_certificate_total", &[]),
        ("rest_client_requests_total", &[("method", "GET"), ("code", "200")]),
        ("refit_api_writes_total", &[("resource", "leases")]),
        ("refit_feature_enabled", &[("name", "CloneSetController")]),
        ("process_resident_memory_bytes", &[]),
    ] {
        assert!(pages.value(name, labels) >= Some(1.0), "{name} {labels:?}");
    }
}
