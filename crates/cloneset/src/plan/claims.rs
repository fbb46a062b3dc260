//! Which pod each claim belongs to, and what becomes of the claims whose pod is gone.

use std::collections::{BTreeMap, HashMap, HashSet};

use refit_api::cloneset::CloneSet;
use refit_api::keys;
use refit_cache::{Claim, Pod};
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde_json::json;

use crate::snapshot::Snapshot;

pub(super) struct Claims<'a> {
    snapshot: &'a Snapshot<'a>,
    by_id: BTreeMap<&'a str, Vec<&'a Claim>>,
    /// The set's pods by name, active or not. Empty if the set has no claims.
    pods: HashMap<&'a str, &'a Pod>,
    /// Claims that a pod of someone else's mounts, and the names of such pods.
    used_by_strangers: HashSet<&'a str>,
}

/// Claims that no active pod has.
pub(super) struct Unused<'a> {
    pub(super) id: &'a str,
    pub(super) claims: &'a [&'a Claim],
    /// The finished or terminating pod that had them.
    pub(super) last_pod: Option<&'a Pod>,
}

impl<'a> Claims<'a> {
    pub(super) fn new(snapshot: &'a Snapshot<'a>) -> Self {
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
        let strangers = snapshot.strangers.iter().flat_map(|pod| pod.claims.iter().chain([&pod.meta.name]));
        Claims { snapshot, by_id, pods, used_by_strangers: strangers.map(|name| name.as_str()).collect() }
    }

    pub(super) fn pod_name(&self, id: &str) -> String {
        format!("{}-{id}", self.snapshot.set.meta.name)
    }

    /// The instance id in the name of one of the set's pods.
    pub(super) fn id_in<'n>(&self, pod: &'n str) -> Option<&'n str> {
        pod.strip_prefix(&*self.snapshot.set.meta.name)?.strip_prefix('-')
    }

    pub(super) fn with_id(&self, id: &str) -> &[&'a Claim] {
        self.by_id.get(id).map_or(&[], Vec::as_slice)
    }

    /// The writes that delete a pod's claims along with it.
    pub(super) fn deletions_with(&self, pod: &Pod) -> impl Iterator<Item = Write> {
        let claims = self.id_in(&pod.meta.name).map_or(&[][..], |id| self.with_id(id));
        let unshared = claims.iter().filter(|claim| !self.used_by_strangers.contains(&*claim.meta.name));
        unshared.map(|claim| Write::delete(Target::any_state(*claim)))
    }

    /// Claims that a stranger uses are never among these.
    pub(super) fn unused(&self) -> Vec<Unused<'_>> {
        let active = self.pods.values().filter(|pod| pod.is_active());
        let mounted: HashSet<&str> = active.flat_map(|pod| &pod.claims).map(|name| name.as_str()).collect();
        let is_taken = |name: &str| self.used_by_strangers.contains(name);
        let is_in_use = |claim: &&Claim| mounted.contains(&*claim.meta.name) || is_taken(&claim.meta.name);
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

    /// Without reuse, a claim goes when its pod does.
    pub(super) fn release_unused(&self, spec: &CloneSet, plan: &mut Plan) {
        if spec.scale.reuse_claims {
            return;
        }
        for Unused { id, claims, last_pod } in self.unused() {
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
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "name": pod.meta.name,
                "uid": pod.meta.uid.to_string(),
                "controller": true,
                "blockOwnerDeletion": true,
            },
        ]}})
    }
}
