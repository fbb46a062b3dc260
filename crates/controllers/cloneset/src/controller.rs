//! Gathers snapshots from the caches, and says what wakes a CloneSet.

use std::sync::Arc;

use refit_api::cloneset::CloneSet;
use refit_api::{Gate, keys};
use refit_cache::{Custom, Index, Key, Meta, Node, Pod, Pvc, Resource, Revision, Store, Text, View};
use refit_rollout::stages::{PolicyStores, StagingInputs};
use refit_rollout::{History, ReplacementBackoff, SourceFollower, predownload};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};

use crate::plan::{adoption, plan};
use crate::snapshot::Snapshot;

const CLONE_SETS: Resource = Custom::<CloneSet>::RESOURCE;

struct CloneSets {
    context: Context,
    exclude_preparing_delete: bool,
    pods: Store<Pod>,
    claims: Store<Pvc>,
    revisions: Store<Revision>,
    nodes: Store<Node>,
    pull_jobs: predownload::Jobs,
    follower: SourceFollower,
    policies: PolicyStores,
    backoff: ReplacementBackoff,
}

pub(crate) fn spawn(context: &Context, exclude_preparing_delete: bool, workers: usize) {
    refit_runtime::spawn(context, workers, |watches| {
        let claims: Store<Pvc> = watches.owned();
        // When a pod is gone, the claims that it mounted may be deleted or reused, even if the pod had another owner.
        // So may the claims that were made for a pod of its name.
        let sets: Store<Custom<CloneSet>> = context.cache.store();
        let (mounted, named) = (claims.clone(), sets.clone());
        watches.mapped(move |old: Option<&Pod>, new| {
            let Some(gone) = old.filter(|_| new.is_none()) else { return Vec::new() };
            let namesake =
                gone.meta.name.rsplit_once('-').and_then(|(set, _)| named.get(&gone.meta.namespace, set));
            let mut keys = owners_of_claims(gone, &mounted);
            keys.extend(namesake.map(|set| set.meta.key()));
            keys
        });
        let pods = watches.owned();
        refit_rollout::wake_on_orphans(watches.queue(), &pods, sets, |spec| &spec.selector);
        CloneSets {
            context: context.clone(),
            follower: SourceFollower::default(),
            policies: PolicyStores::watch::<CloneSet>(context, watches, |status| status.rollout.as_deref()),
            exclude_preparing_delete,
            pods,
            claims,
            revisions: watches.owned(),
            nodes: context.cache.store(),
            pull_jobs: predownload::Jobs::watch(context, watches, Gate::PreDownloadImageForInPlaceUpdate),
            backoff: ReplacementBackoff::default(),
        }
    });
}

fn owners_of_claims(pod: &Pod, claims: &Store<Pvc>) -> Vec<Key> {
    let namespace = &pod.meta.namespace;
    let owner_of = |claim: Arc<Pvc>| {
        let owner = claim.meta.controller().filter(|owner| owner.is(&CLONE_SETS))?;
        Some(Key { namespace: namespace.clone(), name: owner.name.clone() })
    };
    pod.claims.iter().filter_map(|name| claims.get(namespace, name)).filter_map(owner_of).collect()
}

impl Controller for CloneSets {
    type Object = Custom<CloneSet>;

    const NAME: &'static str = "cloneset-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, set: &Custom<CloneSet>, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let claims = self.claims.controlled_by(&set.meta);
        let ownerless = Index::AwaitingAdoption(set.meta.namespace.clone());
        let mut other_pods = match set.meta.annotations.has(keys::MIGRATING) {
            true => self.pods.in_namespace(&set.meta.namespace),
            false => self.pods.indexed(&ownerless),
        };
        other_pods.retain(|pod| {
            !pod.meta.is_controlled_by(&set.meta)
                && set.spec.as_ref().is_ok_and(|spec| pod.meta.labels.matches(&spec.selector))
        });
        let may_adopt = adoption::is_new(set) || !other_pods.is_empty();
        let pods = self.pods.controlled_by(&set.meta);
        plan(&Snapshot {
            set,
            delays: self.backoff.observe(&set.meta, &pods, reconcile.now),
            pods,
            other_claim_users: self.other_claim_users(&set.meta, &claims),
            claims,
            other_pods,
            other_claims: if may_adopt { self.claims.indexed(&ownerless) } else { Vec::new() },
            revisions: History::candidates(&self.revisions, &set.meta),
            pull_jobs: self.pull_jobs.of(&set.meta),
            staging: StagingInputs {
                policy: self.policies.find(CLONE_SETS.kind, &set.meta),
                node: &|name| self.policies.node(name),
            },
            followed: self.follower.observe(&set.meta, &self.context.gates, reads, reconcile.now),
            node_label: &|node, key| {
                self.nodes.get(&Text::default(), node)?.meta.labels.get(key).map(Text::from)
            },
            gates: self.context.gates,
            exclude_preparing_delete: self.exclude_preparing_delete,
            reconcile,
        })
    }

    fn rests_on(&self, set: &Custom<CloneSet>) -> Vec<Basis> {
        let Ok(spec) = &set.spec else { return Vec::new() };
        let mut bases = self.policies.workload_bases(
            set,
            &spec.selector,
            set.status.rollout.is_some(),
            &self.revisions,
            &self.pods,
        );
        if !spec.claim_templates.is_empty() {
            bases.push(Basis::selected(&self.claims, &set.meta, &spec.selector));
            // A pod that was relabelled before the cache saw it no longer matches the selector, but still uses its
            // claims.
            let claims = self.claims.controlled_by(&set.meta);
            let pods = claims.iter().filter_map(|claim| pod_of_claim(&set.meta, claim));
            let unknown = pods.filter(|key| self.pods.get(&key.namespace, &key.name).is_none());
            bases.extend(unknown.map(|key| Basis::object(&self.pods, key)));
        }
        if adoption::is_new(set) {
            bases.push(Basis::selected(&self.revisions, &set.meta, &spec.selector));
        }
        bases.push(Basis::selected(&self.pods, &set.meta, &spec.selector));
        bases
    }
}

impl CloneSets {
    fn other_claim_users(&self, set: &Meta, claims: &[Arc<Pvc>]) -> Vec<Arc<Pod>> {
        let related = claims.iter().flat_map(|claim| {
            let made_for = pod_of_claim(set, claim).and_then(|key| self.pods.get(&key.namespace, &key.name));
            self.pods
                .indexed(&Index::Mounting(set.namespace.clone(), claim.meta.name.clone()))
                .into_iter()
                .chain(made_for)
        });
        related.filter(|pod| !pod.meta.is_controlled_by(set)).collect()
    }
}

/// The key of the pod that a claim was made for.
fn pod_of_claim(set: &Meta, claim: &Pvc) -> Option<Key> {
    let id = claim.meta.labels.get(keys::INSTANCE_ID)?;
    Some(Key { namespace: set.namespace.clone(), name: format!("{}-{id}", set.name).into() })
}
