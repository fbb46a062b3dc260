//! Finds out whether resourceVersions have gone backwards, and waits for the lists that follow.

use anyhow::Result;

use super::{Cache, RunningInformer};
use crate::Resource;
use crate::rewinds::PROBE_QUERY;

impl Cache {
    /// Counts the times that resourceVersions went backwards. Whatever was concluded at a lower count is void.
    pub fn rewinds(&self) -> u32 {
        self.0.rewinds.count()
    }

    /// Waits until [`Cache::rewinds`] is no longer `count`.
    pub async fn rewound_after(&self, count: u32) {
        self.0.rewinds.after(count).await;
    }

    /// Whether a store still holds objects from before a rewind. Nothing may be done meanwhile.
    pub fn is_refilling(&self) -> bool {
        self.is_any_refilling(|_| true)
    }

    /// Waits until no store holds objects from before a rewind.
    pub async fn refilled(&self) {
        self.all_refilled(|_| true).await;
    }

    pub(super) async fn all_refilled(&self, is_awaited: impl Fn(&RunningInformer) -> bool) {
        loop {
            let refilled = self.0.rewinds.refilled.notified();
            if !self.is_any_refilling(&is_awaited) {
                return;
            }
            refilled.await;
        }
    }

    fn is_any_refilling(&self, counts: impl Fn(&RunningInformer) -> bool) -> bool {
        let rewinds = self.rewinds();
        rewinds > 0 && self.0.running.read().iter().any(|it| counts(it) && it.store.position().0 != rewinds)
    }

    /// Follows up on a reply that was older than the cache. A false alarm costs this one request.
    pub(super) async fn check_for_rewind(&self, resource: &Resource) -> Result<()> {
        match self.position(resource) {
            Some((rewinds, known)) if rewinds == self.rewinds() => {
                self.0.rewinds.check(&self.0.client, &self.probe(resource), rewinds, known).await
            }
            _ => Ok(()),
        }
    }

    /// Returns the position of the kind's most advanced store.
    pub(super) fn position(&self, resource: &Resource) -> Option<(u32, u64)> {
        self.stores_of(resource).iter().map(|store| store.position()).max()
    }

    pub(super) fn probe(&self, resource: &Resource) -> String {
        format!("{}{PROBE_QUERY}", resource.collection_path(self.probed_namespace()))
    }

    /// Any namespace that may be listed will do, whether or not it exists.
    pub(super) fn probed_namespace(&self) -> &str {
        if self.0.namespace.is_empty() { "default" } else { &self.0.namespace }
    }
}
