//! Decides what an uninstall writes to a pod or a request.
//!
//! A pod is ready only if its containers are too, so an open gate sends no traffic to a broken container. The
//! records of updates and the lifecycle states stay, and a later manager carries on from them.

use refit_api::containerrecreaterequest::{ContainerRecreateRequest, Phase};
use refit_api::inplace::Hold;
use refit_api::{Kind, Time};
use refit_cache::Pod;
use refit_inplace_update::{PodEdit, check_image};
use refit_runtime::Write;

use crate::recreate::Request;
use crate::recreate::plan::give_up;

/// Whose holds on `KruisePodReady` are Refit's. Other controllers release their own.
const USER_AGENTS: [&str; 2] = [Hold::OF_HOOKS, ContainerRecreateRequest::KIND];

/// After a later installation, the go-ahead would let the daemon stop containers of a pod that serves.
pub(super) fn end_request(request: &Request, now: Time) -> Vec<Write> {
    let has_go_ahead = request.spec.as_ref().is_ok_and(|spec| spec.unready_since.is_some());
    let has_begun = has_go_ahead || request.status.phase == Phase::Recreating;
    match has_begun && !request.status.is_completed() {
        true => give_up(request, "Refit was uninstalled", now).writes,
        false => Vec::new(),
    }
}

pub(super) fn open_gates(pod: &Pod, now: Time) -> Option<Write> {
    let mut edit = PodEdit::default();
    edit.open_unset_kruise_gate(pod);
    for hold in pod.holds().iter().filter(|hold| USER_AGENTS.contains(&hold.user_agent.as_str())) {
        edit.set_hold_on_any_pod(pod, &hold.user_agent, &hold.key, false);
    }
    edit.open_in_place_gate(pod);
    (!edit.is_empty()).then(|| edit.into_write(pod, now))
}

/// A container that still runs has got a new image, so the kubelet is about to stop it.
pub(super) fn awaits_kubelet(pod: &Pod, now: Time) -> bool {
    let Some(update) = &pod.update else { return false };
    let mut changed = update.state.last_container_statuses.iter().flat_map(|statuses| statuses.keys());
    changed.any(|name| {
        pod.status_of(name).is_some_and(|status| status.running_since.is_some())
            && check_image(pod, update, name, now).is_err()
    })
}
