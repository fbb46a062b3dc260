//! Chooses the ordinals that a staged rollout lets the target reach, where updates go by ordinal.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use refit_rollout::stages::TrialRank;

use super::Planner;

/// The window of a stage, as positions among the wanted ordinals.
pub(super) struct StageRanks {
    /// The pods that have left the good revision keep their places, so that scaling does not move the window on.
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
        let present = self.members.values().filter_map(|it| Some((self.frame.trial_rank(it.pod), it.rank?)));
        let reached = self.frame.reached_suffixes().filter_map(|ordinal| ordinal.parse().ok());
        let lost = reached.filter(|ordinal| !self.members.contains_key(ordinal));
        let lost = lost.filter_map(|ordinal| Some((TrialRank::Trial, self.wanted.rank(ordinal)?)));
        let mut moved: Vec<_> = present.chain(lost).filter(|(turn, _)| *turn != TrialRank::Good).collect();
        moved.sort_by_key(|&(turn, rank)| (turn, Reverse(rank)));
        let kept: BTreeSet<u32> = moved.iter().take(window as usize).map(|(_, rank)| *rank).collect();
        let mut lowest = self.wanted.len().saturating_sub(window - kept.len() as u32);
        for &rank in kept.iter().rev() {
            lowest = lowest.saturating_sub(u32::from(rank >= lowest));
        }
        StageRanks { kept, lowest }
    }
}
