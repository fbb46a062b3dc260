//! Lifecycle hooks: labels and finalizers by which the user's own controller holds a pod in a state.

use refit_api::inplace::Hold;
use refit_api::{Hook, Lifecycle, Time, keys};
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;
use refit_inplace_update::PodEdit;

const USER_AGENT: &str = Hold::OF_HOOKS;
const UPDATE_HOLD: &str = "preUpdateHook";
const DELETE_HOLD: &str = "preDeleteHook";

/// Yields the name of each of the hook's handlers, and whether the pod has that handler.
fn handlers<'a>(hook: &'a Option<Hook>, pod: &'a Pod) -> impl Iterator<Item = (&'a str, bool)> {
    hook.iter().flat_map(|hook| {
        let labels =
            hook.labels_handler.iter().map(|(key, value)| (&**key, pod.meta.labels.get(key) == Some(value)));
        labels.chain(hook.finalizers_handler.iter().map(|name| (&**name, pod.meta.has_finalizer(name))))
    })
}

/// Finds a handler that is still on the pod.
pub(crate) fn present<'a>(hook: &'a Option<Hook>, pod: &'a Pod) -> Option<&'a str> {
    handlers(hook, pod).find(|(_, is_present)| *is_present).map(|(name, _)| name)
}

/// Finds a handler that is not on the pod yet.
pub(crate) fn missing<'a>(hook: &'a Option<Hook>, pod: &'a Pod) -> Option<&'a str> {
    handlers(hook, pod).find(|(_, is_present)| !is_present).map(|(name, _)| name)
}

pub(crate) fn marks_not_ready(hook: &Option<Hook>) -> bool {
    hook.as_ref().is_some_and(|hook| hook.mark_pod_not_ready)
}

/// Puts back the handlers that the user's controller took off for an earlier update.
pub(crate) fn restore(hook: &Option<Hook>, pod: &Pod, edit: &mut PodEdit) {
    let Some(hook) = hook else { return };
    hook.labels_handler.iter().for_each(|(key, value)| edit.label(key, Some(value)));
    edit.metadata
        .finalizers
        .extend(hook.finalizers_handler.iter().filter(|name| !pod.meta.has_finalizer(name)).cloned());
}

/// Moves the pod to `state`, and lifts the readiness holds that do not belong to that state.
pub(crate) fn enter(state: Option<LifecycleState>, pod: &Pod, edit: &mut PodEdit, now: Time) {
    if let Some(state) = state.filter(|state| pod.state != Some(*state)) {
        edit.label(keys::LIFECYCLE_STATE, Some(state.as_str()));
        edit.annotate(keys::LIFECYCLE_TIMESTAMP, Some(now.to_string()));
    }
    if pod.kruise_ready != Some(false) {
        return;
    }
    if !matches!(
        state,
        Some(LifecycleState::PreparingUpdate | LifecycleState::Updating | LifecycleState::PreparingDelete)
    ) {
        edit.set_hold(pod, USER_AGENT, UPDATE_HOLD, false);
    }
    if state != Some(LifecycleState::PreparingDelete) {
        edit.set_hold(pod, USER_AGENT, DELETE_HOLD, false);
    }
}

/// Makes the pod unready if the hook has `markPodNotReady`, and lifts that hold if the option has been turned off.
pub(crate) fn hold_for_update(lifecycle: &Lifecycle, pod: &Pod, edit: &mut PodEdit) {
    edit.set_hold(pod, USER_AGENT, UPDATE_HOLD, marks_not_ready(&lifecycle.in_place_update));
}

pub(crate) fn lift_hold_for_update(pod: &Pod, edit: &mut PodEdit) {
    edit.set_hold(pod, USER_AGENT, UPDATE_HOLD, false);
}

pub(crate) fn hold_for_deletion(lifecycle: &Lifecycle, pod: &Pod, edit: &mut PodEdit) {
    edit.set_hold(pod, USER_AGENT, DELETE_HOLD, marks_not_ready(&lifecycle.pre_delete));
}
