//! The caches of the three kinds of child, and what their changes wake.

use std::sync::Arc;

use parking_lot::RwLock;
use refit_api::Selector;
use refit_api::advancedcronjob::ChildKind;
use refit_api::broadcastjob::BroadcastJob;
use refit_api::images::ImageListPullJob;
use refit_cache::{Custom, Key, Meta, Store, View};
use refit_runtime::{Basis, Context, Queue, Singleton};

use crate::child::{ChildView, ScheduledRun, is_scheduled};
use crate::snapshot::CronJob;
use crate::{hold, metrics};

/// The store of one kind of child.
pub(super) trait ChildStore: Send + Sync {
    fn runs_of(&self, owner: &Meta) -> Vec<ScheduledRun>;
    fn held(&self) -> Vec<ScheduledRun>;
    fn has(&self, key: &Key) -> bool;
    fn basis(&self, owner: &Meta) -> Basis;
}

impl<V: ChildView> ChildStore for Store<V> {
    fn runs_of(&self, owner: &Meta) -> Vec<ScheduledRun> {
        self.controlled_by(owner).iter().map(|child| child.run()).collect()
    }

    fn held(&self) -> Vec<ScheduledRun> {
        self.all().iter().filter(|child| hold::is_held(child.meta())).map(|child| child.run()).collect()
    }

    fn has(&self, key: &Key) -> bool {
        self.get(&key.namespace, &key.name).is_some()
    }

    /// Children have no label in common, so the whole namespace is read.
    fn basis(&self, owner: &Meta) -> Basis {
        Basis::selected(self, owner, &Selector::default())
    }
}

/// The queues of the schedules and of the orphans' controller.
pub(super) type ChildQueues = [Queue; 2];

/// Holds a filled store for each kind that is being watched.
#[derive(Default)]
pub(super) struct ChildStores(RwLock<[Option<Arc<dyn ChildStore>>; ChildKind::ALL.len()]>);

impl ChildStores {
    pub(super) fn of(&self, kind: ChildKind) -> Option<Arc<dyn ChildStore>> {
        self.0.read()[kind as usize].clone()
    }

    /// Shares the stores of those kinds whose controllers run.
    pub(super) fn add_refits_kinds(&self, context: &Context, queues: &ChildQueues) {
        if let Some(store) = context.cache.started_store::<Custom<BroadcastJob>>() {
            self.add(ChildKind::BroadcastJob, &store, context, queues);
        }
        if let Some(store) = context.cache.started_store::<Custom<ImageListPullJob>>() {
            self.add(ChildKind::ImageListPullJob, &store, context, queues);
        }
    }

    pub(super) fn add<V: ChildView>(
        &self,
        kind: ChildKind,
        store: &Store<V>,
        context: &Context,
        [schedules, orphans]: &ChildQueues,
    ) {
        schedules.wake_owners_of(store, CronJob::RESOURCE);
        let (orphans, leadership) = (orphans.clone(), context.leadership.clone());
        store.subscribe(move |old, new| {
            let Some(new) = new else { return };
            let (meta, is_scheduled) = (new.meta(), is_scheduled(new.meta()));
            if hold::is_held(meta) && (meta.terminating || !is_scheduled) {
                orphans.wake(Singleton::key());
            }
            let ends = new.end().is_some() && old.is_some_and(|old| old.end().is_none());
            if ends && is_scheduled && leadership.is_held() {
                metrics::count(V::RESOURCE, new.end());
            }
        });
        self.0.write()[kind as usize] = Some(Arc::new(store.clone()));
    }

    pub(super) fn remove(&self, kind: ChildKind) {
        self.0.write()[kind as usize] = None;
    }
}
