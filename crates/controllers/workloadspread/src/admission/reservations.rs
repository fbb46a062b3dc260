//! Chooses a subset for each new pod, and reserves the pod's place there in the spread's status.
//!
//! A place is taken from the moment a pod is admitted. The place is free again only when the pod is known to be
//! terminating, because a budget may still refuse a deletion that this webhook has seen.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use refit_api::Time;
use refit_api::workloadspread::{SpreadSubsetStatus, Status, WorkloadSpread};
use refit_cache::{Key, Pod, Text, View};
use refit_owners::Freshness;
use refit_runtime::Context;
use refit_webhook::pods::{Ledger, needs_renewal};

use crate::allow_list::AllowListCache;
use crate::membership::Spread;
use crate::workloads::size;

const READS_AT_ONCE: usize = 16;

pub(crate) enum SubsetRequest {
    /// A new pod asks for a subset. `key` is the pod's name, or a placeholder if the name is still to be generated.
    Join {
        key: String,
        revision: String,
    },
    JoinByOrdinal(u32),
    /// A pod is about to be deleted. `key` is the key that the pod joined under.
    Leave {
        pod: String,
        key: String,
        revision: String,
        subset: String,
    },
}

/// The subset that a pod gets, as a position in the spec that it was chosen from.
pub(crate) struct ChosenSubset {
    pub(crate) spread: Arc<WorkloadSpread>,
    pub(crate) position: usize,
}

/// Answers requests from the spread's status and from these facts.
pub(crate) struct SubsetChooser<'a> {
    pub(crate) spread: &'a WorkloadSpread,
    pub(crate) size: u32,
    /// The pods in `deletingPods` or in a `Leave` request that really are terminating, orphaned or gone.
    pub(crate) gone: BTreeSet<String>,
    pub(crate) now: Time,
}

impl SubsetChooser<'_> {
    /// Records the request in the status, and returns the position of the subset that a joining pod gets.
    pub(crate) fn settle(&self, status: &mut Status, subset_request: &SubsetRequest) -> Option<usize> {
        match subset_request {
            SubsetRequest::JoinByOrdinal(ordinal) => self.by_ordinal(status, *ordinal),
            SubsetRequest::Join { key, revision } => self.join(status, key, revision),
            // Another deletion came first, and the count may be without this pod already.
            SubsetRequest::Leave { pod, .. } if self.gone.contains(pod) => None,
            SubsetRequest::Leave { pod, key, revision, subset } => {
                self.leave(status, pod, key, revision, subset);
                None
            }
        }
    }

    fn join(&self, status: &mut Status, key: &str, revision: &str) -> Option<usize> {
        let positions = 0..self.spread.subsets.len();
        let holding = |status: &Status, has: fn(&SpreadSubsetStatus, &str) -> bool| {
            positions.clone().find(|at| self.entry(status, revision, *at).is_some_and(|it| has(it, key)))
        };
        if let Some(reserved_in) = holding(status, |entry, key| entry.creating_pods.contains_key(key)) {
            let taken = self.taken(status, revision, reserved_in);
            if self.limit(reserved_in).is_none_or(|limit| taken <= limit as usize) {
                let entry = self.entry(status, revision, reserved_in)?;
                if needs_renewal(entry.creating_pods[key], self.now) {
                    self.reserve(status, revision, reserved_in, key);
                }
                return Some(reserved_in);
            }
            // The subset has shrunk since an earlier attempt to create this pod.
            self.edit(status, revision, reserved_in, |entry| _ = entry.creating_pods.remove(key));
        }
        // A pod that comes back under its old name may have volumes that tie it to its old subset.
        let former = holding(status, |entry, key| entry.deleting_pods.contains_key(key));
        if let Some(former) = former.filter(|_| self.gone.contains(key)) {
            self.edit(status, revision, former, |entry| {
                entry.deleting_pods.remove(key);
                entry.replicas = entry.replicas.saturating_sub(1);
            });
        }
        let position =
            former.into_iter().chain(positions).find(|at| self.has_capacity(status, revision, *at))?;
        if self.limit(position).is_some() {
            self.reserve(status, revision, position, key);
        }
        Some(position)
    }

    fn reserve(&self, status: &mut Status, revision: &str, position: usize, key: &str) {
        self.edit(status, revision, position, |entry| _ = entry.creating_pods.insert(key.into(), self.now));
    }

    fn leave(&self, status: &mut Status, pod: &str, key: &str, revision: &str, subset: &str) {
        let limited = self.spread.position(subset).filter(|at| self.limit(*at).is_some());
        let Some(position) = limited.filter(|at| self.entry(status, revision, *at).is_some()) else { return };
        self.edit(status, revision, position, |entry| {
            // The controller may never see a pod that is deleted this soon, and would hold its place.
            entry.replicas += u32::from(entry.creating_pods.remove(key).is_some());
            entry.deleting_pods.entry(pod.into()).or_insert(self.now);
        });
    }

    fn has_capacity(&self, status: &Status, revision: &str, position: usize) -> bool {
        !self.entry(status, revision, position).is_some_and(|entry| self.is_skipped(entry))
            && self
                .limit(position)
                .is_none_or(|limit| self.taken(status, revision, position) < limit as usize)
    }

    fn taken(&self, status: &Status, revision: &str, position: usize) -> usize {
        self.entry(status, revision, position).map_or(0, |entry| {
            entry.taken(entry.deleting_pods.keys().filter(|pod| self.gone.contains(*pod)).count())
        })
    }

    fn by_ordinal(&self, status: &Status, ordinal: u32) -> Option<usize> {
        let mut end = 0;
        self.spread.subsets.iter().position(|subset| {
            if status.subset_statuses.iter().any(|it| it.name == subset.name && self.is_skipped(it)) {
                return false;
            }
            end += subset.limit(self.size).map_or(1 << 32, u64::from);
            u64::from(ordinal) < end
        })
    }

    fn is_skipped(&self, entry: &SpreadSubsetStatus) -> bool {
        self.spread.reschedule_after.is_some() && entry.is_unschedulable()
    }

    fn limit(&self, position: usize) -> Option<u32> {
        self.spread.subsets[position].limit(self.size)
    }

    fn entry<'a>(
        &self,
        status: &'a Status,
        revision: &str,
        position: usize,
    ) -> Option<&'a SpreadSubsetStatus> {
        let name = &self.spread.subsets[position].name;
        status.versioned_subset_statuses.get(revision)?.iter().find(|entry| entry.name == *name)
    }

    /// Changes one subset's entry. It also brings the revision's list in line with the spec, which may have changed
    /// since the list was written.
    fn edit(
        &self,
        status: &mut Status,
        revision: &str,
        position: usize,
        change: impl FnOnce(&mut SpreadSubsetStatus),
    ) {
        let list = status.versioned_subset_statuses.entry(revision.into()).or_default();
        let mut old = std::mem::take(list);
        list.extend(self.spread.subsets.iter().map(|subset| {
            let kept = old.iter().position(|entry| entry.name == subset.name).map(|at| old.swap_remove(at));
            kept.unwrap_or_else(|| SpreadSubsetStatus {
                name: subset.name.clone(),
                ..SpreadSubsetStatus::default()
            })
        }));
        change(&mut list[position]);
        list.iter_mut().enumerate().for_each(|(at, entry)| entry.update_missing(self.limit(at)));
    }
}

pub(crate) struct SubsetLedger {
    pub(crate) context: Context,
    pub(crate) allow_lists: Arc<AllowListCache>,
}

impl Ledger for SubsetLedger {
    type Kind = WorkloadSpread;
    type Reservation = SubsetRequest;
    type Answer = Option<ChosenSubset>;

    async fn settle(
        &self,
        object: &Spread,
        status: &mut Status,
        requests: &[SubsetRequest],
    ) -> Result<Vec<Option<ChosenSubset>>> {
        let Ok(spread) = &object.spec else { return Ok(requests.iter().map(|_| None).collect()) };
        let namespace = &object.meta.namespace;
        // The size is read after the requests have arrived, so that a scale-up counts even for its first pod.
        let allowed = self.allow_lists.in_admission(&spread.target).await?;
        let mut owners = self.context.owners.reader(namespace, Freshness::Live);
        let size = owners.decide(|owners| size(owners, &allowed, spread)).await??;
        let gone = self.really_gone(namespace, status, requests).await?;
        let chooser = SubsetChooser { spread, size, gone, now: refit_runtime::now().whole_second() };
        let chosen = |position| ChosenSubset { spread: spread.clone(), position };
        Ok(requests.iter().map(|subset_request| chooser.settle(status, subset_request).map(chosen)).collect())
    }
}

impl SubsetLedger {
    async fn really_gone(
        &self,
        namespace: &Text,
        status: &Status,
        requests: &[SubsetRequest],
    ) -> Result<BTreeSet<String>> {
        let is_joined = |revision: &String| {
            requests
                .iter()
                .any(|subset_request| matches!(subset_request, SubsetRequest::Join { revision: wanted, .. } if wanted == revision))
        };
        let lists = status.versioned_subset_statuses.iter().filter(|(revision, _)| is_joined(revision));
        let deleting = lists.flat_map(|(_, list)| list).flat_map(|entry| entry.deleting_pods.keys().cloned());
        let (mut gone, mut unsure): (BTreeSet<_>, _) =
            deleting.partition(|pod| self.is_cached_as_inactive(namespace, pod));
        unsure.extend(requests.iter().filter_map(|subset_request| match subset_request {
            SubsetRequest::Leave { pod, .. } => Some(pod.clone()),
            _ => None,
        }));
        let check =
            |pod: String| async move { anyhow::Ok(self.is_gone(namespace, &pod).await?.then_some(pod)) };
        let answers: Vec<_> =
            stream::iter(unsure).map(check).buffer_unordered(READS_AT_ONCE).try_collect().await?;
        gone.extend(answers.into_iter().flatten());
        Ok(gone)
    }

    /// A pod that the cache lacks may only be too young for it.
    fn is_cached_as_inactive(&self, namespace: &Text, pod: &str) -> bool {
        self.context.cache.store::<Pod>().get(namespace, pod).is_some_and(|pod| !pod.is_active())
    }

    /// Reads the pod live, because whoever creates its replacement may have seen the deletion before this cache
    /// has.
    async fn is_gone(&self, namespace: &Text, pod: &str) -> Result<bool> {
        let key = Key { namespace: namespace.clone(), name: pod.into() };
        let live = self.context.cache.refresh(&Pod::RESOURCE, &key).await?;
        let has_finished = self.is_cached_as_inactive(namespace, pod);
        Ok(has_finished || live.is_none_or(|pod| pod.terminating || pod.controller().is_none()))
    }
}
