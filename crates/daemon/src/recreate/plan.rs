//! Decides the next step of a request from its status and from what the runtime says.

use std::collections::BTreeMap;
use std::sync::Arc;

use refit_api::Time;
use refit_api::containerrecreaterequest::{self as api, ContainerState, Phase, Status};

use super::{RecreateRequest, pod_uid};
use crate::cri::{CriContainer, RunState};

type RequestSpec = api::ContainerRecreateRequest;

/// The latest run of each container of the pod, by name.
pub(super) type Containers = BTreeMap<String, CriContainer>;

/// Nothing tells the daemon when the kubelet starts a container.
const POLL_MS: i64 = 2000;
const RUNTIME_FAILED: &str = "waiting for the container runtime";

pub(super) struct RecreateStep {
    pub(super) status: Status,
    /// The name and ID of the container to stop, once the status is stored.
    pub(super) stop: Option<(String, String)>,
    pub(super) look_again: Option<Time>,
}

pub(super) fn is_open(request: &RecreateRequest) -> bool {
    !request.meta.terminating && !request.status.is_completed() && request.spec.is_ok()
}

/// The status of a request that must wait for another on the same pod.
pub(super) fn queued(request: &RecreateRequest, all: &[Arc<RecreateRequest>]) -> Option<Status> {
    let place = |it: &RecreateRequest| {
        let phase = it.status.phase;
        let progress = (phase != Phase::Recreating, !it.status.has_turn(), phase != Phase::Pending);
        (progress, it.meta.created, it.meta.name.clone())
    };
    let uid = pod_uid(request);
    let rivals =
        all.iter().filter(|it| it.meta.name != request.meta.name && is_open(it) && pod_uid(it) == uid);
    let first = rivals.min_by_key(|it| place(it)).filter(|first| place(first) < place(request))?;
    Some(waiting(&request.status, format!("waiting for request {} on the same pod", first.meta.name)))
}

pub(super) fn runtime_failed(status: &Status, cause: &str) -> Status {
    // The runtime's messages vary during one outage, and each change would be a write.
    let is_known = status.message.starts_with(RUNTIME_FAILED);
    if is_known { status.clone() } else { waiting(status, format!("{RUNTIME_FAILED}: {cause}")) }
}

/// A request that has not begun gives up its turn, so that the manager leaves its pod in service.
fn waiting(status: &Status, message: String) -> Status {
    match status.phase {
        Phase::Unset | Phase::Pending => Status { phase: Phase::Pending, message, ..blank(status) },
        _ => Status { message, ..status.clone() },
    }
}

/// An empty status that keeps what is only brought up to date at a write, so that no change is seen where there is none.
fn blank(before: &Status) -> Status {
    let (observed_generation, conditions) = (before.observed_generation, before.conditions.clone());
    Status { observed_generation, conditions, ..Status::default() }
}

pub(super) fn stop_refused(status: &Status, name: &str, cause: &str) -> Status {
    let mut status = status.clone();
    for state in status.container_recreate_states.iter_mut().filter(|state| state.name == name) {
        (state.phase, state.message) = (Phase::Failed, format!("the container cannot be stopped: {cause}"));
    }
    status
}

pub(super) fn step(spec: &RequestSpec, before: &Status, containers: &Containers, now: Time) -> RecreateStep {
    let states = spec.containers.iter().map(|listed| {
        let state = before.container_recreate_states.iter().find(|state| state.name == listed.name).cloned();
        let state =
            state.unwrap_or_else(|| ContainerState { name: listed.name.clone(), ..Default::default() });
        judge(spec, listed, state, containers.get(&listed.name), now)
    });
    let mut status =
        Status { phase: Phase::Recreating, container_recreate_states: states.collect(), ..blank(before) };
    let phases = || status.container_recreate_states.iter().map(|state| state.phase);
    if phases().all(|phase| matches!(phase, Phase::Succeeded | Phase::Failed))
        || (!spec.ignores_failures && phases().any(|phase| phase == Phase::Failed))
    {
        status.complete("", now);
        return RecreateStep { status, stop: None, look_again: None };
    }
    let Some(since) = spec.unready_since else {
        return RecreateStep {
            status: without_go_ahead(before, status),
            stop: None,
            look_again: Some(now.plus_millis(POLL_MS)),
        };
    };
    // The start is stored in whole seconds, which must not shorten the period.
    let seconds = i64::from(spec.unready_grace_seconds);
    let end = since.plus_seconds(seconds + 1);
    if seconds > 0 && end > now {
        status.message = "waiting for the unready grace period".into();
        return RecreateStep { status, stop: None, look_again: Some(end) };
    }
    let stop = next_to_stop(spec, &mut status.container_recreate_states, containers);
    RecreateStep { status, stop, look_again: Some(now.plus_millis(POLL_MS)) }
}

/// From here on the manager writes the message, since only the manager knows which budget the request waits for.
fn without_go_ahead(before: &Status, status: Status) -> Status {
    let needs_stop = status.container_recreate_states.iter().any(|state| state.phase == Phase::Pending);
    let message = match before.phase {
        _ if !needs_stop => String::new(),
        Phase::Pending if before.has_turn() && !before.message.is_empty() => before.message.clone(),
        _ => "waiting for the manager".into(),
    };
    let phase = if before.phase == Phase::Recreating { Phase::Recreating } else { Phase::Pending };
    Status { phase, message, ..status }
}

fn judge(
    spec: &RequestSpec,
    listed: &api::ContainerToRecreate,
    mut state: ContainerState,
    latest: Option<&CriContainer>,
    now: Time,
) -> ContainerState {
    if matches!(state.phase, Phase::Succeeded | Phase::Failed) {
        return state;
    }
    if let Some(target) = &state.target_container_id {
        state.is_killed =
            latest.is_none_or(|latest| latest.id != *target || latest.state == RunState::Exited);
    }
    let has_moved_on =
        |latest: &CriContainer| latest.id != listed.id || latest.restart_count > listed.restart_count;
    let (phase, message) = match latest {
        _ if state.target_container_id.is_some() && !state.is_killed => (Phase::Pending, "stopping"),
        None if !state.is_killed => (Phase::Pending, "the container runtime does not have this container"),
        None | Some(CriContainer { state: RunState::Exited | RunState::Created, .. }) => {
            (Phase::Recreating, "waiting for the kubelet to start the container")
        }
        Some(latest) if !has_moved_on(latest) || (spec.is_forced && !state.is_killed) => (Phase::Pending, ""),
        Some(latest) if !spec.snapshot.iter().any(|seen| seen.container_id == latest.id && seen.ready) => {
            (Phase::Recreating, "waiting for the new container to be ready")
        }
        Some(latest)
            if spec.min_started_seconds > 0
                && now < latest.started.plus_seconds(spec.min_started_seconds.into()) =>
        {
            (Phase::Recreating, "waiting for minStartedSeconds")
        }
        Some(_) => (Phase::Succeeded, ""),
    };
    ContainerState { phase, message: message.into(), ..state }
}

/// Records the target of the next stop, unless one is still under way.
fn next_to_stop(
    spec: &RequestSpec,
    states: &mut [ContainerState],
    containers: &Containers,
) -> Option<(String, String)> {
    if let Some((state, id)) = states.iter().find_map(|state| Some((state, state.stopping()?))) {
        return Some((state.name.clone(), id.into()));
    }
    let is_next = |phase| phase == Phase::Pending || (spec.is_ordered && phase == Phase::Recreating);
    let state =
        states.iter_mut().find(|state| is_next(state.phase)).filter(|it| it.phase == Phase::Pending)?;
    let id = containers.get(&state.name)?.id.clone();
    (state.message, state.is_killed) = ("stopping".into(), false);
    state.target_container_id = Some(id.clone());
    Some((state.name.clone(), id))
}
