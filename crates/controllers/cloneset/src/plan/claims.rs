//! Which pod each claim belongs to, and what becomes of the claims whose pod is gone.

use std::collections::{BTreeMap, HashMap, HashSet};

use refit_api::cloneset::CloneSet;
use refit_api::keys;
use refit_cache::{Pod, Pvc, View};
use refit_rollout::History;
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde_json::json;

use crate::claim_templates::ClaimTemplates;
use crate::snapshot::Snapshot;

/// This label says why the set has a claim besides those of its permanent pods.
pub(super) const ROLE: &str = "refit.dev/claim-role";
/// The claim was made for a temporary surge pod, and is deleted with that pod.
pub(super) const SURGE: &str = "surge";
/// No pod was missing while the claim was unused, so no successor is waiting for it.
const SPARE: &str = "spare";

fn has_role(claims: &[&Pvc], role: &str) -> bool {
    claims.iter().any(|claim| claim.meta.labels.get(ROLE) == Some(role))
}

pub(super) struct ClaimsById<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a CloneSet,
    pub(super) templates: ClaimTemplates<'a>,
    by_id: BTreeMap<&'a str, Vec<&'a Pvc>>,
    /// The set's pods by name, active or not. The map is empty if the set has no claims.
    pods: HashMap<&'a str, &'a Pod>,
    /// The names of other owners' pods that have to do with the set's claims, and of the claims that those pods
    /// mount.
    used_by_others: HashSet<&'a str>,
}

/// The claims of one instance id that no active pod uses.
pub(super) struct UnusedClaims<'a> {
    pub(super) id: &'a str,
    pub(super) claims: &'a [&'a Pvc],
    /// The finished or terminating pod that last used the claims.
    pub(super) last_pod: Option<&'a Pod>,
}

impl UnusedClaims<'_> {
    pub(super) fn is_spare(&self) -> bool {
        has_role(self.claims, SPARE)
    }
}

impl<'a> ClaimsById<'a> {
    pub(super) fn new(snapshot: &'a Snapshot<'a>, spec: &'a CloneSet) -> Self {
        let mut by_id: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for claim in &snapshot.claims {
            if let Some(id) = claim.meta.labels.get(keys::INSTANCE_ID) {
                by_id.entry(id).or_default().push(&**claim);
            }
        }
        let pods = snapshot
            .pods
            .iter()
            .take_while(|_| !by_id.is_empty())
            .map(|pod| (&*pod.meta.name, &**pod))
            .collect();
        let other_claim_users =
            snapshot.other_claim_users.iter().flat_map(|pod| pod.claims.iter().chain([&pod.meta.name]));
        let used_by_others = other_claim_users.map(|name| name.as_str()).collect();
        let templates = ClaimTemplates::new(&snapshot.set.meta, spec, &snapshot.gates);
        ClaimsById { snapshot, spec, templates, by_id, pods, used_by_others }
    }

    pub(super) fn pod_name(&self, id: &str) -> String {
        format!("{}-{id}", self.snapshot.set.meta.name)
    }

    /// The instance id in the name of one of the set's pods.
    pub(super) fn id_in<'n>(&self, pod: &'n str) -> Option<&'n str> {
        pod.strip_prefix(&*self.snapshot.set.meta.name)?.strip_prefix('-')
    }

    pub(super) fn with_id(&self, id: &str) -> &[&'a Pvc] {
        self.by_id.get(id).map_or(&[], Vec::as_slice)
    }

    fn of(&self, pod: &Pod) -> &[&'a Pvc] {
        self.id_in(&pod.meta.name).map_or(&[], |id| self.with_id(id))
    }

    pub(super) fn is_temporary_id(&self, id: &str) -> bool {
        has_role(self.with_id(id), SURGE)
    }

    pub(super) fn are_temporary(&self, pod: &Pod) -> bool {
        has_role(self.of(pod), SURGE)
    }

    /// Whether the pod's claims stay when a rollout recreates the pod. The claims are then reused like those of an
    /// evicted pod. Nothing has to be recorded for that, so a crash between the deletion and the handover loses
    /// nothing.
    pub(super) fn go_to_successor(&self, pod: &Pod, history: &History) -> bool {
        let (claims, revision) = (self.of(pod), history.of(pod).and_then(|own| own.stored.as_deref()));
        self.spec.hands_claims_on() && !claims.is_empty() && !self.templates.outdate(pod, revision, claims)
    }

    /// The writes that delete a pod's claims along with it.
    pub(super) fn deletions_with(&self, pod: &Pod) -> impl Iterator<Item = Write> {
        let unshared = self.of(pod).iter().filter(|claim| !self.used_by_others.contains(&*claim.meta.name));
        unshared.map(|claim| Write::delete(Target::any_state(*claim)))
    }

    /// Claims that another owner's pod uses never count as unused.
    fn unused(&self) -> Vec<UnusedClaims<'_>> {
        let active = self.pods.values().filter(|pod| pod.is_active());
        let mounted: HashSet<&str> = active.flat_map(|pod| &pod.claims).map(|name| name.as_str()).collect();
        let is_taken = |name: &str| self.used_by_others.contains(name);
        let is_in_use = |claim: &&Pvc| mounted.contains(&*claim.meta.name) || is_taken(&claim.meta.name);
        let unused =
            self.by_id.iter().filter(|(_, claims)| !claims.iter().any(is_in_use)).filter_map(
                |(id, claims)| {
                    let name = self.pod_name(id);
                    let last_pod = self.pods.get(&*name).copied();
                    (!is_taken(&name) && last_pod.is_none_or(|pod| !pod.is_active()))
                        .then_some(UnusedClaims { id, claims, last_pod })
                },
            );
        unused.collect()
    }

    fn is_reused(&self, id: &str) -> bool {
        self.spec.scale.reuse_claims && !self.is_temporary_id(id)
    }

    /// The unused claims that are kept for the next pods.
    pub(super) fn kept(&self) -> Vec<UnusedClaims<'_>> {
        self.unused().into_iter().filter(|unused| self.is_reused(unused.id)).collect()
    }

    /// Labels the unused claims that no successor waits for. Once a recreated pod is gone, only this label keeps its
    /// successor from taking another unused claim.
    pub(super) fn label_spares(&self, has_all_pods: bool, plan: &mut Plan) {
        let mut label = |claim: &Pvc, role: Option<&str>| {
            if !claim.meta.terminating && claim.meta.labels.get(ROLE) != role {
                let patch = json!({"metadata": {"labels": {ROLE: role}}});
                let write = Write::patch(Target::any_state(claim), patch);
                plan.actions.push(Action::new(Intent::Maintain, &claim.meta.name, vec![write]));
            }
        };
        if has_all_pods && self.spec.hands_claims_on() {
            self.kept().iter().flat_map(|unused| unused.claims).for_each(|claim| label(claim, Some(SPARE)));
        }
        for (id, claims) in self.by_id.iter().filter(|(_, claims)| has_role(claims, SPARE)) {
            if self.pods.get(&*self.pod_name(id)).is_some_and(|pod| pod.is_active()) {
                claims.iter().for_each(|claim| label(claim, None));
            }
        }
    }

    /// Plans to delete the unused claims that are not for reuse, or to have them deleted with their last pod.
    pub(super) fn release_unused(&self, plan: &mut Plan) {
        if self.by_id.keys().all(|id| self.is_reused(id)) {
            return;
        }
        for UnusedClaims { id, claims, last_pod } in
            self.unused().into_iter().filter(|it| !self.is_reused(it.id))
        {
            let name = self.pod_name(id);
            // These claims were made for a pod whose creation failed and is being tried again.
            if plan.actions.iter().any(|action| action.intent == Intent::Create && action.subject == name) {
                continue;
            }
            for claim in claims.iter().filter(|claim| !claim.meta.terminating) {
                let target = Target::unchanged(*claim);
                let write = match last_pod {
                    Some(pod) => Write::patch(target, self.hand_over(claim, pod)),
                    None => Write::delete(target),
                };
                plan.actions.push(Action::new(Intent::Maintain, &claim.meta.name, vec![write]));
            }
        }
    }

    /// Makes the pod the claim's owner, so that the garbage collector deletes the claim with the pod.
    fn hand_over(&self, claim: &Pvc, pod: &Pod) -> serde_json::Value {
        json!({"metadata": {"ownerReferences": [
            {"$patch": "delete", "uid": self.snapshot.set.meta.uid.to_string()},
            {"$patch": "delete", "uid": claim.meta.uid.to_string()},
            Pod::RESOURCE.controller_reference(&pod.meta),
        ]}})
    }
}
