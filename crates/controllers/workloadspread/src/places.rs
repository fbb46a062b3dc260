//! Books the places in subsets, in the spread's status.
//!
//! A place is taken from the moment a pod is admitted. It is free again only when the pod is known to be
//! going: a deletion that admission has seen may still be refused by a budget.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use refit_api::Time;
use refit_api::workloadspread::{Status, SubsetStatus, WorkloadSpread};
use refit_cache::{Key, Pod, Text, View};
use refit_owners::Freshness;
use refit_runtime::Context;
use refit_webhook::pods::Ledger;

use crate::allow_list::AllowLists;
use crate::membership::Spread;
use crate::workloads::size;

const READS_AT_ONCE: usize = 16;

pub(crate) enum Reservation {
    /// `key` is the pod's name, or stands in for one that is still to be generated.
    Join {
        key: String,
        version: String,
    },
    JoinByOrdinal(u32),
    /// `key` is what the pod joined under.
    Leave {
        pod: String,
        key: String,
        version: String,
        subset: String,
    },
}

/// A subset, in the spec that it was chosen from.
pub(crate) struct Place {
    pub(crate) spread: Arc<WorkloadSpread>,
    pub(crate) position: usize,
}

/// What claims are judged by, besides the status.
pub(crate) struct Books<'a> {
    pub(crate) spread: &'a WorkloadSpread,
    pub(crate) size: u32,
    /// Those of the `deletingPods`, and of the pods that ask to leave, that are really terminating, released or gone.
    pub(crate) gone: BTreeSet<String>,
    pub(crate) now: Time,
}

impl Books<'_> {
    /// The position of the subset that a joining pod gets.
    pub(crate) fn settle(&self, status: &mut Status, claim: &Reservation) -> Option<usize> {
        match claim {
            Reservation::JoinByOrdinal(ordinal) => self.by_ordinal(status, *ordinal),
            Reservation::Join { key, version } => self.join(status, key, version),
            // Another deletion came first, and the count may be without this pod already.
            Reservation::Leave { pod, .. } if self.gone.contains(pod) => None,
            Reservation::Leave { pod, key, version, subset } => {
                self.leave(status, pod, key, version, subset);
                None
            }
        }
    }

    fn join(&self, status: &mut Status, key: &str, version: &str) -> Option<usize> {
        let positions = 0..self.spread.subsets.len();
        let holding = |status: &Status, has: fn(&SubsetStatus, &str) -> bool| {
            positions.clone().find(|at| self.entry(status, version, *at).is_some_and(|it| has(it, key)))
        };
        if let Some(booked) = holding(status, |entry, key| entry.creating_pods.contains_key(key)) {
            let taken = self.taken(status, version, booked);
            if self.limit(booked).is_none_or(|limit| taken <= limit as usize) {
                return Some(booked);
            }
            // The subset has shrunk since an earlier attempt to create this pod.
            self.edit(status, version, booked, |entry| _ = entry.creating_pods.remove(key));
        }
        // A pod that comes back under its old name may have volumes that tie it to its old subset.
        let former = holding(status, |entry, key| entry.deleting_pods.contains_key(key));
        if let Some(former) = former.filter(|_| self.gone.contains(key)) {
            self.edit(status, version, former, |entry| {
                entry.deleting_pods.remove(key);
                entry.replicas = entry.replicas.saturating_sub(1);
            });
        }
        let position = former.into_iter().chain(positions).find(|at| self.has_room(status, version, *at))?;
        if self.limit(position).is_some() {
            self.edit(status, version, position, |entry| {
                entry.creating_pods.insert(key.into(), self.now);
            });
        }
        Some(position)
    }

    fn leave(&self, status: &mut Status, pod: &str, key: &str, version: &str, subset: &str) {
        let limited = self.spread.position(subset).filter(|at| self.limit(*at).is_some());
        let Some(position) = limited.filter(|at| self.entry(status, version, *at).is_some()) else { return };
        self.edit(status, version, position, |entry| {
            // The controller may never see a pod that is deleted this soon, and would hold its place.
            entry.replicas += u32::from(entry.creating_pods.remove(key).is_some());
            entry.deleting_pods.entry(pod.into()).or_insert(self.now);
        });
    }

    fn has_room(&self, status: &Status, version: &str, position: usize) -> bool {
        !self.entry(status, version, position).is_some_and(|entry| self.is_passed_over(entry))
            && self.limit(position).is_none_or(|limit| self.taken(status, version, position) < limit as usize)
    }

    fn taken(&self, status: &Status, version: &str, position: usize) -> usize {
        self.entry(status, version, position).map_or(0, |entry| {
            entry.taken(entry.deleting_pods.keys().filter(|pod| self.gone.contains(*pod)).count())
        })
    }

    fn by_ordinal(&self, status: &Status, ordinal: u32) -> Option<usize> {
        let mut end = 0;
        self.spread.subsets.iter().position(|subset| {
            if status.subset_statuses.iter().any(|it| it.name == subset.name && self.is_passed_over(it)) {
                return false;
            }
            end += subset.limit(self.size).map_or(1 << 32, u64::from);
            u64::from(ordinal) < end
        })
    }

    fn is_passed_over(&self, entry: &SubsetStatus) -> bool {
        self.spread.reschedule_after.is_some() && entry.is_unschedulable()
    }

    fn limit(&self, position: usize) -> Option<u32> {
        self.spread.subsets[position].limit(self.size)
    }

    fn entry<'a>(&self, status: &'a Status, version: &str, position: usize) -> Option<&'a SubsetStatus> {
        let name = &self.spread.subsets[position].name;
        status.versioned_subset_statuses.get(version)?.iter().find(|entry| entry.name == *name)
    }

    /// Also brings the version's list in line with the spec, which may have changed since it was written.
    fn edit(
        &self,
        status: &mut Status,
        version: &str,
        position: usize,
        change: impl FnOnce(&mut SubsetStatus),
    ) {
        let list = status.versioned_subset_statuses.entry(version.into()).or_default();
        let mut old = std::mem::take(list);
        list.extend(self.spread.subsets.iter().map(|subset| {
            let kept = old.iter().position(|entry| entry.name == subset.name).map(|at| old.swap_remove(at));
            kept.unwrap_or_else(|| SubsetStatus { name: subset.name.clone(), ..SubsetStatus::default() })
        }));
        change(&mut list[position]);
        list.iter_mut().enumerate().for_each(|(at, entry)| entry.update_missing(self.limit(at)));
    }
}

pub(crate) struct Places {
    pub(crate) context: Context,
    pub(crate) allow_lists: Arc<AllowLists>,
}

impl Ledger for Places {
    type Kind = WorkloadSpread;
    type Reservation = Reservation;
    type Answer = Option<Place>;

    async fn settle(
        &self,
        object: &Spread,
        status: &mut Status,
        claims: &[Reservation],
    ) -> Result<Vec<Option<Place>>> {
        let Ok(spread) = &object.spec else { return Ok(claims.iter().map(|_| None).collect()) };
        let namespace = &object.meta.namespace;
        // Read after the claims arrived, so that a scale-up counts for its very first pod.
        let allowed = self.allow_lists.in_admission(&spread.target).await?;
        let mut owners = self.context.owners.reader(namespace, Freshness::Live);
        let size = owners.decide(|owners| size(owners, &allowed, spread)).await??;
        let gone = self.really_gone(namespace, status, claims).await?;
        let books = Books { spread, size, gone, now: refit_runtime::now().whole_second() };
        let place = |position| Place { spread: spread.clone(), position };
        Ok(claims.iter().map(|claim| books.settle(status, claim).map(place)).collect())
    }
}

impl Places {
    async fn really_gone(
        &self,
        namespace: &Text,
        status: &Status,
        claims: &[Reservation],
    ) -> Result<BTreeSet<String>> {
        let is_joined = |version: &String| {
            claims
                .iter()
                .any(|claim| matches!(claim, Reservation::Join { version: wanted, .. } if wanted == version))
        };
        let lists = status.versioned_subset_statuses.iter().filter(|(version, _)| is_joined(version));
        let deleting = lists.flat_map(|(_, list)| list).flat_map(|entry| entry.deleting_pods.keys().cloned());
        let (mut gone, mut unsure): (BTreeSet<_>, _) =
            deleting.partition(|pod| self.is_gone_from_cache(namespace, pod));
        // A pod that asks to leave may be too young for the cache.
        unsure.extend(claims.iter().filter_map(|claim| match claim {
            Reservation::Leave { pod, .. } => Some(pod.clone()),
            _ => None,
        }));
        let check =
            |pod: String| async move { anyhow::Ok(self.is_gone(namespace, &pod).await?.then_some(pod)) };
        let answers: Vec<_> =
            stream::iter(unsure).map(check).buffer_unordered(READS_AT_ONCE).try_collect().await?;
        gone.extend(answers.into_iter().flatten());
        Ok(gone)
    }

    fn is_gone_from_cache(&self, namespace: &Text, pod: &str) -> bool {
        let cache = &self.context.cache;
        cache.is_synced() && cache.store::<Pod>().get(namespace, pod).is_none_or(|pod| !pod.is_active())
    }

    /// Whoever creates the replacement may have heard of the deletion before this cache has.
    async fn is_gone(&self, namespace: &Text, pod: &str) -> Result<bool> {
        let key = Key { namespace: namespace.clone(), name: pod.into() };
        let live = self.context.cache.refresh(&Pod::RESOURCE, &key).await?;
        let has_finished =
            self.context.cache.store::<Pod>().get(namespace, pod).is_some_and(|pod| !pod.is_active());
        Ok(has_finished || live.is_none_or(|pod| pod.terminating || pod.controller().is_none()))
    }
}
