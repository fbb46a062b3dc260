//! Install, upgrade and uninstall.

use std::cell::Cell;
use std::process::Command;

use anyhow::ensure;
use refit_e2e::harness::image;
use refit_e2e::{Object, Test, net, wait};
use serde_json::{Value, json};

use super::{
    CLONESETS, CONFIGURATIONS, assert_nothing_was_forbidden, assert_only_openkruises_versions_are_served,
    bare_cluster, helm, kubectl, lives, monitoring, system_pods,
};
use crate::cloneset::web;

const MUTATING: &str = "kruise-mutating-webhook-configuration-refit";
const FORMER: &str = "refit-mutating-webhook-configuration";
const MANAGERS: &str = "control-plane%3Dcontroller-manager";

async fn add_chart_repository(test: &Test) {
    let folder = test.cluster.dir().join("data/charts").display().to_string();
    helm(test, &format!("package charts/refit --destination {folder}")).await;
    helm(test, &format!("repo index {folder}")).await;
    let address = format!("127.0.0.1:{}", net::free_port().unwrap());
    let server = test.cluster.process("chart-repository");
    server.start(Command::new("busybox").args(["httpd", "-f", "-p", &address, "-h", &folder])).unwrap();
    server
        .wait_ready(async || net::http_get(&format!("http://{address}/index.yaml")).await.map(drop))
        .await
        .unwrap();
    helm(test, &format!("repo add refit http://{address}")).await;
}

async fn settled(test: &Test) -> Vec<Value> {
    let is_settled =
        |set: &Value| set["status"]["observedGeneration"] == set["metadata"]["generation"] && set.is_ready();
    test.wait_for_object(CLONESETS, "web", "to be ready", is_settled).await;
    test.pods().await
}

/// Replaces the managers while writes that need conversion and admission keep coming. The upgrade does not
/// name `crds.serveAllVersions` or the webhook port, so it must keep their version and the port.
async fn upgrade_under_load(test: &Test) {
    let is_done = Cell::new(false);
    let upgrade = async {
        let values = "webhookConfiguration.timeoutSeconds=20,featureGates=ImagePullJobGate=true\\,CloneSetPartitionRollback=true";
        helm(test, &format!("upgrade refit refit/refit --wait --set {values}")).await;
        test.wait_until("the old managers to go", async || system_pods(test, MANAGERS).await.len() == 2)
            .await;
        is_done.set(true);
    };
    // Helm allows five minutes for the rollout alone, which is more than the usual deadline.
    let writes = wait::until("the upgrade", 4 * wait::DEADLINE, async || {
        for replicas in 5..10 {
            let patch = json!({"spec": {"replicas": replicas}});
            test.patch("clonesets.v1beta1.apps.kruise.io", "web?dryRun=All", patch).await;
        }
        ensure!(is_done.get(), "it has not ended");
        Ok(())
    });
    tokio::join!(upgrade, writes).1.unwrap();
    assert_eq!(system_pods(test, MANAGERS).await[0].int("/spec/containers/0/ports/0/containerPort"), 9443);
    let has_timeout =
        |configuration: &Value| configuration.items("/webhooks").iter().any(|it| it["timeoutSeconds"] == 20);
    test.wait_for_object("mutatingwebhookconfigurations", MUTATING, "to have the timeout", has_timeout).await;
}

/// The finalizer is one that only a manager would remove.
async fn pull_an_image(test: &Test) {
    test.apply(json!({
        "apiVersion": "apps.kruise.io/v1beta1", "kind": "ImagePullJob",
        "metadata": {"name": "pull", "finalizers": ["apps.kruise.io/deletion-protection"]},
        "spec": {"image": image("2-alias"), "completionPolicy": {"type": "Never"}},
    }))
    .await;
    test.wait_for_object("imagepulljobs", "pull", "to succeed", |job| job.int("/status/succeeded") == 1)
        .await;
}

/// The other test clusters have these gates on.
async fn the_kinds_that_need_wide_rights_are_off(test: &Test) {
    for (example, gate) in [
        (include_str!("../../../../examples/ephemeraljob.yaml"), "EphemeralJobController=true"),
        (include_str!("../../../../examples/resourcedistribution.yaml"), "ResourceDistributionGate=true"),
    ] {
        let refusal = test.try_create(example).await.unwrap_err();
        assert!(refusal.message.contains(gate), "{refusal}");
    }
    assert!(
        !test.get("clusterroles", "kruise-manager-role").await.to_string().contains("ephemeralcontainers")
    );
}

#[tokio::test]
async fn helm_installs_upgrades_and_uninstalls_without_restarting_a_pod() {
    let Some(test) = bare_cluster().await else { return };
    let mark = test.cluster.log_mark();
    add_chart_repository(&test).await;
    helm(
        &test,
        "install refit refit/refit --wait --set crds.serveAllVersions=true,manager.webhook.port=9443",
    )
    .await;
    // Helm lets one daemon be unavailable, which here is all of them.
    kubectl(&test, "-n kruise-system rollout status --timeout=3m daemonset/kruise-daemon").await;
    let installed = system_pods(&test, "control-plane").await;
    assert!(installed.len() == 3 && installed.iter().all(Value::is_ready), "{installed:?}");
    the_kinds_that_need_wide_rights_are_off(&test).await;

    test.apply(web(3)).await;
    let before = lives(&settled(&test).await);
    let mut spec = web(3)["spec"].take();
    spec["template"]["spec"]["containers"][0]["image"] = json!(image("2"));
    spec["updateStrategy"] = json!({"inPlaceUpdateStrategy": {"gracePeriodSeconds": 5}, "paused": true});
    test.patch(CLONESETS, "web", json!({"spec": spec})).await;
    monitoring::every_query_names_metrics_that_exist(&test, &installed).await;

    // The partition leaves one pod for the new managers, however slowly they come.
    let set_strategy =
        async |strategy| test.patch(CLONESETS, "web", json!({"spec": {"updateStrategy": strategy}})).await;
    set_strategy(json!({"paused": false, "partition": 1})).await;
    let has_begun = |pods: Vec<Value>| !pods.iter().all(Value::is_ready) || lives(&pods) != before;
    test.wait_until("the rollout to begin", async || has_begun(test.pods().await)).await;
    upgrade_under_load(&test).await;
    set_strategy(json!({"partition": 0, "inPlaceUpdateStrategy": null})).await;
    let updated = lives(&settled(&test).await);
    assert_eq!(updated, before.into_iter().map(|(uid, _)| (uid, 1)).collect::<Vec<_>>());
    pull_an_image(&test).await;
    assert_nothing_was_forbidden(&test, mark);

    helm(&test, "uninstall refit").await;
    assert_eq!(lives(&test.ready_pods(3).await), updated);
    assert!(test.api.get(CONFIGURATIONS).await.unwrap().items("/items").is_empty());
    kubectl(&test, "api-resources").await;
    test.kubectl(&["label", "cloneset", "web", "still=writable"]).await;
    test.delete("namespaces", &test.namespace).await;
    test.wait_until_gone("namespaces", &test.namespace).await;

    kubectl(&test, "label --overwrite namespace kruise-system pod-security.kubernetes.io/enforce=restricted")
        .await;
    helm(&test, "install refit refit/refit --wait --set manager.replicas=1,featureGates=KruiseDaemon=false")
        .await;
    let path = "/apis/apps.kruise.io/v1beta1/namespaces/default/clonesets?dryRun=All";
    let mut set = web(1);
    set["apiVersion"] = json!("apps.kruise.io/v1beta1");
    set["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 1}});
    let converted =
        test.wait_for("v1beta1 to be served again", async || Ok(test.api.post(path, &set).await?)).await;
    assert_eq!(converted.object.int("/spec/updateStrategy/rollingUpdate/partition"), 1);

    helm(&test, "upgrade refit refit/refit --reuse-values --set crds.serveAllVersions=false").await;
    assert_only_openkruises_versions_are_served(&test).await;
}

/// Leaves the mutating configuration under the name that earlier releases gave it, with an entry.
async fn create_former_configuration(test: &Test) {
    let service =
        json!({"namespace": "kruise-system", "name": "kruise-webhook-service", "path": "/mutate-pod"});
    let entry = json!({
        "name": "mpod-sidecarset.kb.io", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": service},
    });
    test.api.post(CONFIGURATIONS, &json!({"metadata": {"name": FORMER}, "webhooks": [entry]})).await.unwrap();
}

async fn the_former_configuration_is_emptied_once_its_successor_is_filled(test: &Test) {
    let is_empty = |configuration: &Value| configuration.items("/webhooks").is_empty();
    test.wait_for_object("mutatingwebhookconfigurations", FORMER, "to be emptied", is_empty).await;
    assert!(!is_empty(&test.get("mutatingwebhookconfigurations", MUTATING).await));
}

#[tokio::test]
async fn the_plain_manifests_work_and_applying_them_again_changes_nothing() {
    let Some(test) = bare_cluster().await else { return };
    let mark = test.cluster.log_mark();
    create_former_configuration(&test).await;
    let upgrade =
        helm(&test, "template refit charts/refit --is-upgrade --dry-run=server --take-ownership").await;
    assert!(upgrade.contains(&format!("\n  name: {FORMER}\n")), "Helm would delete it");
    kubectl(&test, "apply --kustomize deploy").await;
    the_former_configuration_is_emptied_once_its_successor_is_filled(&test).await;
    kubectl(&test, "-n kruise-system rollout status --timeout=3m deployment/kruise-controller-manager").await;
    assert_only_openkruises_versions_are_served(&test).await;
    test.apply(web(1)).await;
    settled(&test).await;

    for (role, may_write) in [("view", false), ("edit", true), ("admin", true)] {
        let grants = |role: &Value, verb: &str| {
            let mut rules = role.items("/rules").iter().filter(|rule| rule["resources"][0] == "clonesets");
            rules.any(|rule| rule.items("/verbs").contains(&json!(verb)))
        };
        let is_extended = |role: &Value| grants(role, "list") && grants(role, "create") == may_write;
        test.wait_for_object("clusterroles", role, "to gain CloneSets", is_extended).await;
    }

    let filled_in = "get mutatingwebhookconfigurations,validatingwebhookconfigurations,crds,secrets \
                     -n kruise-system -o jsonpath={..caBundle}{..data}";
    let before = kubectl(&test, filled_in).await;
    kubectl(&test, "apply --kustomize deploy").await;
    kubectl(&test, "apply --server-side --kustomize deploy").await;
    assert!(before.contains("ca-cert.pem") && kubectl(&test, filled_in).await == before);
    assert_nothing_was_forbidden(&test, mark);

    // These are the manual's commands.
    run_job(&test, "prepare-uninstall").await;
    let files =
        ["webhooks", "manager", "daemon", "priority", "rbac"].map(|name| format!("-f deploy/{name}.yaml"));
    kubectl(&test, &format!("delete {}", files.join(" "))).await;
    run_job(&test, "clean-up").await;
    test.patch(CLONESETS, "web", json!({"metadata": {"labels": {"still": "writable"}}})).await;
    assert_eq!(
        test.get("customresourcedefinitions", "clonesets.apps.kruise.io")
            .await
            .text("/spec/conversion/strategy"),
        "None"
    );
}

async fn run_job(test: &Test, name: &str) {
    let file = format!("-f deploy/jobs/{name}.yaml");
    kubectl(test, &format!("apply {file}")).await;
    kubectl(test, &format!("-n kruise-system wait --for=condition=Complete --timeout=5m job/refit-{name}"))
        .await;
    kubectl(test, &format!("delete {file}")).await;
}
