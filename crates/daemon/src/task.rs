//! Runs work that talks to the node's container runtime, and so cannot be a plan of API writes.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use parking_lot::Mutex;
use refit_api::Time;
use refit_cache::{Key, Store, View};
use refit_runtime::{Context, Queue, ReconcileMetrics, ReconcileResult, backoff, is_stale, now};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tracing::warn;

const LONGEST_SLEEP_MS: i64 = 24 * 3_600_000;

pub(crate) trait Task: Send + Sync + 'static {
    type Object: View;

    /// The task's name in metrics and events.
    const NAME: &'static str;

    /// Returns whether the object needs a reconcile. The runner asks at every change, so the answer must be quick.
    fn concerns(&self, object: &Self::Object) -> bool;

    /// Returns when to look again even if nothing changes. An error is retried with backoff.
    fn reconcile(&self, object: &Self::Object) -> impl Future<Output = Result<Option<Time>>> + Send;
}

struct TaskRunner<T: Task> {
    task: T,
    context: Context,
    objects: Store<T::Object>,
    queue: Queue,
    failures: Mutex<HashMap<Key, u32>>,
    metrics: ReconcileMetrics,
}

/// Starts a task, which acts once the leadership is held and `objects` is filled, on `at_once` objects at a time.
///
/// A change to an object queues that object. Use the returned queue for any other change that calls for a
/// reconcile.
pub(crate) fn spawn_task<T: Task>(
    context: &Context,
    objects: Store<T::Object>,
    task: T,
    at_once: usize,
) -> Queue {
    let queue = Queue::new(T::NAME);
    let runner = Arc::new(TaskRunner {
        task,
        context: context.clone(),
        objects,
        queue: queue.clone(),
        failures: Mutex::default(),
        metrics: ReconcileMetrics::new(T::NAME, at_once, &queue),
    });
    let woken = runner.clone();
    runner.objects.subscribe(move |_, new| {
        if let Some(object) = new.filter(|object| woken.task.concerns(object)) {
            woken.queue.wake(object.meta().key());
        }
    });
    tokio::spawn(runner.run(at_once));
    queue
}

impl<T: Task> TaskRunner<T> {
    async fn run(self: Arc<Self>, at_once: usize) {
        self.context.leadership.held().await;
        self.context.cache.filled(&T::Object::RESOURCE).await;
        self.queue.open();
        let concerned = self.objects.all().into_iter().filter(|object| self.task.concerns(object));
        self.queue.sweep(concerned.map(|object| object.meta().key()));
        let slots = Arc::new(Semaphore::new(at_once.max(1)));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let key = self.queue.next().await;
            self.context.leadership.held().await;
            self.context.cache.refilled().await;
            tokio::spawn(self.clone().reconcile(key).map(|()| drop(slot)));
        }
    }

    async fn reconcile(self: Arc<Self>, key: Key) {
        let started = Instant::now();
        let failed_before = self.failures.lock().remove(&key).unwrap_or(0);
        let object = self.objects.get(&key.namespace, &key.name).filter(|object| self.task.concerns(object));
        let Some(object) = object else { return self.queue.done(&key, None, started) };
        self.metrics.active.inc();
        let outcome =
            AssertUnwindSafe(self.task.reconcile(&object)).catch_unwind().await.unwrap_or_else(|_| {
                self.metrics.panics.inc();
                Err(anyhow!("the pass panicked"))
            });
        let (result, delay) = match outcome {
            Ok(None) => (ReconcileResult::Success, None),
            Ok(Some(time)) => (ReconcileResult::RequeueAfter, Some(delay_until(time))),
            Err(error) => {
                let result = if is_stale(&error) { ReconcileResult::Requeue } else { ReconcileResult::Error };
                if result == ReconcileResult::Error {
                    warn!(controller = T::NAME, object = %key, error = ?format!("{error:#}"), "a pass failed");
                }
                self.failures.lock().insert(key.clone(), failed_before.saturating_add(1));
                (result, Some(backoff(&self.context.settings, failed_before)))
            }
        };
        self.metrics.active.dec();
        self.metrics.finished(result, started.elapsed().as_secs_f64());
        self.queue.done(&key, delay.map(|delay| Instant::now() + delay), started);
    }
}

fn delay_until(time: Time) -> Duration {
    let millis = time.millis().saturating_sub(now().millis());
    Duration::from_millis(millis.clamp(1, LONGEST_SLEEP_MS).unsigned_abs())
}
