//! Looks up sets, namespaces and revisions, and makes up for a cache that is behind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use refit_api::rolloutpolicy::ClusterRolloutPolicy;
use refit_api::sidecarset::{SidecarSet, marks};
use refit_api::{Kind, Selector};
use refit_cache::{Custom, Key, Meta, Name, Revision, Store, Text, Uid, View};
use refit_rollout::stages::AppliedPolicy;
use refit_runtime::Context;

use crate::history::SetHistory;
use crate::index::{ActiveSet, SetIndex};
use crate::namespace::Namespace;
use crate::snapshot::SidecarSetObject;

/// An admitted write that has not shown after this long has failed.
const STORED_WITHIN: Duration = Duration::from_secs(10);

pub(crate) struct SidecarStores {
    context: Context,
    pub(crate) sets: Store<SidecarSetObject>,
    pub(crate) namespaces: Store<Namespace>,
    pub(crate) revisions: Store<Revision>,
    /// This is `None` while policies are not served.
    policies: Option<Store<Custom<ClusterRolloutPolicy>>>,
    index: RwLock<SetIndex>,
    /// Writes to sets that this replica has admitted, and that the index may lack.
    expected: Mutex<HashMap<Name, AdmittedWrite>>,
}

struct AdmittedWrite {
    spec: Arc<SidecarSet>,
    uid: Uid,
    replaced_resource_version: u64,
    since: Instant,
}

impl SidecarStores {
    pub(crate) fn watch(context: &Context) -> Arc<Self> {
        let stores = Arc::new(SidecarStores {
            context: context.clone(),
            sets: context.cache.store(),
            namespaces: context.cache.store(),
            revisions: context.cache.store(),
            policies: context.cache.started_store(),
            index: RwLock::default(),
            expected: Mutex::default(),
        });
        let this = stores.clone();
        stores
            .sets
            .subscribe(move |old, new| new.or(old).iter().for_each(|set| this.reindex(&set.meta.name)));
        // The store has been filling since it was asked for.
        stores.sets.all().iter().for_each(|set| stores.reindex(&set.meta.name));
        stores
    }

    pub(crate) fn index(&self) -> RwLockReadGuard<'_, SetIndex> {
        self.index.read()
    }

    /// Copies one set from the store into the index. The store is read under the index's lock, since changes may be
    /// announced out of order.
    fn reindex(&self, name: &str) {
        let mut index = self.index.write();
        index.replace(name, self.sets.get(&Text::default(), name).and_then(ActiveSet::of));
    }

    /// Notes that the set is about to be stored. `set` still has the resourceVersion of the state that it replaces.
    pub(crate) fn expect(&self, set: SidecarSetObject) {
        let Ok(spec) = set.spec else { return };
        let write = AdmittedWrite {
            spec,
            uid: set.meta.uid,
            replaced_resource_version: set.meta.resource_version,
            since: Instant::now(),
        };
        self.expected.lock().insert(set.meta.name, write);
    }

    /// Waits until the index has every stored write that this replica admitted to a set for which `matters` holds.
    pub(crate) async fn catch_up(&self, matters: impl Fn(&SidecarSet) -> bool) -> Result<()> {
        self.context.cache.filled(&SidecarSetObject::RESOURCE).await;
        for name in self.still_expected(matters) {
            self.read_set(&name).await?;
        }
        Ok(())
    }

    fn still_expected(&self, matters: impl Fn(&SidecarSet) -> bool) -> Vec<Name> {
        let (mut expected, index) = (self.expected.lock(), self.index());
        expected.retain(|name, write| {
            let has_it = |meta: &Meta| {
                meta.uid == write.uid && meta.resource_version > write.replaced_resource_version
            };
            write.since.elapsed() < STORED_WITHIN
                && !index.get(name).is_some_and(|it| has_it(&it.object.meta))
        });
        let mattered = |name: &str| index.get(name).is_some_and(|before| matters(&before.spec));
        let relevant = expected.iter().filter(|(name, write)| matters(&write.spec) || mattered(name));
        relevant.map(|(name, _)| name.clone()).collect()
    }

    /// Reads one set from the API server into the index.
    pub(crate) async fn read_set(&self, name: &str) -> Result<()> {
        let read = self.context.cache.refresh(&SidecarSetObject::RESOURCE, &cluster_key(name)).await;
        read.with_context(|| format!("cannot read SidecarSet {name}"))?;
        self.reindex(name);
        Ok(())
    }

    pub(crate) fn namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        self.namespaces.get(&Text::default(), name)
    }

    pub(crate) async fn read_namespace(&self, name: &str) -> Result<Arc<Namespace>> {
        let meta = self.context.cache.refresh(&Namespace::RESOURCE, &cluster_key(name)).await?;
        Ok(Arc::new(Namespace { meta: meta.with_context(|| format!("namespace {name} does not exist"))? }))
    }

    /// Returns the set's own revisions, and all others whose names its next revision could collide with.
    pub(crate) fn revisions_for(&self, set: &str) -> Vec<Arc<Revision>> {
        self.revisions.with_prefix(&self.own_namespace(), &format!("{set}-"))
    }

    /// Returns the same as [`Self::revisions_for`], but reads them live unless the cache has the pinned revision.
    pub(crate) async fn revisions_with_pin(
        &self,
        set: &SidecarSetObject,
        spec: &SidecarSet,
    ) -> Result<Vec<Arc<Revision>>> {
        let cached = self.revisions_for(&set.meta.name);
        if spec.pin.as_ref().is_none_or(|pin| SetHistory::new(set, spec, &cached).find(&pin.target).is_some())
        {
            return Ok(cached);
        }
        let (owner, selector) = self.revision_scope(set);
        let read = self.context.cache.refresh_selected::<Revision>(&owner, &selector).await;
        read.with_context(|| format!("cannot read the revisions of SidecarSet {}", set.meta.name))?;
        Ok(self.revisions_for(&set.meta.name))
    }

    /// Returns the owner and the selector by which the set's revisions are read from the API server.
    pub(crate) fn revision_scope(&self, set: &SidecarSetObject) -> (Meta, Selector) {
        let owner = Meta { namespace: self.own_namespace(), ..set.meta.clone() };
        (owner, [(marks::SET_NAME, set.meta.name.as_str())].into_iter().collect())
    }

    /// Returns the set's rollout policy, once the caches can say whether a staged rollout holds a revision back.
    pub(crate) async fn policy_for(&self, set: &SidecarSetObject) -> Option<AppliedPolicy> {
        let (policies, cache) = (self.policies.as_ref()?, &self.context.cache);
        cache.filled(&Custom::<ClusterRolloutPolicy>::RESOURCE).await;
        let policy = AppliedPolicy::find(SidecarSet::KIND, &set.meta, &[], &policies.all(), None);
        if policy.is_some() || set.status.rollout.is_some() {
            cache.filled(&Revision::RESOURCE).await;
        }
        policy
    }

    /// Returns the manager's namespace, in which the revisions are kept.
    pub(crate) fn own_namespace(&self) -> Text {
        self.context.settings.namespace.as_str().into()
    }
}

pub(crate) fn cluster_key(name: &str) -> Key {
    Key { namespace: Text::default(), name: name.into() }
}
