//! One pass over one object: plan, write, and decide when to come back.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use refit_api::Selector;
use refit_cache::{Key, Meta, Pod, Uid, View, WireMeta, transport};
use tokio::time::Instant;
use tracing::{debug, error, warn};

use super::{Controller, Runner};
use crate::context::Term;
use crate::executor::Outcome;
use crate::metrics::{PassResult, WorkloadMetrics};
use crate::retries::{Retries, backoff};
use crate::{Action, Event, Intent, Pass, Plan, WaitReason, Write, budget, now};

/// A status that only counts progress is written at most this often.
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// An object rests for this multiple of its planning time, so that a huge one cannot take up a core.
const REST_FACTOR: u32 = 4;
/// When the same pods have been waited for this long, they are read live, in case an event was lost.
const FIRST_RECHECK: Duration = Duration::from_secs(30);
const LAST_RECHECK: Duration = Duration::from_secs(600);
/// How long an action that a budget refused waits before it asks again.
const BUDGET_RETRY: Duration = Duration::from_secs(1);
/// Conflicts are normal, and retried at once. From this many fruitless passes in a row, they back off.
const FREE_CONFLICTS: u32 = 3;

/// What is remembered of an object between passes. Losing it loses no progress.
pub(super) struct Memory {
    uid: Uid,
    generation: i64,
    retries: Retries,
    /// The cache may lack a write of ours that got no answer.
    distrust_cache: bool,
    /// Short of this version, the pod cache may lack a write of the previous leader.
    needs_pods_version: u64,
    /// The same for all other stores, if the object is older than this leader's term.
    needs_version: u64,
    /// The last pass read the live state.
    has_just_read: bool,
    /// The list of all pods during which this object's own were last read live.
    read_during_list: Option<u32>,
    fruitless_passes: u32,
    status_written: Option<Instant>,
    events: Vec<Event>,
    recheck: Option<Recheck>,
    metrics: WorkloadMetrics,
}

struct Recheck {
    pods: Vec<Key>,
    at: Instant,
    interval: Duration,
}

pub(super) struct Running<C: Controller> {
    runner: Arc<Runner<C>>,
    object: Arc<C::Object>,
    memory: Memory,
    /// `None` after a panic.
    plan: Option<Plan>,
    /// The cached pods cannot be trusted.
    is_behind: bool,
    /// Nor can the object itself, or something else that it rests on.
    others_are_behind: bool,
    started: Instant,
    rest_until: Instant,
    again: Option<Instant>,
}

impl<C: Controller> Running<C> {
    /// Plans. `None` if the object is gone.
    pub(super) fn begin(runner: Arc<Runner<C>>, key: Key, term: &Term) -> Option<Self> {
        let started = Instant::now();
        let remembered = runner.memories.lock().remove(&key);
        let Some(object) = runner.objects.get(&key.namespace, &key.name) else {
            runner.queue.done(&key, None, started);
            return None;
        };
        let meta = object.meta();
        let mut memory = remembered.filter(|memory| memory.uid == meta.uid).unwrap_or_else(|| Memory {
            uid: meta.uid.clone(),
            generation: meta.generation,
            retries: Retries::default(),
            distrust_cache: false,
            needs_pods_version: term.pods_version,
            needs_version: if meta.version <= term.version || C::STATUS_CAN_BE_FINAL {
                term.version
            } else {
                0
            },
            has_just_read: false,
            read_during_list: None,
            fruitless_passes: 0,
            status_written: None,
            events: Vec::new(),
            recheck: None,
            metrics: WorkloadMetrics::new(C::Object::RESOURCE.kind, key),
        });
        if std::mem::replace(&mut memory.generation, meta.generation) != meta.generation {
            memory.retries.retry_now(started);
        }
        // Judged before planning, since the cache may catch up while the plan is made.
        let is_behind = runner.pods.complete_to() < memory.needs_pods_version
            || runner.pods.list_under_way().is_some_and(|list| memory.read_during_list != Some(list));
        let others_are_behind = !runner.context.cache.is_complete_to(memory.needs_version);
        let pass = Pass {
            now: now(),
            seed: fastrand::u64(..),
            server: term.server,
            failures: memory.retries.failures(),
        };
        let plan = catch_unwind(AssertUnwindSafe(|| runner.controller.plan(&object, pass))).ok();
        let rest_until = Instant::now() + started.elapsed() * REST_FACTOR;
        runner.metrics.active.inc();
        let again = None;
        Some(Running {
            runner,
            object,
            memory,
            plan,
            is_behind,
            others_are_behind,
            started,
            rest_until,
            again,
        })
    }

    pub(super) async fn finish(mut self) {
        let result = match self.plan.take() {
            Some(plan) => AssertUnwindSafe(self.carry_out(plan)).catch_unwind().await.ok(),
            None => None,
        };
        let result = result.unwrap_or_else(|| {
            error!(controller = C::NAME, object = %self.meta().key(), "a pass panicked");
            self.runner.metrics.panics.inc();
            self.memory.distrust_cache = true;
            self.back_off()
        });
        let key = self.meta().key();
        self.runner.metrics.finished(result, self.started.elapsed().as_secs_f64());
        self.runner.metrics.active.dec();
        self.runner.memories.lock().insert(key.clone(), self.memory);
        self.runner.queue.done(&key, self.again, self.rest_until);
    }

    async fn carry_out(&mut self, mut plan: Plan) -> PassResult {
        self.report(&mut plan);
        if self.memory.retries.keep_planned(&plan.actions) {
            // The status still tells of a failure that is over.
            self.again_at(self.started);
        }
        if let Some(retry) = self.memory.retries.hold_back(&mut plan.actions, self.started) {
            self.again_at(retry);
        }
        // Pods that only need their gates opened must not wait behind a long scale-up or rollout.
        plan.actions.sort_by_key(|action| action.intent != Intent::Maintain);
        plan.actions.truncate(Plan::MAX_ACTIONS);
        let status = self.status_if_due(&mut plan);
        let status_decides = C::STATUS_IS_A_DECISION || C::STATUS_CAN_BE_FINAL;
        let decides = !plan.actions.is_empty() || (status_decides && status.is_some());
        self.is_behind |= !std::mem::take(&mut self.memory.has_just_read) && plan.needs_live_pods;
        if decides && (self.memory.distrust_cache || self.is_behind || self.others_are_behind) {
            return self.read_live().await;
        }
        if plan.actions.iter().any(|action| action.needs_live_owner) && !self.owner_is_live().await {
            return self.back_off();
        }
        self.recheck_awaited_pods(&plan).await;
        let write_status = self.runner.context.executor.run(status.as_slice());
        let (status_outcome, outcomes) = tokio::join!(write_status, self.run(plan.actions));
        self.learn(status_outcome, outcomes)
    }

    fn report(&mut self, plan: &mut Plan) {
        let reason = plan.waits.first().map(|wait| wait.reason);
        self.memory.metrics.set(plan.progress, reason);
        self.runner.metrics.terminal_errors.inc_by((reason == Some(WaitReason::InvalidSpec)).into());
        for event in plan.events.iter().filter(|event| !self.memory.events.contains(event)) {
            self.record(event.clone());
        }
        self.memory.events = std::mem::take(&mut plan.events);
        if let Some(time) = plan.look_again {
            let delay = time.millis().saturating_sub(now().millis()).clamp(1, 24 * 3_600_000);
            self.again_at(Instant::now() + Duration::from_millis(delay.unsigned_abs()));
        }
    }

    fn status_if_due(&mut self, plan: &mut Plan) -> Option<Write> {
        let status = plan.status.take()?;
        let due = self.memory.status_written.map_or(self.started, |written| written + STATUS_INTERVAL);
        if due > self.started && !status.is_urgent {
            self.again_at(due);
            return None;
        }
        self.memory.status_written = Some(self.started);
        Some(status.write)
    }

    /// Replaces the cached object and pods by live ones, and asks for a new plan.
    async fn read_live(&mut self) -> PassResult {
        let (cache, meta) = (&self.runner.context.cache, self.object.meta());
        let list = self.runner.pods.list_under_way();
        let reads_pods = self.memory.distrust_cache || self.is_behind;
        let read = async {
            cache.refresh(&C::Object::RESOURCE, &meta.key()).await?;
            self.runner.controller.read_others(&self.object, self.memory.needs_version).await?;
            let all = C::STATUS_IS_A_DECISION.then(Selector::default);
            match self.runner.controller.pod_selector(&self.object).or(all.as_ref()).filter(|_| reads_pods) {
                Some(selector) => cache.refresh_selected::<Pod>(meta, selector).await,
                None => Ok(()),
            }
        };
        if let Err(error) = read.await {
            warn!(controller = C::NAME, object = %meta.key(), "cannot read the live state: {error:#}");
            return self.back_off();
        }
        (self.memory.distrust_cache, self.memory.needs_pods_version) = (false, 0);
        (self.memory.has_just_read, self.memory.needs_version) = (reads_pods, 0);
        self.memory.read_during_list = list;
        self.again_at(self.started);
        PassResult::Requeue
    }

    async fn owner_is_live(&self) -> bool {
        let live = self.runner.context.cache.refresh(&C::Object::RESOURCE, &self.meta().key()).await;
        matches!(live, Ok(Some(live)) if live.uid == self.meta().uid && !live.terminating)
    }

    async fn recheck_awaited_pods(&mut self, plan: &Plan) {
        let namespace = &self.object.meta().namespace;
        let subjects = plan.waits.iter().flat_map(|wait| &wait.named);
        // An object that has no namespace names its pods with theirs.
        let pods = subjects.filter_map(|(subject, _)| match subject.split_once('/') {
            Some((namespace, name)) => self.runner.pods.get(&namespace.into(), name),
            None => self.runner.pods.get(namespace, subject),
        });
        let pods: Vec<Key> = pods.map(|pod| pod.meta.key()).collect();
        let interval = match self.memory.recheck.take() {
            _ if pods.is_empty() => return,
            Some(recheck) if recheck.pods != pods => FIRST_RECHECK,
            Some(recheck) if recheck.at > self.started => recheck.at - self.started,
            Some(recheck) => {
                // After an error, the next recheck tries again.
                _ = self.catch_up_on(&pods).await;
                (recheck.interval * 2).min(LAST_RECHECK)
            }
            None => FIRST_RECHECK,
        };
        self.again_at(self.started + interval);
        self.memory.recheck =
            Some(Recheck { pods, at: self.started + interval, interval: interval.max(FIRST_RECHECK) });
    }

    /// A watch that missed one pod's recovery may have missed another's failure, so all are read with it.
    async fn catch_up_on(&mut self, pods: &[Key]) -> anyhow::Result<()> {
        let (context, mut missed) = (self.runner.context.clone(), Vec::new());
        for key in pods {
            let path = Pod::RESOURCE.object_path(&key.namespace, &key.name);
            let live = match transport::get_if_exists(&context.client, &path).await? {
                Some(json) => Some(WireMeta::of(&json)?.view().version),
                None => None,
            };
            if live != self.runner.pods.get(&key.namespace, &key.name).map(|pod| pod.meta.version) {
                missed.push(key);
            }
        }
        if !missed.is_empty() {
            self.memory.distrust_cache = true;
            self.read_live().await;
        }
        // A selector need not cover every pod that is waited for.
        for key in missed {
            context.cache.refresh(&Pod::RESOURCE, key).await?;
        }
        Ok(())
    }

    async fn run(&self, actions: Vec<Action>) -> Vec<(Action, Outcome)> {
        let failed_together: Mutex<HashSet<Intent>> = Mutex::default();
        let failed_together = &failed_together;
        let run_one = |action: Action| async move {
            if self.spec_changed()
                || (action.fails_together && failed_together.lock().contains(&action.intent))
            {
                return (action, Outcome::Abandoned);
            }
            let outcome = match self.ask_budget(&action).await {
                Some(objection) => objection,
                None => {
                    let ask_again = || self.ask_budget(&action).boxed();
                    self.runner.context.executor.run_asking(&action.writes, &ask_again).await
                }
            };
            debug!(object = %self.meta().key(), intent = ?action.intent, subject = %action.subject, ?outcome, "acted");
            if action.fails_together && matches!(outcome, Outcome::Refused(_) | Outcome::Unknown(_)) {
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

    /// The outcome of an action that may not go ahead.
    async fn ask_budget(&self, action: &Action) -> Option<Outcome> {
        let (budget, disruption) = self.runner.context.budget.get().zip(action.disruption)?;
        let target = &action.writes.first()?.target;
        let pod = self.runner.pods.get(&target.key.namespace, &target.key.name);
        // A write that is bound to conflict must not spend anything.
        let Some(pod) = pod.filter(|pod| target.version.is_none_or(|version| version == pod.meta.version))
        else {
            return Some(Outcome::Stale);
        };
        match budget.ask(pod, disruption).await {
            Ok(None) => self.spec_changed().then_some(Outcome::Abandoned),
            Ok(Some(name)) => Some(Outcome::Refused(budget::refusal(&name))),
            Err(error) => Some(Outcome::Refused(format!("cannot ask its budgets: {error:#}"))),
        }
    }

    /// A pause or a rollback stops what is left of the plan.
    fn spec_changed(&self) -> bool {
        let planned = self.meta();
        self.runner.objects.get(&planned.namespace, &planned.name).is_none_or(|latest| {
            let latest = latest.meta();
            (&latest.uid, latest.generation) != (&planned.uid, planned.generation)
        })
    }

    fn learn(&mut self, status: Outcome, mut outcomes: Vec<(Action, Outcome)>) -> PassResult {
        let (mut applied, mut stale, mut failed) = (false, status == Outcome::Stale, false);
        // Successes first, so that they do not clear the failures of this same pass.
        outcomes.sort_by_key(|(_, outcome)| *outcome != Outcome::Applied);
        for (action, outcome) in outcomes {
            self.memory.distrust_cache |= matches!(outcome, Outcome::Unknown(_));
            match outcome {
                Outcome::Applied => {
                    applied = true;
                    stale |= self.memory.retries.succeeded(&action);
                    action.events.into_iter().for_each(|event| self.record(event));
                }
                Outcome::Stale | Outcome::Abandoned => stale = true,
                Outcome::Refused(message) if budget::refusing(&message).is_some() => {
                    self.memory.retries.failed(&action, message, |_| Instant::now() + BUDGET_RETRY);
                    self.again_at(self.started);
                }
                Outcome::Refused(message) | Outcome::Unknown(message) => {
                    failed = true;
                    self.note_failure(&action, message);
                }
            }
        }
        if let Outcome::Refused(message) | Outcome::Unknown(message) = status {
            warn!(controller = C::NAME, object = %self.meta().key(), "cannot write the status: {message}");
            return self.back_off();
        }
        if applied || !stale {
            self.memory.fruitless_passes = 0;
        }
        if failed {
            // The next pass puts the failure in the status, and sets the timer for the retry.
            self.again_at(self.started);
            PassResult::Error
        } else if stale {
            self.back_off();
            PassResult::Requeue
        } else if self.again.is_some() {
            PassResult::RequeueAfter
        } else {
            PassResult::Success
        }
    }

    fn note_failure(&mut self, action: &Action, message: String) {
        let (intent, subject) = (action.intent, &action.subject);
        warn!(controller = C::NAME, object = %self.meta().key(), ?intent, %subject, error = ?message, "an action failed");
        let event = Event::warning(intent.failure_reason(), intent.failure_text());
        self.record(Event { subject: Some(subject.clone()), cause: Some(message.clone()), ..event });
        let (context, now) = (&self.runner.context, Instant::now());
        self.memory.retries.failed(action, message, |attempts| {
            let turn = context.retries.reserve(now).min(context.settings.retry_max_delay);
            now + backoff(&context.settings, attempts).max(turn)
        });
    }

    fn back_off(&mut self) -> PassResult {
        let attempts = self.memory.fruitless_passes.checked_sub(FREE_CONFLICTS);
        self.memory.fruitless_passes = self.memory.fruitless_passes.saturating_add(1);
        let delay =
            attempts.map_or(Duration::ZERO, |attempts| backoff(&self.runner.context.settings, attempts));
        self.again_at(Instant::now() + delay);
        PassResult::Error
    }

    fn again_at(&mut self, at: Instant) {
        self.again = Some(self.again.map_or(at, |earlier| earlier.min(at)));
    }

    fn record(&self, event: Event) {
        self.runner.context.recorder.record(C::NAME, C::Object::RESOURCE, self.meta(), event);
    }

    fn meta(&self) -> &Meta {
        self.object.meta()
    }
}
