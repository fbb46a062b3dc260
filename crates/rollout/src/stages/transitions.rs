//! The changes that a record can undergo, and the events that announce them.

use refit_api::Time;
use refit_api::names::revision_hash;
use refit_api::rolloutpolicy::{FailureCause, OnFailure, RolloutPhase, RolloutRecord};
use refit_api::text::printable;
use refit_cache::Revision;
use refit_runtime::{Event, Plan, RolloutEnd};

use super::{StageMachine, records};

const MAX_MESSAGE_BYTES: usize = 380;

/// Lets the revision spread without stages or verdicts.
pub fn skip(record: &mut RolloutRecord, reason: &str) {
    end(record, RolloutPhase::Skipped, None, reason);
}

/// Makes the revision the good one.
pub fn pass(record: &mut RolloutRecord) {
    end(record, RolloutPhase::Passed, None, "");
    record.passed = Some(record.number);
}

/// Gives the record a phase other than `Running`.
pub fn end(record: &mut RolloutRecord, phase: RolloutPhase, cause: Option<FailureCause>, message: &str) {
    (record.phase, record.cause, record.inconclusive) = (phase, cause, false);
    record.message = printable(message, MAX_MESSAGE_BYTES);
}

impl StageMachine<'_, '_> {
    pub(super) fn enter_stage(&self, record: &mut RolloutRecord, stage: u32) {
        (record.stage, record.stage_started_at) = (stage, self.now.whole_second());
        let window = self.usable_policy().map(|policy| self.window(policy, stage, record.stage_started_at));
        record.needs = window.map_or(0, |window| window.pods);
    }

    /// Begins the next of the policy's `stages`, or passes the revision after the last.
    pub(super) fn pass_stage(&self, record: &mut RolloutRecord, stages: usize) {
        if record.stage as usize >= stages {
            pass(record);
        } else {
            self.enter_stage(record, record.stage + 1);
        }
    }

    pub(super) fn fail(
        &self,
        record: &mut RolloutRecord,
        action: OnFailure,
        cause: FailureCause,
        detail: &str,
    ) {
        let halts = match action {
            OnFailure::Auto => self.inputs.has_claims,
            OnFailure::RollBack => false,
            OnFailure::Halt => true,
        };
        let phase =
            if halts || self.fallback().is_none() { RolloutPhase::Halted } else { RolloutPhase::RolledBack };
        end(record, phase, Some(cause), &format!("{}: {detail}", cause.as_str()));
        record.needs = self.trial_pods().count() as u32;
    }

    pub(super) fn store(
        &self,
        stored: Option<&RolloutRecord>,
        next: &RolloutRecord,
        events: Vec<Event>,
        plan: &mut Plan,
    ) {
        if let Some(target) = self.inputs.target {
            store_record(target, stored, next, events, self.now, plan);
        }
    }
}

/// Plans to replace the record of the present rollout, if it has one, with `next`. The change is announced and
/// counted only if that write succeeds, so never twice. The same goes for `events`.
pub fn store_record(
    target: &Revision,
    stored: Option<&RolloutRecord>,
    next: &RolloutRecord,
    mut events: Vec<Event>,
    now: Time,
    plan: &mut Plan,
) {
    let Some(action) = records::store(target, next, plan) else { return };
    let before = stored.map(|stored| stored.phase);
    if before != Some(next.phase) || stored.is_some_and(|stored| stored.stage != next.stage) {
        events.push(announcement(revision_hash(&target.meta.name), next));
    }
    action.events = events;
    let outcome = match (before, next.phase) {
        (Some(RolloutPhase::Skipped), RolloutPhase::Passed) => RolloutPhase::Skipped,
        (Some(RolloutPhase::Running), RolloutPhase::Passed) => RolloutPhase::Passed,
        (Some(before), phase) if phase.is_failure() && !before.is_failure() => phase,
        _ => return,
    };
    let seconds = u32::try_from(now.millis().saturating_sub(next.started_at.millis()) / 1000);
    action.ends_rollout = Some(RolloutEnd { outcome, cause: next.cause, seconds: seconds.unwrap_or(0) });
}

fn announcement(hash: &str, record: &RolloutRecord) -> Event {
    let RolloutRecord { stage, message, .. } = record;
    match record.phase {
        RolloutPhase::Running => {
            Event::normal("StageStarted", format!("Revision {hash} begins stage {stage}"))
        }
        RolloutPhase::Skipped => {
            Event::normal("RolloutSkipped", format!("Revision {hash} is not judged: {message}"))
        }
        RolloutPhase::Passed => Event::normal("RolloutPassed", format!("Revision {hash} has passed")),
        RolloutPhase::RolledBack => {
            Event::warning("RolloutFailed", format!("Revision {hash} is rolled back. {message}"))
        }
        RolloutPhase::Halted => {
            Event::warning("RolloutFailed", format!("Revision {hash} is halted. {message}"))
        }
    }
}
