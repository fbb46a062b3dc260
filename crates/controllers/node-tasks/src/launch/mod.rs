//! Opens a pod's launch barriers, one priority after the other.
//!
//! Each barrier ConfigMap is read when its pod changes, so ConfigMaps need not be watched.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use refit_api::keys;
use refit_cache::{Key, Pod, Resource, View};
use refit_rollout::barriers;
use refit_runtime::{
    Action, Basis, Context, Controller, Event, Intent, Plan, Reads, ReconcileContext, StatusRole, Target,
    Write,
};
use serde_json::{Map, Value, json};

use crate::{POD_WORKERS, items};

pub(crate) const CONFIG_MAPS: Resource = Resource::CONFIG_MAPS;
/// Pod annotation: the lowest priority that may start. The kubelet retries a container only every ten
/// seconds or so, but at once when its pod changes.
const OPEN_TO: &str = "refit.dev/launch-priority-open-to";

const FAILED: &str = "FailedLaunchBarrier";
/// No watch tells when someone's own ConfigMap of the barrier's name has gone.
const FOREIGN_BARRIER_RETRY_SECONDS: i64 = 5;

struct Barriers;

pub(crate) fn start(context: &Context) {
    refit_runtime::spawn(context, POD_WORKERS, |_| Barriers);
}

impl Controller for Barriers {
    type Object = Pod;

    const NAME: &'static str = "container-launch-priority-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn concerns(&self, pod: &Pod) -> bool {
        needs_barrier(pod)
    }

    fn plan(&self, pod: &Pod, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let key = key(pod);
        match read_barrier(pod, reads).and_then(|barrier| plan(pod, barrier.as_ref())) {
            Ok(writes) => {
                let failure_event = Some((FAILED, "Containers wait, since Refit cannot write the ConfigMap"));
                Action { failure_event, ..Action::new(Intent::Maintain, &key.name, writes) }.into()
            }
            Err(error) => {
                let text =
                    format!("Containers wait, since the ConfigMap {} cannot be written: {error:#}", key.name);
                let look_again = Some(reconcile.now.plus_seconds(FOREIGN_BARRIER_RETRY_SECONDS));
                Plan { events: vec![Event::warning(FAILED, text)], look_again, ..Plan::default() }
            }
        }
    }

    fn rests_on(&self, _: &Pod) -> Vec<Basis> {
        Vec::new()
    }
}

fn read_barrier(pod: &Pod, reads: &Reads) -> Result<Option<Value>> {
    let barrier = reads.get(CONFIG_MAPS, &key(pod))?;
    // A cached pod that has been replaced must not take its successor's barrier away. Reading it ends the
    // reconcile if it has.
    if barrier.as_ref().is_some_and(|barrier| !is_owned_by(barrier, pod)) {
        reads.json(Pod::RESOURCE, &pod.meta.key())?;
    }
    Ok(barrier)
}

/// A container that cannot be created later on may have lost its barrier.
pub(crate) fn needs_barrier(pod: &Pod) -> bool {
    let is_stuck =
        || pod.statuses.iter().any(|it| it.waiting.as_deref() == Some("CreateContainerConfigError"));
    pod.spec.containers.iter().any(|container| container.launch_priority.is_some())
        && pod.is_active()
        && (!pod.meta.annotations.has(keys::LAUNCH_COMPLETED) || is_stuck())
}

fn is_owned_by(barrier: &Value, pod: &Pod) -> bool {
    let uid = pod.meta.uid.to_string();
    items(&barrier["metadata"]["ownerReferences"]).iter().any(|owner| owner["uid"] == uid)
}

pub(crate) fn plan(pod: &Pod, barrier: Option<&Value>) -> Result<Vec<Write>> {
    open_down_to(highest_unready(pod), pod, barrier)
}

/// Lets the containers start whose priority is at least `turn`, or all of them.
pub(crate) fn open_down_to(turn: Option<i32>, pod: &Pod, barrier: Option<&Value>) -> Result<Vec<Write>> {
    let own = barrier.filter(|barrier| is_owned_by(barrier, pod));
    let is_open = |priority: i32| own.is_some_and(|own| own["data"].get(barriers::key(priority)).is_some());
    let all: BTreeSet<i32> = pod.spec.containers.iter().filter_map(|it| it.launch_priority).collect();
    let open: Vec<i32> = all.iter().copied().filter(|it| Some(*it) >= turn || is_open(*it)).collect();
    let data: Map<_, _> = open.iter().map(|priority| (barriers::key(*priority), "true".into())).collect();

    let mut writes = Vec::new();
    if let Some(own) = own {
        if !open.iter().all(|priority| is_open(*priority)) {
            writes.push(Write::patch(target(pod, own), json!({"data": data})));
        }
    } else {
        writes.extend(barrier.map(|leftover| delete_leftover(pod, leftover)).transpose()?);
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.meta.name, "uid": pod.meta.uid.to_string()});
        let config_map = json!({"metadata": {"ownerReferences": [owner]}, "data": data});
        writes.push(Write::create(CONFIG_MAPS, key(pod), config_map));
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

/// `None` once all may start: restarts are not ordered.
fn highest_unready(pod: &Pod) -> Option<i32> {
    let is_ready = |name: &str| pod.status_of(name).is_some_and(|status| status.ready);
    let unready = pod.spec.containers.iter().filter(|container| !is_ready(&container.name));
    let highest = unready.filter_map(|container| container.launch_priority).max();
    highest.filter(|_| !pod.meta.annotations.has(keys::LAUNCH_COMPLETED))
}

/// An earlier pod of the same name has left all its barriers open. Any other ConfigMap is someone's own.
fn delete_leftover(pod: &Pod, barrier: &Value) -> Result<Write> {
    let owners = items(&barrier["metadata"]["ownerReferences"]);
    let is_namesake = |owner: &Value| owner["kind"] == "Pod" && owner["name"] == *pod.meta.name;
    if !owners.iter().any(is_namesake) {
        bail!("it exists, and belongs to no pod of this name");
    }
    Ok(Write::delete(target(pod, barrier)))
}

fn key(pod: &Pod) -> Key {
    Key { namespace: pod.meta.namespace.clone(), name: barriers::config_map_name(&pod.meta.name).into() }
}

fn target(pod: &Pod, barrier: &Value) -> Target {
    let uid = barrier["metadata"]["uid"].as_str().map(Into::into);
    Target { resource: CONFIG_MAPS, key: key(pod), uid, resource_version: None }
}
