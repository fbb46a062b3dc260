//! What hosted clusters do to Refit, played by stand-ins on one cluster.

use std::cell::Cell;
use std::process::Command;

use anyhow::ensure;
use refit_e2e::cluster::{Manager, repository, run};
use refit_e2e::harness::Metrics;
use refit_e2e::webhook_service::WebhookService;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::cloneset::web;

const CONFIGURATIONS: [(&str, &str); 2] = [
    ("mutatingwebhookconfigurations", "kruise-mutating-webhook-configuration-refit"),
    ("validatingwebhookconfigurations", "refit-validating-webhook-configuration"),
];
/// With so few seats, one share of a priority level is one seat.
const SMALL_CONTROL_PLANE: [&str; 3] = [
    "--max-requests-inflight=170",
    "--max-mutating-requests-inflight=90",
    "--enable-admission-plugins=PodNodeSelector",
];
const PATIENT: &[&str] = &[
    "--leader-election-lease-duration=1h",
    "--leader-election-renew-deadline=30m",
    "--webhook-initialize-timeout=10m",
];

#[tokio::test]
async fn refit_copes_with_the_ways_of_hosted_clusters() {
    let test = Test::on_own_cluster(3, &SMALL_CONTROL_PLANE).await;
    let service = WebhookService::start(test.cluster).await.unwrap();
    a_blocked_webhook_port_is_reported(&test, &service).await;
    callbacks_get_a_seat_while_their_callers_hold_all_of_theirs(&test).await;
    a_daemon_set_keeps_to_its_namespaces_nodes(&test).await;
    the_admissions_enforcer_leaves_the_configurations_alone(&test).await;
}

async fn is_reached(manager: &Manager<'_>) -> bool {
    let metrics = Metrics::scrape(&manager.metrics_url()).await.unwrap();
    metrics.value("refit_webhook_reachable", &[]) == Some(1.0)
}

async fn a_blocked_webhook_port_is_reported(test: &Test, service: &WebhookService) {
    test.stop_managers().await;
    // As at an installation, there are no entries. The old ones name a URL, which is not blocked.
    for (resource, name) in CONFIGURATIONS {
        test.patch(resource, name, json!({"webhooks": []})).await;
    }
    let manager = test.cluster.managers().remove(0).behind_service();
    service.cut_off(&manager);
    manager.start(PATIENT).await.unwrap();
    WebhookService::wait_until_registered(test).await;

    let has_passed = Cell::new(false);
    let check = async {
        let mut job = Command::new(test.cluster.options().binaries.join("refit-manager"));
        job.arg("--kubeconfig").arg(test.cluster.kubeconfig()).arg("check-webhooks");
        tokio::task::spawn_blocking(move || run(&mut job)).await.unwrap().unwrap();
        has_passed.set(true);
    };
    let open_the_port = async {
        test.wait_until("a warning", async || manager.process.log().contains("blocks its webhook port"))
            .await;
        assert!(!is_reached(&manager).await && !has_passed.get());
        service.reconnect_all();
    };
    tokio::join!(check, open_the_port);
    test.wait_until("the metric to recover", async || is_reached(&manager).await).await;
}

/// Each creation of a pod holds the controllers' only seat until the spread's webhook has written its status.
async fn callbacks_get_a_seat_while_their_callers_hold_all_of_theirs(test: &Test) {
    let mut helm = test.cluster.tool("helm");
    helm.args(["template", "--show-only=templates/priority.yaml"]).arg(repository().join("charts/refit"));
    test.apply_all(&tokio::task::spawn_blocking(move || run(&mut helm)).await.unwrap().unwrap()).await;
    let one_seat = json!({"nominalConcurrencyShares": 1, "lendablePercent": 0, "borrowingLimitPercent": 0});
    test.patch("prioritylevelconfigurations", "refit-controllers", json!({"spec": {"limited": one_seat}}))
        .await;
    for schema in ["refit-admission", "refit-manager"] {
        let has_level = |schema: &Value| schema.condition("Dangling")["status"] == "False";
        test.wait_for_object("flowschemas", schema, "to be in force", has_level).await;
    }
    let of_controllers = async |metric| {
        let metrics = Metrics(test.api.get_text("/metrics").await.unwrap());
        metrics.value(metric, &[("priority_level", "refit-controllers")])
    };
    let has_one_seat =
        async || of_controllers("apiserver_flowcontrol_current_limit_seats").await == Some(1.0);
    test.wait_until("the level to shrink", has_one_seat).await;

    let target = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "name": "web"});
    test.apply(json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "WorkloadSpread", "metadata": {"name": "web"},
        "spec": {"targetRef": target, "subsets": [{"name": "a", "maxReplicas": 4}, {"name": "b"}]},
    }))
    .await;
    test.apply(web(10)).await;
    test.ready_pods(10).await;
    assert!(of_controllers("apiserver_flowcontrol_dispatched_requests_total").await >= Some(10.0));
}

async fn a_daemon_set_keeps_to_its_namespaces_nodes(test: &Test) {
    let selector = json!({"scheduler.alpha.kubernetes.io/node-selector": "topology.kubernetes.io/zone=a"});
    test.patch("namespaces", &test.namespace, json!({"metadata": {"annotations": selector}})).await;
    test.apply(crate::daemonset::agent("apps.kruise.io/v1alpha1", "agent")).await;
    let is_complete =
        |set: &Value| set["status"]["desiredNumberScheduled"] == 1 && set["status"]["numberReady"] == 1;
    test.wait_for_object("daemonsets.apps.kruise.io", "agent", "to need one node", is_complete).await;
}

/// One round of AKS's admissions enforcer, once the configuration is filled. Returns whether it wrote.
async fn enforce(test: &Test, (resource, name): (&str, &str)) -> bool {
    let term = json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
    let round = async || {
        let mut configuration = test.try_get(resource, name).await?;
        ensure!(!configuration.items("/webhooks").is_empty(), "it is not filled");
        if configuration["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true" {
            return Ok(false);
        }
        ensure!(!configuration["webhooks"].to_string().contains("managedby"), "it has the selector already");
        configuration["webhooks"][0]["namespaceSelector"]["matchExpressions"] = json!([term]);
        test.try_patch(resource, name, json!({"webhooks": configuration["webhooks"]})).await?;
        Ok(true)
    };
    test.wait_for("a round of the enforcer", round).await
}

async fn the_admissions_enforcer_leaves_the_configurations_alone(test: &Test) {
    for (resource, name) in CONFIGURATIONS {
        assert!(!enforce(test, (resource, name)).await, "{name} as installed");
        test.delete(resource, name).await;
    }
    for (resource, name) in CONFIGURATIONS {
        assert!(!enforce(test, (resource, name)).await, "{name} as restored");
    }
    // Without the annotation, the leader undoes the first round, and the enforcer writes again.
    let (resource, name) = CONFIGURATIONS[0];
    test.patch(resource, name, json!({"metadata": {"annotations": {"admissions.enforcer/disabled": null}}}))
        .await;
    assert!(enforce(test, (resource, name)).await && enforce(test, (resource, name)).await);
}
