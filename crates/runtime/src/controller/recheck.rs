//! Reads the pods that an object has long been waiting for, in case a watch missed an event.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use refit_cache::{Key, Pod, View, WireMeta, transport};
use tokio::time::Instant;

use super::Controller;
use super::reconcile::Reconciling;
use super::trust::{CatchUp, TrustChange};
use crate::Plan;

/// A pod is first read after this long. While the same pods are awaited, they are then read half as often each time.
const FIRST_RECHECK: Duration = Duration::from_secs(30);
const LAST_RECHECK: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Recheck {
    /// When each awaited pod is next read. Other pods that come and go never put that off.
    due: BTreeMap<Key, Instant>,
    interval: Duration,
}

impl Recheck {
    /// Notes which pods are awaited, and returns those to read now.
    fn advance(&mut self, awaited: BTreeSet<Key>, now: Instant) -> Vec<Key> {
        if !self.due.keys().eq(&awaited) {
            let first = now + FIRST_RECHECK;
            let due = awaited.into_iter().map(|pod| {
                let at = self.due.get(&pod).map_or(first, |at| first.min(*at));
                (pod, at)
            });
            *self = Recheck { due: due.collect(), interval: FIRST_RECHECK };
        }
        let next_interval = (self.interval * 2).min(LAST_RECHECK);
        let mut to_read = Vec::new();
        for (pod, at) in self.due.iter_mut().filter(|(_, at)| **at <= now) {
            (*at, self.interval) = (now + next_interval, next_interval);
            to_read.push(pod.clone());
        }
        to_read
    }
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
        let awaited = pods.map(|pod| pod.meta.key()).collect();
        let to_read = self.memory.recheck.advance(awaited, self.started);
        if !to_read.is_empty() {
            // After an error, the next recheck tries again.
            _ = self.recheck(&to_read).await;
        }
        if let Some(&next) = self.memory.recheck.due.values().min() {
            self.again_at(next);
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the seconds at which the pod `stuck` is read, while `other` is awaited beside it.
    fn reads_of_stuck(other: impl Fn(u64) -> String) -> Vec<u64> {
        let key = |name: &str| Key { namespace: "shop".into(), name: name.into() };
        let (mut recheck, start) = (Recheck::default(), Instant::now());
        let is_read = |second: &u64| {
            let awaited = [key("stuck"), key(&other(*second))].into();
            recheck.advance(awaited, start + Duration::from_secs(*second)).contains(&key("stuck"))
        };
        (0..=210).filter(is_read).collect()
    }

    #[test]
    fn the_same_pods_are_read_less_and_less_often() {
        assert_eq!(reads_of_stuck(|_| "other".into()), [30, 90, 210]);
    }

    #[test]
    fn pods_that_come_and_go_do_not_put_off_the_read_of_another() {
        assert_eq!(reads_of_stuck(|second| format!("other-{second}"))[..2], [30, 61]);
    }
}
