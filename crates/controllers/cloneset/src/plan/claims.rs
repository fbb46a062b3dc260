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

/// Claim label: why the set has this claim beside those of its permanent pods.
pub(super) const ROLE: &str = "refit.dev/claim-role";
/// The claim was made for a temporary surge pod, and goes with it.
pub(super) const SURGE: &str = "surge";
/// No pod was missing while the claim was unused, so no successor is waiting for it.
const SPARE: &str = "spare";

fn has_role(claims: &[&Pvc], role: &str) -> bool {
    claims.iter().any(|claim| claim.meta.labels.get(ROLE) == Some(role))
}

pub(super) struct Claims<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a CloneSet,
    pub(super) templates: ClaimTemplates<'a>,
    by_id: BTreeMap<&'a str, Vec<&'a Pvc>>,
    /// The set's pods by name, active or not. Empty if the set has no claims.
    pods: HashMap<&'a str, &'a Pod>,
    /// Claims that a pod of someone else's mounts, and the names of such pods.
    used_by_strangers: HashSet<&'a str>,
}

/// Claims that no active pod has.
pub(super) struct Unused<'a> {
    pub(super) id: &'a str,
    pub(super) claims: &'a [&'a Pvc],
    /// The finished or terminating pod that had them.
    pub(super) last_pod: Option<&'a Pod>,
}

impl Unused<'_> {
    pub(super) fn is_spare(&self) -> bool {
        has_role(self.claims, SPARE)
    }
}

impl<'a> Claims<'a> {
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
        let used_by_strangers = other_claim_users.map(|name| name.as_str()).collect();
        let templates = ClaimTemplates::new(spec, &snapshot.gates);
        Claims { snapshot, spec, templates, by_id, pods, used_by_strangers }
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

    /// Whether the pod's claims stay when a rollout recreates it. They are then reused like an evicted pod's, so
    /// nothing has to be recorded, and no crash can come between the deletion and the handover.
    pub(super) fn go_to_successor(&self, pod: &Pod, history: &History) -> bool {
        let (claims, revision) = (self.of(pod), history.of(pod).and_then(|own| own.stored.as_deref()));
        self.spec.hands_claims_on() && !claims.is_empty() && !self.templates.outdate(pod, revision, claims)
    }

    /// The writes that delete a pod's claims along with it.
    pub(super) fn deletions_with(&self, pod: &Pod) -> impl Iterator<Item = Write> {
        let unshared =
            self.of(pod).iter().filter(|claim| !self.used_by_strangers.contains(&*claim.meta.name));
        unshared.map(|claim| Write::delete(Target::any_state(*claim)))
    }

    /// Claims that a stranger uses are never among these.
    fn unused(&self) -> Vec<Unused<'_>> {
        let active = self.pods.values().filter(|pod| pod.is_active());
        let mounted: HashSet<&str> = active.flat_map(|pod| &pod.claims).map(|name| name.as_str()).collect();
        let is_taken = |name: &str| self.used_by_strangers.contains(name);
        let is_in_use = |claim: &&Pvc| mounted.contains(&*claim.meta.name) || is_taken(&claim.meta.name);
        let unused = self.by_id.iter().filter(|(_, claims)| !claims.iter().any(is_in_use)).filter_map(
            |(id, claims)| {
                let name = self.pod_name(id);
                let last_pod = self.pods.get(&*name).copied();
                (!is_taken(&name) && last_pod.is_none_or(|pod| !pod.is_active())).then_some(Unused {
                    id,
                    claims,
                    last_pod,
                })
            },
        );
        unused.collect()
    }

    fn is_reused(&self, id: &str) -> bool {
        self.spec.scale.reuse_claims && !self.is_temporary_id(id)
    }

    /// The unused claims that are kept for the next pods.
    pub(super) fn kept(&self) -> Vec<Unused<'_>> {
        self.unused().into_iter().filter(|unused| self.is_reused(unused.id)).collect()
    }

    /// Once its predecessor is gone, only this label keeps a successor from taking some other unused claim for its own.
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

    /// A claim that is not for reuse goes when its pod does.
    pub(super) fn release_unused(&self, plan: &mut Plan) {
        if self.by_id.keys().all(|id| self.is_reused(id)) {
            return;
        }
        for Unused { id, claims, last_pod } in self.unused().into_iter().filter(|it| !self.is_reused(it.id)) {
            let name = self.pod_name(id);
            // These were made for a pod whose creation failed, and is being tried again.
            if plan.actions.iter().any(|action| action.intent == Intent::Create && action.subject == name) {
                continue;
            }
            for claim in claims.iter().filter(|claim| !claim.meta.terminating) {
                let target = Target::unchanged(*claim);
                let write = match last_pod {
                    Some(pod) => Write::patch(target, self.hand_over_to(pod)),
                    None => Write::delete(target),
                };
                plan.actions.push(Action::new(Intent::Maintain, &claim.meta.name, vec![write]));
            }
        }
    }

    /// The garbage collector then deletes the claim with the pod.
    fn hand_over_to(&self, pod: &Pod) -> serde_json::Value {
        json!({"metadata": {"ownerReferences": [
            {"$patch": "delete", "uid": self.snapshot.set.meta.uid.to_string()},
            Pod::RESOURCE.controller_reference(&pod.meta),
        ]}})
    }
}
