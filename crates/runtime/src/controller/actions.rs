//! Runs the actions of a plan, and remembers which have failed.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use refit_cache::{Pod, View};
use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::Controller;
use super::reconcile::Reconciling;
use super::trust::TrustChange;
use crate::executor::{Outcome, PLAN_TIME_HOLDS, Writer, is_conditional_pod_patch};
use crate::metrics::ReconcileResult;
use crate::retries::backoff;
use crate::{Action, Cause, Event, Intent, Write, WriteError};

/// How long an action that a budget refused waits before it asks again.
const BUDGET_RETRY: Duration = Duration::from_secs(1);
/// This many reconciles in a row may read and then write before the next one is delayed.
const FREE_WRITES_AFTER_READS: u32 = 8;

struct RunningAction<'a, C: Controller> {
    reconcile: &'a Reconciling<C>,
    action: &'a Action,
}

impl<C: Controller> Writer for RunningAction<'_, C> {
    fn objection(&self) -> BoxFuture<'_, Option<Outcome>> {
        self.reconcile.ask_budget(self.action).boxed()
    }

    fn is_owner_gone(&self) -> bool {
        let planned = self.reconcile.meta();
        let latest = self.reconcile.runner.objects.get(&planned.namespace, &planned.name);
        latest.is_none_or(|latest| latest.meta().uid != planned.uid || latest.meta().terminating)
    }

    fn succeeded(&self, write: &Write) {
        if let Some((what, why)) = self.action.disruption_by(write) {
            let object = self.reconcile.meta().key();
            info!(controller = C::NAME, %object, pod = %write.target.key, why, "{what}");
        }
    }
}

impl<C: Controller> Reconciling<C> {
    pub(super) async fn run(&self, actions: Vec<Action>) -> Vec<(Action, Outcome)> {
        let failed_together: Mutex<HashSet<Intent>> = Mutex::default();
        let (failed_together, started) = (&failed_together, Instant::now());
        let run_one = |action: Action| async move {
            let is_outdated = started.elapsed() > PLAN_TIME_HOLDS
                && action.writes.iter().any(|write| is_conditional_pod_patch(&write.target, &write.verb));
            if self.is_plan_void()
                || is_outdated
                || (action.fails_together && failed_together.lock().contains(&action.intent))
            {
                return (action, Outcome::Abandoned);
            }
            let mut outcome = match self.ask_budget(&action).await {
                Some(objection) => objection,
                None => {
                    let writer = RunningAction { reconcile: self, action: &action };
                    self.runner.context.executor.run_for(&writer, &action.writes).await
                }
            };
            self.runner.controller.acted(&self.object, &action, &mut outcome);
            debug!(object = %self.meta().key(), intent = ?action.intent, subject = %action.subject, ?outcome, "acted");
            if action.fails_together && matches!(outcome, Outcome::Failed(_)) {
                failed_together.lock().insert(action.intent);
            }
            (action, outcome)
        };
        stream::iter(actions)
            .map(run_one)
            .buffer_unordered(self.runner.context.executor.share())
            .collect()
            .await
    }

    /// Asks the budgets of the action's pod. Returns the action's outcome if it may not go ahead, and `None` if it
    /// may.
    async fn ask_budget(&self, action: &Action) -> Option<Outcome> {
        let (budget, disruption) = self.runner.context.budget.get().zip(action.disruption)?;
        let target =
            action.writes.iter().map(|write| &write.target).find(|it| it.resource == Pod::RESOURCE)?;
        let pod = self.runner.pods.get(&target.key.namespace, &target.key.name);
        // A write that is bound to conflict must not use up a budget.
        let Some(pod) = pod
            .filter(|pod| target.resource_version.is_none_or(|version| version == pod.meta.resource_version))
        else {
            return Some(Outcome::Stale);
        };
        match budget.ask(pod, disruption).await {
            Ok(None) => self.is_plan_void().then_some(Outcome::Abandoned),
            Ok(Some(name)) => Some(Outcome::Failed(WriteError::by_budget(target, name))),
            Err(error) => Some(Outcome::refused(target, format!("cannot ask its budgets: {error:#}"))),
        }
    }

    /// Returns whether the spec has changed, or etcd was restored, since the plan was made. A pause or a rollback thus
    /// stops the rest of the plan.
    fn is_plan_void(&self) -> bool {
        let planned = self.meta();
        self.is_rewound()
            || self.runner.objects.get(&planned.namespace, &planned.name).is_none_or(|latest| {
                let latest = latest.meta();
                (&latest.uid, latest.generation) != (&planned.uid, planned.generation)
            })
    }

    pub(super) fn learn(&mut self, status: Outcome, mut outcomes: Vec<(Action, Outcome)>) -> ReconcileResult {
        let (mut applied, mut stale, mut failed) = (false, status == Outcome::Stale, false);
        // Successes come first, so that they do not clear the failures of this same reconcile.
        outcomes.sort_by_key(|(_, outcome)| *outcome != Outcome::Applied);
        for (action, outcome) in outcomes {
            match outcome {
                Outcome::Applied => {
                    applied = true;
                    stale |= self.memory.retries.succeeded(&action);
                    action.ends_rollout.inspect(|end| self.memory.metrics.count_rollout(end));
                    action.events.into_iter().for_each(|event| self.record(event));
                }
                Outcome::Stale | Outcome::Abandoned => stale = true,
                Outcome::Failed(error @ WriteError { cause: Cause::Budget(_), .. }) => {
                    self.memory.retries.failed(&action, error, |_| Instant::now() + BUDGET_RETRY);
                    self.again_at(self.started);
                }
                Outcome::Failed(error) => {
                    failed = true;
                    self.note_failure(&action, error);
                }
            }
        }
        if let Outcome::Failed(error) = status {
            warn!(controller = C::NAME, object = %self.meta().key(), "cannot write the status: {error}");
            return self.back_off();
        }
        self.plan_again_after_write(applied && self.memory.reads.were_used());
        if applied || !stale {
            self.memory.reconciles_without_progress = 0;
        }
        if failed {
            // The next reconcile puts the failure in the status, and sets the timer for the retry.
            self.again_at(self.started);
            ReconcileResult::Error
        } else if stale {
            self.back_off();
            ReconcileResult::Requeue
        } else if self.again.is_some() {
            ReconcileResult::RequeueAfter
        } else {
            ReconcileResult::Success
        }
    }

    /// No watch reports a change to an object that was read, so the plan that follows a write is asked for here.
    /// A write that never has its effect, for example because a webhook undoes it, is repeated with backoff.
    fn plan_again_after_write(&mut self, has_read_and_written: bool) {
        let earlier = std::mem::take(&mut self.memory.writes_after_reads);
        if has_read_and_written {
            self.memory.writes_after_reads = earlier.saturating_add(1);
            let attempts = earlier.checked_sub(FREE_WRITES_AFTER_READS);
            let delay = attempts.map_or(Duration::ZERO, |it| backoff(&self.runner.context.settings, it));
            self.again_at(self.started + delay);
        }
    }

    fn note_failure(&mut self, action: &Action, error: WriteError) {
        if error.cause == Cause::NoAnswer {
            self.memory.trust.apply(TrustChange::Doubt);
        }
        let (intent, subject, message) = (action.intent, &action.subject, &error.message);
        warn!(controller = C::NAME, object = %self.meta().key(), ?intent, %subject, error = ?message, "an action failed");
        let (reason, text) = action.failure_event.unwrap_or_else(|| intent.failure_event());
        let event = Event::warning(reason, text);
        self.record(Event { subject: Some(subject.clone()), cause: Some(message.clone()), ..event });
        let (context, now) = (&self.runner.context, Instant::now());
        self.memory.retries.failed(action, error, |attempts| {
            let turn = context.retries.reserve(&self.object.meta().namespace);
            now + backoff(&context.settings, attempts).max(turn)
        });
    }
}
