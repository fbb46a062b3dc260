//! Gathers snapshots from the caches, and says what wakes a UnitedDeployment.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use refit_api::Selector;
use refit_api::uniteddeployment::{REVISION, SUBSET, WorkloadKind};
use refit_cache::{Cache, Index, Key, Meta, Pod, Revision, Store, Text, View};
use refit_rollout::{History, wake_on_orphans};
use refit_runtime::{Context, Controller, Pass, Plan, Queue};

use crate::plan::plan;
use crate::snapshot::{Member, Snapshot, United};
use crate::workload::{Watched, Workload, why_unserved};

/// The API server cuts a `generateName` to this length.
const LONGEST_POD_PREFIX: usize = 58;

/// The store of one kind of workload.
trait Workloads: Send + Sync {
    fn kind(&self) -> WorkloadKind;
    fn named(&self, namespace: &Text, name: &str) -> Option<Workload>;
    /// Those that `owner` controls or might adopt.
    fn of(&self, owner: &Meta, selector: &Selector) -> Vec<Workload>;
    fn wake(&self, queue: &Queue, owners: Store<United>);
    fn read_live<'a>(
        &self,
        cache: &'a Cache,
        owner: &'a Meta,
        selector: &'a Selector,
    ) -> BoxFuture<'a, Result<()>>;
}

impl<const KIND: usize> Workloads for Store<Watched<KIND>> {
    fn kind(&self) -> WorkloadKind {
        WorkloadKind::ALL[KIND]
    }

    fn named(&self, namespace: &Text, name: &str) -> Option<Workload> {
        Some(self.get(namespace, name)?.0.clone())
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

    fn read_live<'a>(
        &self,
        cache: &'a Cache,
        owner: &'a Meta,
        selector: &'a Selector,
    ) -> BoxFuture<'a, Result<()>> {
        cache.refresh_selected::<Watched<KIND>>(owner, selector).boxed()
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
    let (pods, revisions): (Store<Pod>, Store<Revision>) = (cache.store(), cache.store());
    let workloads = [watch::<0>(cache), watch::<1>(cache), watch::<2>(cache), watch::<3>(cache)];
    let workloads: Vec<_> = workloads.into_iter().flatten().collect();
    let controller = UnitedDeployments {
        cache: cache.clone(),
        workloads: workloads.clone(),
        pods: pods.clone(),
        revisions: revisions.clone(),
    };
    let queue = refit_runtime::spawn(context, controller, workers);
    queue.wake_owners_of(&revisions, United::RESOURCE);
    workloads.iter().for_each(|store| store.wake(&queue, cache.store()));
    // A revision is named after its UnitedDeployment, which spares the walk up a pod's owners.
    pods.subscribe(move |old, new| {
        if let Some(pod) = new.or(old)
            && let Some((name, _)) = pod.meta.labels.get(REVISION).and_then(|label| label.rsplit_once('-'))
        {
            queue.wake(Key { namespace: pod.meta.namespace.clone(), name: name.into() });
        }
    });
}

impl Controller for UnitedDeployments {
    type Object = United;

    const NAME: &'static str = "uniteddeployment-controller";

    fn plan(&self, united: &United, pass: Pass<'_>) -> Plan {
        let spec = united.spec.as_ref().ok();
        let store = spec.and_then(|spec| self.store_of(spec.kind));
        let workloads = spec
            .into_iter()
            .flat_map(|spec| self.workloads.iter().flat_map(|store| store.of(&united.meta, &spec.selector)));
        plan(&Snapshot {
            united,
            members: workloads.map(|workload| Member { pods: self.pods_of(&workload), workload }).collect(),
            revisions: History::candidates(&self.revisions, &united.meta),
            workload_named: &|name| store?.named(&united.meta.namespace, name),
            unserved: spec.and_then(|spec| why_unserved(spec.kind, &self.cache)),
            pass,
        })
    }

    fn pod_selector<'a>(&self, united: &'a United) -> Option<&'a Selector> {
        Some(&united.spec.as_ref().ok()?.selector)
    }

    /// An adopted workload has a name of its own, so nothing else would stop a twin from being created.
    async fn read_others(&self, united: &United, _version: u64) -> Result<()> {
        let Ok(spec) = &united.spec else { return Ok(()) };
        let Some(store) = self.store_of(spec.kind) else { return Ok(()) };
        store.read_live(&self.cache, &united.meta, &spec.selector).await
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
