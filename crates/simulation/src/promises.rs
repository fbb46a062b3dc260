//! The checks that follow every write.
//!
//! No controller can act on what it has not been told yet. So a write passes if it is right for any spec that the
//! set has had since the changes in [`LeaderKnowledge`](crate::world::LeaderKnowledge), and pods that others have
//! taken down since then still count as up. The writes of this leader and of earlier leaders always count as known.
//!
//! For example, a set of 3 with `maxUnavailable: 1` has all pods ready at change 40, which the leader knows. One pod
//! fails at change 41, while the watch lags. The leader may then take a second pod down, but not a third.

mod availability;
mod broadcast;
mod budget;
mod claims;
pub(crate) mod convergence;
mod ephemeral;
mod gates;
mod ownership;
mod probes;
mod pulls;
mod records;
mod restarts;
mod restarts_in_place;
pub(crate) mod schedules;
mod sidecars;
mod staged_kinds;
mod stages;
mod subsets;
mod surge;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::kinds::{self, ObjectKind};
use crate::pod;
use crate::store::{Actor, StoredChange, StoredObject};
use crate::world::SimulatedWorld;

/// A promise of `docs/safety.md`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// No pod is taken down beyond `maxUnavailable`.
    MaxUnavailable,
    /// Active pods never exceed `replicas` plus surge, or a job's parallelism, and a job has one pod on a node.
    MaxPods,
    /// No pod is taken down beyond a PodUnavailableBudget.
    Budget,
    /// No subset of a WorkloadSpread gets more pods than its limit.
    SubsetLimit,
    /// No PVC is deleted that a pod uses or the policy keeps.
    KeptClaims,
    /// No PersistentPodState loses the record of a wanted pod.
    KeptRecords,
    /// No object is changed that belongs to someone else.
    Ownership,
    /// No scheduled time gets two children, and under `Forbid` no run starts beside another.
    Schedule,
    /// No container is restarted twice for one cause, or while its pod is ready.
    SingleRestart,
    /// No pod gets a revision outside its stored window or after its failure, and no set is staged without a policy.
    Window,
    /// No stage passes short of its bake, its checks or its approval, unless that is requested.
    StageGates,
    /// A sound revision never fails, and a broken one never passes a stage unasked.
    Verdicts,
    /// No verdict is lost, and no request acts twice.
    StoredProgress,
    /// The declared state is reached, and the writes then stop.
    Convergence,
}

/// A broken promise.
#[derive(Clone, Debug)]
pub struct Violation {
    /// The promise that was broken.
    pub promise: Promise,
    /// What happened, for people.
    pub message: String,
}

impl Violation {
    pub(crate) fn new(promise: Promise, message: impl Into<String>) -> Self {
        Violation { promise, message: message.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.promise, self.message)
    }
}

type PromiseCheck = fn(&SimulatedWorld, &StoredChange) -> Result<(), String>;

const CHECKS: &[(Promise, PromiseCheck)] = &[
    (Promise::MaxUnavailable, subsets::check_deletion),
    (Promise::MaxPods, subsets::check_size),
    (Promise::MaxUnavailable, sidecars::check),
    (Promise::Ownership, ownership::check),
    (Promise::Ownership, pulls::check),
    (Promise::Ownership, restarts::check),
    (Promise::Ownership, ephemeral::check),
    (Promise::MaxUnavailable, availability::check),
    (Promise::MaxUnavailable, gates::check),
    (Promise::MaxPods, surge::check),
    (Promise::MaxPods, broadcast::check_creation),
    (Promise::Convergence, broadcast::check_ending),
    (Promise::Budget, budget::check),
    (Promise::SubsetLimit, surge::check_subset),
    (Promise::Schedule, schedules::check),
    (Promise::SingleRestart, restarts_in_place::check),
    (Promise::Window, stages::check_unselected),
    (Promise::Window, stages::check_window),
    (Promise::Verdicts, stages::check_verdict),
    (Promise::StageGates, stages::check_gates),
    (Promise::Window, staged_kinds::check_subset_turn),
    (Promise::Window, staged_kinds::check_sidecar_window),
    (Promise::Verdicts, staged_kinds::check_verdict),
    (Promise::StoredProgress, stages::check_record),
    (Promise::KeptClaims, claims::check),
    (Promise::KeptRecords, records::check),
    (Promise::Convergence, pulls::check_all_nodes_reached),
];

/// Checks a change that has just been stored.
pub(crate) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), Violation> {
    CHECKS.iter().try_for_each(|(promise, check)| {
        check(world, change).map_err(|message| {
            let (sequence, known) = (change.sequence, world.leader_knowledge.sequence);
            Violation::new(*promise, format!("#{sequence} (all up to #{known} was known): {message}"))
        })
    })
}

/// Succeeds if any verdict is a success, and otherwise returns the first failure.
fn any(verdicts: impl Iterator<Item = Result<(), String>>) -> Result<(), String> {
    let mut first = None;
    for verdict in verdicts {
        let Err(message) = verdict else { return Ok(()) };
        first.get_or_insert(message);
    }
    Err(first.unwrap_or_else(|| "its set is known to be gone".into()))
}

fn expect<T: PartialEq + fmt::Debug>(what: &str, found: T, wanted: T) -> Result<(), String> {
    if found == wanted { Ok(()) } else { Err(format!("{what}: {found:?} instead of {wanted:?}")) }
}

/// If the change made `is_up` false for a pod, returns the pod as it was before.
fn taken_down(change: &StoredChange, is_up: impl Fn(&StoredObject) -> bool) -> Option<&Arc<StoredObject>> {
    let before = change.before.as_ref().filter(|_| change.kind == kinds::POD)?;
    (is_up(before) && !change.after.as_ref().is_some_and(|after| is_up(after))).then_some(before)
}

fn is_member(pod: &StoredObject, set: &StoredObject) -> bool {
    pod.is_selected() && pod.controller() == Some(set.uid())
}

impl SimulatedWorld {
    /// Returns the states that the leader may believe objects of this kind to be in.
    fn believable(&self, kind: ObjectKind) -> impl Iterator<Item = &Arc<StoredObject>> + Clone {
        let changes = self.unseen_changes().filter(move |change| change.kind == kind);
        self.store.all(kind).chain(changes.filter_map(|change| change.before.as_ref()))
    }

    /// Returns the states that the leader may believe the set that controls `object` to be in.
    fn believable_sets<'a>(
        &'a self,
        object: &'a StoredObject,
    ) -> impl Iterator<Item = &'a Arc<StoredObject>> + Clone {
        self.believable_owners(kinds::SET, object)
    }

    fn believable_owners<'a>(
        &'a self,
        kind: ObjectKind,
        object: &'a StoredObject,
    ) -> impl Iterator<Item = &'a Arc<StoredObject>> + Clone {
        self.believable(kind).filter(|owner| object.controller() == Some(owner.uid()))
    }

    /// Whether this holds in every state that a leader may believe the pod to be in.
    fn holds_in_every_believable_state(&self, pod: &StoredObject, holds: fn(&StoredObject) -> bool) -> bool {
        self.believable(kinds::POD).filter(|state| state.uid() == pod.uid()).all(|state| holds(state))
    }

    /// Returns the changes that the leader may not know: the latest ones, and earlier ones that a watch skipped and
    /// that no later event for the same object has replaced.
    fn unseen_changes(&self) -> impl Iterator<Item = &StoredChange> + Clone {
        let known = self.leader_knowledge.sequence;
        let is_superseded = move |skipped: &StoredChange| {
            let later = self.store.changes_since(skipped.sequence).iter();
            let mut told = later.filter(|it| it.sequence <= known && !self.skipped.contains(&it.sequence));
            told.any(|it| it.object().uid() == skipped.object().uid())
        };
        let skipped = self.skipped.range(..=known).map(|sequence| &self.store.changes_since(sequence - 1)[0]);
        skipped.filter(move |change| !is_superseded(change)).chain(self.store.changes_since(known))
    }

    /// Whether a plan or a budget's reservation that is in use may date from before a jump of the clock.
    fn has_clock_just_jumped(&self) -> bool {
        self.clock_jumped_at >= Some(self.leader_knowledge.at)
    }

    /// Whether the clock has jumped since the pod was last ready. That can end the wait for a restart that the pod's
    /// status cannot confirm.
    fn has_clock_jumped_in_update(&self, pod: &StoredObject) -> bool {
        self.clock_jumped_at.is_some_and(|jumped_at| {
            let since = self.store.changes_since(0).iter().rev().take_while(|change| change.at > jumped_at);
            let own =
                since.filter(|change| change.sequence <= pod.sequence && change.object().uid() == pod.uid());
            own.map(|change| &change.before)
                .all(|before| before.as_ref().is_some_and(|it| !pod::is_ready(it)))
        })
    }

    /// Whether the pod is ready, or a jump of the clock may have made Refit take it for ready.
    fn passes_for_ready(&self, pod: &StoredObject) -> bool {
        pod::is_ready(pod) || pod::seems_ready(pod) && self.has_clock_jumped_in_update(pod)
    }

    /// Whether someone else created the object so recently that the leader may not know of it.
    fn may_be_unknown(&self, object: &StoredObject) -> bool {
        let mut by_others = self.unseen_changes().filter(|change| change.actor == Actor::Outside);
        by_others.any(|change| change.before.is_none() && change.object().uid() == object.uid())
    }

    /// Returns the pods that are up, and those that an actor outside `accountable` took down in an unseen change.
    fn believably_up(
        &self,
        accountable: &[Actor],
        is_up: impl Fn(&StoredObject) -> bool,
    ) -> Vec<&Arc<StoredObject>> {
        let by_others = self.unseen_changes().filter(|change| !accountable.contains(&change.actor));
        let taken = by_others.filter_map(|change| taken_down(change, &is_up));
        let up = taken.chain(self.store.all(kinds::POD).filter(|pod| is_up(pod)));
        up.map(|pod| (pod.uid(), pod)).collect::<BTreeMap<_, _>>().into_values().collect()
    }
}
