//! The conditions that every workload reports: `Ready`, `Waiting`, `Stalled`, and those for failed writes.

use refit_api::{Condition, Time, Wait, WaitReason};
use refit_runtime::{Event, Intent, Plan, ReconcileContext};

const READY: &str = Condition::READY;
const WAITING: &str = "Waiting";

/// How far a rollout has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RolloutStage {
    /// Every wanted pod is available and updated, and no other pod is left.
    Complete,
    /// The rollout is as complete as the partition allows.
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
    /// The status should be written at once, since it has settled or a condition has changed.
    pub is_urgent: bool,
}

impl<'a> ConditionReport<'a> {
    /// Sets `Ready` and `Waiting` from the stage and the plan's waits, after adding a wait for each failed action.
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
        let waiting = Condition::waiting(&plan.waits, previous, report.now);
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
            RolloutStage::Underway => {
                report.set(READY, false, reason.unwrap_or("InProgress"), &waiting.message)
            }
        }
        report.conditions.push(waiting);
        if let Some(invalid) = plan.waits.iter().find(|wait| wait.reason == WaitReason::InvalidSpec) {
            report.stall(invalid.reason.as_str(), &invalid.to_string());
        }
        report
    }

    /// Sets `Stalled`, which makes deploy tools stop waiting and report a failure.
    pub fn stall(&mut self, reason: &str, message: &str) {
        self.set(Condition::STALLED, true, reason, message);
    }

    /// Sets a condition of type `kind` for as long as an action with one of `intents` fails.
    pub fn failures(&mut self, kind: &str, intents: &[Intent], reconcile: &ReconcileContext<'_>) {
        let mut faults = reconcile.failures.iter().filter(|failure| failure.budget().is_none());
        if let Some(failure) = faults.find(|failure| intents.contains(&failure.intent)) {
            self.set(kind, true, "", &format!("{}: {}", failure.subject, failure.error.message));
        }
    }

    /// Sets `FailedScale` and `FailedUpdate`, the conditions by which a CloneSet or DaemonSet reports failed writes.
    pub fn scale_and_update_failures(&mut self, reconcile: &ReconcileContext<'_>) {
        self.failures("FailedScale", &[Intent::Create, Intent::Delete], reconcile);
        self.failures(
            "FailedUpdate",
            &[Intent::UpdateInPlace, Intent::Recreate, Intent::Maintain],
            reconcile,
        );
    }

    /// Returns the conditions, and says whether they should be written at once.
    pub fn finish(self) -> Reported {
        let outline = |conditions: &[Condition]| -> Vec<_> {
            let settled = conditions.iter().filter(|condition| condition.kind != WAITING);
            settled.map(|condition| (condition.kind.clone(), condition.status.clone())).collect()
        };
        // No later status follows one that has settled, so holding it back would save no write.
        let has_settled = self.conditions.iter().any(|it| it.kind == READY && it.status == "True");
        let is_urgent = has_settled || outline(&self.conditions) != outline(self.previous);
        Reported { conditions: self.conditions, waiting: self.waiting, is_urgent }
    }

    /// Adds a condition, or replaces the one of that type.
    pub fn set(&mut self, kind: &str, is_true: bool, reason: &str, message: &str) {
        self.conditions.retain(|condition| condition.kind != kind);
        self.conditions.push(Condition::new(kind, is_true, reason, message, self.previous, self.now));
    }

    pub(crate) fn set_with_update_time(
        &mut self,
        kind: &str,
        is_true: bool,
        reason: &str,
        message: &str,
        updated: Time,
    ) {
        self.set(kind, is_true, reason, message);
        if let Some(condition) = self.conditions.last_mut() {
            condition.last_update_time = Some(updated);
        }
    }

    pub(crate) fn previous(&self, kind: &str) -> Option<&'a Condition> {
        self.previous.iter().find(|condition| condition.kind == kind)
    }

    pub(crate) fn now(&self) -> Time {
        self.now
    }
}

/// Reports that a workload's spec cannot be acted on. The workload's pods are left as they are.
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

/// Adds a `FailedDelete` event for each refused recreation. The runtime reports the refusal under another reason, but
/// existing alerts on StatefulSets and DaemonSets look for this one.
pub fn report_failed_recreations(reconcile: &ReconcileContext<'_>, plan: &mut Plan) {
    let faults = reconcile.failures.iter().filter(|failure| failure.budget().is_none());
    for failure in faults.filter(|failure| failure.intent == Intent::Recreate) {
        let (subject, cause) = (Some(failure.subject.clone()), Some(failure.error.message.clone()));
        plan.events.push(Event { subject, cause, ..Event::warning("FailedDelete", "Cannot delete") });
    }
}
