//! Warns of edits that delete claims, where the old and the new spec are not enough to tell.

use refit_api::cloneset::CloneSet;
use refit_api::names::revision_hash;
use refit_api::volumeresize::SizeEdits;
use refit_api::{Findings, Gates, Kind, keys};
use refit_cache::{Meta, Pod, Pvc, Revision, Store, WireMeta};
use refit_runtime::Context;
use refit_webhook::Request;

use crate::claim_templates::ClaimTemplates;

/// These checks read the caches, since a warning is not worth listing pods from the API server.
pub(super) struct ClaimLosses {
    gates: Gates,
    pods: Store<Pod>,
    claims: Store<Pvc>,
    revisions: Store<Revision>,
}

impl ClaimLosses {
    pub(super) fn new(context: &Context) -> Self {
        let cache = &context.cache;
        ClaimLosses {
            gates: context.gates,
            pods: cache.store(),
            claims: cache.store(),
            revisions: cache.store(),
        }
    }

    pub(super) fn warn(&self, request: &Request, findings: &mut Findings) {
        let old = request.old_object.as_ref().and_then(|old| CloneSet::resolve(old).ok());
        let Some((mut old, new)) = old.zip(CloneSet::resolve(&request.object).ok()) else { return };
        SizeEdits::of(&request.object).carry_back(&new.claim_templates, &mut old.claim_templates);
        if new.update.on_delete
            || new.template.normalized_hash() == old.template.normalized_hash()
            || new.rollout_deletes_claims(&old, &self.gates).is_some()
        {
            return;
        }
        let Ok(set) = WireMeta::of(&request.object.to_string()).map(|meta| meta.view()) else { return };
        if new.falls_back_to_recreation(&old, &self.gates) && self.has_outdated_claims(&set, &new) {
            let loss = "this change recreates the pods, and deletes the claims of those that were made before \
                        spec.volumeClaimTemplates last changed; to keep them, restore the earlier claim templates";
            findings.warn("spec.template", loss);
        } else if new.hands_claims_on()
            && !new.update.max_surge.is_zero()
            && refit_rollout::is_steered_by_kruise_rollouts(&set)
        {
            let loss = "this change deletes up to maxSurge pods and their claims, because the surge pods stay \
                        while Kruise Rollouts is steering";
            findings.warn("spec.template", loss);
        }
    }

    fn has_outdated_claims(&self, set: &Meta, spec: &CloneSet) -> bool {
        let (templates, revisions) =
            (ClaimTemplates::new(set, spec, &self.gates), self.revisions.controlled_by(set));
        self.pods.controlled_by(set).iter().filter(|pod| pod.is_active()).any(|pod| {
            let hash = pod.meta.labels.get(keys::REVISION).map(revision_hash);
            let revision = revisions.iter().find(|revision| Some(revision_hash(&revision.meta.name)) == hash);
            let mounted: Vec<_> =
                pod.claims.iter().filter_map(|name| self.claims.get(&set.namespace, name)).collect();
            let own: Vec<_> =
                mounted.iter().map(|claim| &**claim).filter(|it| it.meta.is_controlled_by(set)).collect();
            !own.is_empty() && templates.outdate(pod, revision.map(|revision| &**revision), &own)
        })
    }
}
