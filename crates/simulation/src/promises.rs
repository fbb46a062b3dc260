//! The checks that follow every write.
//!
//! No controller can act on what it has not been told yet. So a write passes if it is right for any spec that the
//! set has had since the [`Horizon`](crate::world::Horizon), and pods that others have taken down since then
//! still count as up. What a manager itself has done, or any before it, always counts.

mod availability;
mod budget;
mod claims;
pub(crate) mod convergence;
mod ownership;
mod pulls;
mod restarts;
mod sidecars;
mod subsets;
mod surge;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::store::{Actor, Change, Kind, Object};
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    MaxUnavailable,
    /// Replicas plus surge.
    MaxPods,
    Budget,
    SubsetLimit,
    KeptClaims,
    Ownership,
    Convergence,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub promise: Promise,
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

type Check = fn(&World, &Change) -> Result<(), String>;

const CHECKS: [(Promise, Check); 12] = [
    (Promise::MaxUnavailable, subsets::check_deletion),
    (Promise::MaxPods, subsets::check_size),
    (Promise::MaxUnavailable, sidecars::check),
    (Promise::Ownership, ownership::check),
    (Promise::Ownership, pulls::check),
    (Promise::Ownership, restarts::check),
    (Promise::MaxUnavailable, availability::check),
    (Promise::MaxPods, surge::check),
    (Promise::Budget, budget::check),
    (Promise::SubsetLimit, surge::check_subset),
    (Promise::KeptClaims, claims::check),
    (Promise::Convergence, pulls::check_reach),
];

/// `change` has just been stored.
pub(crate) fn check(world: &World, change: &Change) -> Result<(), Violation> {
    CHECKS.iter().try_for_each(|(promise, check)| {
        check(world, change).map_err(|message| {
            let (version, horizon) = (change.version, world.horizon.version);
            Violation::new(*promise, format!("#{version} (all up to #{horizon} was known): {message}"))
        })
    })
}

/// Passes if one of the verdicts does.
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

/// The pod as it was before a change that made `is_up` false.
fn taken_down(change: &Change, is_up: impl Fn(&Object) -> bool) -> Option<&Arc<Object>> {
    let before = change.before.as_ref().filter(|_| change.kind == Kind::Pod)?;
    (is_up(before) && !change.after.as_ref().is_some_and(|after| is_up(after))).then_some(before)
}

fn is_member(pod: &Object, set: &Object) -> bool {
    pod.is_selected() && pod.controller() == Some(set.uid())
}

impl World {
    /// The states that a leader may believe objects of this kind to be in.
    fn believable(&self, kind: Kind) -> impl Iterator<Item = &Arc<Object>> + Clone {
        let changes = self.unseen_changes().filter(move |change| change.kind == kind);
        self.store.all(kind).chain(changes.filter_map(|change| change.before.as_ref()))
    }

    /// The same for the set that controls `object`.
    fn believable_sets<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> + Clone {
        self.believable_owners(Kind::Set, object)
    }

    fn believable_owners<'a>(
        &'a self,
        kind: Kind,
        object: &'a Object,
    ) -> impl Iterator<Item = &'a Arc<Object>> + Clone {
        self.believable(kind).filter(|owner| object.controller() == Some(owner.uid()))
    }

    /// Whether this holds in every state that a leader may believe the pod to be in.
    fn is_undoubtedly(&self, pod: &Object, holds: fn(&Object) -> bool) -> bool {
        self.believable(Kind::Pod).filter(|state| state.uid() == pod.uid()).all(|state| holds(state))
    }

    /// Those since the horizon, and earlier ones that a watch skipped and has not made up for.
    fn unseen_changes(&self) -> impl Iterator<Item = &Change> + Clone {
        let horizon = self.horizon.version;
        let is_made_up_for = move |skipped: &Change| {
            let later = self.store.changes_since(skipped.version).iter();
            let mut told = later.filter(|it| it.version <= horizon && !self.skipped.contains(&it.version));
            told.any(|it| it.object().uid() == skipped.object().uid())
        };
        let skipped = self.skipped.range(..=horizon).map(|version| &self.store.changes_since(version - 1)[0]);
        skipped.filter(move |change| !is_made_up_for(change)).chain(self.store.changes_since(horizon))
    }

    /// Whether a plan or booking that is under way may go by the time from before a jump.
    fn has_clock_just_jumped(&self) -> bool {
        self.clock_jumped_at >= Some(self.horizon.at)
    }

    fn is_unheard_of(&self, object: &Object) -> bool {
        let mut by_others = self.unseen_changes().filter(|change| change.actor == Actor::Outside);
        by_others.any(|change| change.before.is_none() && change.object().uid() == object.uid())
    }

    /// The pods that are up, and those that are down only through the unseen doing of others than `accountable`.
    fn believably_up(&self, accountable: &[Actor], is_up: impl Fn(&Object) -> bool) -> Vec<&Arc<Object>> {
        let harm = self.unseen_changes().filter(|change| !accountable.contains(&change.actor));
        let harmed = harm.filter_map(|change| taken_down(change, &is_up));
        let up = harmed.chain(self.store.all(Kind::Pod).filter(|pod| is_up(pod)));
        up.map(|pod| (pod.uid(), pod)).collect::<BTreeMap<_, _>>().into_values().collect()
    }
}
