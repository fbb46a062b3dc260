//! Gathers snapshots from the caches, and says what wakes a BroadcastJob.

use std::sync::{Arc, OnceLock};

use refit_api::Selector;
use refit_api::broadcastjob::{BroadcastJob, UID_LABEL};
use refit_cache::{Cache, Custom, Key, Namespace, Node, Pod, Store, Text, View};
use refit_runtime::{Basis, Context, Controller, Plan, Queue, Reads, ReconcileContext, StatusRole};
use tokio::sync::Notify;

use crate::{Snapshot, plan};

type CachedJobs = Store<Custom<BroadcastJob>>;

struct BroadcastJobs {
    assign_pods_by_scheduler: bool,
    pods: Store<Pod>,
    namespaces: Store<Namespace>,
    /// The store is set once a job has needed it and it is filled.
    nodes: Arc<OnceLock<Store<Node>>>,
}

pub(crate) fn spawn(context: &Context, assign_pods_by_scheduler: bool, workers: usize) {
    refit_runtime::spawn(context, workers, |watches| {
        let nodes = Arc::<OnceLock<_>>::default();
        tokio::spawn(watch_nodes_when_needed(
            context.cache.clone(),
            context.cache.store(),
            watches.queue().clone(),
            nodes.clone(),
        ));
        let jobs: CachedJobs = context.cache.store();
        let namespaces = watches.mapped(move |_, new: Option<&Namespace>| {
            new.map_or_else(Vec::new, |namespace| jobs.keys_in(&namespace.meta.name.as_str().into()))
        });
        BroadcastJobs { assign_pods_by_scheduler, pods: watches.owned(), namespaces, nodes }
    });
}

/// Asks for the store of nodes only when the first unfinished job appears, so that a cluster without jobs pays nothing.
async fn watch_nodes_when_needed(
    cache: Cache,
    jobs: CachedJobs,
    queue: Queue,
    filled: Arc<OnceLock<Store<Node>>>,
) {
    let job_changed = Arc::new(Notify::new());
    let notifier = job_changed.clone();
    jobs.subscribe(move |_, _| notifier.notify_one());
    while unfinished(&jobs).is_empty() {
        job_changed.notified().await;
    }
    let nodes: Store<Node> = cache.store();
    cache.filled(&Node::RESOURCE).await;
    let (woken, waker) = (jobs.clone(), queue.clone());
    nodes.subscribe(move |old, new| {
        if changes_plans(old, new) {
            waker.wake_all(unfinished(&woken));
        }
    });
    _ = filled.set(nodes);
    queue.wake_all(unfinished(&jobs));
}

fn unfinished(jobs: &CachedJobs) -> Vec<Key> {
    jobs.all().iter().filter(|job| !job.status.has_ended()).map(|job| job.meta.key()).collect()
}

/// Whether a change to a node can change the plan of a job.
pub(crate) fn changes_plans(old: Option<&Node>, new: Option<&Node>) -> bool {
    let (Some(old), Some(new)) = (old, new) else { return true };
    (&old.meta.labels, &old.taints, &old.allocatable, old.is_cordoned, old.is_ready)
        != (&new.meta.labels, &new.taints, &new.allocatable, new.is_cordoned, new.is_ready)
}

impl Controller for BroadcastJobs {
    type Object = Custom<BroadcastJob>;

    const NAME: &'static str = "broadcastjob-controller";
    const STATUS: StatusRole = StatusRole::Decision;

    fn plan(&self, job: &Custom<BroadcastJob>, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        let nodes = match self.nodes.get() {
            _ if job.status.has_ended() => Vec::new(),
            Some(nodes) => nodes.all(),
            // The job is woken when the nodes have been listed.
            None => return Plan::default(),
        };
        plan(&Snapshot {
            job,
            pods: self.pods.controlled_by(&job.meta),
            pod_named: &|name| self.pods.get(&job.meta.namespace, name),
            nodes,
            namespace: self.namespaces.get(&Text::default(), &job.meta.namespace),
            assign_pods_by_scheduler: self.assign_pods_by_scheduler,
            reconcile,
        })
    }

    fn rests_on(&self, job: &Custom<BroadcastJob>) -> Vec<Basis> {
        let match_labels = [(UID_LABEL.into(), job.meta.uid.to_string())].into();
        let pods = Basis::selected(&self.pods, &job.meta, &Selector { match_labels, ..Selector::default() });
        let nodes = self.nodes.get().filter(|_| !job.status.has_ended()).map(Basis::whole);
        nodes.into_iter().chain([pods]).collect()
    }
}
