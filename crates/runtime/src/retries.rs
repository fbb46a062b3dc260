//! Which of one object's actions have failed, and when each may be tried again.
//!
//! Backoff is for each action, so a pod that cannot be changed delays no other.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use crate::{Action, Failure, Settings, WriteError};

#[derive(Default)]
pub(crate) struct Retries {
    failures: Vec<Failure>,
    /// Each failure has an entry here. The entry is `None` once an action that fails together with the failed
    /// action has succeeded.
    backoffs: Vec<Option<RetryDelay>>,
}

#[derive(Clone, Copy)]
struct RetryDelay {
    attempts: u32,
    until: Instant,
}

/// The delay after so many earlier attempts have failed.
pub fn backoff(settings: &Settings, attempts: u32) -> Duration {
    settings.retry_base_delay.saturating_mul(1 << attempts.min(31)).min(settings.retry_max_delay)
}

impl Retries {
    pub(crate) fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// Forgets the failures of actions that are no longer planned, and says whether there were any.
    pub(crate) fn keep_planned(&mut self, actions: &[Action]) -> bool {
        self.remove(|failure| !actions.iter().any(|action| failure.is_of(action)))
    }

    /// Ends all backoffs, since a change to the spec may have cured any failure.
    pub(crate) fn retry_now(&mut self, now: Instant) {
        self.backoffs.fill(Some(RetryDelay { attempts: 0, until: now }));
    }

    /// Takes out the actions that must wait, and returns when the first of them may run. Of actions that
    /// fail together, only one is let through, as a probe.
    pub(crate) fn hold_back(&self, actions: &mut Vec<Action>, now: Instant) -> Option<Instant> {
        let mut next = None;
        let mut probed = HashSet::new();
        actions.retain(|action| match self.backoff_of(action) {
            None => true,
            Some(RetryDelay { until, .. }) if until > now => {
                next = Some(next.map_or(until, |next| until.min(next)));
                false
            }
            Some(_) if !action.fails_together => true,
            Some(_) => probed.insert(action.intent),
        });
        next
    }

    /// Notes that the action has succeeded, and returns whether that ends a failure.
    pub(crate) fn succeeded(&mut self, action: &Action) -> bool {
        // The actions that fail together with this action may go ahead too. They stay listed as failures until
        // they run, so that they are planned in the same way.
        for (failure, backoff) in self.failures.iter().zip(&mut self.backoffs) {
            backoff.take_if(|_| failure.holds_back(action));
        }
        self.remove(|failure| failure.is_of(action))
    }

    /// Notes that the action has failed. `delay` is given the number of earlier attempts, and returns the time of
    /// the next.
    pub(crate) fn failed(&mut self, action: &Action, error: WriteError, delay: impl FnOnce(u32) -> Instant) {
        let own = self.failures.iter().position(|failure| failure.is_of(action));
        let attempts = own.and_then(|at| self.backoffs[at]).map_or(0, |backoff| backoff.attempts + 1);
        // The newest error comes first. One that only repeats keeps its place, or each retry would change the status.
        let at = own.filter(|at| self.failures[*at].error == error).unwrap_or(0);
        self.remove(|failure| failure.is_of(action));
        self.backoffs.insert(at, Some(RetryDelay { attempts, until: delay(attempts) }));
        self.failures.insert(at, Failure { intent: action.intent, subject: action.subject.clone(), error });
    }

    fn backoff_of(&self, action: &Action) -> Option<RetryDelay> {
        let relevant =
            self.failures.iter().zip(&self.backoffs).filter(|(failure, _)| failure.holds_back(action));
        relevant.filter_map(|(_, backoff)| *backoff).max_by_key(|backoff| backoff.until)
    }

    fn remove(&mut self, goes: impl Fn(&Failure) -> bool) -> bool {
        let before = self.failures.len();
        let entries = self.failures.drain(..).zip(self.backoffs.drain(..));
        (self.failures, self.backoffs) = entries.filter(|(failure, _)| !goes(failure)).unzip();
        self.failures.len() < before
    }
}

#[cfg(test)]
mod tests {
    use refit_cache::{Pod, View};

    use super::*;
    use crate::{Cause, Intent, Singleton};

    fn refusal() -> WriteError {
        let (resource, key) = (Pod::RESOURCE, Singleton::key());
        WriteError { resource, key, cause: Cause::Refused, message: "denied".into() }
    }

    fn actions(intent: Intent, fails_together: bool) -> Vec<Action> {
        ["a", "b", "c"]
            .map(|subject| Action { fails_together, ..Action::new(intent, subject, Vec::new()) })
            .into()
    }

    fn let_through(retries: &Retries, mut actions: Vec<Action>, now: Instant) -> Vec<String> {
        retries.hold_back(&mut actions, now);
        actions.into_iter().map(|action| action.subject.into()).collect()
    }

    #[test]
    fn a_failing_action_delays_no_other() {
        let (mut retries, now) = (Retries::default(), Instant::now());
        let deletes = actions(Intent::Delete, false);
        retries.failed(&deletes[1], refusal(), |_| now + Duration::from_secs(1));
        assert_eq!(let_through(&retries, deletes.clone(), now), ["a", "c"]);
        assert_eq!(let_through(&retries, deletes, now + Duration::from_secs(1)), ["a", "b", "c"]);
    }

    #[test]
    fn actions_that_fail_together_resume_after_one_probe() {
        let (mut retries, now) = (Retries::default(), Instant::now());
        let later = now + Duration::from_secs(1);
        let creates = actions(Intent::Create, true);
        retries.failed(&creates[1], refusal(), |_| later);
        assert!(let_through(&retries, creates.clone(), now).is_empty());
        assert_eq!(let_through(&retries, creates.clone(), later), ["a"]);
        retries.succeeded(&creates[0]);
        assert_eq!(retries.failures()[0].subject, "b");
        assert_eq!(let_through(&retries, creates, later), ["a", "b", "c"]);
    }

    #[test]
    fn only_a_new_error_changes_the_order_of_failures() {
        let (mut retries, deletes) = (Retries::default(), actions(Intent::Delete, false));
        let mut order_after = |at: usize, error| {
            retries.failed(&deletes[at], error, |_| Instant::now());
            retries.failures().iter().map(|failure| failure.subject.as_str()).collect::<String>()
        };
        assert_eq!([0, 1, 0, 1].map(|at| order_after(at, refusal())), ["a", "ba", "ba", "ba"]);
        assert_eq!(order_after(0, WriteError { message: "over quota".into(), ..refusal() }), "ab");
    }

    #[test]
    fn a_failure_ends_when_its_action_is_no_longer_planned() {
        let mut retries = Retries::default();
        let deletes = actions(Intent::Delete, false);
        retries.failed(&deletes[0], refusal(), |_| Instant::now());
        assert!(!retries.keep_planned(&deletes));
        assert!(retries.keep_planned(&deletes[1..]));
        assert!(retries.failures().is_empty());
    }
}
