//! Decides how far a rollout may go. Planners read the pause and the partition from here, and not from the spec.

use refit_api::Amount;

use crate::stages::Course;
use crate::{History, RolloutSettings, Workload};

/// How far the update revision may spread in this reconcile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    /// No pod is updated while this is set, not even by a rollback.
    pub is_paused: bool,
    /// The template has been set back to the current revision, or its revision has failed, so pods behind the
    /// partition are updated too.
    pub is_rolling_back: bool,
    /// How many pods stay at an old revision. Only a DaemonSet's can be a percentage, because the number of its
    /// nodes is not known before its planner has run.
    pub partition: Amount,
    /// How many pods a staged rollout lets the update revision reach. This is `None` unless it holds pods back.
    pub window: Option<u32>,
    /// How many places in the window urgent pods have yet to take. A new pod must not take one, because the window
    /// would widen to make up for it, again and again.
    pub urgent: u32,
    /// A staged rollout starts no update for now. Unlike in a pause, lost pods within the window are replaced with
    /// the update revision.
    pub is_held: bool,
}

impl Pace {
    pub(crate) fn decide(
        settings: &RolloutSettings,
        workload: &Workload<'_>,
        history: &History,
        course: &Course,
    ) -> Self {
        let window = match course {
            Course::Within(window) => Some(window.pods),
            Course::Held(pods) => Some(*pods),
            Course::Free | Course::Back => None,
        };
        let is_set_back = window.is_none() && history.is_rolling_back(workload.history_source());
        Pace {
            is_paused: settings.is_paused,
            is_rolling_back: is_set_back || *course == Course::Back,
            window,
            urgent: if let Course::Within(window) = course { window.urgent } else { 0 },
            is_held: matches!(course, Course::Held(_)),
            partition: settings.partition,
        }
    }

    /// The partition as a count out of `total` pods, whether or not this is a rollback. It may exceed `total`.
    pub fn partition_of(&self, total: u32) -> u32 {
        self.partition.round_down(total)
    }

    /// How many of `total` pods the partition or a stage's window keeps from the update revision, whichever is
    /// stricter, and whether or not this is a rollback.
    pub fn staged_partition_of(&self, total: u32) -> u32 {
        self.partition_of(total).max(self.window.map_or(0, |window| total.saturating_sub(window)))
    }

    /// How many of `total` pods stay old beyond [`Self::staged_partition_of`], until the urgent pods are updated.
    pub fn awaiting_urgent(&self, total: u32) -> u32 {
        let by_window = self.window.map_or(0, |window| total.saturating_sub(window) + self.urgent);
        by_window.saturating_sub(self.staged_partition_of(total))
    }

    /// How many of `total` pods are kept from the update revision. A rollback keeps none.
    pub fn kept_old(&self, total: u32) -> u32 {
        if self.is_rolling_back { 0 } else { self.staged_partition_of(total) }
    }
}
