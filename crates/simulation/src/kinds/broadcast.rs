//! A BroadcastJob beside a history's set, and the kubelet's part in ending the job's pods.

use std::sync::Arc;

use fastrand::Rng;
use refit_api::Kind;
use refit_api::broadcastjob::BroadcastJob;
use serde_json::{Value, json};

use crate::SpecEdit;
use crate::companions::Companion;
use crate::edits::{IMAGE, one_of, strategic};
use crate::kinds;
use crate::store::{Actor, StoredObject};
use crate::world::SimulatedWorld;

pub(super) const COMPANION: Companion = Companion {
    kind: kinds::BROADCAST_JOB,
    one_in: 12,
    suits: |_, _| true,
    needs: &[],
    base_spec,
    random_edit: |_, rng| random_edit(rng),
    last_edit,
    validate: BroadcastJob::validate,
    has_observed_generation: true,
};

/// A pod of this image fails on the node `n1`. Every other pod succeeds.
const FAILING_IMAGE: &str = "sweep:fails";

fn base_spec(_: crate::SetKind, rng: &mut Rng) -> Value {
    let container =
        json!({"name": "app", "image": one_of(rng, json!(["sweep:1", "sweep:1", FAILING_IMAGE]))});
    let pod = json!({"restartPolicy": one_of(rng, json!(["Never", "OnFailure"])), "containers": [container]});
    json!({
        "template": {"metadata": {"labels": {"app": "sweep"}}, "spec": pod},
        "parallelism": one_of(rng, json!([1, 1, 2, 100])),
        "completionPolicy": completion(rng),
        "failurePolicy": {"type": failure_type(rng)},
    })
}

fn random_edit(rng: &mut Rng) -> SpecEdit {
    match rng.u8(..6) {
        0 => SpecEdit::of("parallelism", one_of(rng, json!([0, 1, 2]))),
        1 => SpecEdit::of("completionPolicy", completion(rng)),
        2 => SpecEdit::of("failurePolicy/type", failure_type(rng)),
        3 => SpecEdit::of("paused", rng.bool().into()),
        4 => SpecEdit::of("template/spec/nodeSelector", one_of(rng, json!([null, {"pool": "a"}]))),
        _ => SpecEdit::of(IMAGE, one_of(rng, json!(["sweep:2", FAILING_IMAGE]))),
    }
}

fn completion(rng: &mut Rng) -> Value {
    let timed = [json!({"ttlSecondsAfterFinished": 10}), json!({"activeDeadlineSeconds": 20})];
    one_of(rng, json!([{"type": "Never"}, {"type": "Never"}, {}, {}, timed[0], timed[1]]))
}

fn failure_type(rng: &mut Rng) -> Value {
    one_of(rng, json!(["Continue", "Continue", "FailFast", "Pause"]))
}

fn last_edit(job: &Value) -> SpecEdit {
    let spec = &job["spec"];
    let mut edit = SpecEdit::removing(&["paused"]);
    if spec["parallelism"] == 0 {
        edit = edit.and("parallelism", json!(1));
    }
    if spec["failurePolicy"]["type"] == "Pause" {
        edit = edit.and("failurePolicy/type", json!("Continue"));
    }
    edit
}

/// Whether a BroadcastJob is the pod's controller.
pub(crate) fn is_job_pod(pod: &StoredObject) -> bool {
    pod.owners().first().is_some_and(|owner| owner["kind"] == BroadcastJob::KIND)
}

/// Lets a job's running pod end, at a random one of its kubelet's turns.
pub(crate) fn work(world: &mut SimulatedWorld, pod: &Arc<StoredObject>) {
    if world.rng.u8(..8) > 0 {
        return world.notifiers.cluster.notify_one();
    }
    let fails = pod["spec"]["containers"][0]["image"] == FAILING_IMAGE && pod["spec"]["nodeName"] == "n1";
    let status = json!({"status": {"phase": if fails { "Failed" } else { "Succeeded" }}});
    world.edit(Actor::Kubelet, kinds::POD, pod, |pod| strategic(pod, &status));
}
