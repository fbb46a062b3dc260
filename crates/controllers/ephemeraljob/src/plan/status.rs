//! Works out a job's counters, phase and conditions.

use refit_api::ephemeraljob::{FailedTarget, Status, condition, phase};
use refit_api::{Condition, Health, Time, Wait};
use refit_runtime::JobCounts;

use super::targets::{JobTargets, PodOutcome};

const DEADLINE_EXCEEDED: &str = "DeadlineExceeded";
/// OpenKruise gives this reason whenever a pod has failed.
const POD_FAILED: &str = "CreateFailed";

pub(super) enum JobEnding {
    TargetsFinished,
    DeadlineExceeded,
}

/// The next status of a job, which begins as a copy of the stored one.
pub(super) struct StatusDraft<'a> {
    before: &'a Status,
    status: Status,
    now: Time,
}

impl<'a> StatusDraft<'a> {
    pub(super) fn new(before: &'a Status, observed_generation: i64, now: Time) -> Self {
        let status = Status { observed_generation, ..before.clone() };
        let mut draft = Self { before, status, now: now.whole_second() };
        if before.start_time.is_none() && !before.is_finished() {
            draft.status.start_time = Some(draft.now);
            draft.record(condition::INITIALIZED, "JobCreated", "");
        }
        draft
    }

    pub(super) fn start_time(&self) -> Time {
        self.status.start_time.unwrap_or(self.now)
    }

    /// Sets the counters, and returns them as the metrics have them.
    pub(super) fn count(&mut self, targets: &JobTargets<'_>) -> JobCounts {
        let status = &mut self.status;
        (status.waiting, status.running, status.succeeded, status.failed) = (0, 0, 0, 0);
        status.matched = targets.count() as u32;
        status.failed_pods.clear();
        for started in &targets.started {
            match started.outcome() {
                PodOutcome::Waiting => status.waiting += 1,
                PodOutcome::Running => status.running += 1,
                PodOutcome::Succeeded => status.succeeded += 1,
                PodOutcome::Failed(message) => {
                    status.failed += 1;
                    if status.failed_pods.len() < Status::FAILED_PODS_LISTED {
                        status
                            .failed_pods
                            .push(FailedTarget { name: started.pod.meta.name.to_string(), message });
                    }
                }
            }
        }
        let Status { matched, waiting, running, succeeded, failed, .. } = *status;
        if let Some(FailedTarget { name, message }) = status.failed_pods.first() {
            let message = format!("{failed} of {matched} pods failed, such as {name}: {message}");
            self.record(condition::FAILED, POD_FAILED, &message);
        }
        if matched == 0 {
            self.record(condition::MATCHED_EMPTY, "MatchEmpty", "");
        }
        JobCounts { desired: matched, active: waiting + running, succeeded, failed }
    }

    pub(super) fn report_underway(&mut self, is_paused: bool, waits: &[Wait]) {
        let (phase, reason) = match waits.first() {
            _ if is_paused => (phase::PAUSED, "Paused"),
            first => (
                if self.status.running > 0 { phase::RUNNING } else { phase::WAITING },
                first.map_or("InProgress", |wait| wait.reason.as_str()),
            ),
        };
        self.status.phase = phase.into();
        let Status { matched, succeeded, failed, .. } = self.status;
        self.set_health(
            Health::Underway,
            reason,
            &format!("{} of {matched} pods have finished", succeeded + failed),
        );
    }

    pub(super) fn report_invalid_spec(&mut self, waits: &[Wait]) {
        let message = waits.first().map(ToString::to_string).unwrap_or_default();
        self.status.phase = phase::ERROR.into();
        self.record(condition::ERROR, "Error", &message);
        self.set_health(Health::Stalled, "InvalidSpec", &message);
    }

    pub(super) fn end(&mut self, ending: JobEnding) {
        let phase = match ending {
            JobEnding::DeadlineExceeded => {
                self.record(condition::FAILED, DEADLINE_EXCEEDED, "activeDeadlineSeconds has passed");
                phase::FAILED
            }
            JobEnding::TargetsFinished if self.status.failed > 0 => phase::FAILED,
            JobEnding::TargetsFinished => {
                self.record(condition::SUCCEEDED, condition::SUCCEEDED, "");
                phase::SUCCEEDED
            }
        };
        self.status.phase = phase.into();
        self.stay_finished();
    }

    /// Keeps the result, and adds what a job that OpenKruise has finished lacks.
    pub(super) fn stay_finished(&mut self) {
        self.status.completion_time.get_or_insert(self.now);
        if self.status.phase == phase::SUCCEEDED {
            return self.set_health(
                Health::Ready,
                condition::SUCCEEDED,
                "the job has succeeded in all its pods",
            );
        }
        let failure = self.status.conditions.iter().find(|it| it.kind == condition::FAILED).cloned();
        let Condition { reason, message, .. } = failure.unwrap_or_default();
        let reason = if reason == DEADLINE_EXCEEDED { DEADLINE_EXCEEDED } else { condition::FAILED };
        self.set_health(Health::Stalled, reason, &message);
    }

    pub(super) fn finish(mut self, waits: &[Wait]) -> Status {
        self.set(Condition::waiting(waits, &self.before.conditions, self.now));
        Status { waiting_for: waits.to_vec(), ..self.status }
    }

    fn record(&mut self, kind: &str, reason: &str, message: &str) {
        self.set(Condition::new(kind, true, reason, message, &self.before.conditions, self.now));
    }

    fn set_health(&mut self, health: Health, reason: &str, message: &str) {
        self.status.conditions.retain(|it| it.kind != Condition::STALLED || health == Health::Stalled);
        health
            .conditions(reason, message, &self.before.conditions, self.now)
            .into_iter()
            .for_each(|it| self.set(it));
    }

    /// A condition keeps its place in the list, so that a status that says the same is equal.
    fn set(&mut self, condition: Condition) {
        match self.status.conditions.iter_mut().find(|it| it.kind == condition.kind) {
            Some(present) => *present = condition,
            None => self.status.conditions.push(condition),
        }
    }
}
