//! The sets in force, indexed so that finding those of a pod does not depend on how many there are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use refit_api::Selector;
use refit_api::sidecarset::{NAMESPACE_NAME, SidecarSet};
use refit_cache::{Labels, Name};

use crate::namespace::{Namespace, required_labels};
use crate::snapshot::SidecarSetObject;

/// A set that can be acted on.
#[derive(Clone)]
pub(crate) struct ActiveSet {
    pub(crate) object: Arc<SidecarSetObject>,
    pub(crate) spec: Arc<SidecarSet>,
}

impl ActiveSet {
    pub(crate) fn of(object: Arc<SidecarSetObject>) -> Option<Self> {
        let spec = object.spec.as_ref().ok().filter(|_| !object.meta.terminating)?.clone();
        Some(ActiveSet { object, spec })
    }

    pub(crate) fn name(&self) -> &str {
        &self.object.meta.name
    }

    pub(crate) fn selects(&self, namespace: &Namespace, pod: &Labels) -> bool {
        pod.matches(&self.spec.selector) && namespace.matches(&self.spec.namespace_selector)
    }
}

/// The hash of one label that a selector requires, or `None` for a selector that requires no label.
type LabelHash = Option<u64>;

#[derive(Default)]
pub(crate) struct SetIndex {
    by_name: BTreeMap<Name, ActiveSet>,
    by_namespace_then_pod: HashMap<LabelHash, HashMap<LabelHash, BTreeSet<Name>>>,
}

impl SetIndex {
    pub(crate) fn get(&self, name: &str) -> Option<&ActiveSet> {
        self.by_name.get(name)
    }

    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = &ActiveSet> {
        self.by_name.values()
    }

    /// Returns the sets that select a pod with these labels in this namespace, sorted by name.
    pub(crate) fn selecting(&self, namespace: &Namespace, pod: &Labels) -> Vec<ActiveSet> {
        let buckets = self.buckets_for(namespace).flat_map(|by_pod| {
            label_hashes_among(pod.iter()).filter_map(|label_hash| by_pod.get(&label_hash))
        });
        self.entries(buckets).filter(|entry| entry.selects(namespace, pod)).cloned().collect()
    }

    /// The sets that could select some pod of this namespace.
    pub(crate) fn reaching(&self, namespace: &Namespace) -> Vec<ActiveSet> {
        let entries = self.entries(self.buckets_for(namespace).flat_map(HashMap::values));
        entries.filter(|entry| namespace.matches(&entry.spec.namespace_selector)).cloned().collect()
    }

    pub(crate) fn replace(&mut self, name: &str, entry: Option<ActiveSet>) {
        if let Some(old) = self.by_name.remove(name) {
            for (namespace, pod) in label_hash_pairs(&old.spec) {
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
        for (namespace, pod) in label_hash_pairs(&entry.spec) {
            self.by_namespace_then_pod
                .entry(namespace)
                .or_default()
                .entry(pod)
                .or_default()
                .insert(name.into());
        }
        self.by_name.insert(name.into(), entry);
    }

    fn buckets_for(
        &self,
        namespace: &Namespace,
    ) -> impl Iterator<Item = &HashMap<LabelHash, BTreeSet<Name>>> {
        label_hashes_among(namespace.labels())
            .filter_map(|label_hash| self.by_namespace_then_pod.get(&label_hash))
    }

    fn entries<'a>(
        &'a self,
        buckets: impl Iterator<Item = &'a BTreeSet<Name>>,
    ) -> impl Iterator<Item = &'a ActiveSet> {
        buckets.flatten().collect::<BTreeSet<_>>().into_iter().filter_map(|name| self.by_name.get(name))
    }
}

fn label_hash(label: (&str, &str)) -> LabelHash {
    let mut hasher = DefaultHasher::new();
    label.hash(&mut hasher);
    Some(hasher.finish())
}

fn label_hashes_among<'a>(
    labels: impl Iterator<Item = (&'a str, &'a str)>,
) -> impl Iterator<Item = LabelHash> {
    labels.map(label_hash).chain([None])
}

/// Returns labels of which every object that the selector matches has at least one.
fn label_hashes_of(selector: &Selector) -> Vec<LabelHash> {
    match required_labels(selector).min_by_key(|(key, values)| (*key != NAMESPACE_NAME, values.len())) {
        Some((key, values)) => values.iter().map(|value| label_hash((key, value))).collect(),
        None => vec![None],
    }
}

fn label_hash_pairs(set: &SidecarSet) -> Vec<(LabelHash, LabelHash)> {
    // Two long lists of values would give too many pairs, so such a set is indexed by namespace only.
    const MOST_PAIRS: usize = 1024;
    let (namespaces, mut pods) = (label_hashes_of(&set.namespace_selector), label_hashes_of(&set.selector));
    if namespaces.len().saturating_mul(pods.len()) > MOST_PAIRS {
        pods = vec![None];
    }
    namespaces.iter().flat_map(|namespace| pods.iter().map(|pod| (*namespace, *pod))).collect()
}
