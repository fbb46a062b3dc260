//! Decides how far a rollout may go. Planners read the pause and the partition from here, and not from the spec.

use refit_api::Amount;

use crate::{History, RolloutSettings, Workload};

/// How far the update revision may spread in this reconcile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    /// No pod is updated while this is set, not even by a rollback.
    pub is_paused: bool,
    /// The template has been set back to the current revision, so pods behind the partition are updated too.
    pub is_rolling_back: bool,
    /// How many pods stay at an old revision. Only a DaemonSet's can be a percentage, because the number of its
    /// nodes is not known before its planner has run.
    pub partition: Amount,
}

impl Pace {
    pub(crate) fn decide(settings: &RolloutSettings, workload: &Workload<'_>, history: &History) -> Self {
        Pace {
            is_paused: settings.is_paused,
            is_rolling_back: history.is_rolling_back(workload.history_source()),
            partition: settings.partition,
        }
    }

    /// The partition as a count out of `total` pods, whether or not this is a rollback. It may exceed `total`.
    pub fn partition_of(&self, total: u32) -> u32 {
        self.partition.round_down(total)
    }

    /// How many of `total` pods are kept from the update revision. A rollback keeps none.
    pub fn kept_old(&self, total: u32) -> u32 {
        if self.is_rolling_back { 0 } else { self.partition_of(total) }
    }
}
