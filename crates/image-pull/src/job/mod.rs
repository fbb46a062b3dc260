//! The ImagePullJob controller: gathers snapshots, and says what wakes a job.

mod hand_out;
pub(crate) mod plan;
mod progress;
mod withdraw;

use std::sync::Arc;

use refit_api::Selector;
use refit_api::images::{ImagePullJob, Targets};
use refit_cache::{Cache, Pod, Store};
use refit_runtime::{Context, Controller, Pass, Plan, Queue};
use refit_webhook::Webhooks;

use crate::owners::{self, Job};
use crate::secrets::Copier;
use crate::view::NodeTasks;

/// Registers ImagePullJob's admission rules and starts its controller.
pub fn install_jobs(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    webhooks.add_kind::<ImagePullJob>(());
    let (jobs, nodes, pods) = (context.cache.store(), context.cache.store(), context.cache.store());
    let copier = Arc::new(Copier::new(context));
    let controller = PullJobs {
        cache: context.cache.clone(),
        jobs: jobs.clone(),
        nodes: nodes.clone(),
        pods: pods.clone(),
        copier: copier.clone(),
        ttl_margin_seconds: context.settings.node_image_ttl_margin_seconds,
    };
    let queue = refit_runtime::spawn(context, controller, workers);
    copier.start(jobs.clone(), queue.clone());
    wake_on_nodes(queue.clone(), jobs.clone(), &nodes);
    wake_on_pods(queue, jobs, &pods);
}

fn wake_on_nodes(queue: Queue, jobs: Store<Job>, nodes: &Store<NodeTasks>) {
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

fn wake_on_pods(queue: Queue, jobs: Store<Job>, pods: &Store<Pod>) {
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

fn pod_selector(job: &Job) -> Option<&Selector> {
    match &job.spec.as_ref().ok()?.settings.targets {
        Targets::Hosting(selector) => Some(selector),
        _ => None,
    }
}

struct PullJobs {
    cache: Cache,
    jobs: Store<Job>,
    nodes: Store<NodeTasks>,
    pods: Store<Pod>,
    copier: Arc<Copier>,
    ttl_margin_seconds: u32,
}

impl Controller for PullJobs {
    type Object = Job;

    const NAME: &'static str = "imagepulljob-controller";
    const STATUS_CAN_BE_FINAL: bool = true;

    fn plan(&self, job: &Job, pass: Pass<'_>) -> Plan {
        let is_running = owners::is_running(job);
        let needs_pods = is_running && pod_selector(job).is_some();
        plan::plan(&plan::Snapshot {
            job,
            nodes: if is_running { self.nodes.all() } else { Vec::new() },
            pods: if needs_pods { self.pods.in_namespace(&job.meta.namespace) } else { Vec::new() },
            jobs: &owners::lookup(&self.jobs),
            secrets: self.copier.secrets_of(job),
            has_copies: self.copier.may_have_copies(job),
            ttl_margin_seconds: self.ttl_margin_seconds,
            pass,
        })
    }

    fn pod_selector<'a>(&self, job: &'a Job) -> Option<&'a Selector> {
        pod_selector(job)
    }

    /// The other jobs decide who else still owns a shared tag.
    async fn read_others(&self, _: &Job, version: u64) -> anyhow::Result<()> {
        self.cache.catch_up::<NodeTasks>(version).await?;
        self.cache.catch_up::<Job>(version).await
    }
}
