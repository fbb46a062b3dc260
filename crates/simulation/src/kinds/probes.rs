//! PodProbeMarkers over a history's set, and a model of the daemons that run their probes.

use fastrand::Rng;
use refit_api::Kind;
use refit_api::json::items;
use refit_api::podprobe::PodProbeMarker;
use serde_json::{Value, json};

use crate::companions::{Companion, pod_selector};
use crate::edits::one_of;
use crate::store::{Actor, text};
use crate::world::SimulatedWorld;
use crate::{SetKind, SpecEdit, pod};

/// Every probe sets the condition, the label and the annotation of this name.
pub(crate) const MARK: &str = "probed";

pub(super) const COMPANION: Companion = Companion {
    kind: super::MARKER,
    one_in: 12,
    suits: |_, _| true,
    needs: &[super::NODE_PROBES],
    base_spec: |_, _| json!({"selector": pod_selector()}),
    random_edit,
    last_edit: |_| SpecEdit::default(),
    validate: PodProbeMarker::validate,
    has_observed_generation: true,
};

fn random_edit(_: SetKind, rng: &mut Rng) -> SpecEdit {
    let (name, value) = (one_of(rng, json!(["a", "b"])), one_of(rng, json!(["1", "2"])));
    let policy = json!({"state": "Succeeded", "labels": {MARK: value}, "annotations": {MARK: value}});
    let probe = json!({"exec": {"command": [one_of(rng, json!(["true", "true", "false"]))]}});
    let probe = json!({"name": name, "containerName": "app", "probe": probe, "podConditionType": MARK, "markerPolicy": [policy]});
    SpecEdit::of("probes", json!([probe]))
}

/// Reports on every probe of a working node. A probe succeeds if its command is `true` and its pod's containers are
/// ready.
pub(crate) fn run(world: &mut SimulatedWorld) {
    if !world.history.has(super::MARKER) {
        return;
    }
    // The model of the kubelet has no init containers, and so does not report this condition.
    for pod in world.store.copies(super::POD).iter().filter(|pod| !pod.is_bystander()) {
        if pod["status"]["phase"] == "Running" && pod::condition(pod, "Initialized").is_null() {
            let initialized = json!({"type": "Initialized", "status": "True"});
            let conditions =
                items(&pod["status"]["conditions"]).iter().cloned().chain([initialized]).collect();
            world.edit(Actor::Kubelet, super::POD, pod, |pod| pod["status"]["conditions"] = conditions);
        }
    }
    for node in world.store.copies(super::NODE_PROBES) {
        let results = |entry: &Value| {
            let pod =
                world.store.get(super::POD, text(&entry["name"])).filter(|pod| entry["uid"] == pod.uid())?;
            let is_up = pod::condition(&pod, "ContainersReady")["status"] == "True";
            let result = |probe: &Value| {
                let succeeds = is_up && probe["probe"]["exec"]["command"][0] == "true";
                json!({"name": probe["name"], "state": if succeeds { "Succeeded" } else { "Failed" }})
            };
            Some(
                json!({"uid": entry["uid"], "probeStates": items(&entry["probes"]).iter().map(result).collect::<Value>()}),
            )
        };
        let status = json!({"podProbeStatuses": items(&node["spec"]["podProbes"]).iter().filter_map(results).collect::<Value>()});
        if node["status"] != status && !world.failed_nodes.contains(node.name()) {
            world.edit(Actor::Kubelet, super::NODE_PROBES, &node, |node| node["status"] = status);
        }
    }
}
