//! The kubelet of the planners' tests and the simulator, which shows one state at a time.

use refit_api::inplace::instance_text;
use refit_api::json::{self, items};
use refit_api::{Quantity, Time, go, keys, merge};
use serde_json::{Value, json};

/// A field of a container's status that only the model has: the image that the container was asked to run.
pub const MADE_FROM: &str = "madeFrom";

/// Another such field: the image of the container that has replaced this one in the runtime.
pub const SUCCESSOR: &str = "successor";

const RESIZE_IN_PROGRESS: &str = "PodResizeInProgress";
const RESIZE_PENDING: &str = "PodResizePending";

/// Takes the kubelet's next step for a pod that is bound to a node. It is for tests, and the pod must be well formed.
///
/// A test chooses what happens through the pod's spec:
/// - A container whose image has the tag `broken` starts, and never becomes ready.
/// - An image with the tag `missing` cannot be pulled.
/// - The tag `X-alias` names the same image as the tag `X`.
/// - A resize to more than 100 cores is infeasible.
pub fn step(pod: &mut Value, now: Time) {
    let has_passed_probe = are_containers_ready(pod) && !is_true(pod, "ContainersReady");
    let generation = pod["metadata"]["generation"].clone();
    for status in statuses_mut(pod) {
        if let Some(image) = status[SUCCESSOR].as_str().map(str::to_owned) {
            restart(status, &image, now);
        }
    }
    // The kubelet acknowledges a new spec first, while the old containers still run.
    if pod["status"]["observedGeneration"] == generation {
        sync_containers(pod, now);
    }
    pod["status"]["observedGeneration"] = generation;
    report_resize(pod);

    let containers_ready = are_containers_ready(pod);
    let mut gates = items(&pod["spec"]["readinessGates"]).iter();
    // The kubelet publishes a probe's result with the gates as it last saw them, which may be before one turned false.
    let gates_open = gates.all(|gate| {
        let kind = gate["conditionType"].as_str().unwrap_or_default();
        is_true(pod, kind) || (has_passed_probe && has_status(pod, kind, "False"))
    });
    if items(&pod["status"]["conditions"])
        .iter()
        .any(|found| found["reason"] == refit_api::restart::ANNOUNCED)
    {
        patch_condition(pod, json!({"type": "Ready", "reason": null}));
    }
    set_condition(pod, "ContainersReady", containers_ready, now);
    set_condition(pod, "Ready", containers_ready && gates_open, now);
}

/// Does the node daemon's part in a restart: it reports on a pod that has started, and stops the containers that an
/// update lists. The kubelet starts them again at once.
pub fn restart_listed(pod: &mut Value, now: Time) {
    if items(&pod["status"]["containerStatuses"]).iter().any(|status| status["containerID"].is_string()) {
        json::set_metadata(pod, "annotations", keys::RUNTIME_META, "{}");
    }
    let annotations = &pod["metadata"]["annotations"];
    let baseline =
        annotations[keys::UPDATE_BASELINE].as_str().and_then(|text| serde_json::from_str(text).ok());
    let may_stop =
        annotations[keys::UPDATE_GRACE].is_null() && has_status(pod, keys::IN_PLACE_UPDATE_READY, "False");
    let Some::<Value>(baseline) = baseline.filter(|_| may_stop) else { return };
    let (containers, mut has_stopped) = (pod["spec"]["containers"].clone(), false);
    let statuses = pod.pointer_mut("/status/containerStatuses").and_then(Value::as_array_mut);
    for (status, container) in statuses.into_iter().flatten().zip(items(&containers)) {
        let instance = instance_text(go::fnv1a_64(status["containerID"].as_str().unwrap_or_default()));
        if baseline["restarts"][status["name"].as_str().unwrap_or_default()] == instance {
            restart(status, container["image"].as_str().unwrap_or_default(), now);
            has_stopped = true;
        }
    }
    if has_stopped {
        set_condition(pod, "ContainersReady", false, now);
        set_condition(pod, "Ready", false, now);
    }
}

/// Takes the half step that only a node daemon can see. If the kubelet has acknowledged the spec, it replaces the
/// containers whose image has changed. The status shows the old containers until the next [`step`].
pub fn replace_containers(pod: &mut Value) {
    if pod["status"]["observedGeneration"] != pod["metadata"]["generation"] {
        return;
    }
    let containers = items(&pod["spec"]["containers"]).to_vec();
    for status in statuses_mut(pod) {
        let container = containers.iter().find(|container| container["name"] == status["name"]);
        if let Some(image) = container.and_then(|container| container["image"].as_str())
            && status[MADE_FROM] != image
            && !image.ends_with(":missing")
        {
            status[SUCCESSOR] = image.into();
        }
    }
}

fn statuses_mut(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    pod.pointer_mut("/status/containerStatuses").and_then(Value::as_array_mut).into_iter().flatten()
}

fn are_containers_ready(pod: &Value) -> bool {
    let statuses = items(&pod["status"]["containerStatuses"]);
    !statuses.is_empty() && statuses.iter().all(|status| status["ready"] == true)
}

fn status_of<'a>(pod: &'a Value, container: &Value) -> Option<&'a Value> {
    items(&pod["status"]["containerStatuses"]).iter().find(|status| status["name"] == container["name"])
}

/// Starts, restarts and resizes the containers so that they match the spec.
fn sync_containers(pod: &mut Value, now: Time) {
    let mut statuses = Vec::new();
    for container in items(&pod["spec"]["containers"]) {
        let found = status_of(pod, container);
        let mut status =
            found.cloned().unwrap_or_else(|| json!({"name": container["name"], "restartCount": -1}));
        let keeps_size = found.is_some() && is_too_large(container);
        if status[MADE_FROM] != container["image"] || (!keeps_size && resize_restarts(container, &status)) {
            restart(&mut status, container["image"].as_str().unwrap_or_default(), now);
        }
        if !keeps_size {
            status["resources"] = resources_of(container);
        }
        statuses.push(status);
    }
    if statuses.iter().any(|status| status["containerID"].is_string()) {
        pod["status"]["phase"] = "Running".into();
    }
    pod["status"]["containerStatuses"] = statuses.into();
}

fn resources_of(container: &Value) -> Value {
    container.get("resources").cloned().unwrap_or_else(|| json!({}))
}

fn is_too_large(container: &Value) -> bool {
    Quantity::from_json(&container["resources"]["requests"]["cpu"]) > "100".parse().ok()
}

/// Whether the spec changes a resource whose `resizePolicy` is `RestartContainer`.
fn resize_restarts(container: &Value, status: &Value) -> bool {
    let Some(applied) = status.get("resources") else { return false };
    let policies = items(&container["resizePolicy"]).iter();
    let restarting = policies.filter(|policy| policy["restartPolicy"] == "RestartContainer");
    restarting.filter_map(|policy| policy["resourceName"].as_str()).any(|name| {
        let differs = |part: &str| container["resources"][part][name] != applied[part][name];
        differs("requests") || differs("limits")
    })
}

/// Sets or removes the two conditions that tell of containers whose resources differ from the spec.
fn report_resize(pod: &mut Value) {
    let differs = |container: &&Value| {
        let shown = status_of(pod, container).and_then(|status| status.get("resources"));
        shown.is_some_and(|shown| *shown != resources_of(container))
    };
    let resized: Vec<_> = items(&pod["spec"]["containers"]).iter().filter(differs).collect();
    let is_infeasible = resized.iter().any(|container| is_too_large(container));
    let is_in_progress = !resized.is_empty() && !is_infeasible;
    let generation = &pod["metadata"]["generation"];
    let pending = json!({"type": RESIZE_PENDING, "status": "True", "reason": "Infeasible", "observedGeneration": generation});
    let in_progress = json!({"type": RESIZE_IN_PROGRESS, "status": "True", "observedGeneration": generation});
    for (condition, holds) in [(pending, is_infeasible), (in_progress, is_in_progress)] {
        let removal = json!({"type": condition["type"], "$patch": "delete"});
        patch_condition(pod, if holds { condition } else { removal });
    }
}

fn restart(status: &mut Value, image: &str, now: Time) {
    status.as_object_mut().and_then(|fields| fields.remove(SUCCESSOR));
    status[MADE_FROM] = image.into();
    status["ready"] = (!image.ends_with(":broken") && !image.ends_with(":missing")).into();
    if image.ends_with(":missing") {
        status["state"] = json!({"waiting": {"reason": "ErrImagePull"}});
        return;
    }
    let restarts = status["restartCount"].as_i64().unwrap_or(0) + 1;
    let first_tag = image.trim_end_matches("-alias");
    status["restartCount"] = restarts.into();
    status["containerID"] =
        format!("model://{}-{restarts}", status["name"].as_str().unwrap_or_default()).into();
    status["image"] = first_tag.into();
    status["imageID"] = format!("sha256:{first_tag}").into();
    status["state"] = json!({"running": {"startedAt": now}});
}

fn is_true(pod: &Value, kind: &str) -> bool {
    has_status(pod, kind, "True")
}

fn has_status(pod: &Value, kind: &str, status: &str) -> bool {
    items(&pod["status"]["conditions"]).iter().any(|found| found["type"] == kind && found["status"] == status)
}

fn set_condition(pod: &mut Value, kind: &str, value: bool, now: Time) {
    if is_true(pod, kind) != value {
        let status = if value { "True" } else { "False" };
        patch_condition(pod, json!({"type": kind, "status": status, "lastTransitionTime": now}));
    }
}

fn patch_condition(pod: &mut Value, condition: Value) {
    let patch = json!({"conditions": [condition]});
    merge::strategic(&mut pod["status"], &patch).expect("each of the kubelet's conditions has a type");
}
