//! Maintains the owner references by which the garbage collector deletes claims. Refit itself deletes no claim.
//!
//! A running pod never owns its claims. If it did, and the scale-down were cancelled while no manager runs, an
//! eviction would delete the data. The claims of a surplus pod therefore only get an annotation. The pod becomes
//! their owner once it is terminating. If the pod is already gone, its UID is taken from the annotation.

use std::collections::HashSet;

use refit_api::statefulset::Retention;
use refit_cache::{Owner, Pod, Pvc, Uid, View};
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde_json::{Value, json};

use super::Planner;
use crate::controller::STATEFUL_SETS;

/// This annotation, `<set's UID>/<pod's UID>`, says that the pod is being scaled away and that the claim is to be
/// deleted with it.
const GOES_WITH: &str = "refit.dev/goes-with-pod";

/// The owner references and the annotation that decide when a claim is deleted.
#[derive(Clone, Default, PartialEq)]
struct ClaimOwnership {
    owned_by_set: bool,
    /// A claim gains the set as an owner in the two steps of an adoption, and owns itself between them.
    owned_by_itself: bool,
    owned_by_pod: Option<Uid>,
    note: Option<String>,
}

impl Planner<'_> {
    /// Plans to give the claims the owners that the retention policy asks for. Returns the ordinals of those claims.
    pub(super) fn apply_retention(&self, plan: &mut Plan) -> HashSet<u32> {
        let mut changing = HashSet::new();
        let Some(policy) = self.spec.retention_in_force(&self.snapshot.gates) else { return changing };
        for (ordinal, claim, has_template) in self.claims.all() {
            if self.is_left_to_the_collector(claim, ordinal) {
                continue;
            }
            let present = self.present_ownership(claim, ordinal);
            let may_mark_for_deletion = has_template && !self.frame.workload.meta.terminating;
            let wanted = self.wanted_ownership(claim, ordinal, &present, policy, may_mark_for_deletion);
            if wanted != present {
                let patch = self.patch(claim, ordinal, &present, &wanted);
                let write = Write::patch(Target::unchanged(claim), patch);
                let is_adoption = wanted.owned_by_set && (!present.owned_by_set || present.owned_by_itself);
                // The live read also shows whether the scale-down has just been cancelled.
                let needs_live_owner = wanted.owned_by_pod.is_some() || is_adoption;
                let action = Action::new(Intent::Maintain, &claim.meta.name, vec![write]);
                plan.actions.push(Action { needs_live_owner, ..action });
                changing.insert(ordinal);
            }
        }
        changing
    }

    /// Whether an earlier pod or set of the same name owns the claim. The garbage collector may already have decided
    /// to delete such a claim, so taking it back could put a new pod on a volume that is about to be deleted.
    pub(super) fn is_left_to_the_collector(&self, claim: &Pvc, ordinal: u32) -> bool {
        let set = self.frame.workload.meta;
        let pod = self.members.get(&ordinal).map(|member| &member.pod.meta.uid);
        let is_earlier_set = |owner: &Owner| {
            &*owner.kind == STATEFUL_SETS.kind && owner.name == set.name && owner.uid != set.uid
        };
        claim.meta.owners.iter().any(is_earlier_set)
            || self.owning_pod(claim, ordinal).is_some_and(|owner| Some(owner) != pod)
    }

    fn owning_pod<'c>(&self, claim: &'c Pvc, ordinal: u32) -> Option<&'c Uid> {
        let is_its_pod = |owner: &&Owner| owner.is(&Pod::RESOURCE) && owner.name == self.pod_name(ordinal);
        claim.meta.owners.iter().find(is_its_pod).map(|owner| &owner.uid)
    }

    fn present_ownership(&self, claim: &Pvc, ordinal: u32) -> ClaimOwnership {
        ClaimOwnership {
            owned_by_set: claim.meta.owners.iter().any(|owner| owner.uid == self.frame.workload.meta.uid),
            owned_by_itself: claim.meta.owns_itself(),
            owned_by_pod: self.owning_pod(claim, ordinal).cloned(),
            note: claim.meta.annotations.get(GOES_WITH).map(Into::into),
        }
    }

    fn wanted_ownership(
        &self,
        claim: &Pvc,
        ordinal: u32,
        present: &ClaimOwnership,
        policy: Retention,
        may_mark_for_deletion: bool,
    ) -> ClaimOwnership {
        let pod = self.members.get(&ordinal).map(|member| member.pod);
        let is_taken = self.taken.contains(&ordinal);
        let may_mark_for_deletion = may_mark_for_deletion && !is_taken && self.is_surely_ours(claim, pod);
        let owned_by_set = policy.delete_when_deleted && (may_mark_for_deletion || present.owned_by_set);
        let is_cut_short = present.owned_by_itself && self.frame.workload.meta.terminating;
        let owned_by_itself = owned_by_set && (!present.owned_by_set || is_cut_short);
        let staying = ClaimOwnership { owned_by_set, owned_by_itself, ..ClaimOwnership::default() };
        if !policy.delete_when_scaled || self.wanted.contains(ordinal) || is_taken {
            return staying;
        }
        let going_with = |pod: Uid| ClaimOwnership { owned_by_pod: Some(pod), ..ClaimOwnership::default() };
        let prefix = format!("{}/", self.frame.workload.meta.uid);
        match pod {
            None => match present.note.as_ref().and_then(|note| note.strip_prefix(&prefix)) {
                Some(noted) if !noted.is_empty() && !self.frame.workload.meta.terminating => {
                    going_with(noted.into())
                }
                _ => staying,
            },
            Some(pod)
                if pod.meta.terminating && (may_mark_for_deletion || present.owned_by_pod.is_some()) =>
            {
                going_with(pod.meta.uid.clone())
            }
            Some(pod) => ClaimOwnership {
                note: may_mark_for_deletion.then(|| format!("{prefix}{}", pod.meta.uid)),
                ..staying
            },
        }
    }

    /// A claim's name does not prove its owner: template `a-b` of set `c` gives the same names as template `a` of set
    /// `b-c`.
    fn is_surely_ours(&self, claim: &Pvc, pod: Option<&Pod>) -> bool {
        let labels = &self.spec.selector.match_labels;
        pod.is_some_and(|pod| pod.claims.contains(&claim.meta.name))
            || (!labels.is_empty()
                && labels.iter().all(|(key, value)| claim.meta.labels.get(key) == Some(value)))
    }

    fn patch(&self, claim: &Pvc, ordinal: u32, present: &ClaimOwnership, wanted: &ClaimOwnership) -> Value {
        let removal = |uid: &Uid| json!({"$patch": "delete", "uid": uid.to_string()});
        let of_set = match (present.owned_by_set, wanted.owned_by_set) {
            (false, true) => Some(self.set_reference()),
            (true, false) => Some(removal(&self.frame.workload.meta.uid)),
            _ => None,
        };
        let of_itself = match (present.owned_by_itself, wanted.owned_by_itself) {
            (false, true) => Some(Pvc::RESOURCE.owner_reference(&claim.meta)),
            (true, false) => Some(removal(&claim.meta.uid)),
            _ => None,
        };
        let of_pod = match (&present.owned_by_pod, &wanted.owned_by_pod) {
            (None, Some(uid)) => Some(
                json!({"apiVersion": "v1", "kind": "Pod", "name": self.pod_name(ordinal), "uid": uid.to_string()}),
            ),
            (Some(uid), None) => Some(removal(uid)),
            _ => None,
        };
        let mut metadata = json!({});
        let references: Vec<_> = [of_set, of_itself, of_pod].into_iter().flatten().collect();
        if !references.is_empty() {
            metadata["ownerReferences"] = references.into();
        }
        if present.note != wanted.note {
            metadata["annotations"] = json!({GOES_WITH: wanted.note});
        }
        json!({"metadata": metadata})
    }

    pub(super) fn set_reference(&self) -> Value {
        STATEFUL_SETS.owner_reference(self.frame.workload.meta)
    }
}
