//! Budgets, spreads and SidecarSets say when their pods do not reach Refit's webhooks.

use anyhow::ensure;
use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::cloneset::web;

const CONFIGURATIONS: [(&str, &str); 2] = [
    ("mutatingwebhookconfigurations", "kruise-mutating-webhook-configuration-refit"),
    ("validatingwebhookconfigurations", "refit-validating-webhook-configuration"),
];

/// A budget, a spread and a SidecarSet for the CloneSet `web`, with their resources and conditions.
fn policies(test: &Test) -> [(&'static str, &'static str, Value); 3] {
    let object = |group: &str, kind: &str, spec: Value| {
        json!({
            "apiVersion": format!("{group}.kruise.io/v1alpha1"), "kind": kind, "metadata": {"name": test.namespace}, "spec": spec,
        })
    };
    let selector = json!({"matchLabels": {"app": "web"}});
    let target = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "name": "web"});
    let budget = json!({"selector": selector, "maxUnavailable": 0});
    let spread = json!({"targetRef": target, "subsets": [{"name": "all"}]});
    let containers = json!([{"name": "agent", "image": image("1")}]);
    let sidecars = json!({"namespace": test.namespace, "selector": selector, "containers": containers});
    [
        ("podunavailablebudgets", "Protecting", object("policy", "PodUnavailableBudget", budget)),
        ("workloadspreads", "InForce", object("apps", "WorkloadSpread", spread)),
        ("sidecarsets", "InForce", object("apps", "SidecarSet", sidecars)),
    ]
}

/// Creates all three and their workload, and returns the warnings that they are not in force.
async fn create_all(test: &Test) -> Vec<String> {
    let mut warnings = Vec::new();
    for (.., policy) in policies(test) {
        warnings.extend(test.try_create(policy).await.unwrap().warnings);
    }
    test.create(web(2)).await;
    test.ready_pods(2).await;
    warnings.retain(|warning| warning.contains("is not in force"));
    warnings
}

/// Checks that the condition and the metric of all three give this reason, or that all are in force.
async fn check_reports(test: &Test, reason: Option<&str>) -> anyhow::Result<()> {
    let metrics = test.metrics().await;
    for (resource, kind, policy) in policies(test) {
        let condition = test.get(resource, policy.name()).await.condition(kind).clone();
        let mut labels = vec![("kind", policy.text("/kind")), ("name", policy.name())];
        labels.extend(reason.map(|reason| ("reason", reason)));
        ensure!(metrics.value("refit_policy_not_in_force", &labels) == reason.map(|_| 1.0), "{labels:?}");
        ensure!(condition["status"] == if reason.is_some() { "False" } else { "True" }, "{condition}");
        ensure!(reason.is_none_or(|reason| condition["reason"] == reason), "{condition}");
    }
    Ok(())
}

async fn all_report(test: &Test, reason: Option<&str>) {
    test.wait_for(&format!("all three to report {reason:?}"), async || check_reports(test, reason).await)
        .await;
}

async fn evictions_are_refused(test: &Test) {
    let pod = format!("{}/{}/eviction?dryRun=All", test.path("pods").await, test.pods().await[0].name());
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": test.pods().await[0]["metadata"]});
    test.wait_until("the budget to refuse", async || {
        test.api.post(&pod, &eviction).await.is_err_and(|it| it.code == 429)
    })
    .await;
}

#[tokio::test]
async fn a_label_that_exempts_the_namespace_is_warned_of_and_followed() {
    let test = Test::new().await;
    let label = |value: Option<&str>| json!({"metadata": {"labels": {"control-plane": value}}});
    test.patch("namespaces", &test.namespace, label(Some("openkruise"))).await;
    assert_eq!(create_all(&test).await.len(), 3);
    all_report(&test, Some("ExemptNamespace")).await;

    test.patch("namespaces", &test.namespace, label(None)).await;
    all_report(&test, None).await;
    evictions_are_refused(&test).await;
    test.patch("namespaces", &test.namespace, label(Some("openkruise"))).await;
    all_report(&test, Some("ExemptNamespace")).await;

    for (resource, _, policy) in policies(&test) {
        test.delete(resource, policy.name()).await;
    }
    test.wait_until("the series to go", async || {
        test.metrics().await.value("refit_policy_not_in_force", &[("name", &test.namespace)]).is_none()
    })
    .await;
}

#[tokio::test]
async fn deleted_configurations_are_reported_and_restored() {
    let test = Test::exclusive().await;
    assert_eq!(create_all(&test).await, [""; 0]);
    all_report(&test, None).await;
    // The managers restore them after five seconds, which may be before all three have reported.
    test.wait_for("all three to report the deletion", async || {
        for (resource, name) in CONFIGURATIONS {
            let deleted = test.try_delete(resource, name).await;
            assert!(deleted.err().is_none_or(|error| error.code == 404), "could not delete {name}");
        }
        check_reports(&test, Some("WebhookConfigurationMissing")).await
    })
    .await;

    all_report(&test, None).await;
    evictions_are_refused(&test).await;
    for (resource, name) in CONFIGURATIONS {
        let owner = test.get(resource, name).await["metadata"]["ownerReferences"][0].take();
        assert_eq!(owner["uid"], test.get("clusterroles", "refit-webhook-restore-role").await.uid());
    }

    test.stop_managers().await;
    for (resource, name) in CONFIGURATIONS {
        test.delete(resource, name).await;
    }
    test.start_managers(&[]).await;
    evictions_are_refused(&test).await;
}

#[tokio::test]
async fn turning_the_pod_webhooks_off_is_reported() {
    let test = Test::exclusive().await;
    create_all(&test).await;
    all_report(&test, None).await;
    test.restart_managers(&["--feature-gates=PodWebhook=false"]).await;
    all_report(&test, Some("FeatureGateOff")).await;
    let edit = json!({"spec": {"revisionHistoryLimit": 3}});
    let warnings = test.try_patch("sidecarsets", &test.namespace, edit).await.unwrap().warnings;
    assert!(warnings.concat().contains("the feature gate PodWebhook is off"), "{warnings:?}");
}

#[tokio::test]
async fn a_pod_gets_every_sidecar_although_the_caches_are_behind() {
    let test = Test::exclusive().await;
    let [.., (_, _, first)] = policies(&test);
    let mut second = first.clone();
    second["metadata"]["name"] = format!("{}-mesh", test.namespace).into();
    second["spec"]["namespace"] = Value::Null;
    second["spec"]["namespaceSelector"] = json!({"matchLabels": {"mesh": test.namespace}});
    second["spec"]["containers"][0]["name"] = "proxy".into();
    test.create(first).await;
    test.create(second).await;
    let _proxy = test.restart_managers_without_watch_of("namespaces").await;

    test.patch("namespaces", &test.namespace, json!({"metadata": {"labels": {"mesh": test.namespace}}}))
        .await;
    let template = web(1)["spec"]["template"].take();
    let metadata = json!({"name": "web", "labels": template["metadata"]["labels"]});
    let pod = test
        .create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}))
        .await;
    test.stop_managers().await;
    assert_eq!(pod.items("/spec/containers").len(), 3);
}
