//! The controllers' metrics, under controller-runtime's names where it has one.

use std::sync::LazyLock;

use parking_lot::Mutex;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{
    GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
};
use refit_api::WaitReason;
use refit_api::rolloutpolicy::{FailureCause, RolloutPhase};
use refit_cache::Key;

use crate::{JobCounts, Progress, Queue, RolloutEnd};

const BY_CONTROLLER: &[&str] = &["controller"];
const BY_QUEUE: &[&str] = &["name", "controller"];
const SECONDS: [f64; 12] = [0.0001, 0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 15.0, 60.0];
const ROLLOUT_SECONDS: [f64; 10] = [10.0, 30.0, 60.0, 180.0, 300.0, 600.0, 1800.0, 3600.0, 14400.0, 86400.0];
const STATES: [&str; 4] = ["desired", "current", "available", "updated"];
const JOB_STATES: [&str; 4] = ["desired", "active", "succeeded", "failed"];

fn registered<C: Collector + Clone + 'static>(collector: prometheus::Result<C>) -> C {
    let collector = collector.expect("metric names and labels are constants");
    prometheus::register(Box::new(collector.clone())).expect("each metric is registered once");
    collector
}

fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    registered(IntCounterVec::new(Opts::new(name, help), labels))
}

fn gauge(name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    registered(IntGaugeVec::new(Opts::new(name, help), labels))
}

fn histogram(name: &str, help: &str, labels: &[&str]) -> HistogramVec {
    registered(HistogramVec::new(HistogramOpts::new(name, help).buckets(SECONDS.into()), labels))
}

struct Families {
    reconciles: IntCounterVec,
    errors: IntCounterVec,
    terminal_errors: IntCounterVec,
    panics: IntCounterVec,
    reconcile_seconds: HistogramVec,
    workers: IntGaugeVec,
    active: IntGaugeVec,
    depth: IntGaugeVec,
    adds: IntCounterVec,
    retries: IntCounterVec,
    queue_seconds: HistogramVec,
    work_seconds: HistogramVec,
    running: RunningReconciles,
    pods: IntGaugeVec,
    job_pods: IntGaugeVec,
    waiting: IntGaugeVec,
    rollout_stage: IntGaugeVec,
    rollouts: IntCounterVec,
    rollout_seconds: HistogramVec,
}

static FAMILIES: LazyLock<Families> = LazyLock::new(|| {
    let runtime = |name: &str| format!("controller_runtime_{name}");
    Families {
        reconciles: counter(&runtime("reconcile_total"), "Passes, by result.", &["controller", "result"]),
        errors: counter(&runtime("reconcile_errors_total"), "Passes in which a write failed.", BY_CONTROLLER),
        terminal_errors: counter(
            &runtime("terminal_reconcile_errors_total"),
            "Passes over an object whose spec cannot be acted on.",
            BY_CONTROLLER,
        ),
        panics: counter(&runtime("reconcile_panics_total"), "Passes that panicked.", BY_CONTROLLER),
        reconcile_seconds: histogram(
            &runtime("reconcile_time_seconds"),
            "Time that a pass took.",
            BY_CONTROLLER,
        ),
        workers: gauge(
            &runtime("max_concurrent_reconciles"),
            "Objects that can be planned at a time.",
            BY_CONTROLLER,
        ),
        active: gauge(&runtime("active_workers"), "Passes that are running.", BY_CONTROLLER),
        depth: gauge("workqueue_depth", "Objects that wait for a pass.", BY_QUEUE),
        adds: counter("workqueue_adds_total", "Objects that went through the queue.", BY_QUEUE),
        retries: counter("workqueue_retries_total", "Passes that were scheduled to retry a write.", BY_QUEUE),
        queue_seconds: histogram(
            "workqueue_queue_duration_seconds",
            "Time spent waiting for a pass.",
            BY_QUEUE,
        ),
        work_seconds: histogram("workqueue_work_duration_seconds", "Time that a pass took.", BY_QUEUE),
        running: registered(RunningReconciles::new()),
        pods: gauge(
            "refit_workload_pods",
            "A workload's pods, by state.",
            &["kind", "namespace", "name", "state"],
        ),
        job_pods: gauge("refit_job_pods", "A job's pods, by state.", &["kind", "namespace", "name", "state"]),
        waiting: gauge(
            "refit_workload_waiting",
            "1 while a workload waits, with the main reason.",
            &["kind", "namespace", "name", "reason"],
        ),
        rollout_stage: gauge(
            "refit_rollout_stage",
            "The stage of a rollout that has not passed, with its phase.",
            &["kind", "namespace", "name", "phase"],
        ),
        rollouts: counter(
            "refit_rollouts_total",
            "Rollouts under a policy that have ended.",
            &["kind", "outcome", "cause"],
        ),
        rollout_seconds: registered(HistogramVec::new(
            HistogramOpts::new("refit_rollout_duration_seconds", "Time that a rollout under a policy took.")
                .buckets(ROLLOUT_SECONDS.into()),
            &["kind", "outcome"],
        )),
    }
});

/// Reports the age of running reconciles, which is worked out at each scrape.
#[derive(Clone)]
struct RunningReconciles {
    queues: std::sync::Arc<Mutex<Vec<(&'static str, Queue)>>>,
    total: GaugeVec,
    longest: GaugeVec,
}

impl RunningReconciles {
    fn new() -> prometheus::Result<Self> {
        let gauge = |name, help| GaugeVec::new(Opts::new(name, help), BY_QUEUE);
        Ok(RunningReconciles {
            queues: Default::default(),
            total: gauge("workqueue_unfinished_work_seconds", "Summed age of the running passes.")?,
            longest: gauge("workqueue_longest_running_processor_seconds", "Age of the oldest running pass.")?,
        })
    }
}

impl Collector for RunningReconciles {
    fn desc(&self) -> Vec<&Desc> {
        [self.total.desc(), self.longest.desc()].concat()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        for (name, queue) in self.queues.lock().iter() {
            let ages: Vec<f64> =
                queue.running_since().iter().map(|since| since.elapsed().as_secs_f64()).collect();
            self.total.with_label_values(&[name, name]).set(ages.iter().fold(0.0, |sum, age| sum + age));
            self.longest.with_label_values(&[name, name]).set(ages.into_iter().fold(0.0, f64::max));
        }
        [self.total.collect(), self.longest.collect()].concat()
    }
}

pub(crate) struct QueueMetrics {
    pub(crate) depth: IntGauge,
    pub(crate) adds: IntCounter,
    pub(crate) waited: Histogram,
}

impl QueueMetrics {
    pub(crate) fn new(name: &str) -> Self {
        QueueMetrics {
            depth: FAMILIES.depth.with_label_values(&[name, name]),
            adds: FAMILIES.adds.with_label_values(&[name, name]),
            waited: FAMILIES.queue_seconds.with_label_values(&[name, name]),
        }
    }
}

/// Says how a reconcile ended, as controller-runtime's `result` label does.
#[derive(Clone, Copy, PartialEq)]
pub enum ReconcileResult {
    Success,
    Error,
    Requeue,
    RequeueAfter,
}

/// The metrics of one controller's reconciles.
pub struct ReconcileMetrics {
    by_result: [IntCounter; 4],
    errors: IntCounter,
    retries: IntCounter,
    seconds: [Histogram; 2],
    pub(crate) terminal_errors: IntCounter,
    pub panics: IntCounter,
    pub active: IntGauge,
}

impl ReconcileMetrics {
    /// Makes the series of the controller `name`.
    pub fn new(name: &'static str, workers: usize, queue: &Queue) -> Self {
        let all = &*FAMILIES;
        all.workers.with_label_values(&[name]).set(workers as i64);
        all.running.queues.lock().push((name, queue.clone()));
        ReconcileMetrics {
            by_result: ["success", "error", "requeue", "requeue_after"]
                .map(|result| all.reconciles.with_label_values(&[name, result])),
            errors: all.errors.with_label_values(&[name]),
            retries: all.retries.with_label_values(&[name, name]),
            seconds: [
                all.reconcile_seconds.with_label_values(&[name]),
                all.work_seconds.with_label_values(&[name, name]),
            ],
            terminal_errors: all.terminal_errors.with_label_values(&[name]),
            panics: all.panics.with_label_values(&[name]),
            active: all.active.with_label_values(&[name]),
        }
    }

    /// Counts a reconcile that has ended.
    pub fn finished(&self, result: ReconcileResult, seconds: f64) {
        self.by_result[result as usize].inc();
        self.errors.inc_by((result == ReconcileResult::Error).into());
        self.retries.inc_by(matches!(result, ReconcileResult::Error | ReconcileResult::Requeue).into());
        self.seconds.iter().for_each(|histogram| histogram.observe(seconds));
    }
}

/// Holds one workload's series, and removes them when it is dropped.
pub(crate) struct WorkloadMetrics {
    kind: &'static str,
    key: Key,
    progress: Option<Progress>,
    job_counts: Option<JobCounts>,
    waiting: Option<WaitReason>,
    rollout_stage: Option<(RolloutPhase, u32)>,
}

impl WorkloadMetrics {
    pub(crate) fn new(kind: &'static str, key: Key) -> Self {
        WorkloadMetrics { kind, key, progress: None, job_counts: None, waiting: None, rollout_stage: None }
    }

    pub(crate) fn set_rollout_stage(&mut self, rollout_stage: Option<(RolloutPhase, u32)>) {
        let before = std::mem::replace(&mut self.rollout_stage, rollout_stage);
        if before == rollout_stage {
            return;
        }
        let labels = |phase: RolloutPhase| [self.kind, &self.key.namespace, &self.key.name, phase.as_str()];
        if let Some((phase, _)) = before {
            _ = FAMILIES.rollout_stage.remove_label_values(&labels(phase));
        }
        if let Some((phase, stage)) = rollout_stage {
            FAMILIES.rollout_stage.with_label_values(&labels(phase)).set(stage.into());
        }
    }

    pub(crate) fn count_rollout(&self, end: &RolloutEnd) {
        let (outcome, cause) = (end.outcome.as_str(), end.cause.map_or("", FailureCause::as_str));
        FAMILIES.rollouts.with_label_values(&[self.kind, outcome, cause]).inc();
        FAMILIES.rollout_seconds.with_label_values(&[self.kind, outcome]).observe(end.seconds.into());
    }

    pub(crate) fn set(
        &mut self,
        progress: Option<Progress>,
        job_counts: Option<JobCounts>,
        waiting: Option<WaitReason>,
    ) {
        let labels = |last| [self.kind, &self.key.namespace, &self.key.name, last];
        let set_counts = |family: &IntGaugeVec, states: [&'static str; 4], counts: Option<[u32; 4]>| {
            for (at, state) in states.into_iter().enumerate() {
                match counts {
                    Some(counts) => family.with_label_values(&labels(state)).set(counts[at].into()),
                    None => _ = family.remove_label_values(&labels(state)),
                }
            }
        };
        if self.progress != progress {
            let counts = progress.map(|pods| [pods.desired, pods.current, pods.available, pods.updated]);
            set_counts(&FAMILIES.pods, STATES, counts);
        }
        if self.job_counts != job_counts {
            let counts = job_counts.map(|pods| [pods.desired, pods.active, pods.succeeded, pods.failed]);
            set_counts(&FAMILIES.job_pods, JOB_STATES, counts);
        }
        if self.waiting != waiting {
            if let Some(reason) = self.waiting {
                _ = FAMILIES.waiting.remove_label_values(&labels(reason.as_str()));
            }
            if let Some(reason) = waiting {
                FAMILIES.waiting.with_label_values(&labels(reason.as_str())).set(1);
            }
        }
        (self.progress, self.job_counts, self.waiting) = (progress, job_counts, waiting);
    }
}

impl Drop for WorkloadMetrics {
    fn drop(&mut self) {
        self.set(None, None, None);
        self.set_rollout_stage(None);
    }
}
