//! Lets the node daemon open the readiness gate before the kubelet has reported the restart.
//!
//! The kubelet works on a pod in one sync at a time. Each sync takes the gates from the pod as it was when the sync was
//! queued, and the containers from a listing of the runtime that is newer than the previous sync. A gate that opens
//! during the sync that replaces the containers is therefore first seen together with the new containers, and from then
//! on their readiness decides.

use refit_api::inplace::instance_text;
use refit_api::{Time, go, keys};
use refit_cache::Pod;
use refit_cache::pod::{ContainerStatus, LifecycleState, Update};

use crate::edit::has_only_in_place_gate;
use crate::{PodEdit, restart};

/// A container that the pod's status still shows, and that the update replaces.
#[derive(Debug, PartialEq)]
pub struct Outgoing<'a> {
    pub status: &'a ContainerStatus,
    /// The successor must have been made from this image.
    pub new_image: Option<&'a str>,
    /// The successor must have the pod's present metadata in its environment.
    pub needs_environment: bool,
}

/// If the gate waits for nothing but the replacement of containers, returns those containers. Otherwise the list is
/// empty, and the manager opens the gate.
pub fn outgoing(pod: &Pod) -> Vec<Outgoing<'_>> {
    let update = pod.update.as_deref().filter(|update| is_in_last_batch(update) && is_held_for_update(pod));
    update.and_then(|update| replaced_by(update, pod)).unwrap_or_default()
}

fn is_in_last_batch(update: &Update) -> bool {
    update.unreadable.is_none() && update.grace.is_none() && !update.state.has_next_batch()
}

fn is_held_for_update(pod: &Pod) -> bool {
    pod.spec.has_in_place_gate
        && pod.in_place_ready == Some(false)
        && pod.ready_since.is_none()
        && !matches!(pod.state, Some(LifecycleState::PreparingUpdate | LifecycleState::PreparingDelete))
        && (!has_only_in_place_gate(pod) || pod.holds().is_empty())
}

fn replaced_by<'a>(update: &'a Update, pod: &'a Pod) -> Option<Vec<Outgoing<'a>>> {
    let baseline = update.baseline.as_ref().filter(|baseline| baseline.daemon_opens_gate)?;
    // The kubelet may restart a container once more for a resize, and it reports neither in advance.
    if update.state.update_resources {
        return None;
    }
    let mut inherited = update.state.last_container_statuses.iter().flat_map(|statuses| statuses.keys());
    if inherited.any(|name| !baseline.containers.contains_key(name)) {
        return None;
    }
    let mut outgoing = Vec::new();
    for container in pod.spec.containers.iter().chain(&pod.spec.native_sidecars) {
        let status = pod.status_of(&container.name)?;
        let instance = instance_text(status.instance?);
        let new_image = match baseline.containers.get(&*container.name) {
            None => None,
            // The kubelet may yet act on an image that was written in between.
            Some(before) if before.unsettled => return None,
            Some(before) if before.instance == instance => Some(&*container.image),
            Some(_) if status.daemon_confirms_image => None,
            Some(_) => return None,
        };
        let needs_environment = update.state.update_env_from_metadata
            && !container.env_from_metadata.is_empty()
            && pod.spec.containers.contains(container);
        if new_image.is_some()
            || (needs_environment && !status.daemon_confirms_env)
            || restart::is_awaited(pod, update, &container.name)
        {
            outgoing.push(Outgoing { status, new_image, needs_environment });
        }
    }
    Some(outgoing)
}

/// Returns the edit that opens the gate. Each of the [`outgoing`] containers must have exited, and must have a
/// successor of the new spec. An exit alone could be a crash, after which the kubelet may start the old spec again.
///
/// The update stays open until the pod's status shows the successors, and then ends without a further write.
pub fn open_early(pod: &Pod, now: Time) -> PodEdit {
    let mut edit = PodEdit::default();
    let Some(mut baseline) = pod.update.as_ref().and_then(|update| update.baseline.clone()) else {
        return edit;
    };
    let instances = outgoing(pod).into_iter().filter_map(|container| container.status.instance);
    baseline.replaced = instances.map(instance_text).collect();
    edit.annotate(keys::UPDATE_BASELINE, Some(go::json(&baseline)));
    edit.set_in_place_ready(true);
    if baseline.daemon_ends_state && pod.state == Some(LifecycleState::Updating) {
        edit.label(keys::LIFECYCLE_STATE, Some(LifecycleState::Normal.as_str()));
        edit.annotate(keys::LIFECYCLE_TIMESTAMP, Some(now.to_string()));
    }
    edit
}

/// Finds a container whose successor the daemon has seen, and the kubelet has not reported yet.
pub fn unreported(pod: &Pod) -> Option<&ContainerStatus> {
    let baseline = pod.update.as_ref()?.baseline.as_ref()?;
    pod.statuses.iter().find(|status| baseline.is_replaced(status.instance))
}
