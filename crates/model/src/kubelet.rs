//! What a kubelet's status shows, one state at a time.

use refit_api::{Quantity, Time};
use serde_json::{Value, json};

use crate::patch::{self, items};

/// A container status field that only the model has: the image that the container was asked to run.
pub const MADE_FROM: &str = "madeFrom";

/// Does the next thing for a pod that is bound to a node.
pub fn step(pod: &mut Value, now: Time) {
    let has_passed_probe = are_containers_ready(pod) && !is_true(pod, "ContainersReady");
    let generation = pod["metadata"]["generation"].clone();
    // A new spec is acknowledged first, while the old containers still run.
    if pod["status"]["observedGeneration"] == generation {
        sync_containers(pod, now);
    }
    pod["status"]["observedGeneration"] = generation;

    let containers_ready = are_containers_ready(pod);
    let mut gates = items(&pod["spec"]["readinessGates"]).iter();
    // A probe's result is published with the gates as the kubelet last saw them, which may be before one turned false.
    let gates_open = gates.all(|gate| {
        let kind = gate["conditionType"].as_str().unwrap_or_default();
        is_true(pod, kind) || (has_passed_probe && has_status(pod, kind, "False"))
    });
    set_condition(pod, "ContainersReady", containers_ready, now);
    set_condition(pod, "Ready", containers_ready && gates_open, now);
}

fn are_containers_ready(pod: &Value) -> bool {
    let statuses = items(&pod["status"]["containerStatuses"]);
    !statuses.is_empty() && statuses.iter().all(|status| status["ready"] == true)
}

fn sync_containers(pod: &mut Value, now: Time) {
    let mut is_infeasible = false;
    let mut statuses = Vec::new();
    for container in items(&pod["spec"]["containers"]) {
        let found = items(&pod["status"]["containerStatuses"])
            .iter()
            .find(|status| status["name"] == container["name"]);
        let mut status =
            found.cloned().unwrap_or_else(|| json!({"name": container["name"], "restartCount": -1}));
        if status[MADE_FROM] != container["image"] {
            restart(&mut status, container["image"].as_str().unwrap_or_default(), now);
        }
        let cpu = Quantity::from_json(&container["resources"]["requests"]["cpu"]);
        if found.is_some() && cpu > "100".parse().ok() && status["resources"] != container["resources"] {
            is_infeasible = true;
        } else {
            status["resources"] = container.get("resources").cloned().unwrap_or_else(|| json!({}));
        }
        statuses.push(status);
    }
    let mut pending = match is_infeasible {
        true => {
            json!({"status": "True", "reason": "Infeasible", "observedGeneration": pod["metadata"]["generation"]})
        }
        false => json!({"$patch": "delete"}),
    };
    pending["type"] = "PodResizePending".into();
    patch::strategic(&mut pod["status"], &json!({"conditions": [pending]}));
    if statuses.iter().any(|status| status["containerID"].is_string()) {
        pod["status"]["phase"] = "Running".into();
    }
    pod["status"]["containerStatuses"] = statuses.into();
}

fn restart(status: &mut Value, image: &str, now: Time) {
    status[MADE_FROM] = image.into();
    status["ready"] = (!image.ends_with(":broken") && !image.ends_with(":missing")).into();
    if image.ends_with(":missing") {
        status["state"] = json!({"waiting": {"reason": "ErrImagePull"}});
        return;
    }
    let restarts = status["restartCount"].as_i64().unwrap_or(0) + 1;
    let first_tag = image.trim_end_matches("-alias");
    status["restartCount"] = restarts.into();
    status["containerID"] = format!("model://{restarts}").into();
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
        let condition =
            json!({"type": kind, "status": if value { "True" } else { "False" }, "lastTransitionTime": now});
        patch::strategic(&mut pod["status"], &json!({"conditions": [condition]}));
    }
}
