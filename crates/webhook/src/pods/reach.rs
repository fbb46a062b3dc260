//! Works out whether the pods of each object of a kind reach its webhooks, and tells of changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use refit_api::{Gate, Kind};
use refit_cache::{Custom, Key, Namespace, Store, Text, View};
use refit_runtime::{Context, Queue};
use tokio::sync::Notify;

use super::{Bypass, Cover, Covers, PodHook, is_exempt};
use crate::configurations::Configurations;
use crate::metrics::METRICS;

/// How the pods of a kind are sent to Refit.
pub(super) enum Route<K> {
    Hooks(Vec<PodHook>, Covers<K>),
    GateOff(Gate),
}

/// Answers "do this object's pods reach its webhooks, and if not, why" for one kind.
pub struct Reach<K: Kind> {
    context: Context,
    route: Route<K>,
    configurations: Arc<Configurations>,
    objects: Store<Custom<K>>,
    namespaces: Store<Namespace>,
    /// The last answer for each object that has a bypass. Each has a series in the metric.
    bypassed: Mutex<BTreeMap<Key, Bypass>>,
    queues: Mutex<Vec<Queue>>,
}

impl<K: Kind + PartialEq> Reach<K> {
    pub(super) fn watch(
        context: &Context,
        configurations: Arc<Configurations>,
        route: Route<K>,
    ) -> Arc<Self> {
        let changed = Arc::new(Notify::new());
        configurations.subscribe(changed.clone());
        let reach = Arc::new(Self {
            context: context.clone(),
            route,
            configurations,
            objects: context.cache.store(),
            namespaces: context.cache.store(),
            bypassed: Mutex::default(),
            queues: Mutex::default(),
        });
        let signal = changed.clone();
        reach.objects.subscribe(move |old, new| {
            if old.map(|old| &old.spec) != new.map(|new| &new.spec) {
                signal.notify_one();
            }
        });
        let signal = changed.clone();
        reach.namespaces.subscribe(move |_, _| signal.notify_one());
        let this = reach.clone();
        tokio::spawn(async move {
            loop {
                this.review_all();
                changed.notified().await;
            }
        });
        reach
    }

    /// Wakes an object in `queue` whenever [`Self::bypass`] would give another answer than it last did.
    pub fn wake_on_change(&self, queue: &Queue) {
        self.queues.lock().push(queue.clone());
    }

    /// Returns `None` while the object's pods reach its webhooks, and for a spec that cannot be read.
    pub fn bypass(&self, object: &Custom<K>) -> Option<Bypass> {
        self.review(object).0
    }

    /// Returns the bypass that is already known for an object that is being admitted. The entries are widened only
    /// afterwards.
    pub(super) async fn bypass_at_admission(&self, namespace: &str, spec: &K) -> Option<Bypass> {
        if !namespace.is_empty() {
            // The namespace may have been labelled a moment ago. If this read fails, the cached namespace is used.
            let key = Key { namespace: Text::default(), name: namespace.into() };
            _ = self.context.cache.refresh(&Namespace::RESOURCE, &key).await;
        }
        self.needs(namespace, spec).err()
    }

    fn review_all(&self) {
        let is_gone = |key: &Key| self.objects.get(&key.namespace, &key.name).is_none();
        for (key, bypass) in self.bypassed.lock().extract_if(.., |key, _| is_gone(key)) {
            _ = METRICS.not_in_force.remove_label_values(&series::<K>(&key, &bypass));
        }
        for object in self.objects.all().iter().filter(|object| self.review(object).1) {
            self.queues.lock().iter().for_each(|queue| queue.wake(object.meta.key()));
        }
    }

    /// Returns the bypass, and whether it differs from the last answer. The bypass is found under the lock, so that
    /// answers are recorded in the order in which they were true.
    fn review(&self, object: &Custom<K>) -> (Option<Bypass>, bool) {
        let (mut bypassed, key) = (self.bypassed.lock(), object.meta.key());
        let bypass = object.spec.as_ref().ok().and_then(|spec| self.find(&key.namespace, spec));
        if bypassed.get(&key) == bypass.as_ref() {
            return (bypass, false);
        }
        if let Some(earlier) = bypassed.remove(&key) {
            _ = METRICS.not_in_force.remove_label_values(&series::<K>(&key, &earlier));
        }
        if let Some(bypass) = &bypass {
            METRICS.not_in_force.with_label_values(&series::<K>(&key, bypass)).set(1);
            bypassed.insert(key, bypass.clone());
        }
        (bypass, true)
    }

    fn find(&self, namespace: &str, spec: &K) -> Option<Bypass> {
        let mut needs = match self.needs(namespace, spec) {
            Err(bypass) => return Some(bypass),
            Ok(needs) => needs,
        };
        // Beside a hook that fails closed, one that fails open only updates counts, which the controller corrects.
        if needs.iter().any(|(hook, _)| !hook.base.ignore_failure) {
            needs.retain(|(hook, _)| !hook.base.ignore_failure);
        }
        needs.iter().find_map(|(hook, cover)| self.configurations.bypass(hook, cover))
    }

    /// Returns the pods that each hook must be sent, or the reason why no entry could send them.
    fn needs(&self, namespace: &str, spec: &K) -> Result<Vec<(&PodHook, Cover)>, Bypass> {
        let (hooks, covers) = match &self.route {
            Route::Hooks(hooks, covers) => (hooks, covers),
            Route::GateOff(gate) => return Err(Bypass::GateOff(*gate)),
        };
        let mut needs = Vec::new();
        for hook in hooks {
            needs.extend(covers(namespace, spec, hook).into_iter().map(|cover| (hook, cover)));
        }
        let is_exempt = !needs.is_empty() && needs.iter().all(|(_, cover)| self.is_wholly_exempt(cover));
        if is_exempt { Err(Bypass::ExemptNamespace) } else { Ok(needs) }
    }

    fn is_wholly_exempt(&self, cover: &Cover) -> bool {
        if let Some(name) = cover.namespace_name() {
            return is_exempt(name, &self.context);
        }
        let selector = cover.namespace_selector();
        if selector.is_empty() {
            return false;
        }
        let mut selected = self.namespaces.all();
        selected.retain(|namespace| namespace.matches(&selector));
        !selected.is_empty() && selected.iter().all(|it| is_exempt(&it.meta.name, &self.context))
    }
}

fn series<'a, K: Kind>(key: &'a Key, bypass: &Bypass) -> [&'a str; 4] {
    [K::KIND, &key.namespace, &key.name, bypass.reason()]
}
