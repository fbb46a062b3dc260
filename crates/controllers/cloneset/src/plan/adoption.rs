//! Which ownerless pods and claims a CloneSet takes.
//!
//! The selector alone is never enough, since an adopted pod may be deleted as surplus at once. A pod must also bear the
//! set's name and an instance id, or the mark of `kubectl refit migrate`.

use std::collections::HashSet;
use std::sync::Arc;

use refit_api::cloneset::CloneSet;
use refit_api::keys;
use refit_cache::{Custom, Meta, Pod, Pvc, Resource, View};
use refit_runtime::{Action, Cause, Plan};

use super::claims::{ROLE, SURGE};
use crate::snapshot::Snapshot;

const CLONE_SETS: Resource = Custom::<CloneSet>::RESOURCE;
const REPLICA_SETS: Resource = Resource::built_in("apps", "ReplicaSet", "replicasets");

/// Whether the set has never reported a status. It does so only once it has taken back all that an earlier set of its
/// name left.
pub(crate) fn is_new(set: &Custom<CloneSet>) -> bool {
    set.status.observed_generation == 0
}

/// What one reconcile adopts.
#[derive(Default)]
pub(super) struct Adoption {
    pub(super) pods: Vec<Arc<Pod>>,
    pub(super) claims: Vec<Action>,
    /// The Deployment that is being migrated to this set still has pods, so the set must neither adopt nor create any.
    pub(super) awaits_deployment: bool,
}

impl Adoption {
    pub(super) fn new(snapshot: &Snapshot<'_>) -> Self {
        let set = &snapshot.set.meta;
        let Some(spec) = snapshot.set.spec.as_deref().ok().filter(|_| !set.terminating) else {
            return Adoption::default();
        };
        let selected = snapshot.other_pods.iter().filter(|pod| pod.meta.labels.matches(&spec.selector));
        let selected: Vec<_> = selected.filter(|pod| !pod.meta.terminating).collect();
        // A Deployment that reappears after the adoption must not freeze a running set.
        let is_migrating = set.annotations.has(keys::MIGRATING) && snapshot.pods.is_empty();
        if is_migrating && selected.iter().any(|pod| is_of_deployment(pod, set)) {
            return Adoption { awaits_deployment: true, ..Adoption::default() };
        }
        let orphans = selected.into_iter().filter(|pod| pod.meta.is_orphan_for(&CLONE_SETS, set));
        let (mut pods, unmarked): (Vec<_>, Vec<_>) =
            orphans.cloned().partition(|pod| pod.meta.annotations.get(keys::MIGRATED_TO) == Some(&*set.name));
        let former = unmarked.into_iter().filter(|pod| instance_id(pod, set).is_some());
        if is_new(snapshot.set) {
            pods.extend(former);
        } else {
            // A set that has already replaced its former pods would delete as many as it adopted.
            let active = snapshot.pods.iter().chain(&pods).filter(|pod| pod.is_active()).count();
            let missing = (spec.replicas as usize).saturating_sub(active);
            pods.extend(former.filter(|pod| pod.is_active()).take(missing));
        }
        let reference = || CLONE_SETS.controller_reference(set);
        let own = snapshot.claims.iter().map(|claim| &**claim);
        let own = own.filter(|claim| claim.meta.is_controlled_by(set) && !claim.meta.terminating);
        let claims = claims(snapshot, spec, &pods).chain(own);
        let claims = claims.filter_map(|claim| refit_rollout::adopt(reference, claim)).collect();
        Adoption { pods, claims, awaits_deployment: false }
    }

    /// Keeps a new set from acting on, or reporting, only a part of what it is to take back.
    pub(super) fn guard(&self, snapshot: &Snapshot<'_>, plan: &mut Plan) {
        if !is_new(snapshot.set) {
            return;
        }
        let set = &snapshot.set.meta;
        // The caches may still show an earlier set's objects with their owner. Every such set had a revision.
        let had_predecessor = snapshot.revisions.iter().any(|revision| match revision.meta.controller() {
            Some(owner) => owner.is(&CLONE_SETS) && owner.name == set.name && owner.uid != set.uid,
            None => revision.meta.name.rsplit_once('-').is_some_and(|(name, _)| name == &*set.name),
        });
        let adopts = !self.pods.is_empty() || !self.claims.is_empty();
        plan.needs_live_state |= had_predecessor || adopts;
        let is_refused =
            snapshot.reconcile.failures.iter().any(|failure| failure.error.cause == Cause::Refused);
        if adopts && !is_refused {
            plan.status = None;
        }
    }
}

/// Whether the pod's controller is a ReplicaSet of the Deployment that has the set's name.
fn is_of_deployment(pod: &Pod, set: &Meta) -> bool {
    let owner = pod.meta.controller().filter(|owner| owner.is(&REPLICA_SETS));
    owner.and_then(|owner| owner.name.rsplit_once('-')).is_some_and(|(name, _)| name == &*set.name)
}

/// The pod's instance id, if the pod has the name that the set gives to that id.
fn instance_id<'a>(pod: &'a Pod, set: &Meta) -> Option<&'a str> {
    let in_name = pod.meta.name.strip_prefix(&*set.name)?.strip_prefix('-')?;
    pod.meta.labels.get(keys::INSTANCE_ID).filter(|id| *id == in_name)
}

/// Finds the claims of the `adopted` pods. A new set also takes the claims without a pod that it would reuse. It leaves
/// other unused claims alone, because it would delete them.
fn claims<'a>(
    snapshot: &'a Snapshot<'_>,
    spec: &'a CloneSet,
    adopted: &'a [Arc<Pod>],
) -> impl Iterator<Item = &'a Pvc> {
    let (set, is_new) = (&snapshot.set.meta, is_new(snapshot.set));
    let pods = adopted.iter().chain(snapshot.pods.iter().filter(|_| is_new));
    let mounted: HashSet<(&str, &str)> = pods
        .filter_map(|pod| Some((instance_id(pod, set)?, pod)))
        .flat_map(|(id, pod)| pod.claims.iter().map(move |claim| (id, claim.as_str())))
        .collect();
    snapshot.other_claims.iter().map(|claim| &**claim).filter(move |claim| {
        let meta = &claim.meta;
        let Some(id) = meta.labels.get(keys::INSTANCE_ID) else { return false };
        let Some(volume) = meta.name.strip_suffix(&format!("-{}-{id}", set.name)) else { return false };
        let is_reusable = || {
            spec.scale.reuse_claims
                && meta.labels.get(ROLE) != Some(SURGE)
                && spec.claim_templates.iter().any(|template| template["metadata"]["name"] == volume)
                && spec.selector.match_labels.iter().all(|(key, value)| meta.labels.get(key) == Some(value))
        };
        meta.is_orphan_for(&CLONE_SETS, set)
            && !meta.terminating
            && (mounted.contains(&(id, &*meta.name)) || (is_new && is_reusable()))
    })
}
