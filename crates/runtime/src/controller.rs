//! Runs a planner for every object of one kind.

mod pass;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use refit_api::Selector;
use refit_cache::{Key, Pod, Store, View};
use tokio::sync::Semaphore;

use crate::metrics::PassMetrics;
use crate::{Context, Pass, Plan, Queue};

/// Passes that wait for their writes at a time. It bounds the memory that plans take.
const MAX_WRITING: usize = 32;

/// The decisions for one kind of object. The runtime does all I/O.
pub trait Controller: Send + Sync + 'static {
    type Object: View;

    /// The controller's name in metrics and events.
    const NAME: &'static str;

    /// Admission acts on the status, so it needs a trusted cache as much as an action does.
    const STATUS_IS_A_DECISION: bool = false;

    /// A status can end a job for good, so it too needs a trusted cache, however new the object is.
    const STATUS_CAN_BE_FINAL: bool = false;

    /// Gathers a snapshot from the caches, and plans. It must not block or read a clock.
    fn plan(&self, object: &Self::Object, pass: Pass<'_>) -> Plan;

    /// The pods that decisions rest on. They are read live when the cache cannot be trusted.
    /// Without a selector, a status that is a decision has all pods of the namespace read.
    fn pod_selector<'a>(&self, object: &'a Self::Object) -> Option<&'a Selector>;

    /// Reads live what decisions rest on besides the object and its pods, when the caches cannot be trusted.
    /// A store that is complete to `version` lacks nothing that the previous leader knew.
    fn read_others(&self, _object: &Self::Object, _version: u64) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

struct Runner<C: Controller> {
    controller: C,
    context: Context,
    objects: Store<C::Object>,
    pods: Store<Pod>,
    queue: Queue,
    /// What is remembered of each object between passes. A running pass has taken its own out.
    memories: Mutex<HashMap<Key, pass::Memory>>,
    writing: Arc<Semaphore>,
    metrics: PassMetrics,
}

/// Starts a controller, which acts once this manager leads and the caches are filled. `workers` objects are
/// planned at a time; a pass that waits for its writes takes up no worker.
///
/// A change to an object wakes it. Wire whatever else its plan depends on to the returned queue.
pub fn spawn<C: Controller>(context: &Context, controller: C, workers: usize) -> Queue {
    let workers = workers.max(1);
    let queue = Queue::new(C::NAME);
    let runner = Arc::new(Runner {
        controller,
        context: context.clone(),
        objects: context.cache.store(),
        pods: context.cache.store(),
        queue: queue.clone(),
        memories: Mutex::default(),
        writing: Arc::new(Semaphore::new(MAX_WRITING)),
        metrics: PassMetrics::new(C::NAME, workers, &queue),
    });
    let woken = queue.clone();
    runner.objects.subscribe(move |old, new| {
        if let Some(object) = new.or(old) {
            woken.wake(object.meta().key());
        }
    });
    tokio::spawn(runner.run(workers));
    queue
}

impl<C: Controller> Runner<C> {
    async fn run(self: Arc<Self>, workers: usize) {
        self.context.term().await;
        // A store that was asked for after the term began may still be filling.
        self.context.cache.synced().await;
        self.queue.open();
        for _ in 0..workers {
            tokio::spawn(self.clone().work());
        }
        loop {
            self.queue.sweep(self.objects.all().iter().map(|object| object.meta().key()));
            let Some(period) = self.context.settings.sync_period else { return };
            tokio::time::sleep(period).await;
        }
    }

    async fn work(self: Arc<Self>) {
        let term = self.context.term().await;
        // The slot is taken before planning, so that no plan grows old waiting for one.
        while let Ok(slot) = self.writing.clone().acquire_owned().await {
            let key = self.queue.next().await;
            self.context.fence.held().await;
            let Some(pass) = pass::Running::begin(self.clone(), key, term) else { continue };
            tokio::spawn(async move {
                pass.finish().await;
                drop(slot);
            });
            tokio::task::yield_now().await;
        }
    }
}
