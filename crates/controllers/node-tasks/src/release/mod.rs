//! Gives back the pods that Refit keeps out of service, once no manager is left to do so.

mod plan;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Result, ensure};
use refit_api::containerrecreaterequest::{ACTIVE, POD_UID};
use refit_api::{Time, keys};
use refit_cache::{Pod, Store, View};
use refit_rollout::barriers;
use refit_runtime::{Context, now};

use crate::recreate::Request;
use crate::recreate::plan::is_stopping;
use crate::{launch, read_live};

/// How long pods get to finish a restart or an ordered start. Helm waits five minutes for a hook.
const PATIENCE_SECONDS: i64 = 120;

pub struct Release {
    context: Context,
    pods: Store<Pod>,
    requests: Option<Store<Request>>,
    end_of_patience: Time,
}

impl Release {
    /// `has_requests` says whether the cluster has the CRD of ContainerRecreateRequests.
    pub async fn new(context: Context, has_requests: bool) -> Self {
        let pods = context.cache.store();
        let requests = has_requests.then(|| context.cache.store_labelled(ACTIVE));
        context.cache.synced().await;
        Release { context, pods, requests, end_of_patience: now().plus_seconds(PATIENCE_SECONDS) }
    }

    /// Takes every pod as far as it can go now, and fails while any is left.
    pub async fn attempt(&self) -> Result<()> {
        let mut left = Vec::new();
        for request in self.requests() {
            let ended = self.context.apply(&plan::end_request(&request, now())).await;
            left.extend(ended.err().map(|error| format!("request {}: {error:#}", request.meta.key())));
        }
        for pod in self.pods.all().iter().filter(|pod| pod.is_active()) {
            for outcome in [self.open_gates(pod).await, self.open_barriers(pod).await] {
                left.extend(outcome.err().map(|error| format!("pod {}: {error:#}", pod.meta.key())));
            }
        }
        let count = left.len();
        left.truncate(3);
        ensure!(count == 0, "{count} left to release, such as {}", left.join("; "));
        Ok(())
    }

    fn requests(&self) -> Vec<Arc<Request>> {
        self.requests.as_ref().map(Store::all).unwrap_or_default()
    }

    fn is_patient(&self) -> bool {
        now() < self.end_of_patience
    }

    async fn open_gates(&self, pod: &Pod) -> Result<()> {
        let Some(write) = plan::open_gates(pod, now()) else { return Ok(()) };
        if self.is_patient() {
            let is_ending = plan::awaits_kubelet(pod, now()) || self.has_stop_under_way(pod).await?;
            ensure!(!is_ending, "a container is about to stop");
        }
        self.context.apply(&[write]).await
    }

    async fn has_stop_under_way(&self, pod: &Pod) -> Result<bool> {
        let (mut requests, uid) = (self.requests(), pod.meta.uid.to_string());
        requests.retain(|request| request.meta.labels.get(POD_UID) == Some(&uid));
        if requests.is_empty() {
            return Ok(false);
        }
        // The cache keeps no container IDs.
        let live = read_live(&self.context, Pod::RESOURCE, &pod.meta.namespace, &pod.meta.name).await?;
        Ok(live.is_some_and(|live| requests.iter().any(|request| is_stopping(request, &live))))
    }

    async fn open_barriers(&self, pod: &Pod) -> Result<()> {
        if !launch::needs_barrier(pod) {
            return Ok(());
        }
        let name = barriers::config_map_name(&pod.meta.name);
        let barrier = read_live(&self.context, launch::CONFIG_MAPS, &pod.meta.namespace, &name).await?;
        let planned = match self.is_patient() {
            true => launch::plan(pod, barrier.as_ref()),
            false => launch::open_down_to(None, pod, barrier.as_ref()),
        };
        // A ConfigMap of that name that is someone's own would hold the pod back under a manager too.
        let Ok(writes) = planned else { return Ok(()) };
        self.context.apply(&writes).await?;
        ensure!(pod.meta.annotations.has(keys::LAUNCH_COMPLETED), "its containers are starting in order");
        Ok(())
    }
}
