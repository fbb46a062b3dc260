//! The cached objects that a controller's decisions rest on, and how they are read from the API server again.

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use refit_api::Selector;
use refit_cache::{Cache, Key, Meta, Resource, Store, View};

use crate::term::LeaderTerm;

/// A part of one store that a controller's decisions rest on. If the store may be out of date, the runtime reads
/// that part from the API server before it acts on a plan.
pub struct Basis {
    store: Box<dyn BasisStore>,
    scope: BasisScope,
}

#[derive(PartialEq)]
enum BasisScope {
    Selected { owner: Meta, selector: Selector },
    Object(Key),
    Whole,
}

impl Basis {
    /// The objects in `owner`'s namespace that match the selector, or that `owner` controls.
    pub fn selected<V: View>(store: &Store<V>, owner: &Meta, selector: &Selector) -> Self {
        Self::of(store, BasisScope::Selected { owner: owner.clone(), selector: selector.clone() })
    }

    /// One object, which need not exist.
    pub fn object<V: View>(store: &Store<V>, key: Key) -> Self {
        Self::of(store, BasisScope::Object(key))
    }

    /// Every object of the kind. All controllers share one such read, at most once for each new leader.
    pub fn whole<V: View>(store: &Store<V>) -> Self {
        Self::of(store, BasisScope::Whole)
    }

    fn of<V: View>(store: &Store<V>, scope: BasisScope) -> Self {
        Basis { store: Box::new(store.clone()), scope }
    }

    /// Whether the store may lack something that the previous leader knew.
    pub(crate) fn lags(&self, term: &LeaderTerm) -> bool {
        self.store.complete_to() < term.resource_version(&self.store.resource())
    }

    /// Returns the relist that the store is in the middle of. A basis that is the whole store reports none, since a
    /// second full list would only repeat the relist.
    pub(crate) fn relist(&self) -> Option<(Resource, u32)> {
        let number = self.store.list_under_way().filter(|_| self.scope != BasisScope::Whole)?;
        Some((self.store.resource(), number))
    }

    pub(crate) async fn read(&self, cache: &Cache, term: &LeaderTerm) -> Result<()> {
        self.store.read(cache, &self.scope, term.resource_version(&self.store.resource())).await
    }
}

impl PartialEq for Basis {
    fn eq(&self, other: &Self) -> bool {
        let is_same_scope = match (&self.scope, &other.scope) {
            // The owner's status may have changed between two reads.
            (
                BasisScope::Selected { owner, selector },
                BasisScope::Selected { owner: other, selector: others },
            ) => (&owner.uid, selector) == (&other.uid, others),
            (scope, other) => scope == other,
        };
        is_same_scope && self.store.resource() == other.store.resource()
    }
}

trait BasisStore: Send + Sync {
    fn resource(&self) -> Resource;
    fn complete_to(&self) -> u64;
    fn list_under_way(&self) -> Option<u32>;
    fn read<'a>(
        &self,
        cache: &'a Cache,
        scope: &'a BasisScope,
        resource_version: u64,
    ) -> BoxFuture<'a, Result<()>>;
}

impl<V: View> BasisStore for Store<V> {
    fn resource(&self) -> Resource {
        V::RESOURCE
    }

    fn complete_to(&self) -> u64 {
        Store::complete_to(self)
    }

    fn list_under_way(&self) -> Option<u32> {
        Store::list_under_way(self)
    }

    fn read<'a>(
        &self,
        cache: &'a Cache,
        scope: &'a BasisScope,
        resource_version: u64,
    ) -> BoxFuture<'a, Result<()>> {
        match scope {
            BasisScope::Selected { owner, selector } => cache.refresh_selected::<V>(owner, selector).boxed(),
            BasisScope::Object(key) => {
                async move { cache.refresh(&V::RESOURCE, key).await.map(drop) }.boxed()
            }
            BasisScope::Whole => cache.catch_up::<V>(resource_version).boxed(),
        }
    }
}

#[cfg(test)]
mod tests {
    use refit_cache::{Pod, Pvc};

    use super::*;

    #[test]
    fn a_store_is_compared_with_the_resource_version_of_its_own_kind() {
        let term = LeaderTerm { resource_versions: [(Pvc::RESOURCE, 900)].into(), ..LeaderTerm::default() };
        assert!(Basis::whole(&Store::<Pvc>::default()).lags(&term));
        assert!(!Basis::whole(&Store::<Pod>::default()).lags(&term));
    }
}
