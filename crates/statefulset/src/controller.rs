//! Gathers snapshots from the caches, and says what wakes a StatefulSet.

use std::sync::Arc;

use refit_api::statefulset::StatefulSet;
use refit_api::{Gate, Selector};
use refit_cache::{Claim, Custom, Index, Meta, Pod, Resource, Revision, StorageClass, Store, View};
use refit_rollout::{History, predownload};
use refit_runtime::{Context, Controller, Pass, Plan, Queue};

use crate::names;
use crate::plan::plan;
use crate::snapshot::Snapshot;

pub(crate) const STATEFUL_SETS: Resource = Custom::<StatefulSet>::RESOURCE;

#[derive(Clone)]
struct StatefulSets {
    context: Context,
    sets: Store<Custom<StatefulSet>>,
    pods: Store<Pod>,
    claims: Store<Claim>,
    classes: Store<StorageClass>,
    revisions: Store<Revision>,
    pull_jobs: predownload::Jobs,
}

pub(crate) fn spawn(context: &Context, workers: usize) {
    let cache = &context.cache;
    let grows_claims = context.gates.is_on(Gate::StatefulSetAutoResizePVCGate);
    let controller = StatefulSets {
        context: context.clone(),
        sets: cache.store(),
        pods: cache.store(),
        claims: cache.store(),
        classes: if grows_claims { cache.store() } else { Store::default() },
        revisions: cache.store(),
        pull_jobs: predownload::Jobs::watch(context, Gate::PreDownloadImageForInPlaceUpdate),
    };
    let queue = refit_runtime::spawn(context, controller.clone(), workers);
    queue.wake_owners_of(&controller.pods, STATEFUL_SETS);
    queue.wake_owners_of(&controller.revisions, STATEFUL_SETS);
    controller.pull_jobs.wake_owners(&queue, STATEFUL_SETS);
    // Names also find orphans, a native set's objects, and whatever stands in the way of a pod.
    controller.wake_by_name(&queue, &controller.pods, |pod| {
        names::split_ordinal(pod).map(|(set, _)| set).into_iter().collect()
    });
    controller.wake_by_name(&queue, &controller.revisions, |revision| {
        revision.rsplit_once('-').map(|(set, _)| set).into_iter().collect()
    });
    controller.wake_by_name(&queue, &controller.claims, |claim| names::possible_sets(claim).collect());
    let sets = controller.sets;
    controller.classes.subscribe(move |_, _| {
        let grows = |set: &Arc<Custom<StatefulSet>>| set.spec.as_ref().is_ok_and(|spec| spec.grow_claims);
        sets.all().into_iter().filter(grows).for_each(|set| queue.wake(set.meta.key()));
    });
}

impl Controller for StatefulSets {
    type Object = Custom<StatefulSet>;

    const NAME: &'static str = "statefulset-controller";

    fn plan(&self, set: &Custom<StatefulSet>, pass: Pass<'_>) -> Plan {
        let pods = self.pods_of(&set.meta);
        let spec = set.spec.as_deref().ok();
        plan(&Snapshot {
            set,
            claims: spec.map(|spec| self.claims_of(&set.meta, spec, &pods)).unwrap_or_default(),
            pods,
            classes: if spec.is_some_and(|spec| spec.grow_claims) { self.classes.all() } else { Vec::new() },
            revisions: History::candidates(&self.revisions, &set.meta),
            pull_jobs: self.pull_jobs.of(&set.meta),
            gates: self.context.gates,
            pass,
        })
    }

    fn pod_selector<'a>(&self, set: &'a Custom<StatefulSet>) -> Option<&'a Selector> {
        Some(&set.spec.as_ref().ok()?.selector)
    }

    async fn read_others(&self, set: &Custom<StatefulSet>, _version: u64) -> anyhow::Result<()> {
        let Some(spec) = set.spec.as_ref().ok().filter(|spec| !spec.claim_templates.is_empty()) else {
            return Ok(());
        };
        self.context.cache.refresh_selected::<Claim>(&set.meta, &spec.selector).await
    }
}

impl StatefulSets {
    fn wake_by_name<V: View>(&self, queue: &Queue, store: &Store<V>, sets_of: fn(&str) -> Vec<&str>) {
        let (queue, sets) = (queue.clone(), self.sets.clone());
        store.subscribe(move |old, new| {
            let Some(changed) = new.or(old).map(View::meta) else { return };
            let found =
                sets_of(&changed.name).into_iter().filter_map(|name| sets.get(&changed.namespace, name));
            found.for_each(|set| queue.wake(set.meta.key()));
        });
    }

    fn pods_of(&self, set: &Meta) -> Vec<Arc<Pod>> {
        let has_ordinal = |pod: &Arc<Pod>| names::pod_ordinal(&set.name, &pod.meta.name).is_some();
        let mut pods = self.pods.with_prefix(&set.namespace, &format!("{}-", set.name));
        pods.retain(has_ordinal);
        pods.extend(self.pods.controlled_by(set).into_iter().filter(|pod| !has_ordinal(pod)));
        pods
    }

    fn claims_of(&self, set: &Meta, spec: &StatefulSet, pods: &[Arc<Pod>]) -> Vec<Arc<Claim>> {
        let named = spec.claim_templates.iter().flat_map(|template| {
            self.claims
                .with_prefix(&set.namespace, &format!("{}-{}-", names::template_name(template), set.name))
        });
        // A claim outlives its template, and must still follow the retention policy.
        let owners = pods.iter().filter(|pod| !pod.claims.is_empty()).map(|pod| &pod.meta).chain([set]);
        named.chain(owners.flat_map(|owner| owned_by(&self.claims, owner))).collect()
    }
}

/// The claims that have `owner` among their owners, as their controller or not.
pub(crate) fn owned_by(claims: &Store<Claim>, owner: &Meta) -> impl Iterator<Item = Arc<Claim>> + use<> {
    let plain = claims.indexed(&Index::OwnedBy(owner.namespace.clone(), owner.uid.clone()));
    plain.into_iter().chain(claims.controlled_by(owner))
}
