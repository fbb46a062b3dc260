//! Observing and disturbing the managers.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use anyhow::{bail, ensure};
use serde_json::Value;

use super::Test;
use crate::{Object, cluster::Manager, net, proxy::Proxy};

/// A page of Prometheus metrics.
#[derive(Debug, Clone)]
pub struct Metrics(pub String);

impl Metrics {
    pub async fn scrape(url: &str) -> anyhow::Result<Self> {
        net::http_get(url).await.map(Self)
    }

    /// Returns the sum of the series of this name that have all of `labels`, or `None` if there is no such series.
    pub fn value(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let sample = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                ['{', ','].iter().any(|before| series.contains(&format!("{before}{key}={value:?}")))
            };
            let is_wanted = (series.is_empty() || series.starts_with('{')) && labels.iter().all(has);
            value.parse::<f64>().ok().filter(|_| is_wanted)
        };
        self.0.lines().filter_map(sample).reduce(|sum, value| sum + value)
    }
}

impl Test {
    /// Waits until a replica leads.
    pub async fn leader(&self) -> Manager<'static> {
        self.wait_for("a manager to lead", async || {
            for manager in self.cluster.managers() {
                let metrics = Metrics::scrape(&manager.metrics_url()).await;
                if metrics.is_ok_and(|metrics| metrics.value("kruise_manager_is_leader", &[]) == Some(1.0)) {
                    return Ok(manager);
                }
            }
            bail!("no replica reports kruise_manager_is_leader 1")
        })
        .await
    }

    /// Returns the leader's metrics.
    pub async fn metrics(&self) -> Metrics {
        Metrics::scrape(&self.leader().await.metrics_url()).await.expect("scraping the leader")
    }

    /// Sends KILL to the leader, which stays down until [`Test::start_managers`] or the end of the test.
    pub async fn kill_leader(&self) -> Manager<'static> {
        self.require_exclusive();
        let leader = self.leader().await;
        leader.process.kill().await.expect("killing the leader");
        leader
    }

    pub async fn stop_managers(&self) {
        self.require_exclusive();
        self.cluster.stop_managers().await.expect("stopping the managers");
    }

    /// Restarts the managers behind a proxy that answers no watch of `resource`, so that their caches keep its first
    /// list. Keep the proxy until the managers are stopped.
    pub async fn restart_managers_without_watch_of(&self, resource: &'static str) -> Proxy {
        let proxy = Proxy::start(self.cluster, move |call| async move {
            match call.is_watch() && call.path().rsplit('/').next() == Some(resource) {
                true => std::future::pending().await,
                false => call.forward().await,
            }
        });
        let proxy = proxy.await.expect("starting the proxy");
        self.stop_managers().await;
        self.cluster.start_managers_through(&proxy, &[] as &[&str]).await.expect("starting the managers");
        self.leader().await;
        proxy
    }

    /// Stops the managers once only pods that some object selects are sent to them. A webhook entry covers the pods of
    /// a deleted object for a while, so an earlier test's object may still cover pods in every namespace.
    pub async fn stop_managers_once_entries_are_narrow(&self) {
        self.wait_for("the webhook entries to lose the covers of earlier tests", async || {
            let configuration = self
                .get("mutatingwebhookconfigurations", "kruise-mutating-webhook-configuration-refit")
                .await;
            let record = configuration["metadata"]["annotations"]["refit.dev/covered-pods"].as_str();
            let hooks: BTreeMap<String, Value> = serde_json::from_str(record.unwrap_or("{}"))?;
            let mut covers =
                hooks.values().flat_map(|hook| [hook.items("/covers"), hook.items("/retiring")].concat());
            ensure!(covers.all(|cover| cover["ns"].is_string()), "{record:?}");
            Ok(())
        })
        .await;
        self.stop_managers().await;
    }

    /// Starts the replicas that are down, with further flags.
    pub async fn start_managers(&self, flags: &[&str]) {
        self.require_exclusive();
        self.has_changed_flags.fetch_or(!flags.is_empty(), Ordering::Relaxed);
        self.cluster.start_managers(flags).await.unwrap_or_else(|error| panic!("{error:#}"));
    }

    /// Runs the managers with further flags until the end of the test.
    pub async fn restart_managers(&self, flags: &[&str]) {
        self.stop_managers().await;
        self.start_managers(flags).await;
    }
}

#[cfg(test)]
mod tests {
    use super::Metrics;

    #[test]
    fn a_value_sums_the_series_with_that_exact_name_and_those_labels() {
        let metrics = Metrics("# TYPE a counter\na{k=\"x\",l=\"y\"} 1\na{k=\"z\"} 2\na_total 8\n".into());
        assert_eq!(metrics.value("a", &[]), Some(3.0));
        assert_eq!(metrics.value("a", &[("l", "y")]), Some(1.0));
        assert_eq!(metrics.value("a", &[("l", "x")]), None);
        assert_eq!(metrics.value("a_total", &[]), Some(8.0));
    }
}
