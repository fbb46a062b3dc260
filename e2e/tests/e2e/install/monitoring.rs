//! The alerts and the dashboard, against a real Prometheus.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::ensure;
use refit_e2e::cluster::repository;
use refit_e2e::{Object, Test, net};
use serde_json::{Value, json};

use super::output_of;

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

async fn ask(address: &str, query: &str) -> anyhow::Result<Vec<Value>> {
    let query: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let answer = net::http_get(&format!("http://{address}/api/v1/query?query={query}")).await?;
    Ok(serde_json::from_str::<Value>(&answer)?.items("/data/result").to_vec())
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
    let config =
        json!({"global": {"scrape_interval": "2s"}, "scrape_configs": [job("manager"), job("daemon")]});
    std::fs::write(test.cluster.dir().join("data/prometheus.json"), config.to_string()).unwrap();
    let address = format!("127.0.0.1:{}", net::free_port().unwrap());
    let mut command = Command::new("prometheus");
    command.args(["--config.file=data/prometheus.json", "--storage.tsdb.path=data/prometheus"]);
    let prometheus = test.cluster.process("prometheus");
    prometheus.start(command.arg(format!("--web.listen-address={address}"))).unwrap();

    // The metric of objects that are not in force has a series only while there is one.
    let budgets = "/apis/policy.kruise.io/v1alpha1/namespaces/kube-system/podunavailablebudgets";
    let spec = json!({"selector": {"matchLabels": {"app": "none"}}, "maxUnavailable": 1});
    let mut budget =
        json!({"apiVersion": "policy.kruise.io/v1alpha1", "kind": "PodUnavailableBudget", "spec": spec});
    budget["metadata"] = json!({"name": "exempt"});
    test.api.post(budgets, &budget).await.unwrap();

    let queries = queries();
    let metrics: BTreeSet<_> = queries.iter().flat_map(|query| metrics_in(query)).collect();
    assert!(metrics.contains("refit_workload_waiting"), "{metrics:?}");
    test.wait_for("Prometheus to have every metric", async || {
        ensure!(ask(&address, "up == 1").await?.len() == pods.len(), "some pod is not scraped");
        for metric in &metrics {
            ensure!(!ask(&address, metric).await?.is_empty(), "there is no {metric}");
        }
        Ok(())
    })
    .await;
    for query in &queries {
        ask(&address, query).await.unwrap();
    }
    test.api.delete(&format!("{budgets}/exempt"), &json!({})).await.unwrap();
    prometheus.kill().await.unwrap();

    let mut promtool = Command::new("promtool");
    promtool.args(["check", "rules"]).arg(repository().join(ALERTS));
    output_of(promtool).await.unwrap();
}
