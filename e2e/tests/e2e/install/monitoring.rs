//! The alerts and the dashboard, against a real Prometheus.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::ensure;
use refit_e2e::cluster::repository;
use refit_e2e::{Object, Test, net};
use serde_json::{Value, json};

use super::{CLONESETS, output_of};
use crate::cloneset::web;

const ALERTS: &str = "charts/refit/files/alerts.yaml";

fn queries() -> Vec<String> {
    let read = |path: &str| -> Value {
        serde_yaml::from_str(&std::fs::read_to_string(repository().join(path)).unwrap()).unwrap()
    };
    let (alerts, dashboard) = (read(ALERTS), read("charts/refit/files/dashboard.json"));
    let rules = alerts.items("/groups").iter().flat_map(|group| group.items("/rules"));
    let targets = dashboard.items("/panels").iter().flat_map(|panel| panel.items("/targets"));
    rules.chain(targets).map(|query| query.text("/expr").to_owned()).collect()
}

/// In these queries, no label has an underscore, and only one function.
fn metrics_in(query: &str) -> impl Iterator<Item = &str> {
    let words = query.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.contains('_') && *word != "histogram_quantile")
}

/// Makes one rollout that has ended under a policy, and one that has not. Returns the names of their CloneSets.
async fn with_rollout_metrics(test: &Test) -> [&'static str; 2] {
    let names = ["ended", "empty"];
    let (metadata, spec) =
        (json!({"name": "staged"}), json!({"selector": {"matchLabels": {"staged": "yes"}}}));
    test.apply(json!({"apiVersion": "refit.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": metadata, "spec": spec})).await;
    let is_in = |phase: &'static str| move |set: &Value| set["status"]["rollout"]["phase"] == phase;
    for name in names {
        let (mut set, labels) = (web(0), json!({"app": name}));
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        json_patch::merge(
            &mut set,
            &json!({"metadata": {"name": name, "labels": {"staged": "yes"}}, "spec": spec}),
        );
        test.apply(set).await;
        test.wait_for_object(CLONESETS, name, "to be skipped", is_in("Skipped")).await;
    }
    test.patch(CLONESETS, names[0], json!({"spec": {"replicas": 1}})).await;
    test.wait_for_object(CLONESETS, names[0], "to pass", is_in("Passed")).await;
    names
}

/// Some workload must be waiting, or that metric has no series.
pub(super) async fn every_query_names_metrics_that_exist(test: &Test, pods: &[Value]) {
    let job = |container: &str| {
        let pods = pods.iter().filter(|pod| pod.text("/spec/containers/0/name") == container);
        let target = |pod: &Value| {
            let port = pod.items("/spec/containers/0/ports").iter().find(|port| port["name"] == "metrics");
            format!("{}:{}", pod.text("/status/podIP"), port.unwrap()["containerPort"])
        };
        let targets: Vec<_> = pods.map(target).collect();
        json!({"job_name": format!("refit-{container}"), "static_configs": [{"targets": targets}]})
    };
    let address = format!("127.0.0.1:{}", net::free_port().unwrap());
    let prometheus = test.start_prometheus(&address, &[job("manager"), job("daemon")]);

    // The metric of objects that are not in force has a series only while there is one.
    let budgets = "/apis/policy.kruise.io/v1alpha1/namespaces/kube-system/podunavailablebudgets";
    let spec = json!({"selector": {"matchLabels": {"app": "none"}}, "maxUnavailable": 1});
    let mut budget =
        json!({"apiVersion": "policy.kruise.io/v1alpha1", "kind": "PodUnavailableBudget", "spec": spec});
    budget["metadata"] = json!({"name": "exempt"});
    test.api.post(budgets, &budget).await.unwrap();

    let staged = with_rollout_metrics(test).await;

    let queries = queries();
    let metrics: BTreeSet<_> = queries.iter().flat_map(|query| metrics_in(query)).collect();
    assert!(metrics.contains("refit_workload_waiting"), "{metrics:?}");
    test.wait_for("Prometheus to have every metric", async || {
        ensure!(prometheus.ask("up == 1").await?.len() == pods.len(), "some pod is not scraped");
        for metric in &metrics {
            ensure!(!prometheus.ask(metric).await?.is_empty(), "there is no {metric}");
        }
        Ok(())
    })
    .await;
    for query in &queries {
        prometheus.ask(query).await.unwrap();
    }
    test.api.delete(&format!("{budgets}/exempt"), &json!({})).await.unwrap();
    drop(prometheus);
    for name in staged {
        test.delete(CLONESETS, name).await;
    }
    let are_gone = async || test.list("pods", &format!("app={}", staged[0])).await.is_empty();
    test.wait_until("the staged pod to go", are_gone).await;

    let mut promtool = Command::new("promtool");
    promtool.args(["check", "rules"]).arg(repository().join(ALERTS));
    output_of(promtool).await.unwrap();
}
