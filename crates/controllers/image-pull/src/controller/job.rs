//! The ImagePullJob controller: gathers snapshots, and says what wakes a job.

use std::sync::Arc;

use refit_api::Selector;
use refit_api::images::Targets;
use refit_cache::{Index, Pod, Store};
use refit_runtime::{Basis, Context, Controller, Plan, Queue, Reads, ReconcileContext, StatusRole};

use super::secrets::{self, Copies};
use crate::plan::job::{PullJobPlan, plan};
use crate::snapshot::Snapshot;
use crate::snapshot::node_image::NodeTasks;
use crate::snapshot::owners::{self, PullJob};

pub(crate) fn spawn(context: &Context, ttl_margin_seconds: u32, workers: usize) {
    refit_runtime::spawn(context, workers, |watches| {
        let (jobs, nodes, pods) = (context.cache.store(), context.cache.store(), context.cache.store());
        wake_on_nodes(watches.queue().clone(), jobs.clone(), &nodes);
        wake_on_pods(watches.queue().clone(), jobs.clone(), &pods);
        let copies = secrets::spawn(context, watches.queue().clone());
        PullJobController { jobs, nodes, pods, copies, ttl_margin_seconds, queue: watches.queue().clone() }
    });
}

fn wake_on_nodes(queue: Queue, jobs: Store<PullJob>, nodes: &Store<NodeTasks>) {
    nodes.subscribe(move |old, new| {
        if old.map(|node| &node.meta.labels) != new.map(|node| &node.meta.labels) {
            let all = jobs.all();
            all.iter().filter(|job| owners::is_running(job)).for_each(|job| queue.wake(job.meta.key()));
        }
        for (node, other) in [(old, new), (new, old)] {
            let tasks = node.into_iter().flat_map(|node| node.differences_from(other));
            tasks.flat_map(|task| task.owners()).for_each(|owner| queue.wake(owners::key_of(owner)));
        }
    });
}

fn wake_on_pods(queue: Queue, jobs: Store<PullJob>, pods: &Store<Pod>) {
    pods.subscribe(move |old, new| {
        let placed = [old, new].map(|pod| pod.filter(|pod| pod.is_active()));
        let [before, after] =
            placed.map(|pod| pod.and_then(|pod| Some((pod.node.as_ref()?, &pod.meta.labels))));
        let Some(pod) = new.or(old).filter(|_| before != after) else { return };
        for job in jobs.in_namespace(&pod.meta.namespace).iter().filter(|job| owners::is_running(job)) {
            let selects =
                |selector| [before, after].iter().flatten().any(|(_, labels)| labels.matches(selector));
            if pod_selector(job).is_some_and(selects) {
                queue.wake(job.meta.key());
            }
        }
    });
}

fn pod_selector(job: &PullJob) -> Option<&Selector> {
    match &job.spec.as_ref().ok()?.settings.targets {
        Targets::Hosting(selector) => Some(selector),
        _ => None,
    }
}

fn pod_selectors<'a>(job: &'a PullJob, siblings: &'a [Arc<PullJob>]) -> impl Iterator<Item = &'a Selector> {
    siblings.iter().map(Arc::as_ref).chain([job]).filter_map(pod_selector)
}

struct PullJobController {
    jobs: Store<PullJob>,
    nodes: Store<NodeTasks>,
    pods: Store<Pod>,
    copies: Arc<Copies>,
    ttl_margin_seconds: u32,
    queue: Queue,
}

impl PullJobController {
    fn siblings(&self, job: &PullJob) -> Vec<Arc<PullJob>> {
        let Some(list) = owners::list_of(job).filter(|_| owners::is_running(job)) else { return Vec::new() };
        let mut jobs = self.jobs.indexed(&Index::ControlledBy(job.meta.namespace.clone(), list.uid.clone()));
        jobs.retain(|job| owners::is_running(job));
        jobs.sort_by(|one, other| one.meta.name.cmp(&other.meta.name));
        jobs
    }
}

impl Controller for PullJobController {
    type Object = PullJob;

    const NAME: &'static str = "imagepulljob-controller";
    const STATUS: StatusRole = StatusRole::Decision;

    fn plan(&self, job: &PullJob, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        let (is_running, siblings) = (owners::is_running(job), self.siblings(job));
        let needs_pods = is_running && pod_selectors(job, &siblings).next().is_some();
        let PullJobPlan { plan, wakes } = plan(&Snapshot {
            job,
            siblings: &siblings,
            nodes: &if is_running { self.nodes.all() } else { Vec::new() },
            pods: &if needs_pods { self.pods.in_namespace(&job.meta.namespace) } else { Vec::new() },
            jobs: &owners::lookup(&self.jobs),
            secrets_of: &|job| self.copies.secrets_of(job),
            has_copies: self.copies.may_have_copies(job),
            ttl_margin_seconds: self.ttl_margin_seconds,
            reconcile,
        });
        self.queue.wake_all(wakes);
        plan
    }

    /// All jobs are read, because they decide who else still owns a shared tag.
    fn rests_on(&self, job: &PullJob) -> Vec<Basis> {
        let siblings = self.siblings(job);
        let mut selectors = Vec::new();
        for selector in pod_selectors(job, &siblings) {
            if !selectors.contains(&selector) {
                selectors.push(selector);
            }
        }
        let pods = selectors.into_iter().map(|selector| Basis::selected(&self.pods, &job.meta, selector));
        [Basis::whole(&self.nodes), Basis::whole(&self.jobs)].into_iter().chain(pods).collect()
    }
}
