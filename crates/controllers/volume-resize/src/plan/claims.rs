//! Finds the set's claims, and the state of each claim's expansion.

use std::cmp::Reverse;
use std::collections::HashMap;

use refit_api::volumeresize::{ClaimState, SetKind, Sizes, VolumeResize};
use refit_api::{Quantity, Time, keys};
use refit_cache::{Expansion, ExpansionStage, Pod, Pvc};

use crate::snapshot::Snapshot;
use crate::snapshot::set::{TargetSet, claim_prefix, ordinal_after};

/// This claim annotation holds the request that a VolumeResize set, and so may lower again.
pub(super) const OUR_REQUEST: &str = "refit.dev/resize-request";
/// No API says that a driver cannot grow an attached volume, so these words are looked for in the driver's error.
const IN_USE: [&str; 5] = ["in use", "attached", "detach", "online expansion", "offline"];
/// After this long, a silent backend may be waiting for the volume to be detached.
const BACKEND_TIMEOUT_SECONDS: i64 = 300;

pub(super) struct Member<'a> {
    pub(super) claim: &'a Pvc,
    pub(super) template: String,
    pub(super) target: Quantity,
    /// The set's pod that has the claim mounted.
    pub(super) pod: Option<&'a Pod>,
    pub(super) state: ClaimState,
    pub(super) message: String,
    /// When the state would change through time alone.
    pub(super) changes_at: Option<Time>,
    /// A CloneSet's claims have none.
    ordinal: Option<u32>,
}

fn how_to_detach(spec: &VolumeResize) -> &'static str {
    match spec.set_kind {
        SetKind::StatefulSet => {
            "scale the set down until no pod names the claim, and up again once it is WaitingForMount"
        }
        SetKind::CloneSet => {
            "it grows only while no pod uses it, but do not scale the CloneSet down for that, which deletes claims"
        }
    }
}

/// Returns the claims in the order in which they grow: mounted claims first, from the highest ordinal down.
pub(super) fn members<'a>(
    snapshot: &'a Snapshot,
    spec: &VolumeResize,
    set: &TargetSet,
    targets: &Sizes,
) -> Vec<Member<'a>> {
    let mut users: HashMap<&str, Vec<&Pod>> = HashMap::new();
    for pod in snapshot.pods.iter().filter(|pod| !pod.is_finished()) {
        pod.claims.iter().for_each(|claim| users.entry(claim).or_default().push(pod));
    }
    let mut members = Vec::new();
    for (template, &target) in targets {
        let prefix = claim_prefix(template, &set.meta.name);
        for claim in snapshot.claims.iter().filter(|claim| !claim.meta.terminating) {
            let Some(suffix) = claim.meta.name.strip_prefix(prefix.as_str()) else { continue };
            let ordinal = ordinal_after(&prefix, &claim.meta.name);
            let users = users.get(claim.meta.name.as_str()).map_or(&[][..], Vec::as_slice);
            let pod_name = format!("{}-{suffix}", set.meta.name);
            let pod = users.iter().copied().find(|pod| pod.meta.name == pod_name);
            // Template `a-b` of set `c` and template `a` of set `b-c` give the same names.
            let is_member = match spec.set_kind {
                SetKind::StatefulSet => {
                    ordinal.is_some()
                        && (pod.is_some() || (users.is_empty() && set.would_label(&claim.meta.labels)))
                }
                SetKind::CloneSet => {
                    claim.meta.is_controlled_by(&set.meta)
                        && claim.meta.labels.get(keys::INSTANCE_ID) == Some(suffix)
                }
            };
            if is_member {
                let (pod, template) = (pod.filter(|pod| pod.node.is_some()), template.clone());
                let (state, message) = Default::default();
                members.push(Member {
                    claim,
                    template,
                    target,
                    pod,
                    state,
                    message,
                    changes_at: None,
                    ordinal,
                });
            }
        }
    }
    members.iter_mut().for_each(|member| member.assess(spec, snapshot.now));
    members.sort_by_key(|member| (member.pod.is_none(), Reverse(member.ordinal)));
    members
}

impl Member<'_> {
    pub(super) fn is_grown(&self) -> bool {
        matches!(self.state, ClaimState::Done | ClaimState::WaitingForMount)
    }

    pub(super) fn is_too_small(&self) -> bool {
        self.claim.spec.request < self.target && self.claim.capacity.is_some_and(|size| size < self.target)
    }

    /// Kubernetes lets an unfinished request be lowered, to anything above the claim's capacity.
    pub(super) fn can_be_lowered(&self) -> bool {
        let ours = self.claim.meta.annotations.get(OUR_REQUEST).and_then(|size| size.parse().ok());
        ours == Some(self.claim.spec.request)
            && self.target < self.claim.spec.request
            && self.claim.capacity.is_some_and(|size| size < self.target)
    }

    fn assess(&mut self, spec: &VolumeResize, now: Time) {
        let claim = self.claim;
        let expansion = claim.expansion.as_deref().filter(|_| claim.is_growing());
        (self.state, self.message) = match (claim.capacity, expansion) {
            (None, _) => (ClaimState::Pending, "not bound yet".into()),
            (_, Some(expansion)) if expansion.stage >= ExpansionStage::Failing => {
                self.failure(expansion, spec)
            }
            (Some(capacity), _) if capacity >= self.target => (ClaimState::Done, String::new()),
            _ if self.is_too_small() => (ClaimState::Pending, String::new()),
            (_, Some(expansion)) => self.progress(expansion, spec, now),
            (_, None) => (ClaimState::Growing, "waiting for the driver to begin".into()),
        };
    }

    fn failure(&self, expansion: &Expansion, spec: &VolumeResize) -> (ClaimState, String) {
        let message =
            if expansion.message.is_empty() { "the driver reports a failure" } else { &expansion.message };
        let message = &message[..message.floor_char_boundary(400)];
        let capacity = self.claim.capacity.unwrap_or_default();
        if self.pod.is_some() && IN_USE.iter().any(|words| message.to_lowercase().contains(words)) {
            (ClaimState::DetachRequired, format!("{message}; {}", how_to_detach(spec)))
        } else if self.target <= capacity {
            (
                ClaimState::Failed,
                format!("{message}; the request can only be lowered to a size above {capacity}"),
            )
        } else {
            (ClaimState::Failed, message.into())
        }
    }

    fn progress(&mut self, expansion: &Expansion, spec: &VolumeResize, now: Time) -> (ClaimState, String) {
        let is_backend = expansion.stage == ExpansionStage::Backend;
        let timeout = if is_backend { BACKEND_TIMEOUT_SECONDS } else { spec.restart_after_seconds.into() };
        let due = expansion.since.map(|since| since.plus_seconds(timeout));
        let is_overdue = due.is_some_and(|due| due <= now);
        self.changes_at = due.filter(|_| !is_overdue);
        let growing = |message: &str| (ClaimState::Growing, message.to_owned());
        match self.pod {
            Some(_) if is_backend && is_overdue => growing(&format!(
                "the backend has not finished; if the claim's events say that it is in use, {}",
                how_to_detach(spec)
            )),
            _ if is_backend => growing("the backend is growing"),
            None => (ClaimState::WaitingForMount, "the file system grows when a pod mounts it".into()),
            // A pod that was created during the wait has already mounted the volume anew, so there is at most one
            // restart.
            Some(pod) if is_overdue && Some(pod.meta.created) <= expansion.since => {
                (ClaimState::RestartRequired, format!("pod {} must mount it anew", pod.meta.name))
            }
            Some(_) => growing("waiting for the node to grow the file system"),
        }
    }
}
