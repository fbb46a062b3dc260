//! The `Progressing` condition, which turns false when a rollout has not moved for `progressDeadlineSeconds`.
//!
//! The condition is also where the deadline's state is stored: its reason is the [`ProgressState`], and its
//! `lastUpdateTime` is when the rollout last moved.

use refit_api::Condition;
use refit_cache::{Custom, View};
use refit_runtime::Plan;

use crate::{ConditionReport, Pace, RolloutStage, WorkloadSpec};

pub(crate) const PROGRESSING: &str = "Progressing";

/// What a `Progressing` condition says about a rollout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProgressState {
    /// This is the only state in which the deadline runs.
    Underway,
    Paused,
    AtPartition,
    Finished,
    DeadlineExceeded,
}

impl ProgressState {
    const ALL: [Self; 5] =
        [Self::Underway, Self::Paused, Self::AtPartition, Self::Finished, Self::DeadlineExceeded];

    /// Reads a condition of a workload of this `kind`. Another type of condition or an unknown reason gives `None`.
    pub fn of(condition: &Condition, kind: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|state| condition.kind == PROGRESSING && condition.reason == state.reason(kind))
    }

    fn reason(self, kind: &str) -> String {
        match self {
            Self::Underway => format!("{kind}Updated"),
            Self::Paused => format!("{kind}Paused"),
            Self::AtPartition => "ProgressPartitionAvailable".into(),
            Self::Finished => format!("{kind}Available"),
            Self::DeadlineExceeded => "ProgressDeadlineExceeded".into(),
        }
    }
}

/// The counts in a status that show whether a rollout has moved.
#[derive(Clone, Copy, Debug)]
pub struct DeadlineCounts {
    pub old: u32,
    pub updated: u32,
    pub updated_available: u32,
    /// How many pods the partition lets the rollout update.
    pub expected_updated: u32,
}

/// A workload's deadline, with what has changed between the stored status and the new one.
pub(crate) struct Deadline<'a> {
    kind: &'static str,
    seconds: u32,
    revision: &'a str,
    /// The update revision has changed, or more pods are to be updated.
    has_new_target: bool,
    /// More pods are updated or available, or fewer are old.
    has_progressed: bool,
}

impl<'a> Deadline<'a> {
    pub(crate) fn new<K: WorkloadSpec>(
        seconds: u32,
        stored: &K::Status,
        status: &'a K::Status,
    ) -> Option<Self> {
        let (before, now) = (K::deadline_counts(stored)?, K::deadline_counts(status)?);
        let (recorded, revision) = (K::recorded(stored), K::recorded(status).update_revision);
        let was_complete = recorded.current_revision == recorded.update_revision;
        Some(Deadline {
            kind: Custom::<K>::RESOURCE.kind,
            seconds,
            revision,
            has_new_target: revision != recorded.update_revision
                || (!was_complete && now.expected_updated > before.expected_updated),
            has_progressed: now.updated > before.updated
                || now.updated_available > before.updated_available
                || now.old < before.old,
        })
    }

    /// Sets the `Progressing` condition, and asks for a reconcile at the time when the deadline would pass.
    pub(crate) fn report(
        &self,
        stage: RolloutStage,
        pace: Pace,
        report: &mut ConditionReport<'_>,
        plan: &mut Plan,
    ) {
        let (stored, now) = (report.previous(PROGRESSING), report.now());
        let before = stored.and_then(|condition| ProgressState::of(condition, self.kind));
        // The stored state says nothing about a rollout that has got a new target since.
        let carried = before.filter(|_| !self.has_new_target);
        let stalled = carried.filter(|_| !self.has_progressed);
        let stored_time = stored.and_then(|condition| condition.last_update_time);
        let stalled_since = stored_time.filter(|_| stalled == Some(ProgressState::Underway));
        // The time is stored in whole seconds. The extra second keeps that from shortening the deadline.
        let due = stalled_since.unwrap_or(now).plus_seconds(i64::from(self.seconds) + 1);

        let state = match (stage, carried) {
            (RolloutStage::Complete, _) => ProgressState::Finished,
            _ if pace.is_paused => ProgressState::Paused,
            (RolloutStage::AtPartition, _) => ProgressState::AtPartition,
            // A pod that is lost after a rollout does not start another rollout.
            (_, Some(reached @ (ProgressState::Finished | ProgressState::AtPartition))) => reached,
            _ if stalled == Some(ProgressState::DeadlineExceeded) || due <= now => {
                ProgressState::DeadlineExceeded
            }
            _ => ProgressState::Underway,
        };
        let since = if state == ProgressState::Underway {
            plan.look_again_at(due);
            stalled_since
        } else {
            stored_time.filter(|_| before == Some(state))
        };
        let (is_true, reason) = (state != ProgressState::DeadlineExceeded, state.reason(self.kind));
        report.set_with_update_time(
            PROGRESSING,
            is_true,
            &reason,
            &self.message(state),
            since.unwrap_or(now),
        );
        if state == ProgressState::DeadlineExceeded {
            let cause = plan.waits.first().map(|wait| format!(": {wait}")).unwrap_or_default();
            report.stall(&reason, &format!("{}{cause}", self.message(state)));
        }
    }

    fn message(&self, state: ProgressState) -> String {
        match state {
            ProgressState::Underway => "the rollout is under way".into(),
            ProgressState::Paused => "the rollout is paused".into(),
            ProgressState::AtPartition => "the rollout has reached its partition".into(),
            ProgressState::Finished => "the rollout has finished".into(),
            ProgressState::DeadlineExceeded => {
                format!("revision {} has made no progress for {} seconds", self.revision, self.seconds)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use refit_api::Time;

    use super::*;

    #[test]
    fn only_a_progressing_condition_with_a_reason_of_the_kind_has_a_state() {
        let read = |condition_type, reason: &str| {
            ProgressState::of(
                &Condition::new(condition_type, true, reason, "", &[], Time::default()),
                "CloneSet",
            )
        };
        for state in ProgressState::ALL {
            assert_eq!(read(PROGRESSING, &state.reason("CloneSet")), Some(state));
            assert_eq!(read("Ready", &state.reason("CloneSet")), None);
        }
        assert_eq!(read(PROGRESSING, "DaemonSetPaused"), None);
    }
}
