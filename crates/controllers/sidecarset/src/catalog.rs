//! The sets in force, indexed so that finding those of a pod does not depend on how many there are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use refit_api::Selector;
use refit_api::sidecarset::{NAMESPACE_NAME, SidecarSet};
use refit_cache::{Labels, Name};

use crate::Set;
use crate::namespace::{Namespace, required_labels};

/// A set that can be acted on.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) object: Arc<Set>,
    pub(crate) spec: Arc<SidecarSet>,
}

impl Entry {
    pub(crate) fn of(object: Arc<Set>) -> Option<Self> {
        let spec = object.spec.as_ref().ok().filter(|_| !object.meta.terminating)?.clone();
        Some(Entry { object, spec })
    }

    pub(crate) fn name(&self) -> &str {
        &self.object.meta.name
    }

    pub(crate) fn selects(&self, namespace: &Namespace, pod: &Labels) -> bool {
        pod.matches(&self.spec.selector) && namespace.matches(&self.spec.namespace_selector)
    }
}

/// The hash of one label that a selector requires; `None` for a selector that requires none.
type Anchor = Option<u64>;

#[derive(Default)]
pub(crate) struct Catalog {
    by_name: BTreeMap<Name, Entry>,
    by_namespace_then_pod: HashMap<Anchor, HashMap<Anchor, BTreeSet<Name>>>,
}

impl Catalog {
    pub(crate) fn get(&self, name: &str) -> Option<&Entry> {
        self.by_name.get(name)
    }

    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.by_name.values()
    }

    /// Sorted by name.
    pub(crate) fn selecting(&self, namespace: &Namespace, pod: &Labels) -> Vec<Entry> {
        let buckets = self
            .buckets_for(namespace)
            .flat_map(|by_pod| anchors_among(pod.iter()).filter_map(|anchor| by_pod.get(&anchor)));
        self.entries(buckets).filter(|entry| entry.selects(namespace, pod)).cloned().collect()
    }

    /// The sets that could select some pod of this namespace.
    pub(crate) fn reaching(&self, namespace: &Namespace) -> Vec<Entry> {
        let entries = self.entries(self.buckets_for(namespace).flat_map(HashMap::values));
        entries.filter(|entry| namespace.matches(&entry.spec.namespace_selector)).cloned().collect()
    }

    pub(crate) fn replace(&mut self, name: &str, entry: Option<Entry>) {
        if let Some(old) = self.by_name.remove(name) {
            for (namespace, pod) in anchor_pairs(&old.spec) {
                let by_pod = self.by_namespace_then_pod.entry(namespace).or_default();
                if by_pod.get_mut(&pod).is_some_and(|names| names.remove(name) && names.is_empty()) {
                    by_pod.remove(&pod);
                }
                if by_pod.is_empty() {
                    self.by_namespace_then_pod.remove(&namespace);
                }
            }
        }
        let Some(entry) = entry else { return };
        for (namespace, pod) in anchor_pairs(&entry.spec) {
            self.by_namespace_then_pod
                .entry(namespace)
                .or_default()
                .entry(pod)
                .or_default()
                .insert(name.into());
        }
        self.by_name.insert(name.into(), entry);
    }

    fn buckets_for(&self, namespace: &Namespace) -> impl Iterator<Item = &HashMap<Anchor, BTreeSet<Name>>> {
        anchors_among(namespace.labels()).filter_map(|anchor| self.by_namespace_then_pod.get(&anchor))
    }

    fn entries<'a>(
        &'a self,
        buckets: impl Iterator<Item = &'a BTreeSet<Name>>,
    ) -> impl Iterator<Item = &'a Entry> {
        buckets.flatten().collect::<BTreeSet<_>>().into_iter().filter_map(|name| self.by_name.get(name))
    }
}

fn anchor(label: (&str, &str)) -> Anchor {
    let mut hasher = DefaultHasher::new();
    label.hash(&mut hasher);
    Some(hasher.finish())
}

fn anchors_among<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> impl Iterator<Item = Anchor> {
    labels.map(anchor).chain([None])
}

/// Whatever the selector matches has one of these.
fn anchors_of(selector: &Selector) -> Vec<Anchor> {
    match required_labels(selector).min_by_key(|(key, values)| (*key != NAMESPACE_NAME, values.len())) {
        Some((key, values)) => values.iter().map(|value| anchor((key, value))).collect(),
        None => vec![None],
    }
}

fn anchor_pairs(set: &SidecarSet) -> Vec<(Anchor, Anchor)> {
    // Two long lists of values would multiply.
    const MOST_PAIRS: usize = 1024;
    let (namespaces, mut pods) = (anchors_of(&set.namespace_selector), anchors_of(&set.selector));
    if namespaces.len().saturating_mul(pods.len()) > MOST_PAIRS {
        pods = vec![None];
    }
    namespaces.iter().flat_map(|namespace| pods.iter().map(|pod| (*namespace, *pod))).collect()
}
