//! What a manager has found in each namespace, and when it looks there again. It holds no content of any object.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use refit_api::Time;
use refit_api::resourcedistribution::{Obstacle, SourceObject};
use refit_cache::{Text, Uid};

const SHORTEST_PERIOD_SECONDS: i64 = 60;
/// With more copies than this rate allows in the shortest period, the period grows.
const READS_PER_SECOND: i64 = 20;
/// Reads are spread over the period in steps of this length, so that they need few reconciles.
const SLOT_SECONDS: i64 = 5;

/// What a namespace should hold: a copy of the source that has this fingerprint, or none.
pub(crate) type CopyGoal = Option<u64>;

pub(crate) fn goal_of(source: &SourceObject) -> CopyGoal {
    Some(fingerprint(&source.hash))
}

fn fingerprint(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CopyState {
    /// The namespace must be read before the status can be written.
    Unknown,
    /// The namespace was as its goal says, or is taken to be until its turn comes.
    Reached,
    Blocked {
        obstacle: Obstacle,
        cause: Text,
        since: Time,
    },
}

/// The state of one namespace at one time, judged by one goal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sighting {
    pub(crate) goal: CopyGoal,
    pub(crate) state: CopyState,
    pub(crate) at: Time,
}

/// The sightings of one distribution, by the namespace's UID. A namespace that has none holds no copy.
#[derive(Debug, Default)]
pub(crate) struct Survey(pub(crate) HashMap<Uid, Sighting>);

impl Survey {
    /// Notes that a namespace has been seen to be as its goal says.
    pub(crate) fn reached(&mut self, namespace: &Uid, goal: CopyGoal, at: Time) {
        match goal {
            Some(_) => self.0.insert(namespace.clone(), Sighting { goal, state: CopyState::Reached, at }),
            None => self.0.remove(namespace),
        };
    }

    /// Notes that a namespace holds something other than was thought.
    pub(crate) fn unknown(&mut self, namespace: &Uid, goal: CopyGoal, at: Time) {
        self.0.insert(namespace.clone(), Sighting { goal, state: CopyState::Unknown, at });
    }

    /// Notes what keeps a namespace from its goal.
    pub(crate) fn blocked(
        &mut self,
        namespace: &Uid,
        goal: CopyGoal,
        obstacle: Obstacle,
        cause: &str,
        at: Time,
    ) {
        let since = match self.0.get(namespace) {
            Some(Sighting { goal: same, state: CopyState::Blocked { since, .. }, .. }) if *same == goal => {
                *since
            }
            _ => at,
        };
        let state = CopyState::Blocked { obstacle, cause: cause.into(), since };
        self.0.insert(namespace.clone(), Sighting { goal, state, at });
    }
}

impl Sighting {
    /// Returns when the namespace is read again. `copies` counts the sightings of all distributions.
    pub(crate) fn next_look(&self, distribution: &str, namespace: &str, copies: usize) -> Time {
        let slots = (copies as i64 / READS_PER_SECOND).max(SHORTEST_PERIOD_SECONDS) / SLOT_SECONDS;
        let own = (fingerprint((distribution, namespace)) % slots as u64) as i64;
        let next = self.at.millis().div_euclid(SLOT_SECONDS * 1000) + 1;
        let turn = Time::from_seconds((next + (own - next).rem_euclid(slots)) * SLOT_SECONDS);
        match self.state {
            CopyState::Unknown => self.at,
            CopyState::Reached => turn,
            // Waiting as long again as the obstacle has lasted doubles the delay each time.
            CopyState::Blocked { since, .. } => {
                turn.min(self.at.plus_millis((self.at.millis() - since.millis()).max(1000)))
            }
        }
    }
}
