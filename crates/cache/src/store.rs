//! The objects of one kind, with indexes, and the rules that keep them from going back in time.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::paging::Paging;
use crate::{Key, Meta, Name, Resource, Text, Uid, WireMeta};

pub(crate) type ProtobufDecoder<V> = fn(&[u8]) -> anyhow::Result<V>;

/// The fields of one kind of object that Refit keeps in memory.
pub trait View: PartialEq + Sized + Send + Sync + 'static {
    const RESOURCE: Resource;
    /// If a view has a protobuf decoder, its lists and watches ask for protobuf. Both decoders must give the same
    /// view.
    const FROM_PROTOBUF: Option<ProtobufDecoder<Self>> = None;
    /// Whether the API server may answer the informer's lists from its watch cache, which is indexed by node and may lag.
    /// Before Kubernetes 1.31, any other list reads the whole kind from etcd, however few objects it selects.
    const MAY_LIST_FROM_WATCH_CACHE: bool = false;

    fn decode(json: &str) -> serde_json::Result<Self>;
    fn meta(&self) -> &Meta;
    fn meta_mut(&mut self) -> &mut Meta;

    /// Returns whether the watch covers this object. An object that the watch does not cover is kept out of the
    /// store when Refit reads or writes it, since nothing would report its deletion.
    fn is_watched(&self) -> bool {
        true
    }

    /// The indexes that list this object, besides that of its controller.
    fn indexes(&self) -> Vec<Index> {
        Vec::new()
    }

    /// Takes over what can only be learnt by comparing with the previous state of the same object.
    fn inherit(&mut self, _previous: &Self) {}
}

/// A set of objects that can be read without a scan. The [`Text`] is a namespace, unless said otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    ControlledBy(Text, Uid),
    /// Objects without a controller, or with one whose adoption is not complete.
    AwaitingAdoption(Text),
    /// PVCs that have this owner, other than as their controller.
    OwnedBy(Text, Uid),
    /// Pods bound to the node of this name.
    OnNode(Text),
    /// Pods that mount the PVC of this name.
    Mounting(Text, Name),
}

type StoreListener<V> = Box<dyn Fn(Option<&V>, Option<&V>) + Send + Sync>;

/// A cheap handle to the cached objects of one kind. Every list is sorted by name.
pub struct Store<V>(Arc<SharedStore<V>>);

struct SharedStore<V> {
    objects: RwLock<Objects<V>>,
    listeners: RwLock<Vec<StoreListener<V>>>,
    paging: Paging,
}

struct Objects<V> {
    by_namespace: HashMap<Text, BTreeMap<Name, StoreEntry<V>>>,
    by_index: HashMap<Index, BTreeSet<ByName<V>>>,
    /// Every change up to this resourceVersion is in the store.
    complete_to: u64,
    /// This is the highest resourceVersion among the replies to writes.
    absorbed_to: u64,
    /// The epoch counts full lists.
    epoch: u32,
    is_listing: bool,
    /// How many rewinds had been noticed when the latest finished list began.
    rewinds: u32,
}

struct StoreEntry<V> {
    object: Arc<V>,
    /// The epoch in which the object was last seen.
    epoch: u32,
    /// The object is known to be deleted, and is kept only so that older events cannot bring it back.
    gone: bool,
    /// The entry is from before a rewind, so any state of the object outranks it.
    is_outdated: bool,
}

struct ByName<V>(Arc<V>);

impl<V: View> Ord for ByName<V> {
    fn cmp(&self, other: &Self) -> Ordering {
        let (this, other) = (self.0.meta(), other.0.meta());
        this.name.cmp(&other.name).then_with(|| this.namespace.cmp(&other.namespace))
    }
}

impl<V: View> PartialOrd for ByName<V> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<V: View> PartialEq for ByName<V> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<V: View> Eq for ByName<V> {}

/// An object before and after; `None` where it does not exist.
type StoreChange<V> = (Option<Arc<V>>, Option<Arc<V>>);

impl<V> Clone for Store<V> {
    fn clone(&self) -> Self {
        Store(self.0.clone())
    }
}

impl<V> Default for Store<V> {
    fn default() -> Self {
        let objects = Objects {
            by_namespace: HashMap::new(),
            by_index: HashMap::new(),
            complete_to: 0,
            absorbed_to: 0,
            epoch: 0,
            is_listing: false,
            rewinds: 0,
        };
        let (objects, listeners) = (RwLock::new(objects), RwLock::default());
        Store(Arc::new(SharedStore { objects, listeners, paging: Paging::default() }))
    }
}

impl<V: View> Store<V> {
    /// A store of one object, which no watch changes.
    pub fn of(object: V) -> Self {
        let store = Store::default();
        store.watched(object);
        store
    }

    /// Returns the object of this name.
    pub fn get(&self, namespace: &Text, name: &str) -> Option<Arc<V>> {
        self.0.objects.read().by_namespace.get(namespace)?.get(name)?.visible()
    }

    /// Returns the objects that an index lists.
    pub fn indexed(&self, index: &Index) -> Vec<Arc<V>> {
        let objects = self.0.objects.read();
        objects
            .by_index
            .get(index)
            .map_or_else(Vec::new, |set| set.iter().map(|entry| entry.0.clone()).collect())
    }

    /// The objects in `owner`'s namespace that have it as their controller.
    pub fn controlled_by(&self, owner: &Meta) -> Vec<Arc<V>> {
        self.indexed(&Index::ControlledBy(owner.namespace.clone(), owner.uid.clone()))
    }

    /// Returns the objects in a namespace whose names begin with `prefix`.
    pub fn with_prefix(&self, namespace: &Text, prefix: &str) -> Vec<Arc<V>> {
        let objects = self.0.objects.read();
        let Some(by_name) = objects.by_namespace.get(namespace) else { return Vec::new() };
        let from_prefix = by_name.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix
            .take_while(|(name, _)| name.starts_with(prefix))
            .filter_map(|(_, entry)| entry.visible())
            .collect()
    }

    /// Returns the objects in a namespace.
    pub fn in_namespace(&self, namespace: &Text) -> Vec<Arc<V>> {
        self.with_prefix(namespace, "")
    }

    /// Returns the keys of the objects in a namespace.
    pub fn keys_in(&self, namespace: &Text) -> Vec<Key> {
        self.in_namespace(namespace).iter().map(|object| object.meta().key()).collect()
    }

    /// All objects, with the namespaces in no fixed order.
    pub fn all(&self) -> Vec<Arc<V>> {
        self.0
            .objects
            .read()
            .by_namespace
            .values()
            .flat_map(BTreeMap::values)
            .filter_map(StoreEntry::visible)
            .collect()
    }

    /// Calls `listener` with the old and new state whenever a kept field changes. The listener must not block.
    pub fn subscribe(&self, listener: impl Fn(Option<&V>, Option<&V>) + Send + Sync + 'static) {
        self.0.listeners.write().push(Box::new(listener));
    }

    /// The resourceVersion up to which no change is missing.
    pub fn complete_to(&self) -> u64 {
        self.0.objects.read().complete_to
    }

    /// Returns the number of the list that is being read, if any. Until that list ends, the store mixes old and new
    /// states.
    pub fn list_under_way(&self) -> Option<u32> {
        let objects = self.0.objects.read();
        objects.is_listing.then_some(objects.epoch)
    }

    /// Returns how many rewinds the store has recovered from, and the highest resourceVersion that it has seen since.
    pub(crate) fn position(&self) -> (u32, u64) {
        let objects = self.0.objects.read();
        (objects.rewinds, objects.complete_to.max(objects.absorbed_to))
    }

    /// Forgets all resourceVersions. The objects stay until a list replaces them, since listeners would take an emptied
    /// store for deletions.
    pub(crate) fn outdate(&self) {
        let mut objects = self.0.objects.write();
        (objects.complete_to, objects.absorbed_to) = (0, 0);
        objects.by_namespace.values_mut().flat_map(BTreeMap::values_mut).for_each(|it| it.is_outdated = true);
    }

    pub(crate) fn recovered_from(&self, rewinds: u32) {
        self.0.objects.write().rewinds = rewinds;
    }

    /// Takes in an object that a write or a direct read returned, ahead of the watch.
    pub(crate) fn absorb(&self, object: V) {
        self.change(|objects| {
            objects.absorbed_to = objects.absorbed_to.max(object.meta().resource_version);
            // The watch has passed this resourceVersion already, and may have seen the object deleted since.
            if object.meta().resource_version <= objects.complete_to { None } else { objects.put(object) }
        });
    }

    /// Takes in an object that a direct read returned, even if the watch should have brought it. `complete_to` is
    /// the store's value from before the read.
    pub(crate) fn repair(&self, object: V, complete_to: u64) {
        self.change(|objects| {
            let meta = object.meta();
            let may_be_deleted_since = meta.resource_version <= objects.complete_to
                && objects.complete_to != complete_to
                && objects.entry(&meta.namespace, &meta.name).is_none();
            if may_be_deleted_since { None } else { objects.put(object) }
        });
    }

    /// Hides an object that is known to be deleted, ahead of the watch.
    pub(crate) fn forget(&self, key: &Key, uid: &Uid) {
        self.change(|objects| {
            let entry =
                objects.entry(&key.namespace, &key.name).filter(|entry| entry.object.meta().uid == *uid)?;
            let object = entry.visible()?;
            entry.gone = true;
            objects.unindex(&object);
            Some((Some(object), None))
        });
    }

    /// Whether the watch has yet to bring a write whose reply is in the store.
    pub(crate) fn is_ahead(&self) -> bool {
        let objects = self.0.objects.read();
        objects.absorbed_to > objects.complete_to
    }

    /// Takes an event as seen if its state, or a later state, is in the store. The event then needs no decoding.
    pub(crate) fn watched_known(&self, meta: &WireMeta<'_>) -> bool {
        let (key, resource_version, mut objects) =
            (meta.key(), meta.resource_version(), self.0.objects.write());
        let is_known = objects
            .entry(&key.namespace, &key.name)
            .is_some_and(|it| it.object.meta().resource_version >= resource_version);
        if is_known {
            objects.complete_to = resource_version;
        }
        is_known
    }

    pub(crate) fn watched(&self, object: V) {
        self.change(|objects| {
            objects.complete_to = object.meta().resource_version;
            objects.put(object)
        });
    }

    pub(crate) fn watched_deletion(&self, meta: &Meta) {
        self.change(|objects| {
            objects.complete_to = meta.resource_version;
            let cached = objects.entry(&meta.namespace, &meta.name)?.object.meta();
            let is_successor = cached.uid != meta.uid && cached.resource_version > meta.resource_version;
            if is_successor { None } else { objects.remove(&meta.key()) }
        });
    }

    pub(crate) fn watched_to(&self, resource_version: u64) {
        self.0.objects.write().complete_to = resource_version;
    }

    pub(crate) fn paging(&self) -> &Paging {
        &self.0.paging
    }

    pub(crate) fn begin_list(&self) {
        let mut objects = self.0.objects.write();
        (objects.epoch, objects.is_listing) = (objects.epoch + 1, true);
    }

    /// Objects are replaced one by one, so a relist needs no second copy of the store.
    pub(crate) fn listed(&self, object: V) {
        self.change(|objects| {
            let epoch = objects.epoch;
            let meta = object.meta();
            // A list outranks whatever was known before it began, since etcd may have been restored.
            if let Some(entry) = objects.entry(&meta.namespace, &meta.name)
                && entry.epoch != epoch
                && entry.object.meta().resource_version > meta.resource_version
            {
                let old = objects.remove(&meta.key()).and_then(|(old, _)| old);
                return objects.put(object).map(|(_, new)| (old, new));
            }
            objects.put(object)
        });
    }

    /// Drops what was not seen since the list began: those objects vanished while nobody watched.
    pub(crate) fn end_list(&self, resource_version: u64) {
        let changes: Vec<_> = {
            let mut objects = self.0.objects.write();
            (objects.complete_to, objects.is_listing) = (resource_version, false);
            let entries = objects.by_namespace.values().flat_map(BTreeMap::values);
            let vanished: Vec<_> = entries
                .filter(|entry| entry.epoch != objects.epoch)
                .map(|entry| entry.object.meta().key())
                .collect();
            vanished.iter().filter_map(|key| objects.remove(key)).collect()
        };
        changes.iter().for_each(|change| self.announce(change));
    }

    fn change(&self, edit: impl FnOnce(&mut Objects<V>) -> Option<StoreChange<V>>) {
        let change = edit(&mut self.0.objects.write());
        if let Some(change) = change {
            self.announce(&change);
        }
    }

    fn announce(&self, (old, new): &StoreChange<V>) {
        for listener in self.0.listeners.read().iter() {
            listener(old.as_deref(), new.as_deref());
        }
    }
}

impl<V> StoreEntry<V> {
    fn visible(&self) -> Option<Arc<V>> {
        (!self.gone).then(|| self.object.clone())
    }
}

impl<V: View> Objects<V> {
    fn entry(&mut self, namespace: &Text, name: &str) -> Option<&mut StoreEntry<V>> {
        self.by_namespace.get_mut(namespace)?.get_mut(name)
    }

    /// Stores the object unless a newer state is known.
    fn put(&mut self, mut object: V) -> Option<StoreChange<V>> {
        let (key, resource_version, epoch) =
            (object.meta().key(), object.meta().resource_version, self.epoch);
        let mut old = None;
        let mut changed = true;
        if let Some(entry) = self.entry(&key.namespace, &key.name) {
            entry.epoch = epoch;
            let cached = entry.object.meta();
            let same_object = !entry.is_outdated && cached.uid == object.meta().uid;
            let is_known = !entry.is_outdated && cached.resource_version >= resource_version;
            if is_known || (entry.gone && same_object) {
                return None;
            }
            if same_object {
                object.inherit(&entry.object);
                object.meta_mut().resource_version = cached.resource_version;
                changed = object != *entry.object;
                object.meta_mut().resource_version = resource_version;
            }
            old = entry.visible();
        }
        if let Some(old) = &old {
            self.unindex(old);
        }
        let object = Arc::new(object);
        for index in indexes_of(&*object) {
            self.by_index.entry(index).or_default().insert(ByName(object.clone()));
        }
        let entry = StoreEntry { object: object.clone(), epoch, gone: false, is_outdated: false };
        self.by_namespace.entry(key.namespace).or_default().insert(key.name, entry);
        changed.then_some((old, Some(object)))
    }

    fn remove(&mut self, key: &Key) -> Option<StoreChange<V>> {
        let by_name = self.by_namespace.get_mut(&key.namespace)?;
        let entry = by_name.remove(&key.name)?;
        if by_name.is_empty() {
            self.by_namespace.remove(&key.namespace);
        }
        let object = entry.visible()?;
        self.unindex(&object);
        Some((Some(object), None))
    }

    fn unindex(&mut self, object: &Arc<V>) {
        for index in indexes_of(&**object) {
            if let Some(set) = self.by_index.get_mut(&index)
                && set.remove(&ByName(object.clone()))
                && set.is_empty()
            {
                self.by_index.remove(&index);
            }
        }
    }
}

fn indexes_of<V: View>(object: &V) -> Vec<Index> {
    let meta = object.meta();
    let mut indexes = object.indexes();
    indexes.extend(meta.controller().map(|by| Index::ControlledBy(meta.namespace.clone(), by.uid.clone())));
    indexes.extend(meta.awaits_adoption().then(|| Index::AwaitingAdoption(meta.namespace.clone())));
    indexes
}

#[cfg(test)]
mod tests;
