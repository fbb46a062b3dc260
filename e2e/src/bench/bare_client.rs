//! A bare client, which makes the three writes of an in-place update and decides nothing.

use std::collections::HashMap;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

use super::workload;
use crate::api::{Change, JSON, STRATEGIC_PATCH};
use crate::{Api, Object, Test};

/// The manager allows one workload this many requests in flight by default.
const IN_FLIGHT: usize = 32;

pub(super) struct BareClient {
    api: Api,
    collection: String,
    pods: HashMap<String, watch::Sender<Status>>,
    in_flight: Semaphore,
}

#[derive(Deserialize)]
struct Pod {
    metadata: Named,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    conditions: Vec<Condition>,
    container_statuses: Vec<Container>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Deserialize)]
struct Container {
    image: String,
    ready: bool,
}

impl Status {
    fn runs(&self, image: &str) -> bool {
        self.container_statuses.iter().any(|container| container.image == image && container.ready)
    }

    fn is_ready(&self) -> bool {
        self.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True")
    }
}

impl BareClient {
    /// Deletes the CloneSet, and keeps its pods. The client has the manager's credentials, and so its priority.
    pub(super) async fn take_pods_of(test: &Test, set: &str) -> anyhow::Result<Self> {
        let orphan = json!({"propagationPolicy": "Orphan"});
        test.api.delete(&format!("{}/{set}", test.path("clonesets").await), &orphan).await?;
        test.wait_until_gone("clonesets", set).await;
        let pods = test.list("pods", &format!("app={set}")).await;
        Ok(BareClient {
            api: Api::connect(&test.cluster.manager_kubeconfig()).await?,
            collection: test.path("pods").await,
            pods: pods.iter().map(|pod| (pod.name().to_owned(), watch::Sender::default())).collect(),
            in_flight: Semaphore::new(IN_FLIGHT),
        })
    }

    /// Runs `work` while the client watches its pods.
    pub(super) async fn watching<T>(
        &self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let note =
            |pod: Pod| _ = self.pods.get(&pod.metadata.name).map(|status| status.send_replace(pod.status));
        let follow = self.api.watch(&self.collection, |change| match change {
            Change::Listed(pods) => pods.into_iter().for_each(note),
            Change::Applied(pod) | Change::Deleted(pod) => note(pod),
        });
        let work = async {
            for status in self.pods.values() {
                status.subscribe().wait_for(Status::is_ready).await?;
            }
            work.await
        };
        tokio::select! {
            () = follow => anyhow::bail!("the watch has ended"),
            outcome = work => outcome,
        }
    }

    /// Updates all pods, and begins the next as soon as fewer than `at_once` are unready.
    pub(super) async fn roll_out(&self, version: usize, at_once: usize) -> anyhow::Result<()> {
        let image = workload::app_image(version);
        let updates = stream::iter(self.pods.keys()).map(|name| self.update(name, &image));
        updates.buffer_unordered(at_once).try_collect().await
    }

    async fn update(&self, name: &str, image: &str) -> anyhow::Result<()> {
        let mut seen = self.pods.get(name).context("not one of its pods")?.subscribe();
        let gate = |status: &str| json!({"type": "InPlaceUpdateReady", "status": status});
        let unready = json!({
            "type": "Ready",
            "status": "False",
            "reason": "ReadinessGatesNotReady",
            "message": "the status of pod readiness gate \"InPlaceUpdateReady\" is not \"True\", but False",
        });
        let status = format!("{name}/status");
        self.patch(&status, json!({"status": {"conditions": [gate("False"), unready]}})).await?;
        self.patch(name, json!({"spec": {"containers": [{"name": "app", "image": image}]}})).await?;
        seen.wait_for(|status| status.runs(image)).await?;
        self.patch(&status, json!({"status": {"conditions": [gate("True")]}})).await?;
        seen.wait_for(Status::is_ready).await?;
        Ok(())
    }

    async fn patch(&self, target: &str, patch: Value) -> anyhow::Result<()> {
        let _permit = self.in_flight.acquire().await?;
        let path = format!("{}/{target}", self.collection);
        self.api.send::<IgnoredAny>(Method::PATCH, &path, STRATEGIC_PATCH, JSON, Some(&patch)).await?;
        Ok(())
    }
}
