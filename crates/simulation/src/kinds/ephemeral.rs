//! EphemeralJobs in a history's pods, and the kubelet's part in them.

use fastrand::Rng;
use refit_api::Kind;
use refit_api::ephemeraljob::EphemeralJob;
use refit_api::json::items;
use serde_json::{Value, json};

use crate::companions::{Companion, pod_selector};
use crate::edits::{one_of, pick};
use crate::{SetKind, SpecEdit, kinds};

/// A container with this image exits with 1, and any other with 0.
const FAILING_IMAGE: &str = "debug:broken";
/// A job that outlives its history has this TTL, so that its deletion is not taken for a write that never stops.
const KEPT_SECONDS: u32 = 1_000_000;

pub(super) const COMPANION: Companion = Companion {
    kind: kinds::EPHEMERAL_JOB,
    one_in: 25,
    suits: |_, _| true,
    needs: &[],
    base_spec,
    random_edit,
    last_edit,
    validate: EphemeralJob::validate,
    has_observed_generation: true,
};

fn base_spec(_: SetKind, rng: &mut Rng) -> Value {
    let container = json!({"name": "debug", "image": pick(rng, &["debug:1", "debug:1", FAILING_IMAGE])});
    // The model's kubelet does not run the pods of other owners.
    let mut selector = pod_selector();
    selector["matchExpressions"] = json!([{"key": "bystander", "operator": "DoesNotExist"}]);
    json!({
        "selector": selector,
        "template": {"ephemeralContainers": [container]},
        "ttlSecondsAfterFinished": pick(rng, &[10, KEPT_SECONDS]),
        // A job that begins paused meets the history's later faults.
        "paused": rng.bool(),
    })
}

fn random_edit(_: SetKind, rng: &mut Rng) -> SpecEdit {
    let (path, choices) = match rng.u8(..6) {
        0 => ("parallelism", json!([0, 1, 2])),
        1 => ("replicas", json!([null, 1, 2, 9])),
        2 => ("activeDeadlineSeconds", json!([null, 20])),
        _ => ("paused", json!([true, false, false])),
    };
    SpecEdit::of(path, one_of(rng, choices))
}

fn last_edit(_: &Value) -> SpecEdit {
    SpecEdit::removing(&["paused", "parallelism"])
}

/// Takes the ephemeral containers of a running pod one step further: they start, and then they exit.
pub(crate) fn run_containers(pod: &mut Value) {
    let containers = items(&pod["spec"]["ephemeralContainers"]);
    if containers.is_empty() || pod["status"]["phase"] != "Running" {
        return;
    }
    let status = |(at, container): (usize, &Value)| {
        let state = match &pod["status"]["ephemeralContainerStatuses"][at] {
            Value::Null => json!({"running": {}}),
            _ => json!({"terminated": {"exitCode": u8::from(container["image"] == FAILING_IMAGE)}}),
        };
        json!({"name": container["name"], "state": state})
    };
    let statuses: Value = containers.iter().enumerate().map(status).collect();
    pod["status"]["ephemeralContainerStatuses"] = statuses;
}
