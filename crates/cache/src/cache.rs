//! The set of informers of one process.

mod refill;
mod temporary;
mod write;

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::Client;
use parking_lot::RwLock;
use refit_api::Selector;
pub use temporary::TemporaryStore;
use tokio::sync::{Mutex, OnceCell, watch};
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};
pub use write::{Answer, WriteEffect};

use crate::encoding::Encoded;
use crate::informer::{self, Informer};
use crate::resource::escape;
use crate::rewinds::{PROBE_QUERY, Rewinds};
use crate::{Key, Meta, Resource, Store, Text, Uid, View, WireMeta, transport};

/// Starts one informer for each view that is asked for, and shares its store.
#[derive(Clone)]
pub struct Cache(Arc<SharedCache>);

struct SharedCache {
    client: Client,
    /// The name is empty if all namespaces are watched.
    namespace: String,
    running: RwLock<Vec<RunningInformer>>,
    rewinds: Arc<Rewinds>,
}

#[derive(Clone)]
struct RunningInformer {
    resource: Resource,
    store: Arc<dyn AnyStore>,
    listed_at: watch::Receiver<Option<Instant>>,
    /// This cell wakes the tasks that wait for the first list in the order in which they came. A `watch` channel
    /// does not, and a simulation must be repeatable.
    filled: Arc<OnceCell<()>>,
    /// The API server had reached this resourceVersion before the whole store was last read from it.
    caught_up_to: Arc<Mutex<u64>>,
    is_temporary: bool,
}

impl RunningInformer {
    fn is_of<V: View>(&self) -> bool {
        (&*self.store as &dyn Any).is::<Store<V>>()
    }
}

/// A store, for callers that know the kind but not the view.
trait AnyStore: Any + Send + Sync {
    fn reads_protobuf(&self) -> bool;
    fn absorb(&self, object: Encoded<'_>);
    fn repair_json(&self, json: &str, complete_to: u64);
    fn forget(&self, key: &Key, uid: &Uid);
    fn uid_of(&self, key: &Key) -> Option<Uid>;
    fn resource_version_of(&self, key: &Key) -> Option<u64>;
    fn complete_to(&self) -> u64;
    fn position(&self) -> (u32, u64);
    fn is_listing(&self) -> bool;
    fn pages_read(&self) -> u64;
}

impl<V: View> AnyStore for Store<V> {
    fn reads_protobuf(&self) -> bool {
        V::FROM_PROTOBUF.is_some()
    }

    fn absorb(&self, object: Encoded<'_>) {
        if let Some(object) = object.view().filter(V::is_watched) {
            Store::absorb(self, object);
        }
    }

    fn repair_json(&self, json: &str, complete_to: u64) {
        if let Some(object) = Encoded::Json(json).view() {
            repair(self, object, complete_to);
        }
    }

    fn forget(&self, key: &Key, uid: &Uid) {
        Store::forget(self, key, uid);
    }

    fn uid_of(&self, key: &Key) -> Option<Uid> {
        Some(self.get(&key.namespace, &key.name)?.meta().uid.clone())
    }

    fn complete_to(&self) -> u64 {
        Store::complete_to(self)
    }

    fn resource_version_of(&self, key: &Key) -> Option<u64> {
        Some(self.get(&key.namespace, &key.name)?.meta().resource_version)
    }

    fn position(&self) -> (u32, u64) {
        Store::position(self)
    }

    fn is_listing(&self) -> bool {
        self.list_under_way().is_some()
    }

    fn pages_read(&self) -> u64 {
        self.paging().pages_read()
    }
}

/// Stores an object that was read, unless the watch does not cover it, since nothing would then report its
/// deletion. An object that is in the store already has only just left the watch, and the watch will still report
/// that.
fn repair<V: View>(store: &Store<V>, object: V, complete_to: u64) {
    if object.is_watched() || store.uid_of(&object.meta().key()).as_ref() == Some(&object.meta().uid) {
        store.repair(object, complete_to);
    }
}

fn store_among<V: View>(running: &[RunningInformer]) -> Option<Store<V>> {
    running.iter().find_map(|informer| (&*informer.store as &dyn Any).downcast_ref::<Store<V>>()).cloned()
}

impl Cache {
    /// Makes a cache with no informers. If a namespace is given, namespaced kinds are watched only there.
    pub fn new(client: Client, namespace: Option<String>) -> Self {
        Cache(Arc::new(SharedCache {
            client,
            namespace: namespace.unwrap_or_default(),
            running: RwLock::default(),
            rewinds: Arc::default(),
        }))
    }

    /// Whether objects in this namespace are cached.
    pub fn watches(&self, namespace: &str) -> bool {
        self.0.namespace.is_empty() || self.0.namespace == namespace
    }

    /// The store of this view. The first call starts its informer.
    pub fn store<V: View>(&self) -> Store<V> {
        self.store_where("")
    }

    /// Returns the store of this view, if something has asked for it. This suits a kind whose CRD may be absent.
    pub fn started_store<V: View>(&self) -> Option<Store<V>> {
        store_among(&self.0.running.read())
    }

    /// Like [`Cache::store`], but only for objects that match a field selector. The first call for a view sets its
    /// selector.
    pub fn store_where<V: View>(&self, field_selector: &str) -> Store<V> {
        self.store_selected("fieldSelector", field_selector)
    }

    /// Like [`Cache::store_where`], with a label selector.
    pub fn store_labelled<V: View>(&self, label_selector: &str) -> Store<V> {
        self.store_selected("labelSelector", label_selector)
    }

    fn store_selected<V: View>(&self, parameter: &str, selector: &str) -> Store<V> {
        let mut running = self.0.running.write();
        if let Some(store) = store_among(&running) {
            return store;
        }
        self.start_informer(&mut running, &format!("?{parameter}={}&", escape(selector)), false).0
    }

    fn start_informer<V: View>(
        &self,
        running: &mut Vec<RunningInformer>,
        query: &str,
        is_temporary: bool,
    ) -> (Store<V>, AbortHandle) {
        let store = Store::default();
        let (sender, listed_at) = watch::channel(None);
        running.push(RunningInformer {
            resource: V::RESOURCE,
            store: Arc::new(store.clone()),
            listed_at,
            filled: Arc::default(),
            caught_up_to: Arc::default(),
            is_temporary,
        });
        let url = format!("{}{query}", V::RESOURCE.collection_path(&self.0.namespace));
        let informer = self.informer(&store, url, self.probe(&V::RESOURCE), sender);
        (store, tokio::spawn(informer.run()).abort_handle())
    }

    fn informer<V: View>(
        &self,
        store: &Store<V>,
        url: String,
        probe: String,
        listed_at: watch::Sender<Option<Instant>>,
    ) -> Informer<V> {
        let (client, rewinds) = (self.0.client.clone(), self.0.rewinds.clone());
        // A store that starts after a rewind has nothing to recover from.
        store.recovered_from(rewinds.count());
        Informer { client, store: store.clone(), url, listed_at, rewinds, probe }
    }

    /// Starts an informer for a namespaced kind that is only known at run time, and returns its store and a future
    /// that ends when the store is filled. The store is the caller's alone: the cache neither waits for it nor
    /// writes to it.
    pub fn watch_kind<V: View, Stop: Future<Output = ()> + Send + 'static>(
        &self,
        root: &str,
        plural: &str,
        until: Stop,
    ) -> (Store<V>, impl Future<Output = ()> + use<V, Stop>) {
        let url = match self.0.namespace.as_str() {
            "" => format!("{root}/{plural}?"),
            namespace => format!("{root}/namespaces/{namespace}/{plural}?"),
        };
        let (store, (listed_at, mut listed)) = (Store::default(), watch::channel(None));
        let probe = format!("{root}/namespaces/{}/{plural}{PROBE_QUERY}", self.probed_namespace());
        let informer = self.informer(&store, url, probe, listed_at);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = informer.run() => {}
                () = until => {}
            }
        });
        (store, async move { drop(listed.wait_for(Option::is_some).await) })
    }

    /// Waits until every store that has been asked for is filled.
    pub async fn synced(&self) {
        self.all_filled(|informer| !informer.is_temporary).await;
    }

    /// Like [`Cache::synced`], but gives up and returns false once `patience` passes with no page for an unfilled store.
    pub async fn fills_without_stalling(&self, patience: Duration) -> bool {
        loop {
            let mut unfilled = self.0.running.read().clone();
            unfilled.retain(|informer| informer.listed_at.borrow().is_none());
            let pages_read = || unfilled.iter().map(|informer| informer.store.pages_read()).sum::<u64>();
            let before = pages_read();
            if timeout(patience, self.synced()).await.is_ok() {
                return true;
            } else if pages_read() == before {
                return false;
            }
        }
    }

    /// Waits until the stores of this kind are filled.
    pub async fn filled(&self, resource: &Resource) {
        self.all_filled(|informer| informer.resource == *resource).await;
    }

    async fn all_filled(&self, is_awaited: impl Fn(&RunningInformer) -> bool) {
        let running = self.0.running.read().clone();
        for RunningInformer { mut listed_at, filled, .. } in running.into_iter().filter(&is_awaited) {
            let first_list = async move {
                if listed_at.wait_for(Option::is_some).await.is_err() {
                    // The informer is gone, so its store never fills.
                    std::future::pending::<()>().await;
                }
            };
            filled.get_or_init(|| first_list).await;
        }
        self.all_refilled(is_awaited).await;
    }

    /// Whether every store that has been asked for is filled.
    pub fn is_synced(&self) -> bool {
        let rewinds = self.rewinds();
        let is_filled =
            |it: &RunningInformer| it.listed_at.borrow().is_some() && it.store.position().0 == rewinds;
        self.0.running.read().iter().all(|informer| informer.is_temporary || is_filled(informer))
    }

    /// Whether this kind was listed in full after `moment`, and so holds every write from before it.
    pub fn listed_since(&self, resource: &Resource, moment: Instant) -> bool {
        let running = self.0.running.read();
        let mut informers = running.iter().filter(|informer| informer.resource == *resource);
        informers.all(|informer| informer.listed_at.borrow().is_some_and(|at| at >= moment))
    }

    /// Whether any store is in the middle of a list.
    pub fn is_listing(&self) -> bool {
        self.0.running.read().iter().any(|informer| informer.store.is_listing())
    }

    /// The kinds that are watched.
    pub fn resources(&self) -> Vec<Resource> {
        let mut resources = Vec::new();
        for informer in self.0.running.read().iter() {
            if !resources.contains(&informer.resource) {
                resources.push(informer.resource);
            }
        }
        resources
    }

    /// Takes in the object that a write returned.
    pub fn absorb(&self, resource: &Resource, json: &str) {
        self.stores_of(resource).iter().for_each(|store| store.absorb(Encoded::Json(json)));
    }

    /// Reads one object from the API server into the cache, and returns its JSON if it exists.
    pub async fn read(&self, resource: &Resource, key: &Key) -> Result<Option<String>> {
        let stores = self.stores_of(resource);
        let before: Vec<_> =
            stores.iter().map(|store| (store, store.uid_of(key), store.complete_to())).collect();
        let cached = stores.iter().filter_map(|store| store.resource_version_of(key)).max();
        let path = resource.object_path(&key.namespace, &key.name);
        let json = transport::get_if_exists(&self.0.client, &path).await?;
        if let (Some(cached), Some(json)) = (cached, &json)
            && WireMeta::of(json).is_ok_and(|live| live.resource_version() < cached)
        {
            self.check_for_rewind(resource).await?;
        }
        for (store, uid, complete_to) in before {
            match (&json, uid) {
                (Some(json), _) => store.repair_json(json, complete_to),
                (None, Some(uid)) => store.forget(key, &uid),
                (None, None) => {}
            }
        }
        Ok(json)
    }

    /// Like [`Cache::read`], but returns only the metadata.
    pub async fn refresh(&self, resource: &Resource, key: &Key) -> Result<Option<Meta>> {
        self.read(resource, key).await?.map(|json| Ok(WireMeta::of(&json)?.view())).transpose()
    }

    /// Reads into the cache what `owner` selects, and checks that what it selected or controls still exists.
    pub async fn refresh_selected<V: View>(&self, owner: &Meta, selector: &Selector) -> Result<()> {
        let concerns = |meta: &Meta| meta.is_controlled_by(owner) || meta.labels.matches(selector);
        self.refresh_listed::<V>(&owner.namespace, selector, concerns).await
    }

    /// Reads a whole store from the API server, if the store may lack a change up to `resource_version`. All
    /// callers share one read.
    pub async fn catch_up<V: View>(&self, resource_version: u64) -> Result<()> {
        let is_behind = |informer: &&RunningInformer| {
            informer.is_of::<V>() && informer.store.complete_to() < resource_version
        };
        let behind = self.0.running.read().iter().find(is_behind).cloned();
        let Some(informer) = behind else { return Ok(()) };
        let mut caught_up_to = informer.caught_up_to.lock().await;
        if *caught_up_to < resource_version {
            self.refresh_listed::<V>(&Text::default(), &Selector::default(), |_| true).await?;
            *caught_up_to = resource_version;
        }
        Ok(())
    }

    /// Lists into the store what the selector matches. An empty namespace stands for all watched namespaces.
    async fn refresh_listed<V: View>(
        &self,
        namespace: &Text,
        selector: &Selector,
        concerns: impl Fn(&Meta) -> bool,
    ) -> Result<()> {
        let store = self.started_store::<V>().context("the kind is not watched")?;
        let complete_to = store.complete_to();
        let mut seen = HashSet::new();
        let is_global = namespace.is_empty();
        let path = V::RESOURCE.collection_path(if is_global { &self.0.namespace } else { namespace });
        let url = format!("{path}?labelSelector={}&", escape(&selector.to_string()));
        informer::list(&self.0.client, &url, store.paging(), None, |object: V| {
            seen.insert(object.meta().uid.clone());
            repair(&store, object, complete_to);
        })
        .await?;
        let cached = if is_global { store.all() } else { store.in_namespace(namespace) };
        for unseen in
            cached.iter().filter(|found| concerns(found.meta()) && !seen.contains(&found.meta().uid))
        {
            self.refresh(&V::RESOURCE, &unseen.meta().key()).await?;
        }
        Ok(())
    }

    /// Returns the resourceVersion that the API server has reached for this kind, or `None` if the kind is no
    /// longer served or may no longer be listed.
    pub async fn latest_resource_version(&self, resource: &Resource) -> Result<Option<u64>> {
        let url = format!("{}?limit=1", resource.collection_path(&self.0.namespace));
        let known = self.position(resource).map_or(0, |(_, known)| known);
        let reply = transport::get(&self.0.client, &url).await?;
        if matches!(reply.code, 403 | 404) {
            return Ok(None);
        }
        let latest = WireMeta::of(&reply.success()?)?.resource_version();
        if latest < known {
            self.check_for_rewind(resource).await?;
        }
        Ok(Some(latest))
    }

    fn stores_of(&self, resource: &Resource) -> Vec<Arc<dyn AnyStore>> {
        let running = self.0.running.read();
        running
            .iter()
            .filter(|informer| informer.resource == *resource)
            .map(|informer| informer.store.clone())
            .collect()
    }
}
