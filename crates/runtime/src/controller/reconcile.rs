//! One reconcile of one object: plan, read what the plan lacks, write, and decide when to come back.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use refit_api::WaitReason;
use refit_cache::{Key, Meta, Uid, View};
use tokio::time::Instant;
use tracing::{error, warn};

use super::recheck::Recheck;
use super::trust::{CatchUp, StoreStates, Trust, TrustChange};
use super::{Controller, ControllerRunner, StatusRole};
use crate::metrics::{ReconcileResult, WorkloadMetrics};
use crate::retries::{Retries, backoff};
use crate::sampling::Samplers;
use crate::term::LeaderTerm;
use crate::{Basis, Event, Intent, Plan, Reads, ReconcileContext, Singleton, Write, now};

/// A status that only counts progress is written at most this often.
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// An object's next reconcile waits for this multiple of its planning time, so that a huge object cannot take up a
/// core.
const REST_FACTOR: u32 = 4;
/// Conflicts are normal, and are retried at once. After this many reconciles in a row without progress, retries
/// back off.
const FREE_CONFLICTS: u32 = 3;
/// What was read may call for further reads. After this many rounds, other objects get their turn first.
const READ_ROUNDS: usize = 8;

/// Holds what is remembered of an object between reconciles. A manager that loses this memory loses no progress.
pub(super) struct Memory {
    uid: Uid,
    generation: i64,
    pub(super) trust: Trust,
    pub(super) retries: Retries,
    pub(super) reconciles_without_progress: u32,
    pub(super) recheck: Recheck,
    pub(super) reads: Reads,
    /// The cache's count of rewinds at which `reads` were made.
    rewinds: u32,
    /// How many reconciles in a row have had a read fail.
    failed_reads: u32,
    /// Counts the reconciles in a row that have read from the API server and then written.
    pub(super) writes_after_reads: u32,
    status_written: Option<Instant>,
    events: Vec<Event>,
    samplers: Samplers,
    pub(super) metrics: WorkloadMetrics,
}

impl Memory {
    fn new(kind: &'static str, meta: &Meta) -> Self {
        Memory {
            uid: meta.uid.clone(),
            generation: meta.generation,
            trust: Trust::Inherited,
            retries: Retries::default(),
            reconciles_without_progress: 0,
            recheck: Recheck::default(),
            reads: Reads::default(),
            rewinds: 0,
            failed_reads: 0,
            writes_after_reads: 0,
            status_written: None,
            events: Vec::new(),
            samplers: Samplers::default(),
            metrics: WorkloadMetrics::new(kind, meta.key()),
        }
    }
}

pub(super) struct Reconciling<C: Controller> {
    pub(super) runner: Arc<ControllerRunner<C>>,
    term: Arc<LeaderTerm>,
    pub(super) object: Arc<C::Object>,
    pub(super) memory: Box<Memory>,
    /// This is the first plan, or `None` if the planner panicked.
    plan: Option<Plan>,
    stores: StoreStates,
    pub(super) started: Instant,
    rest_until: Instant,
    pub(super) again: Option<Instant>,
}

impl<C: Controller> Reconciling<C> {
    /// Makes the first plan. Returns `None` if there is nothing to reconcile.
    pub(super) fn begin(runner: Arc<ControllerRunner<C>>, key: Key, term: Arc<LeaderTerm>) -> Option<Self> {
        let started = Instant::now();
        let remembered = runner.memories.lock().remove(&key);
        let Some(object) = runner.object(&key) else {
            runner.queue.done(&key, None, started);
            return None;
        };
        let memory = remembered.filter(|memory| memory.uid == object.meta().uid);
        let mut memory =
            memory.unwrap_or_else(|| Box::new(Memory::new(C::Object::RESOURCE.kind, object.meta())));
        if std::mem::replace(&mut memory.rewinds, term.rewinds) != term.rewinds {
            memory.reads = Reads::default();
        }
        runner.metrics.active.inc();
        let (plan, stores, again) = (None, StoreStates::default(), None);
        let mut this =
            Reconciling { runner, term, object, memory, plan, stores, started, rest_until: started, again };
        this.plan = catch_unwind(AssertUnwindSafe(|| this.make_plan())).ok();
        Some(this)
    }

    pub(super) async fn finish(mut self) {
        let result = match self.plan.take() {
            Some(plan) => AssertUnwindSafe(self.reconcile(plan)).catch_unwind().await.ok(),
            None => None,
        };
        let result = result.unwrap_or_else(|| {
            error!(controller = C::NAME, object = %self.meta().key(), "a reconcile panicked");
            self.runner.metrics.panics.inc();
            self.memory.trust.apply(TrustChange::Doubt);
            self.back_off()
        });
        let key = self.meta().key();
        self.runner.metrics.finished(result, self.started.elapsed().as_secs_f64());
        self.runner.metrics.active.dec();
        self.memory.reads = self.memory.reads.into_next();
        self.runner.memories.lock().insert(key.clone(), self.memory);
        self.runner.queue.done(&key, self.again, self.rest_until);
    }

    fn make_plan(&mut self) -> Plan {
        let (started, generation) = (Instant::now(), self.meta().generation);
        if std::mem::replace(&mut self.memory.generation, generation) != generation {
            self.memory.retries.retry_now(self.started);
        }
        // The stores are judged before planning, since they may catch up while the plan is made.
        self.stores = self.judge_stores();
        let (failures, readings) = (self.memory.retries.failures(), &self.memory.samplers.readings());
        let reconcile = ReconcileContext {
            now: now(),
            seed: fastrand::u64(..),
            server: self.term.server,
            failures,
            readings,
        };
        let plan = self.runner.controller.plan(&self.object, reconcile, &self.memory.reads);
        self.rest_until = Instant::now() + started.elapsed() * REST_FACTOR;
        plan
    }

    fn judge_stores(&self) -> StoreStates {
        if self.memory.trust != Trust::Inherited && !self.runner.context.cache.is_listing() {
            return StoreStates::default();
        }
        let bases = self.runner.controller.rests_on(&self.object);
        let known_to = self.meta().resource_version.max(self.runner.objects.complete_to());
        let object_lags = known_to < self.term.resource_version(&C::Object::RESOURCE);
        StoreStates {
            lag: object_lags || bases.iter().any(|basis| basis.lags(&self.term)),
            relists: bases.iter().filter_map(Basis::relist).collect(),
        }
    }

    async fn reconcile(&mut self, mut plan: Plan) -> ReconcileResult {
        for round in 0.. {
            if !self.memory.reads.are_pending() {
                break;
            } else if round == READ_ROUNDS {
                self.memory.trust.apply(TrustChange::Planned);
                return self.back_off();
            }
            self.memory.reads.fetch(&self.runner.context.client, &self.runner.context.cache).await;
            let latest = self.runner.object(&self.meta().key());
            // If the object has gone, the change that said so has woken its key.
            let Some(latest) = latest.filter(|it| it.meta().uid == self.memory.uid) else {
                return ReconcileResult::Requeue;
            };
            self.object = latest;
            plan = self.make_plan();
        }
        let has_failed_read = self.retry_failed_read();
        let result = self.carry_out(plan).await;
        if has_failed_read { ReconcileResult::Error } else { result }
    }

    /// Schedules a retry if a read has failed, and returns whether one has.
    fn retry_failed_read(&mut self) -> bool {
        let attempts = std::mem::take(&mut self.memory.failed_reads);
        let Some(cause) = self.memory.reads.failure() else { return false };
        warn!(controller = C::NAME, object = %self.meta().key(), error = ?cause, "a read failed");
        self.memory.failed_reads = attempts.saturating_add(1);
        self.again_at(Instant::now() + backoff(&self.runner.context.settings, attempts));
        true
    }

    async fn carry_out(&mut self, mut plan: Plan) -> ReconcileResult {
        self.report(&mut plan);
        let (queue, key) = (self.runner.queue.clone(), self.meta().key());
        let (queries, source) = (std::mem::take(&mut plan.queries), self.runner.context.metric_source.get());
        self.memory.samplers.run(queries, source, move || queue.wake(key.clone()));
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
        let decides = !plan.actions.is_empty() || (C::STATUS == StatusRole::Decision && status.is_some());
        let catch_up = self.memory.trust.catch_up(&self.stores, plan.needs_live_state);
        self.memory.trust.apply(TrustChange::Planned);
        if let Some(catch_up) = catch_up.filter(|_| decides) {
            return self.catch_up(catch_up).await;
        }
        if plan.actions.iter().any(|action| action.needs_live_owner) && !self.owner_is_live().await {
            return self.back_off();
        }
        self.recheck_awaited_pods(&plan).await;
        if self.is_rewound() {
            self.again_at(self.started);
            return ReconcileResult::Requeue;
        }
        if status.is_some() {
            self.memory.status_written = Some(self.started);
        }
        let write_status = self.runner.context.executor.run(status.as_slice());
        let (status_outcome, outcomes) = tokio::join!(write_status, self.run(plan.actions));
        self.learn(status_outcome, outcomes)
    }

    fn report(&mut self, plan: &mut Plan) {
        let reason = plan.waits.first().map(|wait| wait.reason);
        self.memory.metrics.set(plan.progress, plan.job_counts, reason);
        self.memory.metrics.set_rollout_stage(plan.rollout_stage);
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
        Some(status.write)
    }

    /// Reads the object and what it rests on into the caches, and asks for a new plan.
    pub(super) async fn catch_up(&mut self, catch_up: CatchUp) -> ReconcileResult {
        let relists = self.judge_stores().relists;
        if let Err(error) = self.read_bases(catch_up).await {
            warn!(controller = C::NAME, object = %self.meta().key(), "cannot read the live state: {error:#}");
            return self.back_off();
        }
        self.memory.trust.apply(TrustChange::CaughtUp(catch_up, relists));
        self.again_at(self.started);
        ReconcileResult::Requeue
    }

    async fn read_bases(&self, catch_up: CatchUp) -> Result<()> {
        let (cache, key) = (&self.runner.context.cache, self.meta().key());
        if Self::is_in_cluster() {
            cache.refresh(&C::Object::RESOURCE, &key).await?;
        }
        let mut read = Vec::new();
        // What was read may name further objects, such as the pod that a PVC was made for.
        for _ in 0..2 {
            let Some(object) = self.runner.object(&key) else { break };
            let mut bases = self.runner.controller.rests_on(&object);
            bases.retain(|it| (catch_up == CatchUp::Everything || it.lags(&self.term)) && !read.contains(it));
            for basis in &bases {
                basis.read(cache, &self.term).await?;
            }
            read.append(&mut bases);
        }
        Ok(())
    }

    async fn owner_is_live(&self) -> bool {
        let live = self.runner.context.cache.refresh(&C::Object::RESOURCE, &self.meta().key()).await;
        matches!(live, Ok(Some(live)) if live.uid == self.meta().uid && !live.terminating)
    }

    pub(super) fn back_off(&mut self) -> ReconcileResult {
        let attempts = self.memory.reconciles_without_progress.checked_sub(FREE_CONFLICTS);
        self.memory.reconciles_without_progress = self.memory.reconciles_without_progress.saturating_add(1);
        let delay =
            attempts.map_or(Duration::ZERO, |attempts| backoff(&self.runner.context.settings, attempts));
        self.again_at(Instant::now() + delay);
        ReconcileResult::Error
    }

    pub(super) fn again_at(&mut self, at: Instant) {
        self.again = Some(self.again.map_or(at, |earlier| earlier.min(at)));
    }

    pub(super) fn record(&self, event: Event) {
        if Self::is_in_cluster() || event.on.is_some() {
            self.runner.context.recorder.record(C::NAME, C::Object::RESOURCE, self.meta(), event);
        }
    }

    /// Whether etcd has turned out to be restored since this reconcile began.
    pub(super) fn is_rewound(&self) -> bool {
        self.runner.context.cache.rewinds() != self.term.rewinds
    }

    fn is_in_cluster() -> bool {
        C::Object::RESOURCE != Singleton::RESOURCE
    }

    pub(super) fn meta(&self) -> &Meta {
        self.object.meta()
    }
}
