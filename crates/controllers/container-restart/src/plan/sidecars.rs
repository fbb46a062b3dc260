//! The steps of the sidecar terminator's requests, whose containers are not meant to come back.

use refit_api::Time;
use refit_api::containerrecreaterequest::{
    ContainerRecreateRequest as Spec, ContainerState, ContainerToRecreate, POD_UID, Phase, UNREADY_ACQUIRED,
};
use refit_api::job_sidecars::request_name;
use refit_api::json::items;
use refit_runtime::{Target, Write};
use serde_json::{Value, json};

use super::{RestartStep, has_ended_for_good};
use crate::snapshot::{RestartRequest, status_of};

/// Returns whether the request ends the sidecars of a pod that can never be ready again. Anyone can choose the name,
/// so the name alone must not get a request past the pod's budgets.
pub(super) fn is_termination(request: &RestartRequest, pod: Option<&Value>) -> bool {
    let is_over = |pod: &Value| {
        let mut names = items(&pod["spec"]["containers"]).iter().filter_map(|it| it["name"].as_str());
        names.any(|name| has_ended_for_good(pod, name))
    };
    request.meta.labels.get(POD_UID).is_some_and(|uid| request.meta.name == request_name(uid))
        && pod.is_none_or(is_over)
}

/// Completes the request once none of the runs that it names is left.
pub(super) fn complete_if_stopped(
    request: &RestartRequest,
    spec: &Spec,
    pod: Option<&Value>,
    now: Time,
) -> Option<RestartStep> {
    let pod = pod.filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let runs = |listed: &ContainerToRecreate| {
        let status = pod.and_then(|pod| status_of(pod, &listed.name));
        status.is_some_and(|status| {
            status["state"]["running"].is_object() && status["containerID"] == listed.id
        })
    };
    if spec.containers.iter().any(runs) {
        return None;
    }
    let mut status = request.status.clone();
    let stopped = |listed: &ContainerToRecreate| ContainerState {
        name: listed.name.clone(),
        phase: Phase::Succeeded,
        is_killed: true,
        ..ContainerState::default()
    };
    if pod.is_some() {
        status.container_recreate_states = spec.containers.iter().map(stopped).collect();
    }
    status.complete(if pod.is_some() { "" } else { "the pod is gone" }, now);
    Some(RestartStep { writes: vec![Write::status(request, &status)], ..RestartStep::default() })
}

/// The pod serves nobody, so it needs no hold and no place in a budget.
pub(super) fn give_go_ahead(request: &RestartRequest, spec: &Spec, now: Time) -> RestartStep {
    let patch = json!({"metadata": {"annotations": {UNREADY_ACQUIRED: now}}});
    let write = spec.unready_since.is_none().then(|| Write::patch(Target::unchanged(request), patch));
    RestartStep { writes: write.into_iter().collect(), ..RestartStep::default() }
}
