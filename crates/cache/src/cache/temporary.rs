//! A store whose kind is watched only for as long as something needs it.

use std::ops::Deref;

use tokio::task::AbortHandle;

use super::Cache;
use crate::{Store, View};

/// Dropping this ends the watch. Clones of the store then stay as they are.
pub struct TemporaryStore<V: View> {
    cache: Cache,
    store: Store<V>,
    informer: AbortHandle,
}

impl Cache {
    /// Starts an informer, and returns its store once that is filled. The store sees the replies to writes like any
    /// other, but [`Cache::synced`] does not wait for it. Nothing else may ask for this view.
    pub async fn temporary_store<V: View>(&self) -> TemporaryStore<V> {
        let (store, informer) = self.start_informer(&mut self.0.running.write(), "?", true);
        let temporary = TemporaryStore { cache: self.clone(), store, informer };
        self.all_filled(|informer| informer.is_of::<V>()).await;
        temporary
    }
}

impl<V: View> Deref for TemporaryStore<V> {
    type Target = Store<V>;

    fn deref(&self) -> &Store<V> {
        &self.store
    }
}

impl<V: View> Drop for TemporaryStore<V> {
    fn drop(&mut self) {
        self.cache.0.running.write().retain(|informer| !informer.is_of::<V>());
        self.informer.abort();
        self.cache.0.rewinds.refilled.notify_waiters();
    }
}
