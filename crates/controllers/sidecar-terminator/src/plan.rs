//! Decides how the sidecars of one pod are ended.
//!
//! On an ordinary node, the node daemon stops them for one ContainerRecreateRequest, and the kubelet then finishes the
//! pod. The manager finishes the pod itself only where the kubelet would not, or would count an exit code that is to
//! be ignored.

use refit_api::job_sidecars::{FINISHED_AT, IMAGE_ENV, STOP_ENV, TERMINATED_CONDITION, request_name};
use refit_api::json::items;
use refit_cache::pod::PodPhase;
use refit_cache::{Key, Pod, View};
use refit_runtime::{Action, Event, Intent, Plan, Target, Write};
use serde_json::{Value, json};

use crate::snapshot::{JobContainer, Snapshot, StopRequest};

const REASON: &str = "SidecarTerminator";
/// A request that has ended without stopping its sidecars is replaced after this long.
const RETRY_SECONDS: i64 = 30;

/// Returns whether the pod has sidecars, and some of its containers have ended while others have not.
pub(crate) fn may_need_stopping(pod: &Pod) -> bool {
    let mut statuses = pod.spec.containers.iter().filter_map(|container| pod.status_of(&container.name));
    pod.spec.has_job_sidecars
        && !pod.meta.terminating
        && pod.phase != PodPhase::Pending
        && statuses.clone().any(|status| status.running_since.is_none() && status.waiting.is_none())
        && (!pod.is_finished() || statuses.any(|status| status.running_since.is_some()))
}

pub(crate) fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let containers = snapshot.containers().unwrap_or_default();
    let (mut sidecars, mains): (Vec<_>, Vec<_>) = containers.iter().partition(|it| it.is_sidecar());
    if mains.is_empty() || mains.iter().any(|main| main.final_exit_code.is_none()) {
        return Plan::default();
    }
    sidecars.retain(|sidecar| sidecar.final_exit_code.is_none());
    let suits_node = |it: &&JobContainer<'_>| match snapshot.is_on_virtual_node {
        true => it.exit_image.is_some(),
        false => it.asks_for_stop,
    };
    let (sidecars, unsuited): (Vec<_>, Vec<_>) = sidecars.into_iter().partition(suits_node);
    let mut plan = if snapshot.is_on_virtual_node {
        replace_images(snapshot, &sidecars)
    } else if snapshot.pod.is_finished() {
        stop_leftovers(snapshot, &sidecars)
    } else if is_time_to_finish(snapshot, &containers, &sidecars) {
        return finish_pod(snapshot, mains.iter().all(|main| main.final_exit_code == Some(0)));
    } else {
        let counted = sidecars.into_iter().filter(|it| !it.ignores_exit_code && needs_stop(snapshot, it));
        stop(snapshot, &counted.collect::<Vec<_>>())
    };
    if !unsuited.is_empty() && !snapshot.pod.is_finished() {
        let variable = if snapshot.is_on_virtual_node { IMAGE_ENV } else { STOP_ENV };
        let text =
            format!("Cannot stop {}: on this node a sidecar needs {variable}", names(&unsuited).join(", "));
        plan.events.push(Event::warning(REASON, text));
    }
    plan
}

/// Returns whether the sidecar runs, and has not come back since the request was made.
fn needs_stop(snapshot: &Snapshot<'_>, sidecar: &JobContainer<'_>) -> bool {
    let Some(Ok(request)) = snapshot.request.map(|request| &request.spec) else { return sidecar.is_running };
    let listed = request.containers.iter().find(|listed| listed.name == sidecar.name);
    sidecar.is_running && sidecar.restarts <= listed.map_or(0, |listed| listed.restart_count.into())
}

/// `open` are the sidecars that have not ended for good. The pod is finished once those that count have been stopped,
/// if the kubelet would restart one of them, or if there is one whose exit code is ignored.
fn is_time_to_finish(snapshot: &Snapshot<'_>, all: &[JobContainer<'_>], open: &[&JobContainer<'_>]) -> bool {
    let is_ignored = |it: &JobContainer<'_>| it.asks_for_stop && it.ignores_exit_code;
    let has_ignored_failure =
        all.iter().any(|it| is_ignored(it) && it.final_exit_code.is_some_and(|code| code != 0));
    (has_ignored_failure || !open.is_empty())
        && open.iter().all(|it| is_ignored(it) || !needs_stop(snapshot, it))
}

fn finish_pod(snapshot: &Snapshot<'_>, has_succeeded: bool) -> Plan {
    let phase = if has_succeeded { "Succeeded" } else { "Failed" };
    let condition = json!({
        "type": TERMINATED_CONDITION,
        "status": "True",
        "lastTransitionTime": snapshot.now,
        "message": "the phase follows the main containers alone",
    });
    let mut patch = json!({"status": {"phase": phase, "conditions": [condition]}});
    // The pod's one request is used up, so the kubelet must stop what still runs.
    if snapshot.request.is_some() {
        patch["metadata"] = json!({"annotations": {FINISHED_AT: snapshot.now}});
    }
    let write = Write::patch_subresource(Target::unchanged(snapshot.pod), "status", patch);
    act(
        snapshot,
        Intent::Maintain,
        write,
        format!("Set the phase to {phase}, as the main containers have ended"),
    )
}

/// Stops the sidecars that still run in a pod that the manager has finished, unless the kubelet has been asked to.
fn stop_leftovers(snapshot: &Snapshot<'_>, sidecars: &[&JobContainer<'_>]) -> Plan {
    let conditions = items(&snapshot.json["status"]["conditions"]);
    if snapshot.request.is_some() || conditions.iter().all(|it| it["type"] != TERMINATED_CONDITION) {
        return Plan::default();
    }
    stop(snapshot, &sidecars.iter().copied().filter(|it| it.is_running).collect::<Vec<_>>())
}

fn stop(snapshot: &Snapshot<'_>, sidecars: &[&JobContainer<'_>]) -> Plan {
    match snapshot.request {
        _ if sidecars.is_empty() => Plan::default(),
        None => create_request(snapshot, &names(sidecars)),
        Some(request) => replace_if_failed(snapshot, request),
    }
}

fn create_request(snapshot: &Snapshot<'_>, names: &[&str]) -> Plan {
    let meta = &snapshot.pod.meta;
    let request = json!({
        "metadata": {"ownerReferences": [Pod::RESOURCE.controller_reference(meta)]},
        "spec": {
            "podName": meta.name,
            "containers": names.iter().map(|name| json!({"name": name})).collect::<Value>(),
            // The pod has been unready since its first container ended.
            "strategy": {"forceRecreate": true, "failurePolicy": "Ignore", "unreadyGracePeriodSeconds": 0},
        },
    });
    let key = Key { namespace: meta.namespace.clone(), name: request_name(&meta.uid).into() };
    let text = format!("Stopping {}, as the main containers have ended", names.join(", "));
    act(snapshot, Intent::Create, Write::create(StopRequest::RESOURCE, key, request), text)
}

/// A request ends without a stop if, for example, the node daemon is down for a minute.
fn replace_if_failed(snapshot: &Snapshot<'_>, request: &StopRequest) -> Plan {
    let Some(ended) = request.status.completion_time.filter(|_| !request.meta.terminating) else {
        return Plan::default();
    };
    let retry = ended.plus_seconds(RETRY_SECONDS);
    if retry > snapshot.now {
        return Plan { look_again: Some(retry), ..Plan::default() };
    }
    let states = request.status.container_recreate_states.iter().map(|state| &state.message);
    let cause = [&request.status.message].into_iter().chain(states).find(|message| !message.is_empty());
    let event =
        Event { cause: cause.cloned(), ..Event::warning(REASON, "Trying again to stop the sidecars") };
    let delete = Write::delete(Target::unchanged(request));
    Action { events: vec![event], ..Action::new(Intent::Delete, &request.meta.name, vec![delete]) }.into()
}

fn replace_images(snapshot: &Snapshot<'_>, sidecars: &[&JobContainer<'_>]) -> Plan {
    let outdated: Vec<_> = sidecars.iter().copied().filter(|it| it.exit_image != Some(it.image)).collect();
    if outdated.is_empty() || snapshot.pod.is_finished() {
        return Plan::default();
    }
    let containers: Value =
        outdated.iter().map(|it| json!({"name": it.name, "image": it.exit_image})).collect();
    let write = Write::patch(Target::unchanged(snapshot.pod), json!({"spec": {"containers": containers}}));
    let text =
        format!("Replacing the image of {}, as the main containers have ended", names(&outdated).join(", "));
    act(snapshot, Intent::Maintain, write, text)
}

fn act(snapshot: &Snapshot<'_>, intent: Intent, write: Write, text: String) -> Plan {
    let (events, failure_event) =
        (vec![Event::normal(REASON, text)], Some((REASON, "Cannot end the sidecars of")));
    Action { events, failure_event, ..Action::new(intent, &snapshot.pod.meta.name, vec![write]) }.into()
}

fn names<'a>(containers: &[&JobContainer<'a>]) -> Vec<&'a str> {
    containers.iter().map(|container| container.name).collect()
}
