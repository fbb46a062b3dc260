//! Finds the workload that a pod belongs to, and its size, whatever the workload's kind.
//!
//! A kind is watched from the moment that something asks for it. A decision is a plain function of a [`Reader`]:
//! where that lacks something it returns [`NotLoaded`], and [`Reader::decide`] loads it and tries again.

mod chain;
mod kinds;
mod reader;
mod scale;
mod watched;
mod workload;

use std::collections::HashMap;
use std::sync::Arc;

pub use chain::{Chain, follow};
use parking_lot::{Mutex, RwLock};
pub use reader::{FindWorkload, Freshness, NotLoaded, Reader};
use refit_cache::{Cache, Name, Owner, Text, Uid};
pub use watched::{WatchedChange, WatchedKind};
pub use workload::{ResolvedWorkload, WorkloadRef};

/// A cheap handle to the watches of workloads that one process shares.
#[derive(Clone)]
pub struct Owners(Arc<SharedOwners>);

type WorkloadListener = Box<dyn Fn(&WatchedChange<'_>) + Send + Sync>;

struct SharedOwners {
    client: kube::Client,
    cache: Cache,
    kinds: RwLock<Vec<kinds::LookedUp>>,
    /// A burst of requests shares one discovery.
    discovering: tokio::sync::Mutex<()>,
    scales: Mutex<HashMap<Uid, scale::ScaleSubresource>>,
    listeners: RwLock<Vec<WorkloadListener>>,
}

impl Owners {
    /// Makes a resolver that watches no kind yet.
    pub fn new(client: kube::Client, cache: Cache) -> Self {
        let (kinds, discovering, scales, listeners) = Default::default();
        Self(Arc::new(SharedOwners { client, cache, kinds, discovering, scales, listeners }))
    }

    /// Calls `listener` with the namespace of each watched workload that changes.
    pub fn subscribe(&self, listener: impl Fn(&Text) + Send + Sync + 'static) {
        self.subscribe_to_changes(move |change| {
            change.latest().iter().for_each(|it| listener(&it.namespace))
        });
    }

    /// Calls `listener` with each change to a watched workload.
    pub fn subscribe_to_changes(&self, listener: impl Fn(&WatchedChange<'_>) + Send + Sync + 'static) {
        self.0.listeners.write().push(Box::new(listener));
    }

    /// Starts one decision about the workloads of a namespace.
    pub fn reader(&self, namespace: &Text, freshness: Freshness) -> Reader {
        Reader::new(self.clone(), namespace.clone(), freshness)
    }

    /// The names of the known ReplicaSets of a Deployment.
    pub fn replica_sets_of(&self, namespace: &str, deployment: &str) -> Vec<Name> {
        let kinds::Lookup::Served(kind) = self.lookup("apps", "ReplicaSet") else { return Vec::new() };
        let is_it = |owner: &Owner| &*owner.kind == "Deployment" && owner.name == deployment;
        let all = kind.watch.iter().flat_map(|watch| watch.store.in_namespace(&namespace.into()));
        all.filter(|set| set.meta.controller().is_some_and(is_it)).map(|set| set.meta.name.clone()).collect()
    }
}
