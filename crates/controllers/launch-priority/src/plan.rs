//! Decides which of a pod's barriers are open. A priority opens once all containers of higher priorities are ready.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use refit_api::json::items;
use refit_api::keys;
use refit_cache::{Pod, Resource, View};
use refit_pods::barriers;
use refit_runtime::{Target, Write};
use serde_json::{Map, Value, json};

use crate::snapshot::{Snapshot, barrier_key, is_owned_by};

/// This pod annotation holds the lowest priority that may start. It is written because the kubelet retries a
/// container only every ten seconds or so, but at once when the pod changes.
const OPEN_TO: &str = "refit.dev/launch-priority-open-to";

/// Returns whether the pod has not finished its ordered start, or has since lost its barrier, which shows in a
/// container that cannot be created.
pub(crate) fn needs_barrier(pod: &Pod) -> bool {
    let is_stuck =
        || pod.statuses.iter().any(|it| it.waiting.as_deref() == Some("CreateContainerConfigError"));
    pod.spec.containers.iter().any(|container| container.launch_priority.is_some())
        && pod.is_active()
        && (!pod.meta.annotations.has(keys::LAUNCH_COMPLETED) || is_stuck())
}

pub(crate) fn plan(snapshot: &Snapshot<'_>) -> Result<Vec<Write>> {
    open_down_to(highest_unready(snapshot.pod), snapshot)
}

/// Lets the containers start whose priority is at least `lowest`. `None` lets all containers start.
pub(crate) fn open_down_to(lowest: Option<i32>, snapshot: &Snapshot<'_>) -> Result<Vec<Write>> {
    let (pod, barrier) = (snapshot.pod, snapshot.barrier.as_ref());
    let own = barrier.filter(|barrier| is_owned_by(barrier, pod));
    let is_open = |priority: i32| own.is_some_and(|own| own["data"].get(barriers::key(priority)).is_some());
    let all: BTreeSet<i32> = pod.spec.containers.iter().filter_map(|it| it.launch_priority).collect();
    let open: Vec<i32> = all.iter().copied().filter(|it| Some(*it) >= lowest || is_open(*it)).collect();
    let data: Map<_, _> = open.iter().map(|priority| (barriers::key(*priority), "true".into())).collect();

    let mut writes = Vec::new();
    if let Some(own) = own {
        if !open.iter().all(|priority| is_open(*priority)) {
            writes.push(Write::patch(target(pod, own), json!({"data": data})));
        }
    } else {
        writes.extend(barrier.map(|leftover| delete_leftover(pod, leftover)).transpose()?);
        let owner = Pod::RESOURCE.owner_reference(&pod.meta);
        let config_map = json!({"metadata": {"ownerReferences": [owner]}, "data": data});
        writes.push(Write::create(Resource::CONFIG_MAPS, barrier_key(pod), config_map));
    }
    let note = match open.as_slice() {
        _ if open.len() == all.len() => Some((keys::LAUNCH_COMPLETED, "true".to_owned())),
        [lowest, _, ..] => Some((OPEN_TO, lowest.to_string())),
        _ => None,
    };
    if let Some((key, value)) = note.filter(|(key, value)| pod.meta.annotations.get(key) != Some(value)) {
        writes.push(Write::patch(Target::any_state(pod), json!({"metadata": {"annotations": {key: value}}})));
    }
    Ok(writes)
}

/// Returns `None` once all containers have been allowed to start, because restarts are not ordered.
fn highest_unready(pod: &Pod) -> Option<i32> {
    let is_ready = |name: &str| pod.status_of(name).is_some_and(|status| status.ready);
    let unready = pod.spec.containers.iter().filter(|container| !is_ready(&container.name));
    let highest = unready.filter_map(|container| container.launch_priority).max();
    highest.filter(|_| !pod.meta.annotations.has(keys::LAUNCH_COMPLETED))
}

/// Deletes the open barrier that an earlier pod of the same name has left. Any other ConfigMap is a user's, and stays.
fn delete_leftover(pod: &Pod, barrier: &Value) -> Result<Write> {
    let owners = items(&barrier["metadata"]["ownerReferences"]);
    let is_pod_of_same_name = |owner: &Value| owner["kind"] == "Pod" && owner["name"] == *pod.meta.name;
    if !owners.iter().any(is_pod_of_same_name) {
        bail!("it exists, and belongs to no pod of this name");
    }
    Ok(Write::delete(target(pod, barrier)))
}

fn target(pod: &Pod, barrier: &Value) -> Target {
    let uid = barrier["metadata"]["uid"].as_str().map(Into::into);
    Target { resource: Resource::CONFIG_MAPS, key: barrier_key(pod), uid, resource_version: None }
}
