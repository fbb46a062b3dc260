//! Gathers snapshots from the caches, and says what wakes an AdvancedCronJob.

mod job_watch;
mod orphans;
mod stores;

use std::sync::Arc;

use refit_api::advancedcronjob::ChildKind;
use refit_cache::{Cache, Key};
use refit_runtime::{
    Action, Basis, Context, Controller, Intent, Outcome, Plan, Reads, ReconcileContext, StatusRole,
};

use self::stores::ChildStores;
use crate::plan::plan;
use crate::snapshot::{CronJob, Snapshot};
use crate::{child, metrics};

struct CronController {
    cache: Cache,
    children: Arc<ChildStores>,
}

pub(crate) fn spawn(context: &Context, workers: usize) {
    metrics::register();
    refit_runtime::spawn(context, workers, |watches| {
        let children = Arc::new(ChildStores::default());
        let queues = [watches.queue().clone(), orphans::spawn(context, &children)];
        children.add_refits_kinds(context, &queues);
        job_watch::spawn(context, &children, queues);
        CronController { cache: context.cache.clone(), children }
    });
}

impl Controller for CronController {
    type Object = CronJob;

    const NAME: &'static str = "advancedcronjob-controller";
    /// An old cache can only keep `lastScheduleTime` from rising, and the write's precondition keeps it from falling.
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, cron_job: &CronJob, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        let kind = child_kind(cron_job);
        let store = kind.and_then(|kind| self.children.of(kind));
        if kind == Some(ChildKind::Job) && store.is_none() {
            // The watch wakes every schedule once it has listed the Jobs.
            return Plan::default();
        }
        let exists = |name: &str| {
            let key = Key { namespace: cron_job.meta.namespace.clone(), name: name.into() };
            store.as_ref().is_some_and(|store| store.has(&key))
        };
        plan(&Snapshot {
            cron_job,
            runs: store.iter().flat_map(|store| store.runs_of(&cron_job.meta)).collect(),
            exists: &exists,
            unserved: kind.and_then(|kind| child::why_unserved(kind, &self.cache)),
            reconcile,
        })
    }

    fn rests_on(&self, cron_job: &CronJob) -> Vec<Basis> {
        let store = child_kind(cron_job).and_then(|kind| self.children.of(kind));
        Vec::from_iter(store.map(|store| store.basis(&cron_job.meta)))
    }

    fn acted(&self, _: &CronJob, action: &Action, outcome: &mut Outcome) {
        if let (Intent::Create, Outcome::Applied, Some(creation)) =
            (action.intent, outcome, action.writes.last())
        {
            metrics::count(creation.target.resource, None);
        }
    }
}

/// The kind cannot be edited, so the status still tells it once the spec has become unreadable.
fn child_kind(cron_job: &CronJob) -> Option<ChildKind> {
    let is_reported = |kind: &ChildKind| child::resource(*kind).kind == cron_job.status.child_kind;
    cron_job
        .spec
        .as_ref()
        .map(|spec| spec.child_kind)
        .ok()
        .or_else(|| ChildKind::ALL.into_iter().find(is_reported))
}
