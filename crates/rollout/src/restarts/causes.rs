//! Compares what a pod was started for with what its workload asks for now.

use std::collections::BTreeMap;

use refit_api::go;
use refit_api::restart::{self, REQUEST_ENTRY, RESTARTED_FOR};
use refit_cache::{Meta, Pod};

use super::FollowedSources;

/// A workload's request and the digests of the objects that it follows, by their keys in [`RESTARTED_FOR`].
#[derive(Debug, Default)]
pub struct RestartCauses {
    /// The value is `None` for a followed object whose data is not known.
    entries: BTreeMap<String, Option<String>>,
    /// The annotation of a pod that starts now, if there is anything to record.
    for_new_pod: Option<String>,
}

impl RestartCauses {
    /// The causes of a workload that asks for no restarts.
    pub(crate) const NONE: &Self = &RestartCauses { entries: BTreeMap::new(), for_new_pod: None };

    pub(crate) fn new(set: &Meta, followed: &FollowedSources) -> Self {
        let request = set.annotations.get(restart::REQUEST);
        let request = request.filter(|value| !value.is_empty() && restart::check_request(value).is_ok());
        let request = request.map(|value| (REQUEST_ENTRY.to_owned(), Some(value.to_owned())));
        let entries = followed.digests.iter().cloned().chain(request).collect();
        let mut causes = RestartCauses { entries, for_new_pod: None };
        let known = causes.over(BTreeMap::new());
        causes.for_new_pod = (!known.is_empty()).then(|| go::json(&known));
        causes
    }

    pub(crate) fn for_new_pod(&self) -> Option<&str> {
        self.for_new_pod.as_deref()
    }

    /// If the pod needs a restart, says why, in words that follow "because".
    pub(crate) fn of(&self, pod: &Pod) -> Option<String> {
        let recorded = self.recorded_unless_current(pod)?;
        self.entries.iter().find_map(|(key, wanted)| {
            let (wanted, had) = (wanted.as_ref()?, recorded.get(key));
            match key == REQUEST_ENTRY {
                true => (had != Some(wanted)).then(|| format!("{} has a new value", restart::REQUEST)),
                // Without a digest, nothing says that the pod has other data.
                false => (had? != wanted).then(|| format!("{key} has changed")),
            }
        })
    }

    /// Returns the annotation that the pod should have, if it has another.
    pub(crate) fn new_record(&self, pod: &Pod) -> Option<String> {
        let recorded = self.recorded_unless_current(pod)?;
        let is_missing =
            |(key, value): (&String, &Option<String>)| value.is_some() && recorded.get(key) != value.as_ref();
        self.entries.iter().any(is_missing).then(|| go::json(&self.over(recorded)))
    }

    fn recorded_unless_current(&self, pod: &Pod) -> Option<BTreeMap<String, String>> {
        let (current, text) =
            (self.for_new_pod()?, pod.meta.annotations.get(RESTARTED_FOR).unwrap_or_default());
        (text != current).then(|| serde_json::from_str(text).unwrap_or_default())
    }

    /// Takes the values that are not known from `recorded`.
    fn over(&self, mut recorded: BTreeMap<String, String>) -> BTreeMap<String, String> {
        let entries = self.entries.iter();
        entries
            .filter_map(|(key, value)| Some((key.clone(), value.clone().or(recorded.remove(key))?)))
            .collect()
    }
}
