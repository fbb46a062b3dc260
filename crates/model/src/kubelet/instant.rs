//! The kubelet of a preview, under which every pod starts and every update succeeds.

use refit_api::json::{self, items};
use refit_api::sidecarset::marks;
use refit_api::{Time, keys};
use refit_cache::pod::LifecycleState;
use serde_json::{Value, json};

/// The annotations that a pod has while an in-place update is under way.
const UPDATE_ANNOTATIONS: [&str; 7] = [
    keys::UPDATE_STATE,
    keys::UPDATE_STATE_OLD,
    keys::UPDATE_GRACE,
    keys::UPDATE_GRACE_OLD,
    keys::UPDATE_BASELINE,
    marks::UPDATE_STATE,
    marks::UPGRADE_NOTES,
];

/// Binds a pod to `node` and makes it ready, whatever its images are.
///
/// It also ends an in-place update as the pod's controller would: it opens the readiness gates, removes the update's
/// annotations, and returns the pod to the lifecycle state `Normal`.
pub fn make_ready(pod: &mut Value, node: &str, now: Time) {
    let spec = &pod["spec"];
    let gates = items(&spec["readinessGates"]).iter().map(|gate| gate["conditionType"].clone());
    let kinds = gates.chain(["ContainersReady", "Ready"].map(Value::from));
    let conditions: Value =
        kinds.map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now})).collect();
    let containers = items(&spec["containers"]).iter().chain(items(&spec["initContainers"]));
    let statuses: Value =
        containers.map(|container| json!({"name": container["name"], "ready": true})).collect();
    let status = json!({"phase": "Running", "conditions": conditions, "containerStatuses": statuses});
    json::set(pod, "status", status);
    json_patch::merge(pod, &json!({"spec": {"nodeName": node}}));
    for annotation in UPDATE_ANNOTATIONS {
        json::take_metadata(pod, "annotations", annotation);
    }
    if !pod["metadata"]["labels"][keys::LIFECYCLE_STATE].is_null() {
        json::set_metadata(pod, "labels", keys::LIFECYCLE_STATE, LifecycleState::Normal.as_str());
    }
}
