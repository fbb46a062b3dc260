//! Gathers snapshots from the caches, and says what wakes a StatefulSet.

use std::sync::Arc;

use refit_api::Gate;
use refit_api::statefulset::StatefulSet;
use refit_cache::{Custom, Index, Meta, Pod, Pvc, Resource, Revision, StorageClass, Store, View};
use refit_rollout::stages::{PolicyStores, StagingInputs};
use refit_rollout::{History, ReplacementBackoff, SourceFollower, predownload};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole, Watches};

use crate::names;
use crate::plan::plan;
use crate::snapshot::Snapshot;

pub(crate) const STATEFUL_SETS: Resource = Custom::<StatefulSet>::RESOURCE;

struct StatefulSets {
    context: Context,
    pods: Store<Pod>,
    claims: Store<Pvc>,
    classes: Store<StorageClass>,
    revisions: Store<Revision>,
    pull_jobs: predownload::Jobs,
    follower: SourceFollower,
    policies: PolicyStores,
    backoff: ReplacementBackoff,
}

pub(crate) fn spawn(context: &Context, workers: usize) {
    refit_runtime::spawn(context, workers, |watches| {
        let sets: Store<Custom<StatefulSet>> = context.cache.store();
        // Waking by name also covers orphans, a native set's objects, and other owners' objects that have a name that
        // the set needs.
        by_name::<Pod>(watches, &sets, |pod| {
            names::split_ordinal(pod).map(|(set, _)| set).into_iter().collect()
        });
        by_name::<Revision>(watches, &sets, |revision| {
            revision.rsplit_once('-').map(|(set, _)| set).into_iter().collect()
        });
        let claims = by_name(watches, &sets, |claim| names::possible_sets(claim).collect());
        let growing_sets = move |_: Option<&StorageClass>, _: Option<&StorageClass>| {
            let grows = |set: &Arc<Custom<StatefulSet>>| set.spec.as_ref().is_ok_and(|spec| spec.grow_claims);
            sets.all().into_iter().filter(grows).map(|set| set.meta.key())
        };
        let grows_claims = context.gates.is_on(Gate::StatefulSetAutoResizePVCGate);
        StatefulSets {
            context: context.clone(),
            follower: SourceFollower::default(),
            policies: PolicyStores::watch::<StatefulSet>(context, watches, |status| {
                status.rollout.as_deref()
            }),
            pods: watches.owned(),
            claims,
            classes: if grows_claims { watches.mapped(growing_sets) } else { Store::default() },
            revisions: watches.owned(),
            pull_jobs: predownload::Jobs::watch(context, watches, Gate::PreDownloadImageForInPlaceUpdate),
            backoff: ReplacementBackoff::default(),
        }
    });
}

/// The store of a kind whose objects wake the sets that their names point to.
fn by_name<V: View>(
    watches: &Watches,
    sets: &Store<Custom<StatefulSet>>,
    sets_of: fn(&str) -> Vec<&str>,
) -> Store<V> {
    let sets = sets.clone();
    watches.mapped(move |old, new| {
        let Some(changed) = new.or(old).map(View::meta) else { return Vec::new() };
        let found = sets_of(&changed.name).into_iter().filter_map(|name| sets.get(&changed.namespace, name));
        found.map(|set| set.meta.key()).collect()
    })
}

impl Controller for StatefulSets {
    type Object = Custom<StatefulSet>;

    const NAME: &'static str = "statefulset-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, set: &Custom<StatefulSet>, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let pods = self.pods_of(&set.meta);
        let spec = set.spec.as_deref().ok();
        plan(&Snapshot {
            set,
            claims: spec.map(|spec| self.claims_of(&set.meta, spec, &pods)).unwrap_or_default(),
            delays: self.backoff.observe(&set.meta, &pods, reconcile.now),
            pods,
            classes: if spec.is_some_and(|spec| spec.grow_claims) { self.classes.all() } else { Vec::new() },
            revisions: History::candidates(&self.revisions, &set.meta),
            pull_jobs: self.pull_jobs.of(&set.meta),
            staging: StagingInputs {
                policy: self.policies.find(STATEFUL_SETS.kind, &set.meta),
                node: &|name| self.policies.node(name),
            },
            followed: self.follower.observe(&set.meta, &self.context.gates, reads, reconcile.now),
            gates: self.context.gates,
            reconcile,
        })
    }

    fn rests_on(&self, set: &Custom<StatefulSet>) -> Vec<Basis> {
        let Ok(spec) = &set.spec else { return Vec::new() };
        let claims = (!spec.claim_templates.is_empty())
            .then(|| Basis::selected(&self.claims, &set.meta, &spec.selector));
        let mut bases = self.policies.workload_bases(
            set,
            &spec.selector,
            set.status.rollout.is_some(),
            &self.revisions,
            &self.pods,
        );
        bases.extend(claims.into_iter().chain([Basis::selected(&self.pods, &set.meta, &spec.selector)]));
        bases
    }
}

impl StatefulSets {
    fn pods_of(&self, set: &Meta) -> Vec<Arc<Pod>> {
        let has_ordinal = |pod: &Arc<Pod>| names::pod_ordinal(&set.name, &pod.meta.name).is_some();
        let mut pods = self.pods.with_prefix(&set.namespace, &format!("{}-", set.name));
        pods.retain(has_ordinal);
        pods.extend(self.pods.controlled_by(set).into_iter().filter(|pod| !has_ordinal(pod)));
        pods
    }

    fn claims_of(&self, set: &Meta, spec: &StatefulSet, pods: &[Arc<Pod>]) -> Vec<Arc<Pvc>> {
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
pub(crate) fn owned_by(claims: &Store<Pvc>, owner: &Meta) -> impl Iterator<Item = Arc<Pvc>> + use<> {
    let plain = claims.indexed(&Index::OwnedBy(owner.namespace.clone(), owner.uid.clone()));
    plain.into_iter().chain(claims.controlled_by(owner))
}
