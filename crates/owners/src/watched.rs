//! Direct access to the watch of one kind, for a feature that follows the workloads themselves.

use refit_cache::{Meta, Resource, Store, Text};

use crate::workload::CachedWorkload;

/// A kind whose watch is filled.
///
/// Of a workload's annotations, the watch keeps only those that ask for a PersistentPodState. It keeps no labels.
#[derive(Clone)]
pub struct WatchedKind {
    /// The kind at the API version that is watched.
    pub resource: Resource,
    pub(crate) store: Store<CachedWorkload>,
}

impl WatchedKind {
    /// Returns the metadata of a workload, even if it is terminating.
    pub fn get(&self, namespace: &Text, name: &str) -> Option<Meta> {
        Some(self.store.get(namespace, name)?.meta.clone())
    }

    /// Returns the metadata of the workloads in all namespaces that have this annotation, sorted by key.
    pub fn annotated(&self, key: &str) -> Vec<Meta> {
        let all = self.store.all();
        let mut found: Vec<_> =
            all.iter().filter(|it| it.meta.annotations.has(key)).map(|it| it.meta.clone()).collect();
        found.sort_by_key(Meta::key);
        found
    }
}

/// A change to a watched workload. A state is `None` where the workload does not exist.
pub struct WatchedChange<'a> {
    pub resource: &'a Resource,
    pub old: Option<&'a Meta>,
    pub new: Option<&'a Meta>,
}

impl WatchedChange<'_> {
    /// Returns the workload's latest metadata.
    pub fn latest(&self) -> Option<&Meta> {
        self.new.or(self.old)
    }
}
