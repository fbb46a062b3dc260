//! Admission rules and kubelets that refuse some of a manager's steps for a while.

use refit_api::json::items;
use serde_json::Value;
use tokio::time::Instant;

use crate::kinds::{self, broadcast};
use crate::pod;
use crate::store::StoredObject;
use crate::world::SimulatedWorld;

/// What the cluster refuses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefusedStep {
    /// No pod may be resized.
    Resizes {
        /// Whether the answer says that the pod can never be resized, or only names a quota.
        for_good: bool,
    },
    /// A policy refuses every new image of a pod that exists.
    Images,
    /// A quota allows only this many pods that have not finished.
    PodsBeyond(usize),
    /// The kubelets fail each new pod before it starts.
    PodStarts,
}

impl SimulatedWorld {
    fn refused_steps(&self) -> impl Iterator<Item = RefusedStep> {
        self.refusals.iter().filter(|(_, until)| *until > Instant::now()).map(|(step, _)| *step)
    }

    /// Returns the message with which admission refuses a new pod, if it does.
    pub(crate) fn refusal_of_creation(&self) -> Option<&'static str> {
        let counted = || self.store.all(kinds::POD).filter(|it| !it.is_bystander() && !pod::is_finished(it));
        let is_full = |step| matches!(step, RefusedStep::PodsBeyond(most) if counted().count() >= most);
        self.refused_steps().any(is_full).then_some("exceeded quota: pods")
    }

    /// Returns the message with which admission refuses this change to a pod, if it does.
    pub(crate) fn refusal_of_update(&self, old: &Value, new: &Value) -> Option<&'static str> {
        let changes = |field: &str| {
            let mut pairs = items(&old["spec"]["containers"]).iter().zip(items(&new["spec"]["containers"]));
            pairs.any(|(old, new)| old[field] != new[field])
        };
        self.refused_steps().find_map(|step| match step {
            RefusedStep::Resizes { for_good: true } if changes("resources") => Some("Pod QoS is immutable"),
            RefusedStep::Resizes { for_good: false } if changes("resources") => Some("exceeded quota: cpu"),
            RefusedStep::Images if changes("image") => Some("the image is not signed"),
            _ => None,
        })
    }

    pub(crate) fn kubelet_rejects(&self, pod: &StoredObject) -> bool {
        self.refused_steps().any(|step| step == RefusedStep::PodStarts)
            && pod["status"]["containerStatuses"].is_null()
            && !broadcast::is_job_pod(pod)
    }
}
