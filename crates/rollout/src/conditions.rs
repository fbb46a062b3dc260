//! The conditions that every workload reports: `Ready`, `Waiting`, `Progressing`, and those for failed writes.

use refit_api::{Condition, Time, Wait, WaitReason};
use refit_runtime::{Event, Intent, Plan, ReconcileContext};

const READY: &str = "Ready";
const WAITING: &str = "Waiting";
const PROGRESSING: &str = "Progressing";
const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";
const PARTITION_AVAILABLE: &str = "ProgressPartitionAvailable";
/// A message gives this many reasons, so that it stays readable.
const REASONS_SHOWN: usize = 4;

/// Where a rollout stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RolloutStage {
    /// Every wanted pod is available and updated, and no other is left.
    Complete,
    /// As complete as the partition allows.
    AtPartition,
    Underway,
}

/// Builds a workload's conditions from its previous ones, so that times move only when something changes.
pub struct ConditionReport<'a> {
    previous: &'a [Condition],
    now: Time,
    conditions: Vec<Condition>,
    waiting: Vec<Wait>,
}

/// The parts of a status that a [`ConditionReport`] gives.
pub struct Reported {
    pub conditions: Vec<Condition>,
    pub waiting: Vec<Wait>,
    /// The conditions have changed in a way that should be written at once.
    pub is_urgent: bool,
}

impl<'a> ConditionReport<'a> {
    /// `Ready` and `Waiting`, from the stage and the plan's waits. Failed actions are added to those first.
    pub fn new(
        previous: &'a [Condition],
        stage: RolloutStage,
        reconcile: &ReconcileContext<'_>,
        plan: &mut Plan,
    ) -> Self {
        for failure in reconcile.failures.iter().filter(|failure| failure.intent != Intent::Prepare) {
            plan.wait_for_retry(failure);
        }
        let mut report = ConditionReport {
            previous,
            now: reconcile.now.whole_second(),
            conditions: Vec::new(),
            waiting: plan.waits.clone(),
        };
        let reasons: Vec<_> = plan.waits.iter().take(REASONS_SHOWN).map(ToString::to_string).collect();
        let message = reasons.join("; ");
        let reason = plan.waits.first().map(|wait| wait.reason.as_str());
        match stage {
            RolloutStage::Complete => {
                report.set(READY, true, "RolloutComplete", "all pods are updated and available")
            }
            RolloutStage::AtPartition => {
                report.set(
                    READY,
                    true,
                    "PartitionReached",
                    "all pods are available, and updated up to the partition",
                );
            }
            RolloutStage::Underway => report.set(READY, false, reason.unwrap_or("InProgress"), &message),
        }
        report.set(WAITING, reason.is_some(), reason.unwrap_or("NotWaiting"), &message);
        report
    }

    /// A condition of type `kind` for as long as an action with one of `intents` fails.
    pub fn failures(&mut self, kind: &str, intents: &[Intent], reconcile: &ReconcileContext<'_>) {
        let mut faults = reconcile.failures.iter().filter(|failure| failure.budget().is_none());
        if let Some(failure) = faults.find(|failure| intents.contains(&failure.intent)) {
            self.set(kind, true, "", &format!("{}: {}", failure.subject, failure.error.message));
        }
    }

    /// `Progressing`, which turns false when nothing has moved for the deadline.
    pub fn progress(&mut self, deadline: &Deadline<'_>, stage: RolloutStage, plan: &mut Plan) {
        let reason = |suffix: &str| format!("{}{suffix}", deadline.kind);
        let before = self.before(PROGRESSING);
        let was = |reason: &str| before.is_some_and(|before| before.reason == reason);
        // A pod that is lost after a rollout does not start another.
        let stays = |reason: &str| was(reason) && !deadline.has_new_target;
        if stage == RolloutStage::Complete
            || (stage == RolloutStage::Underway && !deadline.is_paused && stays(&reason("Available")))
        {
            return self.set_timed(true, &reason("Available"), "the rollout has finished", false);
        }
        if deadline.is_paused {
            return self.set_timed(true, &reason("Paused"), "the rollout is paused", false);
        }
        if stage == RolloutStage::AtPartition || stays(PARTITION_AVAILABLE) {
            return self.set_timed(true, PARTITION_AVAILABLE, "the rollout has reached its partition", false);
        }
        let goes_on = !deadline.has_new_target && !deadline.has_progressed;
        let since =
            before.filter(|_| goes_on && was(&reason("Updated"))).and_then(|before| before.last_update_time);
        // The time is stored in whole seconds, and must not make the deadline shorter.
        let due = since.unwrap_or(self.now).plus_seconds(i64::from(deadline.seconds) + 1);
        if (goes_on && was(DEADLINE_EXCEEDED)) || due <= self.now {
            let message = format!(
                "revision {} has made no progress for {} seconds",
                deadline.revision, deadline.seconds
            );
            return self.set_timed(false, DEADLINE_EXCEEDED, &message, false);
        }
        plan.look_again_at(due);
        self.set_timed(true, &reason("Updated"), "the rollout is under way", since.is_none());
    }

    pub fn finish(self) -> Reported {
        let outline = |conditions: &[Condition]| -> Vec<_> {
            let settled = conditions.iter().filter(|condition| condition.kind != WAITING);
            settled.map(|condition| (condition.kind.clone(), condition.status.clone())).collect()
        };
        let is_urgent = outline(&self.conditions) != outline(self.previous);
        Reported { conditions: self.conditions, waiting: self.waiting, is_urgent }
    }

    /// Adds a condition, or replaces the one of that type.
    pub fn set(&mut self, kind: &str, is_true: bool, reason: &str, message: &str) {
        let status = if is_true { "True" } else { "False" };
        let since =
            self.before(kind).filter(|before| before.status == status).and_then(|b| b.last_transition_time);
        self.conditions.retain(|condition| condition.kind != kind);
        self.conditions.push(Condition {
            kind: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: Some(since.unwrap_or(self.now)),
            last_update_time: None,
        });
    }

    fn set_timed(&mut self, is_true: bool, reason: &str, message: &str, restarts_clock: bool) {
        let unchanged = self.before(PROGRESSING).filter(|before| before.reason == reason && !restarts_clock);
        let updated = unchanged.and_then(|before| before.last_update_time).unwrap_or(self.now);
        self.set(PROGRESSING, is_true, reason, message);
        if let Some(condition) = self.conditions.last_mut() {
            condition.last_update_time = Some(updated);
        }
    }

    fn before(&self, kind: &str) -> Option<&'a Condition> {
        self.previous.iter().find(|condition| condition.kind == kind)
    }
}

/// What the `Progressing` condition is judged by.
pub struct Deadline<'a> {
    /// The workload's kind, which the reasons begin with.
    pub kind: &'a str,
    pub seconds: u32,
    pub revision: &'a str,
    pub is_paused: bool,
    /// Since the stored status, the revision changed or more pods are to be updated.
    pub has_new_target: bool,
    /// Since the stored status, more pods are updated or available.
    pub has_progressed: bool,
}

/// Plans the report on a workload whose spec cannot be acted on. Its pods stay.
pub fn invalid_spec(
    error: &str,
    previous: &[Condition],
    reconcile: &ReconcileContext<'_>,
    plan: &mut Plan,
) -> Reported {
    plan.wait(WaitReason::InvalidSpec, "", error);
    plan.events
        .push(Event::warning("InvalidSpec", format!("Nothing is done until the spec is repaired: {error}")));
    ConditionReport::new(previous, RolloutStage::Underway, reconcile, plan).finish()
}

/// The runtime reports a refused recreation as such, but alerts on StatefulSets and DaemonSets know `FailedDelete`.
pub fn report_failed_recreations(reconcile: &ReconcileContext<'_>, plan: &mut Plan) {
    let faults = reconcile.failures.iter().filter(|failure| failure.budget().is_none());
    for failure in faults.filter(|failure| failure.intent == Intent::Recreate) {
        let (subject, cause) = (Some(failure.subject.clone()), Some(failure.error.message.clone()));
        plan.events.push(Event { subject, cause, ..Event::warning("FailedDelete", "Cannot delete") });
    }
}
