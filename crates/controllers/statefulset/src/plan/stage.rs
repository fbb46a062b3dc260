//! Chooses the ordinals that a staged rollout lets the target reach, where updates go by ordinal.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use refit_rollout::stages::{Course, TrialRank};

use super::Planner;

/// Why an ordinal gets a place in the window ahead of higher ordinals, the strongest claim first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum WindowClaim {
    /// Scaling must not move the window on to further pods.
    Trial,
    /// Under `OrderedReady` or a limit on scaling, the other pods wait until this one is repaired.
    Blocking {
        is_urgent: bool,
    },
    /// The pod is gone, and comes back with the target because its volumes have met that. It cannot come back
    /// before a blocking pod is repaired.
    Reached,
    /// The pod is gone or leaving. It may have been chosen already, so it keeps its place.
    Replaced,
    Superseded(TrialRank),
    /// The pod uses up the budget, and the target may repair it.
    Down,
}

impl WindowClaim {
    fn holds_beyond_the_stage(&self) -> bool {
        matches!(self, Self::Trial | Self::Blocking { is_urgent: true } | Self::Superseded(TrialRank::Urgent))
    }
}

/// The window of a stage, as positions among the wanted ordinals.
pub(super) struct StageRanks {
    /// The ranks that have a claim to their place.
    kept: BTreeSet<u32>,
    /// The other places go to the highest ranks, from this one up.
    lowest: u32,
}

impl StageRanks {
    pub(super) fn contains(&self, rank: u32) -> bool {
        rank >= self.lowest || self.kept.contains(&rank)
    }
}

impl Planner<'_> {
    /// Without a window, all ranks are included. With `unorderedUpdate`, the window acts as a partition instead.
    pub(super) fn stage_ranks(&self) -> StageRanks {
        let Some(window) = self.frame.pace.window.filter(|_| self.spec.update.unordered.is_none()) else {
            return StageRanks { kept: BTreeSet::new(), lowest: 0 };
        };
        let reached = self.frame.reached_suffixes().filter_map(|ordinal| ordinal.parse().ok());
        let missing = self.wanted.iter().rev().filter(|ordinal| !self.members.contains_key(ordinal));
        let waits_for_lower = !self.spec.parallel || self.spec.scale_budget().is_some();
        let blocking = if waits_for_lower { self.first_unavailable() } else { None };
        let ordinals: BTreeSet<u32> = self
            .members
            .keys()
            .copied()
            .chain(reached)
            .chain(blocking)
            .chain(missing.take(window as usize))
            .collect();
        let claim =
            |ordinal| Some((self.claim_to_window(ordinal, blocking)?, Reverse(self.wanted.rank(ordinal)?)));
        let mut claims: Vec<_> = ordinals.into_iter().filter_map(claim).collect();
        claims.sort_unstable();
        // If a new pod took an urgent pod's place, the window would widen again and again.
        let own = match self.frame.course() {
            Course::Within(window) => window.pods - window.for_urgent,
            _ => window,
        };
        let (first, further) = claims.split_at(claims.len().min(own as usize));
        let further = further.iter().filter(|(claim, _)| claim.holds_beyond_the_stage());
        let kept: BTreeSet<u32> =
            first.iter().chain(further).take(window as usize).map(|(_, Reverse(rank))| *rank).collect();
        let mut lowest = self.wanted.len().saturating_sub(own.saturating_sub(kept.len() as u32));
        for &rank in kept.iter().rev() {
            lowest = lowest.saturating_sub(u32::from(rank >= lowest));
        }
        StageRanks { kept, lowest }
    }

    /// An ordinal with a ready pod of the good revision has no claim, and gets a place only by its rank.
    fn claim_to_window(&self, ordinal: u32, blocking: Option<u32>) -> Option<WindowClaim> {
        let pod = self.members.get(&ordinal).map(|member| member.pod);
        let rank = pod.map(|pod| self.frame.trial_rank(pod));
        if rank == Some(TrialRank::Trial) {
            return Some(WindowClaim::Trial);
        } else if pod.is_none() && self.frame.has_reached(&ordinal.to_string()) {
            return Some(WindowClaim::Reached);
        } else if self.wanted.rank(ordinal)? < self.partition() {
            return None;
        }
        let Some(pod) = pod.filter(|pod| pod.is_active()) else {
            return Some(if blocking == Some(ordinal) {
                WindowClaim::Blocking { is_urgent: false }
            } else {
                WindowClaim::Replaced
            });
        };
        match rank? {
            rank if blocking == Some(ordinal) && !pod.is_ready() => {
                Some(WindowClaim::Blocking { is_urgent: rank == TrialRank::Urgent })
            }
            TrialRank::Good => (!pod.is_ready()).then_some(WindowClaim::Down),
            rank => Some(WindowClaim::Superseded(rank)),
        }
    }
}
