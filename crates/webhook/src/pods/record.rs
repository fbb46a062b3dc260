//! What a configuration says is covered, and how the leader narrows it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use refit_cache::Resource;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::coverage::HookCoverage;
use super::{Cover, PodHook};
use crate::{AdmissionPhase, Entry};

pub(crate) const ANNOTATION: &str = "refit.dev/covered-pods";

/// A cover is marked as retiring after it has been unwanted for this long. A new object reaches the cache well within
/// this time.
const UNWANTED_FOR: Duration = Duration::from_secs(5);
/// A retiring cover is dropped after this long, which lets an object that was admitted just before the mark be stored
/// and reach the cache.
const RETIRING_FOR: Duration = Duration::from_secs(10);

/// The coverage of each hook of one configuration, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CoverageRecord(pub(super) BTreeMap<String, HookCoverage>);

impl CoverageRecord {
    /// A damaged record counts as empty; the leader then fills it again.
    pub(crate) fn of(configuration: &Value) -> Self {
        let text = configuration["metadata"]["annotations"][ANNOTATION].as_str();
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Returns the annotation's value for a merge patch.
    pub(crate) fn to_patch(&self) -> Value {
        serde_json::to_string(self).ok().filter(|_| !self.0.is_empty()).into()
    }

    /// Returns whether the entry that is derived from this record sends these pods to `hook`.
    pub(crate) fn includes(&self, hook: &PodHook, cover: &Cover) -> bool {
        self.0.get(hook.name()).is_some_and(|coverage| coverage.includes(&hook.discernible(cover.clone())))
    }

    /// Returns `None` while the hook covers nothing.
    pub(crate) fn entry(&self, hook: &PodHook) -> Option<Entry> {
        let covers = self.0.get(&hook.base.name)?.in_force();
        (!covers.is_empty()).then(|| hook.entry(&covers))
    }
}

/// The covers that the cached objects need, and whether the cache is filled.
type WantedCovers = Box<dyn Fn() -> (BTreeSet<Cover>, bool) + Send + Sync>;

pub(crate) struct NarrowHook {
    /// The kind whose objects cover the pods.
    pub(super) kind: Resource,
    pub(crate) hook: PodHook,
    pub(super) wanted: WantedCovers,
}

impl PodHook {
    /// Returns the name of the hook's entry.
    pub fn name(&self) -> &str {
        &self.base.name
    }

    pub(crate) fn phase(&self) -> AdmissionPhase {
        self.base.phase
    }
}

/// Remembers when each unwanted cover takes its next step. The flag says whether it is retiring.
#[derive(Default)]
pub(crate) struct Narrower {
    due: HashMap<String, BTreeMap<(Cover, bool), Instant>>,
}

impl Narrower {
    /// Returns what `stored` should become. Only a leader with filled caches takes anything away.
    pub(crate) fn next(
        &mut self,
        stored: &CoverageRecord,
        hooks: &[&NarrowHook],
        is_leader: bool,
        now: Instant,
    ) -> CoverageRecord {
        let mut record = if is_leader { CoverageRecord::default() } else { stored.clone() };
        for NarrowHook { hook, wanted, .. } in hooks {
            let name = &hook.base.name;
            let mut coverage = stored.0.get(name).cloned().unwrap_or_default();
            let (wanted, is_complete) = wanted();
            let kept = wanted.into_iter().map(|cover| coverage.keep(&hook.discernible(cover))).collect();
            let due = self.due.entry(name.clone()).or_default();
            *due = if is_leader && is_complete {
                retire(&mut coverage, &kept, due, now)
            } else {
                BTreeMap::new()
            };
            if coverage != HookCoverage::default() {
                record.0.insert(name.clone(), coverage);
            }
        }
        record
    }

    pub(crate) fn next_step(&self) -> Option<Instant> {
        self.due.values().flat_map(BTreeMap::values).min().copied()
    }
}

/// Takes the steps that are due. A wait begins only with what was read, since a write may fail.
fn retire(
    coverage: &mut HookCoverage,
    kept: &BTreeSet<Cover>,
    due: &BTreeMap<(Cover, bool), Instant>,
    now: Instant,
) -> BTreeMap<(Cover, bool), Instant> {
    let unwanted = coverage.covers.difference(kept).map(|cover| ((cover.clone(), false), UNWANTED_FOR));
    let retiring = coverage.retiring.iter().map(|cover| ((cover.clone(), true), RETIRING_FOR));
    let with_time = |(step, delay)| {
        let at = due.get(&step).copied().unwrap_or(now + delay);
        (step, at)
    };
    let steps: BTreeMap<_, _> = unwanted.chain(retiring).map(with_time).collect();
    for ((cover, is_retiring), _) in steps.iter().filter(|(_, at)| **at <= now) {
        if *is_retiring {
            coverage.retiring.remove(cover);
        } else {
            coverage.retiring.extend(coverage.covers.take(cover));
        }
    }
    steps
}
