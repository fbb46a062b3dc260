//! Gathers snapshots from the caches, and says what wakes a UnitedDeployment.

use std::cell::Cell;
use std::sync::Arc;

use refit_api::uniteddeployment::{REVISION, SUBSET, UnitedDeployment, WorkloadKind};
use refit_api::{Kind, Selector};
use refit_cache::{Cache, Index, Key, Meta, Pod, Revision, Store, View};
use refit_rollout::stages::PolicyStores;
use refit_rollout::{History, wake_on_orphans};
use refit_runtime::{Basis, Context, Controller, Plan, Queue, Reads, ReconcileContext, StatusRole};

use crate::plan::plan;
use crate::snapshot::{Member, Snapshot, United};
use crate::workload::{
    AdvancedStatefulSetKind, CloneSetKind, DeploymentKind, NativeStatefulSetKind, SubsetKind, SubsetWorkload,
    Watched, why_unserved,
};

/// The API server cuts a `generateName` to this length.
const LONGEST_POD_PREFIX: usize = 58;
/// No watch reports that a workload without a subset label has gone and freed its name.
const UNWATCHED_RETRY_SECONDS: i64 = 5;

/// The store of one kind of workload.
trait WorkloadStore: Send + Sync {
    fn kind(&self) -> WorkloadKind;
    /// Finds a workload by name. It is read live if it is not cached, since workloads without a subset label are
    /// not watched.
    fn named(&self, key: &Key, reads: &Reads) -> Option<SubsetWorkload>;
    /// Returns the workloads that `owner` controls or might adopt.
    fn of(&self, owner: &Meta, selector: &Selector) -> Vec<SubsetWorkload>;
    fn wake(&self, queue: &Queue, owners: Store<United>);
    fn basis(&self, owner: &Meta, selector: &Selector) -> Basis;
}

impl<K: SubsetKind> WorkloadStore for Store<Watched<K>> {
    fn kind(&self) -> WorkloadKind {
        K::KIND
    }

    fn named(&self, key: &Key, reads: &Reads) -> Option<SubsetWorkload> {
        let live = || Watched::<K>::decode(&reads.json(Watched::<K>::RESOURCE, key).ok()??).ok();
        self.get(&key.namespace, &key.name).map(|cached| cached.0.clone()).or_else(|| Some(live()?.0))
    }

    fn of(&self, owner: &Meta, selector: &Selector) -> Vec<SubsetWorkload> {
        let mut found = self.indexed(&Index::AwaitingAdoption(owner.namespace.clone()));
        found.retain(|it| {
            it.meta().is_orphan_for(&United::RESOURCE, owner) && it.meta().labels.matches(selector)
        });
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

fn watch<K: SubsetKind>(cache: &Cache) -> Option<Arc<dyn WorkloadStore>> {
    why_unserved(K::KIND, cache).is_none().then(|| Arc::new(cache.store_labelled::<Watched<K>>(SUBSET)) as _)
}

struct UnitedController {
    cache: Cache,
    workloads: Vec<Arc<dyn WorkloadStore>>,
    pods: Store<Pod>,
    revisions: Store<Revision>,
    policies: PolicyStores,
}

pub(crate) fn spawn(context: &Context, workers: usize) {
    let cache = &context.cache;
    refit_runtime::spawn(context, workers, |watches| {
        let workloads = [
            watch::<CloneSetKind>(cache),
            watch::<AdvancedStatefulSetKind>(cache),
            watch::<NativeStatefulSetKind>(cache),
            watch::<DeploymentKind>(cache),
        ];
        let workloads: Vec<_> = workloads.into_iter().flatten().collect();
        workloads.iter().for_each(|store| store.wake(watches.queue(), cache.store()));
        // A pod's revision label begins with the name of its UnitedDeployment, so the pod's owners need not be
        // followed.
        let pods = watches.mapped(|old: Option<&Pod>, new| {
            let pod = new.or(old)?;
            let (name, _) = pod.meta.labels.get(REVISION)?.rsplit_once('-')?;
            Some(Key { namespace: pod.meta.namespace.clone(), name: name.into() })
        });
        let policies =
            PolicyStores::watch::<UnitedDeployment>(context, watches, |status| status.rollout.as_deref());
        UnitedController { cache: cache.clone(), workloads, pods, revisions: watches.owned(), policies }
    });
}

impl Controller for UnitedController {
    type Object = United;

    const NAME: &'static str = "uniteddeployment-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, united: &United, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let spec = united.spec.as_ref().ok();
        let store = spec.and_then(|spec| self.store_of(spec.kind));
        let workloads = spec
            .into_iter()
            .flat_map(|spec| self.workloads.iter().flat_map(|store| store.of(&united.meta, &spec.selector)));
        let awaits_name = Cell::new(false);
        let workload_named = |name: &str| {
            let key = Key { namespace: united.meta.namespace.clone(), name: name.into() };
            let found = store?.named(&key, reads)?;
            awaits_name.set(awaits_name.get() || (found.meta.terminating && found.subset().is_none()));
            Some(found)
        };
        let mut plan = plan(&Snapshot {
            united,
            members: workloads.map(|workload| Member { pods: self.pods_of(&workload), workload }).collect(),
            revisions: History::candidates(&self.revisions, &united.meta),
            workload_named: &workload_named,
            unserved: spec.and_then(|spec| why_unserved(spec.kind, &self.cache)),
            policy: self.policies.find(UnitedDeployment::KIND, &united.meta),
            reconcile,
        });
        if awaits_name.get() {
            plan.look_again_at(reconcile.now.plus_seconds(UNWATCHED_RETRY_SECONDS));
        }
        plan
    }

    /// An adopted workload may have any name, so only a live read keeps a second workload from being created beside
    /// it.
    fn rests_on(&self, united: &United) -> Vec<Basis> {
        let Ok(spec) = &united.spec else { return Vec::new() };
        let workloads = self.store_of(spec.kind).map(|store| store.basis(&united.meta, &spec.selector));
        let is_staged = united.status.rollout.is_some();
        let stages =
            self.policies.workload_bases(united, &spec.selector, is_staged, &self.revisions, &self.pods);
        let pods = Basis::selected(&self.pods, &united.meta, &spec.selector);
        workloads.into_iter().chain([pods]).chain(stages).collect()
    }
}

impl UnitedController {
    fn store_of(&self, kind: WorkloadKind) -> Option<&Arc<dyn WorkloadStore>> {
        self.workloads.iter().find(|store| store.kind() == kind)
    }

    fn pods_of(&self, workload: &SubsetWorkload) -> Vec<Arc<Pod>> {
        let meta = &workload.meta;
        if workload.kind != WorkloadKind::Deployment {
            return self.pods.controlled_by(meta).into_iter().filter(|pod| pod.is_active()).collect();
        }
        // A ReplicaSet is named after its Deployment, and a pod after its ReplicaSet, so no ReplicaSet has to be
        // watched.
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
