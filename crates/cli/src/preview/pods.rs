//! What kubelets and hooks' controllers do to pods in a preview, where everything goes well.

use refit_api::sidecarset::marks;
use refit_api::{Hook, Time, keys};
use refit_cache::pod::LifecycleState;
use refit_cache::{Pod, Text};
use serde_json::{Value, json};

use crate::api::{items, remove};

/// Schedules and starts a pod, or finishes its in-place update.
pub(super) fn make_ready(pod: &mut Value, node: Option<&Text>, now: Time) {
    let gates = items(pod, "/spec/readinessGates").iter().map(|gate| gate["conditionType"].clone());
    let conditions = gates.chain(["ContainersReady", "Ready"].map(Value::from));
    let conditions =
        conditions.map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
    let containers = items(pod, "/spec/containers").iter().chain(items(pod, "/spec/initContainers"));
    let statuses: Value =
        containers.map(|container| json!({"name": container["name"], "ready": true})).collect();
    pod["status"] = json!({"phase": "Running", "conditions": conditions.collect::<Value>(), "containerStatuses": statuses});
    pod["spec"]["nodeName"] = node.map_or("any-node", |node| node).into();
    for annotation in [
        keys::UPDATE_STATE,
        keys::UPDATE_STATE_OLD,
        keys::UPDATE_GRACE,
        keys::UPDATE_GRACE_OLD,
        keys::UPDATE_BASELINE,
        marks::UPDATE_STATE,
        marks::UPGRADE_NOTES,
    ] {
        remove(pod, "/metadata/annotations", annotation);
    }
    if let Some(state) = pod["metadata"]["labels"].get_mut(keys::LIFECYCLE_STATE) {
        *state = LifecycleState::Normal.as_str().into();
    }
}

/// Takes the hook's handlers off the pod.
pub(super) fn release(pod: &mut Value, hook: &Hook) {
    hook.labels_handler.keys().for_each(|key| drop(remove(pod, "/metadata/labels", key)));
    if let Some(finalizers) = pod.pointer_mut("/metadata/finalizers").and_then(Value::as_array_mut) {
        finalizers.retain(|finalizer| !hook.finalizers_handler.iter().any(|own| finalizer == own));
    }
}

/// Whether an active pod is starting, failing, or in the middle of an update.
pub(super) fn is_unsettled(pod: &Pod) -> bool {
    use LifecycleState::{PreparingNormal, Updated, Updating};
    pod.is_active()
        && (!pod.is_ready()
            || pod.update.is_some()
            || pod
                .meta
                .annotations
                .get(marks::UPGRADE_NOTES)
                .is_some_and(|notes| notes.contains("\"baseline\""))
            || matches!(pod.state, Some(PreparingNormal | Updating | Updated)))
}

/// The containers that restart after an update's first write, which records the work or changes the images.
pub(super) fn restarting(before: &Pod, after: &Pod) -> Vec<String> {
    let work = after.update.as_ref().and_then(|update| update.grace.clone()).unwrap_or_default();
    let containers = after.spec.containers.iter().chain(&after.spec.native_sidecars);
    let restarting = containers.filter(|container| {
        let name = &*container.name;
        let resized = work.container_resources.get(name).into_iter().flat_map(|sections| sections.values());
        before.container(name).is_some_and(|old| old.image != container.image)
            || work.container_images.contains_key(name)
            || work.container_ref_metadata.contains_key(name)
            || resized
                .flat_map(|values| values.keys())
                .any(|resource| container.restarts_on_resize_of.iter().any(|own| **own == **resource))
    });
    restarting.map(|container| container.name.to_string()).collect()
}
