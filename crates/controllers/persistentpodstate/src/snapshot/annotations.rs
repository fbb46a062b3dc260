//! Reads the annotations that are to be recorded, which the cache of pods does not keep.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use refit_cache::{Pod, Uid, View, WireMeta};
use refit_runtime::Reads;

use super::is_recordable;

/// One plan reads at most this many pods, which bounds the memory that it takes.
const READS_PER_PLAN: usize = 64;

/// The wanted annotations of a target's pods, each as of some resourceVersion.
#[derive(Default)]
pub(crate) struct PodAnnotations {
    keys: Vec<String>,
    by_pod: HashMap<Uid, (u64, BTreeMap<String, String>)>,
}

impl PodAnnotations {
    pub(crate) fn of(&self, pod: &Pod) -> Option<&BTreeMap<String, String>> {
        self.by_pod.get(&pod.meta.uid).map(|(_, annotations)| annotations)
    }

    /// Reads the pods that have changed since they were last read. Returns whether some are left for a later plan.
    pub(crate) fn refresh(&mut self, keys: &[String], pods: &[Arc<Pod>], reads: &Reads) -> bool {
        let mut known = std::mem::take(&mut self.by_pod);
        if self.keys != keys {
            (self.keys, known) = (keys.to_vec(), HashMap::new());
        }
        let mut outdated = 0;
        for pod in pods.iter().filter(|pod| !keys.is_empty() && is_recordable(pod)) {
            self.by_pod.extend(known.remove_entry(&pod.meta.uid));
            if self.by_pod.get(&pod.meta.uid).is_some_and(|(at, _)| *at == pod.meta.resource_version) {
                continue;
            }
            outdated += 1;
            if outdated <= READS_PER_PLAN
                && let Ok(Some(json)) = reads.json(Pod::RESOURCE, &pod.meta.key())
            {
                self.note(&json);
            }
        }
        outdated > READS_PER_PLAN
    }

    /// Takes in the JSON of a pod.
    fn note(&mut self, pod: &str) {
        let Ok(meta) = WireMeta::of(pod) else { return };
        let values = self.keys.iter().filter_map(|key| Some((key.clone(), meta.annotation(key)?.to_owned())));
        self.by_pod.insert(meta.view().uid, (meta.resource_version(), values.collect()));
    }

    #[cfg(test)]
    pub(crate) fn read_from(keys: &[String], pods: &[serde_json::Value]) -> Self {
        let mut annotations = Self { keys: keys.to_vec(), ..Self::default() };
        pods.iter().for_each(|pod| annotations.note(&pod.to_string()));
        annotations
    }
}
