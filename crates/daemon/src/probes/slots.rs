//! Bounds the probes in flight, in such a way that one namespace's slow probes cannot hold up another's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

/// A namespace can always run this many probes at once.
pub(super) const OWN_SLOTS: usize = 4;

pub(super) struct ProbeSlots {
    shared: Arc<Semaphore>,
    by_namespace: HashMap<String, Arc<Semaphore>>,
}

/// The slots that the probes of one namespace may use.
pub(super) struct NamespaceSlots {
    own: Arc<Semaphore>,
    shared: Arc<Semaphore>,
}

impl ProbeSlots {
    pub(super) fn new(shared: usize) -> Self {
        ProbeSlots { shared: Arc::new(Semaphore::new(shared)), by_namespace: HashMap::new() }
    }

    pub(super) fn of(&mut self, namespace: &str) -> NamespaceSlots {
        let own = self
            .by_namespace
            .entry(namespace.to_owned())
            .or_insert_with(|| Arc::new(Semaphore::new(OWN_SLOTS)));
        NamespaceSlots { own: own.clone(), shared: self.shared.clone() }
    }

    pub(super) fn keep_only(&mut self, namespaces: HashSet<&str>) {
        self.by_namespace.retain(|namespace, _| namespaces.contains(&**namespace));
    }
}

impl NamespaceSlots {
    pub(super) async fn take(&self) -> SemaphorePermit<'_> {
        let slot = tokio::select! {
            biased;
            slot = self.own.acquire() => slot,
            slot = self.shared.acquire() => slot,
        };
        slot.expect("the semaphores are never closed")
    }
}
