//! Releases the pods that Refit keeps out of service, once no manager is left to do so.

use std::future::ready;

use anyhow::{Result, ensure};
use futures::future::BoxFuture;
use refit_api::Time;
use refit_cache::{Pod, Store};
use refit_runtime::{Context, now};

use crate::Feature;

/// How long pods get to finish a restart or an ordered start. Helm waits five minutes for a hook.
const PATIENCE_SECONDS: i64 = 120;

/// A function that starts the caches that a [`Release`] reads.
pub type StartRelease = fn(&Context) -> Box<dyn Release>;

/// One feature's part in an uninstall. Every method may be called again until nothing is left.
pub trait Release: Send + Sync {
    /// Ends the work that the feature's objects have begun. Returns a message for each object that is left.
    fn end_work<'a>(&'a self, _uninstall: &'a Uninstall) -> BoxFuture<'a, Vec<String>> {
        Box::pin(ready(Vec::new()))
    }

    /// Returns whether the feature has begun to stop a container of the pod that still runs.
    fn is_stopping_container<'a>(
        &'a self,
        _pod: &'a Pod,
        _uninstall: &'a Uninstall,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(ready(Ok(false)))
    }

    /// Releases the pod as far as is safe now. Fails while the feature still holds the pod back.
    fn release_pod<'a>(&'a self, _pod: &'a Pod, _uninstall: &'a Uninstall) -> BoxFuture<'a, Result<()>> {
        Box::pin(ready(Ok(())))
    }
}

/// The release of all pods by all features.
pub struct Uninstall {
    /// The context through which the features read and write.
    pub context: Context,
    pods: Store<Pod>,
    releases: Vec<Box<dyn Release>>,
    end_of_patience: Time,
}

impl Uninstall {
    /// Returns once the caches are filled. The CRDs of `features` must be installed.
    pub async fn start(context: Context, features: &[&Feature]) -> Self {
        let pods = context.cache.store();
        let releases =
            features.iter().filter_map(|feature| feature.release).map(|start| start(&context)).collect();
        context.cache.synced().await;
        Self { context, pods, releases, end_of_patience: now().plus_seconds(PATIENCE_SECONDS) }
    }

    /// Takes every pod as far as it can go now, and fails while any pod or other object is left.
    pub async fn attempt(&self) -> Result<()> {
        let mut left = Vec::new();
        for release in &self.releases {
            left.extend(release.end_work(self).await);
        }
        for pod in self.pods.all().iter().filter(|pod| pod.is_active()) {
            for release in &self.releases {
                let outcome = release.release_pod(pod, self).await;
                left.extend(outcome.err().map(|error| format!("pod {}: {error:#}", pod.meta.key())));
            }
        }
        let count = left.len();
        left.truncate(3);
        ensure!(count == 0, "{count} left to release, such as {}", left.join("; "));
        Ok(())
    }

    /// Returns whether there is still time to let a pod finish a restart or an ordered start.
    pub fn is_patient(&self) -> bool {
        now() < self.end_of_patience
    }

    /// Returns whether any feature has begun to stop a container of the pod that still runs.
    pub async fn is_stopping_container(&self, pod: &Pod) -> Result<bool> {
        for release in &self.releases {
            if release.is_stopping_container(pod, self).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
