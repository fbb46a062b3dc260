//! What a planner is given, and what it returns.

use refit_api::rolloutpolicy::RolloutPhase;
use refit_api::text::printable;
use refit_api::{Time, Wait, WaitReason, WaitSubject};
use refit_cache::{Key, Name, View};
use serde::Serialize;

use crate::{
    Action, ApiServerFeatures, CheckQuery, CheckReadings, Event, Failure, Intent, Target, Verb, Write,
};

/// Holds the circumstances of one reconcile. A plan depends only on these and on the objects.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReconcileContext<'a> {
    pub now: Time,
    pub seed: u64,
    pub server: ApiServerFeatures,
    /// These actions of earlier reconciles failed, and the last plan still wanted them.
    pub failures: &'a [Failure],
    /// The answers so far to the [queries](Plan::queries) of the last plan.
    pub readings: &'a [CheckReadings],
}

impl ReconcileContext<'_> {
    /// Whether this action, or one that it fails together with, was refused when last tried.
    pub fn is_failing(&self, action: &Action) -> bool {
        self.failures.iter().any(|failure| failure.holds_back(action))
    }

    /// What became of this action when it was last tried, unless it succeeded.
    pub fn failure_of(&self, action: &Action) -> Option<&Failure> {
        self.failures.iter().find(|failure| failure.is_of(action))
    }

    /// Whether a budget refused the last attempt to take this pod down.
    pub fn awaits_budget(&self, pod: &str) -> bool {
        self.failures.iter().any(|failure| failure.subject == pod && failure.budget().is_some())
    }
}

/// Holds everything that a planner has decided for one object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub status: Option<StatusWrite>,
    /// The waits are sorted by reason.
    pub waits: Vec<Wait>,
    /// Why each of these pods is recreated instead of updated in place, worded to follow "because".
    pub recreation_causes: Vec<(Name, String)>,
    /// An event is recorded once, however many consecutive plans have it.
    pub events: Vec<Event>,
    /// At this time the plan would differ even if no object has changed.
    pub look_again: Option<Time>,
    /// The runtime repeats these in the background, and plans again when their readings change.
    pub queries: Vec<CheckQuery>,
    pub progress: Option<Progress>,
    pub job_counts: Option<JobCounts>,
    /// The phase and the stage of a staged rollout, for metrics.
    pub rollout_stage: Option<(RolloutPhase, u32)>,
    /// The plan rests on something not having happened, which no precondition can check. It is acted on only if
    /// all that the controller [rests on](crate::Controller::rests_on) has just been read.
    pub needs_live_state: bool,
}

/// The write that replaces the planned object's status.
#[derive(Clone, Debug, PartialEq)]
pub struct StatusWrite {
    pub write: Write,
    /// A status that is not urgent may be held back for a moment, and replaced by the next status.
    pub is_urgent: bool,
}

/// A workload's pod counts, for metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    pub desired: u32,
    pub current: u32,
    pub available: u32,
    pub updated: u32,
}

/// A job's pod counts, for metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JobCounts {
    pub desired: u32,
    pub active: u32,
    pub succeeded: u32,
    pub failed: u32,
}

/// What a wait can be about: a name in the waiting object's own namespace, or a key.
pub trait IntoSubject {
    fn into_subject(self) -> WaitSubject;
}

impl<T: AsRef<str> + ?Sized> IntoSubject for &T {
    fn into_subject(self) -> WaitSubject {
        WaitSubject { name: self.as_ref().into(), ..WaitSubject::default() }
    }
}

impl IntoSubject for Key {
    fn into_subject(self) -> WaitSubject {
        WaitSubject {
            namespace: self.namespace.to_string(),
            name: self.name.into(),
            ..WaitSubject::default()
        }
    }
}

impl From<Action> for Plan {
    /// An action that has no writes gives an empty plan.
    fn from(action: Action) -> Self {
        Plan { actions: [action].into_iter().filter(|it| !it.writes.is_empty()).collect(), ..Plan::default() }
    }
}

impl Plan {
    /// A reconcile carries out at most this many actions, so that it ends soon and sees new edits. Planners should
    /// not build more creations than this, whatever `replicas` says.
    pub const MAX_ACTIONS: usize = 256;

    /// Returns whether further actions would only be dropped. The limit is doubled to allow for actions that are
    /// backing off.
    pub fn is_full(&self) -> bool {
        self.actions.len() >= 2 * Self::MAX_ACTIONS
    }

    /// Notes a reason to wait. `subject` and `detail` may be empty.
    pub fn wait(&mut self, reason: WaitReason, subject: impl IntoSubject, detail: &str) {
        let at = self.waits.binary_search_by_key(&reason, |wait| wait.reason).unwrap_or_else(|at| {
            self.waits.insert(at, Wait { reason, count: 0, subjects: Vec::new() });
            at
        });
        let wait = &mut self.waits[at];
        wait.count += 1;
        if wait.subjects.len() < Wait::NAMED {
            wait.subjects.push(WaitSubject { detail: printable(detail, 400), ..subject.into_subject() });
        }
    }

    /// Notes that an action has failed, or that a budget holds it back.
    pub fn wait_for_retry(&mut self, failure: &Failure) {
        let (reason, detail) = match failure.budget() {
            Some(budget) => (WaitReason::PodUnavailableBudget, budget),
            None => (WaitReason::WriteRefused, &*failure.error.message),
        };
        // An object that has no namespace names its pods by their keys.
        match failure.error.key.to_string() == failure.subject {
            true => self.wait(reason, failure.error.key.clone(), detail),
            false => self.wait(reason, &failure.subject, detail),
        }
    }

    /// Notes why a pod is recreated, and returns the text of the event that says so.
    pub fn explain_recreation(&mut self, pod: &Name, revision: &str, cause: &str) -> String {
        self.recreation_causes.push((pod.clone(), cause.into()));
        format!("Recreating for {revision} because {cause}:")
    }

    /// Asks for another reconcile no later than `time`.
    pub fn look_again_at(&mut self, time: Time) {
        self.look_again = Some(self.look_again.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether `deadline` has passed. If it has not, the object is planned again when it does.
    pub fn has_passed(&mut self, deadline: Time, now: Time) -> bool {
        if deadline > now {
            self.look_again_at(deadline);
        }
        deadline <= now
    }

    /// Plans to delete a job `ttl_seconds` after it has completed, unless the job changes first.
    pub fn delete_when_expired(&mut self, job: &impl View, completed: Time, ttl_seconds: u32, now: Time) {
        if self.has_passed(completed.plus_seconds(ttl_seconds.into()), now) && !job.meta().terminating {
            let delete = Write::delete(Target::unchanged(job));
            self.actions.push(Action::new(Intent::Delete, &job.meta().name, vec![delete]));
        }
    }

    /// Plans to replace the status of `object`, unless `new` equals `old`.
    pub fn set_status<V: View, S: PartialEq + Serialize>(
        &mut self,
        object: &V,
        old: &S,
        new: &S,
        is_urgent: bool,
    ) {
        if old != new
            && let Ok(status) = serde_json::to_value(new)
        {
            let write = Write { target: Target::unchanged(object), verb: Verb::ReplaceStatus(status) };
            self.status = Some(StatusWrite { write, is_urgent });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_put_causes_first_and_name_a_few_pods() {
        let mut plan = Plan::default();
        plan.wait(WaitReason::MaxUnavailable, "web-9", "");
        for pod in 0..7 {
            plan.wait(WaitReason::ImagePull, &format!("web-{pod}"), "no\u{1b}such image");
        }
        assert_eq!(
            plan.waits[0].to_string(),
            "an image cannot be pulled for web-0 (no such image), web-1, web-2, web-3, web-4 and 2 more"
        );
        assert_eq!(plan.waits[1].reason, WaitReason::MaxUnavailable);
    }
}
