//! Volume expansion as a step function: what a CSI resizer and a kubelet would write next.

use serde_json::{Value, json};

use super::quantity::millis;
use crate::Object;

/// How a PVC is used by the pods that name it.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Usage {
    /// An unfinished pod names the PVC, whether or not that pod is scheduled.
    pub named: bool,
    pub mounted: bool,
    /// A pod has mounted the PVC since the backend grew.
    pub remounted: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// A merge patch for the PVC's status.
    Status(Value),
    /// A merge patch for the PVC's status, with the message of a `VolumeResizeFailed` event.
    Fail(Value, &'static str),
    GrowBackend(String),
}

/// `expansion` is the storage class's parameter of that name.
pub(super) fn step(
    claim: &Value,
    backend_size: &str,
    expansion: &str,
    usage: Usage,
    now: &str,
) -> Option<Step> {
    let request = claim.text("/spec/resources/requests/storage");
    let target = claim.text("/status/allocatedResources/storage");
    let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": now});
    let stage = |name: &str| json!({"allocatedResourceStatuses": {"storage": name}});
    let stage_with = |name: &str, conditions: Value| json!({"allocatedResourceStatuses": {"storage": name}, "conditions": conditions});
    let fail = |name, waiting, kind, message: &'static str| {
        let mut error = condition(kind);
        error["message"] = json!(message);
        Step::Fail(stage_with(name, json!([claim.condition(waiting), error])), message)
    };
    let begin = || {
        let mut status = stage_with("ControllerResizeInProgress", json!([condition("Resizing")]));
        status["allocatedResources"] = json!({"storage": request});
        Step::Status(status)
    };
    match claim.text("/status/allocatedResourceStatuses/storage") {
        "" => (millis(request) > millis(claim.text("/status/capacity/storage"))).then(begin),
        "ControllerResizeInProgress" if millis(backend_size) >= millis(target) => {
            Some(Step::Status(stage_with("NodeResizePending", json!([condition("FileSystemResizePending")]))))
        }
        "ControllerResizeInProgress" => match expansion {
            "backend-fails" => Some(fail(
                "ControllerResizeInfeasible",
                "Resizing",
                "ControllerResizeError",
                "the size is out of range",
            )),
            "detached" if usage.named => claim.condition("ControllerResizeError").is_null().then(|| {
                fail(
                    "ControllerResizeInProgress",
                    "Resizing",
                    "ControllerResizeError",
                    "the volume is in use",
                )
            }),
            _ => Some(Step::GrowBackend(target.to_owned())),
        },
        "ControllerResizeInfeasible" => (millis(request) != millis(target)).then(begin),
        "NodeResizePending" | "NodeResizeInfeasible" if millis(request) > millis(target) => Some(begin()),
        "NodeResizePending" => {
            let can_grow = if expansion == "at-mount" { usage.remounted } else { usage.mounted };
            can_grow.then(|| Step::Status(stage("NodeResizeInProgress")))
        }
        "NodeResizeInProgress" if expansion == "node-fails" => Some(fail(
            "NodeResizeInfeasible",
            "FileSystemResizePending",
            "NodeResizeError",
            "the file system cannot grow",
        )),
        "NodeResizeInProgress" => Some(Step::Status(
            json!({"capacity": {"storage": target}, "allocatedResourceStatuses": null, "conditions": null}),
        )),
        _ => None,
    }
}
