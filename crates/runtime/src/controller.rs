//! Runs a planner for every object of one kind.

mod actions;
mod recheck;
mod reconcile;
mod trust;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use refit_cache::{Cache, Key, Pod, Store, View};
use tokio::sync::Semaphore;

use crate::metrics::ReconcileMetrics;
use crate::{Action, Basis, Context, Outcome, Plan, Queue, Reads, ReconcileContext, Watches};

/// At most this many reconciles of a controller wait for the API server at a time, which bounds the memory that
/// plans take.
const MAX_WAITING: usize = 32;

/// The decisions for one kind of object. The runtime does all I/O.
pub trait Controller: Send + Sync + 'static {
    type Object: View;

    /// The controller's name in metrics and events.
    const NAME: &'static str;

    const STATUS: StatusRole;

    /// Gathers a snapshot from the caches and from `reads`, and plans. This method must not block, start a task or
    /// read a clock.
    fn plan(&self, object: &Self::Object, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan;

    /// Returns the cached objects, besides `object` itself, whose old state could lead to a wrong action. An object
    /// needs no mention if a write's precondition already guards against its old state.
    fn rests_on(&self, object: &Self::Object) -> Vec<Basis>;

    /// Returns whether the object needs reconciling. The runtime asks at every change, so the answer must be quick.
    fn concerns(&self, _object: &Self::Object) -> bool {
        true
    }

    /// Is told what became of each action, before the outcome is logged or reported. A controller that writes to
    /// objects which no cache holds learns their state here, and may reword an error that could quote a secret.
    fn acted(&self, _object: &Self::Object, _action: &Action, _outcome: &mut Outcome) {}

    /// The objects to reconcile.
    fn objects(cache: &Cache) -> Store<Self::Object> {
        cache.store()
    }
}

/// Says whether a status that is written from an old cache can do harm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StatusRole {
    /// The status only reports, and the next status corrects any mistake.
    Report,
    /// Admission acts on the status, or the status ends a job for good. Like an action, it is written only from
    /// trusted caches.
    Decision,
}

struct ControllerRunner<C: Controller> {
    controller: C,
    context: Context,
    objects: Store<C::Object>,
    pods: Store<Pod>,
    queue: Queue,
    /// Holds what is remembered of each object between reconciles. A running reconcile has taken its object's entry
    /// out. The entries are boxed, because up to half of a table's places are empty.
    memories: Mutex<HashMap<Key, Box<reconcile::Memory>>>,
    waiting: Arc<Semaphore>,
    metrics: ReconcileMetrics,
}

/// Starts the controller that `build` returns. The controller acts once this manager leads and the caches are
/// filled. `workers` objects are planned at a time; a reconcile that waits for the API server takes up no worker.
///
/// A change to an object queues that object. `build` uses [`Watches`] to subscribe to whatever else the plans
/// depend on.
pub fn spawn<C: Controller>(context: &Context, workers: usize, build: impl FnOnce(&Watches) -> C) {
    let (workers, queue) = (workers.max(1), Queue::new(C::NAME));
    let watches = Watches { cache: context.cache.clone(), queue: queue.clone(), kind: C::Object::RESOURCE };
    let runner = Arc::new(ControllerRunner {
        controller: build(&watches),
        context: context.clone(),
        objects: C::objects(&context.cache),
        pods: context.cache.store(),
        memories: Mutex::default(),
        waiting: Arc::new(Semaphore::new(MAX_WAITING)),
        metrics: ReconcileMetrics::new(C::NAME, workers, &queue),
        queue,
    });
    // The store must not keep the runner alive, since the runner holds the store.
    let woken = Arc::downgrade(&runner);
    runner.objects.subscribe(move |old, new| {
        // An object that has ceased to concern the controller gets one more reconcile, which forgets it.
        if let Some(runner) = woken.upgrade()
            && let Some(object) = new.into_iter().chain(old).find(|it| runner.controller.concerns(it))
        {
            runner.queue.wake(object.meta().key());
        }
    });
    tokio::spawn(runner.run(workers));
}

impl<C: Controller> ControllerRunner<C> {
    async fn run(self: Arc<Self>, workers: usize) {
        self.context.term().await;
        // A store that was asked for after the term began may still be filling.
        self.context.cache.synced().await;
        self.queue.open();
        for _ in 0..workers {
            tokio::spawn(self.clone().work());
        }
        let cache = &self.context.cache;
        loop {
            let rewinds = cache.rewinds();
            let concerned = self.objects.all().into_iter().filter(|object| self.controller.concerns(object));
            self.queue.sweep(concerned.map(|object| object.meta().key()));
            match self.context.settings.sync_period {
                Some(period) => _ = tokio::time::timeout(period, cache.rewound_after(rewinds)).await,
                None => cache.rewound_after(rewinds).await,
            }
            cache.refilled().await;
        }
    }

    async fn work(self: Arc<Self>) {
        let term = self.context.term().await;
        // The slot is taken before planning, so that no plan grows old while it waits for a slot.
        while let Ok(slot) = self.waiting.clone().acquire_owned().await {
            let key = self.queue.next().await;
            self.context.leadership.held().await;
            // The count is taken first, so that a rewind from here on voids the plan.
            let term = term.after(self.context.cache.rewinds());
            self.context.cache.refilled().await;
            let Some(reconcile) = reconcile::Reconciling::begin(self.clone(), key, term) else {
                continue;
            };
            tokio::spawn(async move {
                reconcile.finish().await;
                drop(slot);
            });
            tokio::task::yield_now().await;
        }
    }

    /// The object, if it exists and concerns the controller.
    fn object(&self, key: &Key) -> Option<Arc<C::Object>> {
        self.objects.get(&key.namespace, &key.name).filter(|object| self.controller.concerns(object))
    }
}
