//! Frees the held children whose schedule was deleted before it could record them.

use std::sync::Arc;

use refit_api::advancedcronjob::ChildKind;
use refit_cache::{Cache, Key, Store, View, WireMeta};
use refit_runtime::{
    Basis, Context, Controller, Plan, Queue, Reads, ReconcileContext, Singleton, StatusRole,
};

use super::stores::ChildStores;
use crate::child::ScheduledRun;
use crate::hold;
use crate::snapshot::CronJob;

struct OrphanedRuns {
    cron_jobs: Store<CronJob>,
    children: Arc<ChildStores>,
}

/// Returns the queue through which a change to a child wakes the controller.
pub(super) fn spawn(context: &Context, children: &Arc<ChildStores>) -> Queue {
    let mut queue = None;
    refit_runtime::spawn(context, 1, |watches| {
        queue = Some(watches.queue().clone());
        let cron_jobs = watches.mapped(|old: Option<&CronJob>, new: Option<&CronJob>| {
            old.filter(|old| new.is_none_or(|new| new.meta.uid != old.meta.uid)).map(|_| Singleton::key())
        });
        OrphanedRuns { cron_jobs, children: children.clone() }
    });
    queue.expect("the controller is built before `spawn` returns")
}

impl Controller for OrphanedRuns {
    type Object = Singleton;

    const NAME: &'static str = "advancedcronjob-orphans";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, _: &Singleton, _: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let stores = ChildKind::ALL.into_iter().filter_map(|kind| self.children.of(kind));
        let orphans = stores.flat_map(|store| store.held()).filter(|run| self.is_orphan(run, reads));
        Plan { actions: orphans.filter_map(|run| hold::release(&run)).collect(), ..Plan::default() }
    }

    /// A schedule's absence is read from the API server.
    fn rests_on(&self, _: &Singleton) -> Vec<Basis> {
        Vec::new()
    }

    fn objects(_: &Cache) -> Store<Singleton> {
        Singleton::store()
    }
}

impl OrphanedRuns {
    fn is_orphan(&self, run: &ScheduledRun, reads: &Reads) -> bool {
        let Some(owner) = run.meta.controller().filter(|owner| owner.is(&CronJob::RESOURCE)) else {
            return true;
        };
        let key = Key { namespace: run.meta.namespace.clone(), name: owner.name.clone() };
        if self.cron_jobs.get(&key.namespace, &key.name).is_some_and(|cached| cached.meta.uid == owner.uid) {
            return false;
        }
        let is_another = |json: &str| WireMeta::of(json).is_ok_and(|meta| meta.view().uid != owner.uid);
        reads.json(CronJob::RESOURCE, &key).is_ok_and(|live| live.as_deref().is_none_or(is_another))
    }
}
