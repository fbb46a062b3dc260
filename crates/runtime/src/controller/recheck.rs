//! Reads the pods that an object has long been waiting for, in case a watch missed an event.

use std::time::Duration;

use refit_cache::{Key, Pod, View, WireMeta, transport};
use tokio::time::Instant;

use super::Controller;
use super::reconcile::Reconciling;
use super::trust::{CatchUp, TrustChange};
use crate::Plan;

/// The same pods are first read after this long, and then half as often each time.
const FIRST_RECHECK: Duration = Duration::from_secs(30);
const LAST_RECHECK: Duration = Duration::from_secs(600);

pub(super) struct Recheck {
    pods: Vec<Key>,
    at: Instant,
    interval: Duration,
}

impl<C: Controller> Reconciling<C> {
    pub(super) async fn recheck_awaited_pods(&mut self, plan: &Plan) {
        let namespace = &self.object.meta().namespace;
        let pods = plan.waits.iter().flat_map(|wait| &wait.subjects).filter_map(|subject| {
            match &*subject.namespace {
                "" => self.runner.pods.get(namespace, &subject.name),
                own => self.runner.pods.get(&own.into(), &subject.name),
            }
        });
        let pods: Vec<Key> = pods.map(|pod| pod.meta.key()).collect();
        let interval = match self.memory.recheck.take() {
            _ if pods.is_empty() => return,
            Some(recheck) if recheck.pods != pods => FIRST_RECHECK,
            Some(recheck) if recheck.at > self.started => recheck.at - self.started,
            Some(recheck) => {
                // After an error, the next recheck tries again.
                _ = self.recheck(&pods).await;
                (recheck.interval * 2).min(LAST_RECHECK)
            }
            None => FIRST_RECHECK,
        };
        self.again_at(self.started + interval);
        self.memory.recheck =
            Some(Recheck { pods, at: self.started + interval, interval: interval.max(FIRST_RECHECK) });
    }

    /// Reads the awaited pods. A watch that missed one pod's recovery may have missed another pod's failure, so
    /// after any miss everything that the object rests on is read too.
    async fn recheck(&mut self, pods: &[Key]) -> anyhow::Result<()> {
        let (context, mut missed) = (self.runner.context.clone(), Vec::new());
        for key in pods {
            let path = Pod::RESOURCE.object_path(&key.namespace, &key.name);
            let live = match transport::get_if_exists(&context.client, &path).await? {
                Some(json) => Some(WireMeta::of(&json)?.view().resource_version),
                None => None,
            };
            if live != self.runner.pods.get(&key.namespace, &key.name).map(|pod| pod.meta.resource_version) {
                missed.push(key);
            }
        }
        if !missed.is_empty() {
            self.memory.trust.apply(TrustChange::Doubt);
            self.catch_up(CatchUp::Everything).await;
        }
        // A selector need not cover every pod that is waited for.
        for key in missed {
            context.cache.refresh(&Pod::RESOURCE, key).await?;
        }
        Ok(())
    }
}
