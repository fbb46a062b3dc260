//! A model of the node daemons: they pull what NodeImages list, restart containers on request, and
//! open readiness gates.

mod gates;

use std::sync::Arc;

use refit_api::containerrecreaterequest::{NODE_NAME, POD_UID, SNAPSHOT, UNREADY_ACQUIRED};
use refit_api::json::items;
use serde_json::{Value, json};

use crate::kinds;
use crate::store::{Actor, StoredObject, text};
use crate::world::SimulatedWorld;
use crate::{clock, pod, restart, steps};

/// The image that a user lists in each NodeImage by hand.
pub(crate) const BY_HAND: &str = "tool";

/// Takes each task on a working node one step further.
pub(crate) fn work(world: &mut SimulatedWorld) {
    let is_working = |world: &SimulatedWorld, node: &str| {
        !world.failed_nodes.contains(node) && world.store.get(kinds::NODE, node).is_some()
    };
    if world.history.pulls_images() {
        report_nodes_ready(world);
    }
    for images in world.store.copies(kinds::NODE_IMAGE) {
        if images["spec"]["images"][BY_HAND].is_null() {
            let image = json!({"tags": [{"tag": "1", "createdAt": clock::now()}]});
            world
                .edit(Actor::Outside, kinds::NODE_IMAGE, &images, |it| it["spec"]["images"][BY_HAND] = image);
        } else if is_working(world, images.name()) {
            world.edit(Actor::Kubelet, kinds::NODE_IMAGE, &images, pull);
        }
    }
    for pod in world.store.copies(kinds::POD).iter().filter(|it| pod::is_active(it)) {
        if is_working(world, text(&pod["spec"]["nodeName"])) {
            gates::open(world, pod);
        }
    }
    for request in world.store.copies(kinds::RECREATE_REQUEST) {
        let is_open = !request.is_terminating() && request["status"]["phase"] != "Completed";
        if is_open && is_working(world, request.label(NODE_NAME).unwrap_or_default()) {
            recreate(world, &request);
        }
    }
}

/// Only a ready node gets a NodeImage.
fn report_nodes_ready(world: &mut SimulatedWorld) {
    for node in world.store.copies(kinds::NODE).iter().filter(|node| node["status"].is_null()) {
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": clock::now()});
        world.edit(Actor::Kubelet, kinds::NODE, node, |node| node["status"] = json!({"conditions": [ready]}));
    }
}

fn pull(images: &mut Value) {
    let mut statuses = json!({});
    for (name, image) in images["spec"]["images"].as_object().into_iter().flatten() {
        let reports = items(&images["status"]["imageStatuses"][name]["tags"]);
        let report = |tag: &Value| {
            let version = tag["version"].as_i64().unwrap_or(0);
            let mut next = json!({"tag": tag["tag"], "version": version, "phase": "Pulling"});
            match reports.iter().find(|last| last["tag"] == tag["tag"] && last["version"] == version) {
                Some(last) if !last["completionTime"].is_null() => next = last.clone(),
                Some(_) => {
                    next["phase"] = if tag["tag"] == "missing" { "Failed" } else { "Succeeded" }.into();
                    next["completionTime"] = json!(clock::now());
                }
                None => {}
            }
            next
        };
        statuses[name]["tags"] = items(&image["tags"]).iter().map(report).collect();
    }
    images["status"]["imageStatuses"] = statuses;
}

fn recreate(world: &mut SimulatedWorld, request: &Arc<StoredObject>) {
    let pod = world.store.get(kinds::POD, text(&request["spec"]["podName"]));
    let Some(pod) = pod.filter(|pod| request.label(POD_UID) == Some(pod.uid())) else { return };
    let (annotations, container) = (&request["metadata"]["annotations"], restart::app_status(&pod));
    let snapshot: Value = serde_json::from_str(text(&annotations[SNAPSHOT])).unwrap_or_default();
    let first_run = &request["spec"]["containers"][0]["statusContext"]["containerID"];
    let is_first_run = container["containerID"] == *first_run;
    let (phase, state) = if pod::is_finished(&pod) || snapshot[0]["ready"] == true {
        ("Completed", json!({"phase": "Succeeded"}))
    } else if annotations[UNREADY_ACQUIRED].is_null() {
        ("Pending", json!({"phase": if is_first_run { "Pending" } else { "Recreating" }}))
    } else {
        let phase = if is_first_run { "Pending" } else { "Recreating" };
        ("Recreating", json!({"phase": phase, "targetContainerID": first_run, "isKilled": !is_first_run}))
    };
    let mut status = json!({"phase": phase, "containerRecreateStates": [state]});
    status["containerRecreateStates"][0]["name"] = "app".into();
    if phase == "Completed" {
        status["completionTime"] = json!(clock::now());
    }
    if ["phase", "containerRecreateStates"].iter().any(|field| request["status"][field] != status[field]) {
        world.edit(Actor::Kubelet, kinds::RECREATE_REQUEST, request, |it| it["status"] = status);
    } else if phase == "Recreating" && is_first_run && container["state"]["running"].is_object() {
        world.edit(Actor::Outside, kinds::POD, &pod, steps::crash);
    }
}
