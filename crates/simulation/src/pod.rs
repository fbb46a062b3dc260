//! Predicates on a pod's stored JSON. They share no code with the controllers that they check.

use refit_api::json::items;
use refit_api::{Time, keys};
use refit_model::kubelet::{MADE_FROM, SUCCESSOR};
use serde_json::Value;

use crate::kinds::sidecars::SIDECAR;
use crate::store::{StoredObject, text};

pub(crate) fn is_finished(pod: &StoredObject) -> bool {
    matches!(text(&pod["status"]["phase"]), "Failed" | "Succeeded")
}

pub(crate) fn is_active(pod: &StoredObject) -> bool {
    !pod.is_terminating() && !is_finished(pod)
}

pub(crate) fn condition<'a>(pod: &'a Value, kind: &str) -> &'a Value {
    items(&pod["status"]["conditions"]).iter().find(|found| found["type"] == kind).unwrap_or(&Value::Null)
}

pub(crate) fn is_sidecar(container: &Value) -> bool {
    text(&container["name"]).starts_with(SIDECAR)
}

pub(crate) fn sidecar_images(pod: &StoredObject) -> Vec<&str> {
    let sidecars = items(&pod["spec"]["containers"]).iter().filter(|container| is_sidecar(container));
    sidecars.map(|container| text(&container["image"])).collect()
}

/// Whether the pod takes traffic, and the kubelet has no reason to restart a container.
pub(crate) fn is_ready(pod: &StoredObject) -> bool {
    is_ready_but_for(pod, |_| false)
}

/// Whether the pod would be ready if no container were about to restart.
pub(crate) fn seems_ready(pod: &StoredObject) -> bool {
    is_ready_but_for(pod, |_| true)
}

fn is_ready_but_for(pod: &StoredObject, may_restart: fn(&Value) -> bool) -> bool {
    let mut containers =
        items(&pod["spec"]["containers"]).iter().zip(items(&pod["status"]["containerStatuses"]));
    is_active(pod)
        && condition(pod, "Ready")["status"] == "True"
        && condition(pod, keys::IN_PLACE_UPDATE_READY)["status"] != "False"
        && condition(pod, keys::KRUISE_POD_READY)["status"] != "False"
        && containers
            .all(|(container, status)| container["image"] == status[MADE_FROM] || may_restart(container))
}

/// An update whose gate a daemon has opened ends when the kubelet reports the new containers.
pub(crate) fn is_being_updated(pod: &StoredObject) -> bool {
    let baseline = pod["metadata"]["annotations"][keys::UPDATE_BASELINE].as_str();
    let is_unreported =
        || items(&pod["status"]["containerStatuses"]).iter().any(|it| it[SUCCESSOR].is_string());
    baseline.is_some_and(|baseline| !baseline.contains("\"replaced\"") || is_unreported())
}

/// Whether the pod is ready, and is neither being updated nor at a hook. A sidecar that is about to restart does not
/// count, because a workload learns of that only when the kubelet reports it.
pub(crate) fn is_serving(pod: &StoredObject) -> bool {
    is_serving_but_for(pod, is_sidecar)
}

/// Whether the pod would be serving if no container were about to restart.
pub(crate) fn seems_to_serve(pod: &StoredObject) -> bool {
    is_serving_but_for(pod, |_| true)
}

fn is_serving_but_for(pod: &StoredObject, may_restart: fn(&Value) -> bool) -> bool {
    matches!(pod.label(keys::LIFECYCLE_STATE), None | Some("Normal"))
        && is_ready_but_for(pod, may_restart)
        && !is_being_updated(pod)
}

pub(crate) fn is_available(pod: &StoredObject, min_ready_seconds: i64, now: Time) -> bool {
    let since = || Time::parse(text(&condition(pod, "Ready")["lastTransitionTime"]));
    is_serving(pod) && since().is_some_and(|since| since.plus_seconds(min_ready_seconds) <= now)
}

/// Without a readiness gate a pod may stay ready through a restart, but its `minReadySeconds` begin anew.
pub(crate) fn has_run_for(pod: &StoredObject, seconds: i64, now: Time) -> bool {
    let starts =
        items(&pod["status"]["containerStatuses"]).iter().map(|it| &it["state"]["running"]["startedAt"]);
    starts.filter_map(|start| Time::parse(text(start))).all(|start| start.plus_seconds(seconds) <= now)
}

pub(crate) fn claims(pod: &StoredObject) -> impl Iterator<Item = &str> {
    let volumes = items(&pod["spec"]["volumes"]).iter();
    volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

pub(crate) fn is_bound(pod: &StoredObject) -> bool {
    pod["spec"]["nodeName"].is_string()
}

/// Returns the node that the pod is bound or pinned to.
pub(crate) fn node(pod: &StoredObject) -> Option<&str> {
    pod["spec"]["nodeName"].as_str().or_else(|| required(pod, "matchFields"))
}

/// Returns the node pool that the pod's subset confines it to.
pub(crate) fn pool(pod: &StoredObject) -> Option<&str> {
    required(pod, "matchExpressions")
}

fn required<'a>(pod: &'a StoredObject, part: &str) -> Option<&'a str> {
    let affinity = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    affinity["nodeSelectorTerms"][0][part][0]["values"][0].as_str()
}

/// Returns the number that ends the name of a StatefulSet's pod or claim.
pub(crate) fn ordinal(object: &StoredObject) -> Option<i64> {
    object.name().rsplit_once('-')?.1.parse().ok()
}
