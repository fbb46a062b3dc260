//! Watches Kubernetes' Jobs only while a schedule creates them, since a cluster may have very many.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use refit_api::advancedcronjob::ChildKind;
use refit_cache::{Store, View};
use refit_runtime::{Context, Singleton};
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::{debug, warn};

use super::child_kind;
use super::stores::{ChildQueues, ChildStore, ChildStores};
use crate::child::NativeJob;
use crate::hold;
use crate::snapshot::CronJob;

/// The watch outlasts its last schedule by this long, so that replacing a schedule lists no Jobs.
const LINGER: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(10);

struct JobWatch {
    context: Context,
    cron_jobs: Store<CronJob>,
    children: Arc<ChildStores>,
    queues: ChildQueues,
    /// Is notified when the watch may have become needed, or unneeded.
    changed: Arc<Notify>,
    /// A Job is held, although there may be no schedule.
    has_found_held: AtomicBool,
}

pub(super) fn spawn(context: &Context, children: &Arc<ChildStores>, queues: ChildQueues) {
    let watch = Arc::new(JobWatch {
        context: context.clone(),
        cron_jobs: context.cache.store(),
        children: children.clone(),
        queues,
        changed: Arc::default(),
        has_found_held: AtomicBool::new(false),
    });
    let changed = watch.changed.clone();
    watch.cron_jobs.subscribe(move |old, new| {
        if old.is_some_and(creates_jobs) != new.is_some_and(creates_jobs) {
            changed.notify_one();
        }
    });
    tokio::spawn(watch.clone().look_for_held_jobs());
    tokio::spawn(watch.run());
}

fn creates_jobs(cron_job: &CronJob) -> bool {
    child_kind(cron_job) == Some(ChildKind::Job)
}

impl JobWatch {
    async fn run(self: Arc<Self>) {
        loop {
            while !self.has_found_held.swap(false, Ordering::Relaxed) && !self.has_schedules() {
                self.changed.notified().await;
            }
            self.watch_while_needed().await;
        }
    }

    fn has_schedules(&self) -> bool {
        self.cron_jobs.all().iter().any(|cron_job| creates_jobs(cron_job))
    }

    async fn watch_while_needed(&self) {
        let jobs = self.context.cache.temporary_store::<NativeJob>().await;
        debug!("watching Jobs");
        self.children.add(ChildKind::Job, &jobs, &self.context, &self.queues);
        let [schedules, orphans] = &self.queues;
        let mut waiting = self.cron_jobs.all();
        waiting.retain(|cron_job| creates_jobs(cron_job));
        schedules.wake_all(waiting.into_iter().map(|cron_job| cron_job.meta.key()));
        orphans.wake(Singleton::key());
        loop {
            sleep(LINGER).await;
            if self.has_schedules() {
                self.changed.notified().await;
            } else if jobs.held().is_empty() {
                debug!("no longer watching Jobs");
                return self.children.remove(ChildKind::Job);
            }
        }
    }

    /// The last schedule may have been deleted while no manager led, and have left a held Job.
    async fn look_for_held_jobs(self: Arc<Self>) {
        self.context.leadership.held().await;
        loop {
            match hold::list_held(&self.context.client, NativeJob::RESOURCE).await {
                Ok(held) => {
                    self.has_found_held.store(!held.is_empty(), Ordering::Relaxed);
                    return self.changed.notify_one();
                }
                Err(error) => warn!("cannot look for the Jobs of deleted schedules: {error:#}"),
            }
            sleep(RETRY).await;
        }
    }
}
