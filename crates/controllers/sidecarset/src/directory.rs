//! Looks up sets, namespaces and revisions, and makes up for a cache that is behind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use refit_api::sidecarset::{SidecarSet, marks};
use refit_cache::{Key, Meta, Name, Revision, Store, Text, Uid, View};
use refit_runtime::Context;

use crate::Set;
use crate::catalog::{Catalog, Entry};
use crate::history::History;
use crate::namespace::Namespace;

/// An admitted write that has not shown after this long has failed.
const STORED_WITHIN: Duration = Duration::from_secs(10);

pub(crate) struct Directory {
    context: Context,
    pub(crate) sets: Store<Set>,
    pub(crate) namespaces: Store<Namespace>,
    pub(crate) revisions: Store<Revision>,
    catalog: RwLock<Catalog>,
    /// Writes to sets that this replica has admitted, and that the catalog may lack.
    expected: Mutex<HashMap<Name, Expected>>,
}

struct Expected {
    spec: Arc<SidecarSet>,
    uid: Uid,
    replaced_version: u64,
    since: Instant,
}

impl Directory {
    pub(crate) fn watch(context: &Context) -> Arc<Self> {
        let directory = Arc::new(Directory {
            context: context.clone(),
            sets: context.cache.store(),
            namespaces: context.cache.store(),
            revisions: context.cache.store(),
            catalog: RwLock::default(),
            expected: Mutex::default(),
        });
        let this = directory.clone();
        directory
            .sets
            .subscribe(move |old, new| new.or(old).iter().for_each(|set| this.list(&set.meta.name)));
        // The store has been filling since it was asked for.
        directory.sets.all().iter().for_each(|set| directory.list(&set.meta.name));
        directory
    }

    pub(crate) fn catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.catalog.read()
    }

    /// Reads the store under the catalog's lock, since changes may be announced out of order.
    fn list(&self, name: &str) {
        let mut catalog = self.catalog.write();
        catalog.replace(name, self.sets.get(&Text::default(), name).and_then(Entry::of));
    }

    /// Notes that the set is about to be stored. It still has the version that it replaces.
    pub(crate) fn expect(&self, set: Set) {
        let Ok(spec) = set.spec else { return };
        let write = Expected {
            spec,
            uid: set.meta.uid,
            replaced_version: set.meta.resource_version,
            since: Instant::now(),
        };
        self.expected.lock().insert(set.meta.name, write);
    }

    /// Afterwards the catalog has every stored write that this replica admitted to a set that `matters`.
    pub(crate) async fn catch_up(&self, matters: impl Fn(&SidecarSet) -> bool) -> Result<()> {
        self.context.cache.filled(&Set::RESOURCE).await;
        for name in self.still_expected(matters) {
            self.read_set(&name).await?;
        }
        Ok(())
    }

    fn still_expected(&self, matters: impl Fn(&SidecarSet) -> bool) -> Vec<Name> {
        let (mut expected, catalog) = (self.expected.lock(), self.catalog());
        expected.retain(|name, write| {
            let has_it =
                |meta: &Meta| meta.uid == write.uid && meta.resource_version > write.replaced_version;
            write.since.elapsed() < STORED_WITHIN
                && !catalog.get(name).is_some_and(|it| has_it(&it.object.meta))
        });
        let mattered = |name: &str| catalog.get(name).is_some_and(|before| matters(&before.spec));
        let relevant = expected.iter().filter(|(name, write)| matters(&write.spec) || mattered(name));
        relevant.map(|(name, _)| name.clone()).collect()
    }

    /// Brings one set in the catalog up to date.
    pub(crate) async fn read_set(&self, name: &str) -> Result<()> {
        let read = self.context.cache.refresh(&Set::RESOURCE, &cluster_key(name)).await;
        read.with_context(|| format!("cannot read SidecarSet {name}"))?;
        self.list(name);
        Ok(())
    }

    pub(crate) fn namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        self.namespaces.get(&Text::default(), name)
    }

    pub(crate) async fn read_namespace(&self, name: &str) -> Result<Arc<Namespace>> {
        let meta = self.context.cache.refresh(&Namespace::RESOURCE, &cluster_key(name)).await?;
        Ok(Arc::new(Namespace { meta: meta.with_context(|| format!("namespace {name} does not exist"))? }))
    }

    /// The set's own revisions, and all whose names it might want.
    pub(crate) fn revisions_for(&self, set: &str) -> Vec<Arc<Revision>> {
        self.revisions.with_prefix(&self.own_namespace(), &format!("{set}-"))
    }

    /// Like [`Self::revisions_for`], but read live unless the cache has the pinned one.
    pub(crate) async fn revisions_with_pin(
        &self,
        set: &Set,
        spec: &SidecarSet,
    ) -> Result<Vec<Arc<Revision>>> {
        let cached = self.revisions_for(&set.meta.name);
        if spec.pin.as_ref().is_none_or(|pin| History::new(set, spec, &cached).find(&pin.target).is_some()) {
            return Ok(cached);
        }
        let owner = Meta { namespace: self.own_namespace(), ..set.meta.clone() };
        let selector = [(marks::SET_NAME, set.meta.name.as_str())].into_iter().collect();
        let read = self.context.cache.refresh_selected::<Revision>(&owner, &selector).await;
        read.with_context(|| format!("cannot read the revisions of SidecarSet {}", set.meta.name))?;
        Ok(self.revisions_for(&set.meta.name))
    }

    /// Where revisions are kept.
    pub(crate) fn own_namespace(&self) -> Text {
        self.context.settings.namespace.as_str().into()
    }
}

pub(crate) fn cluster_key(name: &str) -> Key {
    Key { namespace: Text::default(), name: name.into() }
}
