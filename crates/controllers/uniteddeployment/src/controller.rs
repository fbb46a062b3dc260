//! Gathers snapshots from the caches, and says what wakes a UnitedDeployment.

use std::sync::Arc;

use refit_api::Selector;
use refit_api::uniteddeployment::{REVISION, SUBSET, WorkloadKind};
use refit_cache::{Cache, Index, Key, Meta, Pod, Revision, Store, View};
use refit_rollout::{History, wake_on_orphans};
use refit_runtime::{Basis, Context, Controller, Plan, Queue, Reads, ReconcileContext, StatusRole};

use crate::plan::plan;
use crate::snapshot::{Member, Snapshot, United};
use crate::workload::{Watched, Workload, why_unserved};

/// The API server cuts a `generateName` to this length.
const LONGEST_POD_PREFIX: usize = 58;

/// The store of one kind of workload.
trait Workloads: Send + Sync {
    fn kind(&self) -> WorkloadKind;
    /// The workload of this name, also one that has no subset label and so is not watched.
    fn named(&self, key: &Key, reads: &Reads) -> Option<Workload>;
    /// Those that `owner` controls or might adopt.
    fn of(&self, owner: &Meta, selector: &Selector) -> Vec<Workload>;
    fn wake(&self, queue: &Queue, owners: Store<United>);
    fn basis(&self, owner: &Meta, selector: &Selector) -> Basis;
}

impl<const KIND: usize> Workloads for Store<Watched<KIND>> {
    fn kind(&self) -> WorkloadKind {
        WorkloadKind::ALL[KIND]
    }

    fn named(&self, key: &Key, reads: &Reads) -> Option<Workload> {
        let live = || Watched::<KIND>::decode(&reads.json(Watched::<KIND>::RESOURCE, key).ok()??).ok();
        self.get(&key.namespace, &key.name).map(|cached| cached.0.clone()).or_else(|| Some(live()?.0))
    }

    fn of(&self, owner: &Meta, selector: &Selector) -> Vec<Workload> {
        let mut found = self.indexed(&Index::WithoutController(owner.namespace.clone()));
        found.retain(|orphan| orphan.meta().labels.matches(selector));
        found.extend(self.controlled_by(owner));
        found.iter().filter(|found| found.is_watched()).map(|found| found.0.clone()).collect()
    }

    fn wake(&self, queue: &Queue, owners: Store<United>) {
        queue.wake_owners_of(self, United::RESOURCE);
        wake_on_orphans(queue, self, owners, |spec| &spec.selector);
    }

    fn basis(&self, owner: &Meta, selector: &Selector) -> Basis {
        Basis::selected(self, owner, selector)
    }
}

fn watch<const KIND: usize>(cache: &Cache) -> Option<Arc<dyn Workloads>> {
    why_unserved(WorkloadKind::ALL[KIND], cache)
        .is_none()
        .then(|| Arc::new(cache.store_labelled::<Watched<KIND>>(SUBSET)) as _)
}

struct UnitedDeployments {
    cache: Cache,
    workloads: Vec<Arc<dyn Workloads>>,
    pods: Store<Pod>,
    revisions: Store<Revision>,
}

pub(crate) fn spawn(context: &Context, workers: usize) {
    let cache = &context.cache;
    refit_runtime::spawn(context, workers, |watches| {
        let workloads = [watch::<0>(cache), watch::<1>(cache), watch::<2>(cache), watch::<3>(cache)];
        let workloads: Vec<_> = workloads.into_iter().flatten().collect();
        workloads.iter().for_each(|store| store.wake(watches.queue(), cache.store()));
        // A revision is named after its UnitedDeployment, which spares the walk up a pod's owners.
        let pods = watches.mapped(|old: Option<&Pod>, new| {
            let pod = new.or(old)?;
            let (name, _) = pod.meta.labels.get(REVISION)?.rsplit_once('-')?;
            Some(Key { namespace: pod.meta.namespace.clone(), name: name.into() })
        });
        UnitedDeployments { cache: cache.clone(), workloads, pods, revisions: watches.owned() }
    });
}

impl Controller for UnitedDeployments {
    type Object = United;

    const NAME: &'static str = "uniteddeployment-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, united: &United, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let spec = united.spec.as_ref().ok();
        let store = spec.and_then(|spec| self.store_of(spec.kind));
        let workloads = spec
            .into_iter()
            .flat_map(|spec| self.workloads.iter().flat_map(|store| store.of(&united.meta, &spec.selector)));
        plan(&Snapshot {
            united,
            members: workloads.map(|workload| Member { pods: self.pods_of(&workload), workload }).collect(),
            revisions: History::candidates(&self.revisions, &united.meta),
            workload_named: &|name| {
                store?.named(&Key { namespace: united.meta.namespace.clone(), name: name.into() }, reads)
            },
            unserved: spec.and_then(|spec| why_unserved(spec.kind, &self.cache)),
            reconcile,
        })
    }

    /// An adopted workload has a name of its own, so only a read stops a second one from being created.
    fn rests_on(&self, united: &United) -> Vec<Basis> {
        let Ok(spec) = &united.spec else { return Vec::new() };
        let workloads = self.store_of(spec.kind).map(|store| store.basis(&united.meta, &spec.selector));
        workloads.into_iter().chain([Basis::selected(&self.pods, &united.meta, &spec.selector)]).collect()
    }
}

impl UnitedDeployments {
    fn store_of(&self, kind: WorkloadKind) -> Option<&Arc<dyn Workloads>> {
        self.workloads.iter().find(|store| store.kind() == kind)
    }

    fn pods_of(&self, workload: &Workload) -> Vec<Arc<Pod>> {
        let meta = &workload.meta;
        if workload.kind != WorkloadKind::Deployment {
            return self.pods.controlled_by(meta).into_iter().filter(|pod| pod.is_active()).collect();
        }
        // A ReplicaSet is named after its Deployment, and a pod after its ReplicaSet: so none is watched.
        let is_own = |pod: &Pod| {
            let set = pod.meta.controller().filter(|owner| &*owner.kind == "ReplicaSet");
            set.and_then(|set| set.name.rsplit_once('-')).is_some_and(|(stem, _)| stem == meta.name)
        };
        let prefix = &meta.name[..meta.name.floor_char_boundary(LONGEST_POD_PREFIX)];
        let mut pods = self.pods.with_prefix(&meta.namespace, prefix);
        pods.retain(|pod| pod.is_active() && is_own(pod));
        pods
    }
}
