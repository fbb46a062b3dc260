//! Counts the members of each subset, and removes the reservations that have been fulfilled or have expired.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use refit_api::workloadspread::{SCHEDULABLE, SpreadSubsetStatus, Status, UNSCHEDULABLE_SECONDS};
use refit_api::{Condition, Time};
use refit_runtime::{Event, Plan};

use super::{Member, Snapshot};
use crate::membership::membership;

const CREATION_SECONDS: i64 = 30;
const DELETION_SECONDS: i64 = 15;

struct Counter<'a> {
    snapshot: &'a Snapshot<'a>,
    members: &'a [Member<'a>],
    orphans: &'a [Member<'a>],
    /// The names and placeholders under which the pods that exist may have been reserved.
    created: HashSet<String>,
    active: HashSet<&'a str>,
}

pub(super) fn count(
    snapshot: &Snapshot<'_>,
    members: &[Member<'_>],
    orphans: &[Member<'_>],
    plan: &mut Plan,
) -> Status {
    let (object, old) = (snapshot.object, &snapshot.object.status);
    let counter = Counter::new(snapshot, members, orphans);
    let mut revisions: BTreeSet<&str> = members.iter().chain(orphans).map(|member| member.revision).collect();
    let with_pods = revisions.clone();
    revisions.extend(old.versioned_subset_statuses.keys().map(String::as_str));
    let mut versioned_subset_statuses = BTreeMap::new();
    for revision in revisions {
        let before = old.versioned_subset_statuses.get(revision).map_or(&[][..], Vec::as_slice);
        let list = counter.list(before, Some(revision), plan);
        // An unschedulable subset must keep its condition until its deleted pods have been replaced.
        let is_in_use =
            |entry: &SpreadSubsetStatus| !entry.creating_pods.is_empty() || entry.is_unschedulable();
        if with_pods.contains(revision) || list.iter().any(is_in_use) {
            versioned_subset_statuses.insert(revision.to_owned(), list);
        }
    }
    Status {
        observed_generation: object.meta.generation,
        subset_statuses: counter.list(&old.subset_statuses, None, plan),
        versioned_subset_statuses,
        conditions: Vec::new(),
    }
}

impl<'a> Counter<'a> {
    fn new(snapshot: &'a Snapshot<'a>, members: &'a [Member<'a>], orphans: &'a [Member<'a>]) -> Self {
        let object = snapshot.object;
        let pods = snapshot.pods.iter().chain(&snapshot.target_state.orphans);
        let entries = || object.status.versioned_subset_statuses.values().flatten();
        let (mut created, mut active) = (HashSet::new(), HashSet::new());
        if entries().any(|entry| !entry.creating_pods.is_empty()) {
            created.extend(pods.clone().map(|pod| pod.meta.name.to_string()));
            created.extend(pods.filter_map(|pod| Some(membership(&pod.meta, &object.meta.name)?.uid)));
        }
        if entries().any(|entry| !entry.deleting_pods.is_empty()) {
            active.extend(members.iter().chain(orphans).map(|member| member.pod.meta.name.as_str()));
        }
        Counter { snapshot, members, orphans, created, active }
    }

    /// Returns the subsets' statuses for one revision, or for all revisions together.
    fn list(
        &self,
        before: &[SpreadSubsetStatus],
        revision: Option<&str>,
        plan: &mut Plan,
    ) -> Vec<SpreadSubsetStatus> {
        let Snapshot { spread, target_state, reconcile, .. } = self.snapshot;
        let nothing = SpreadSubsetStatus::default();
        let mut list = Vec::new();
        for (position, subset) in spread.subsets.iter().enumerate() {
            let before = before.iter().find(|entry| entry.name == subset.name).unwrap_or(&nothing);
            let is_own = |member: &&Member<'_>| {
                member.subset == Some(position) && revision.is_none_or(|revision| revision == member.revision)
            };
            let own = self.members.iter().filter(is_own);
            let mut entry = SpreadSubsetStatus { name: subset.name.clone(), ..SpreadSubsetStatus::default() };
            entry.replicas =
                own.clone().chain(self.orphans.iter().filter(is_own)).count().try_into().unwrap_or(u32::MAX);
            if revision.is_some() {
                self.carry_reservations(before, &mut entry, plan);
            }
            entry.update_missing(subset.limit(target_state.size));
            if spread.reschedule_after.is_some() {
                let has_stuck =
                    own.filter_map(|member| member.stuck_from(spread)).any(|due| due <= reconcile.now);
                let is_last = position + 1 == spread.subsets.len();
                entry.conditions.push(schedulable(before, has_stuck, is_last, reconcile.now, plan));
                if revision.is_none() && before.is_unschedulable() && !entry.is_unschedulable() {
                    let text = format!("Subset {} is offered to new pods again", subset.name);
                    plan.events.push(Event::normal("RecoverSchedulable", text));
                }
            }
            list.push(entry);
        }
        list
    }

    fn carry_reservations(
        &self,
        before: &SpreadSubsetStatus,
        entry: &mut SpreadSubsetStatus,
        plan: &mut Plan,
    ) {
        let now = self.snapshot.reconcile.now;
        let mut is_awaited = |pod: &str, due: Time, reason, text| {
            let is_overdue = plan.has_passed(due, now);
            if is_overdue {
                plan.events.push(Event { subject: Some(pod.into()), ..Event::warning(reason, text) });
            }
            !is_overdue
        };
        entry.creating_pods = before.creating_pods.clone();
        entry.creating_pods.retain(|key, since| {
            let text = "A place is free again, since no pod was created for";
            !self.created.contains(key)
                && is_awaited(key, since.plus_seconds(CREATION_SECONDS), "CreatePodFailed", text)
        });
        entry.deleting_pods = before.deleting_pods.clone();
        entry.deleting_pods.retain(|pod, since| {
            let text = "A deletion was requested but did not happen:";
            self.active.contains(pod.as_str())
                && is_awaited(pod, since.plus_seconds(DELETION_SECONDS), "DeletePodFailed", text)
        });
    }
}

fn schedulable(
    before: &SpreadSubsetStatus,
    has_stuck: bool,
    is_last: bool,
    now: Time,
    plan: &mut Plan,
) -> Condition {
    let closed_at =
        before.schedulable().filter(|_| before.is_unschedulable()).and_then(|it| it.last_transition_time);
    let reopens =
        closed_at.map(|time| time.plus_seconds(UNSCHEDULABLE_SECONDS)).filter(|time| *time > now && !is_last);
    reopens.inspect(|time| plan.look_again_at(*time));
    let is_open = !has_stuck && reopens.is_none();
    let reason = if is_open { "Sufficient" } else { "PodUnschedulable" };
    Condition::new(SCHEDULABLE, is_open, reason, "", &before.conditions, now)
}

/// Returns whether the target has the pods that it wants, and no other is about to come or go. The target reports
/// its size at that moment, so the subsets' counts must not trail.
pub(super) fn has_settled(snapshot: &Snapshot<'_>, status: &Status) -> bool {
    let active = snapshot.pods.iter().filter(|pod| pod.is_active()).count();
    let mut entries = status.versioned_subset_statuses.values().flatten();
    snapshot.target_state.wanted_pods.is_none_or(|wanted| wanted as usize == active)
        && entries.all(|entry| entry.creating_pods.is_empty() && entry.deleting_pods.is_empty())
}

/// Returns whether admission would decide differently by the new status. Other changes can wait, which keeps the
/// controller from contending with admission during a burst.
pub(super) fn admission_would_notice(old: &Status, new: &Status) -> bool {
    fn outline(status: &Status) -> Vec<(&String, &String, usize, bool)> {
        let entries = status.versioned_subset_statuses.iter();
        let entries = entries.flat_map(|(revision, list)| list.iter().map(move |entry| (revision, entry)));
        entries
            .map(|(revision, entry)| {
                let taken =
                    if entry.missing_replicas < 0 { 0 } else { entry.taken(entry.deleting_pods.len()) };
                (revision, &entry.name, taken, entry.is_unschedulable())
            })
            .collect()
    }
    old.observed_generation != new.observed_generation || outline(old) != outline(new)
}
