//! Decides the manager's next step for one request.
//!
//! Once the daemon reports that it is the request's turn, the manager asks the pod's budgets and puts a hold on the
//! pod, which takes it out of its Services and counts as unavailable in those budgets. Then it gives the go-ahead.

mod sidecars;

use anyhow::Result;
use refit_api::containerrecreaterequest::{
    ACTIVE, ContainerRecreateRequest as Spec, ContainerSnapshot as NewContainer, ContainerState,
    NO_READINESS_GATE, POD_UID, Phase, SNAPSHOT, Status, UNREADY_ACQUIRED,
};
use refit_api::{Kind, Time, final_exit_code, go};
use refit_cache::{Pod, View};
use refit_inplace_update::PodEdit;
use refit_runtime::budget::Disruption;
use refit_runtime::{Action, Event, Failure, Intent, Plan, Target, Write};
use serde_json::{Map, Value, json};

use crate::snapshot::{RestartRequest, Snapshot, container_of, status_of};

/// How long a daemon may take to answer a new request, or the go-ahead.
const DAEMON_PATIENCE_SECONDS: u32 = 60;
/// How long after the termination grace period the kubelet has reported a stop, if there was one.
const STOP_MARGIN_SECONDS: i64 = 10;
const WAITS_FOR_BUDGET: &str = "waiting for a place in PodUnavailableBudget";

#[derive(Default)]
pub(crate) struct RestartStep {
    /// Each write is made only if those before it succeeded.
    pub(crate) writes: Vec<Write>,
    /// The writes take the pod down, and so need the consent of its budgets.
    disrupts: bool,
    /// This event is recorded after the writes.
    pub(crate) event: Option<Event>,
    pub(crate) look_again: Option<Time>,
}

fn has_ended(request: &RestartRequest) -> bool {
    request.status.is_completed() || request.meta.terminating
}

pub(crate) fn pod_to_read(request: &RestartRequest) -> Option<&str> {
    let is_needed = !has_ended(request) || request.meta.has_finalizer(UNREADY_ACQUIRED);
    Some(&request.spec.as_ref().ok().filter(|_| is_needed)?.pod_name)
}

pub(crate) fn plan(snapshot: &Snapshot<'_>) -> Result<Plan> {
    let (request, pod, reconcile) = (snapshot.request, snapshot.pod, &snapshot.reconcile);
    let (name, refusing) = (&request.meta.name, reconcile.failures.iter().find_map(Failure::budget));
    let RestartStep { writes, disrupts, event, look_again } = step(request, pod, refusing, reconcile.now)?;
    let intent = if disrupts { Intent::UpdateInPlace } else { Intent::Maintain };
    let (disruption, events) = (disrupts.then_some(Disruption::Update), event.into_iter().collect());
    let action = Action::new(intent, name, writes).because("a ContainerRecreateRequest restarts containers");
    let mut plan = Plan { look_again, ..Action { disruption, events, ..action }.into() };
    // A daemon that waits in the phase Recreating would write its own message back each time.
    if let Some(budget) = refusing.filter(|_| disrupts && request.status.phase == Phase::Pending) {
        let status = Status { message: format!("{WAITS_FOR_BUDGET} {budget}"), ..request.status.clone() };
        let status = status.with_conditions(request.meta.generation, reconcile.now);
        plan.set_status(request, &request.status, &status, true);
    }
    Ok(plan)
}

/// `refusing` is the budget that refused the last attempt to take the pod down.
fn step(
    request: &RestartRequest,
    pod: Option<&Value>,
    refusing: Option<&str>,
    now: Time,
) -> Result<RestartStep> {
    let json = pod.filter(|pod| pod["metadata"]["uid"].as_str() == request.meta.labels.get(POD_UID));
    let pod = json.map(|json| Pod::decode(&json.to_string())).transpose()?;
    if has_ended(request) {
        if json.is_some_and(|json| is_stopping(request, json)) {
            // The pod would return to its Services, and count as available, with a container that is about to end.
            match end_of_stop(request) {
                None => return Ok(give_up(request, "the request was deleted", now)),
                Some(end) if end > now => {
                    return Ok(RestartStep { look_again: Some(end), ..RestartStep::default() });
                }
                Some(_) => {}
            }
        }
        let recorded = json.and_then(|json| record_late_stop(request, json));
        return Ok(recorded.unwrap_or_else(|| clean_up(request, pod.as_ref(), now)));
    }
    let spec = match &request.spec {
        Ok(spec) => spec,
        Err(error) => return Ok(give_up(request, &format!("the spec cannot be acted on: {error}"), now)),
    };
    let ends_sidecars = sidecars::is_termination(request, json);
    if ends_sidecars && let Some(step) = sidecars::complete_if_stopped(request, spec, json, now) {
        return Ok(step);
    }
    let Some((pod, json)) = pod.zip(json).filter(|(pod, _)| !pod.meta.terminating) else {
        return Ok(give_up(request, "the pod is gone", now));
    };
    let is_running = |name: &str| pod.status_of(name).is_some_and(|status| status.running_since.is_some());
    if pod.is_finished() && !spec.containers.iter().any(|container| is_running(&container.name)) {
        return Ok(give_up(request, "the pod has finished, so its containers do not start again", now));
    }
    if let Some(name) = never_returning(request, spec, json).filter(|_| !ends_sidecars) {
        return Ok(give_up(
            request,
            &format!("container {name} has ended, and its restartPolicy does not start it again"),
            now,
        ));
    }
    let deadline = deadline(request, spec);
    if let Some((_, message)) = deadline.filter(|(time, _)| *time <= now) {
        return Ok(match refusing {
            Some(budget) => give_up(request, &format!("{message} while {WAITS_FOR_BUDGET} {budget}"), now),
            _ => give_up(request, message, now),
        });
    }
    let step = match request.status.has_turn() {
        true if ends_sidecars => sidecars::give_go_ahead(request, spec, now),
        true => support_restart(request, spec, pod, json, now),
        false => RestartStep::default(),
    };
    Ok(RestartStep { look_again: deadline.map(|(time, _)| time), ..step })
}

/// Returns the earliest time at which the request is given up, and why.
fn deadline(request: &RestartRequest, spec: &Spec) -> Option<(Time, &'static str)> {
    let unanswered_since = match request.status.phase {
        Phase::Unset => Some(request.meta.created),
        Phase::Pending if request.status.has_turn() => spec.unready_since,
        _ => None,
    };
    let limits = [
        (Some(request.meta.created).zip(spec.active_deadline_seconds), "activeDeadlineSeconds has passed"),
        (
            unanswered_since.zip(Some(DAEMON_PATIENCE_SECONDS)),
            "the node daemon has not answered within a minute",
        ),
    ];
    // Stored times are rounded down, which must not shorten a limit.
    let end = |(start, seconds): (Time, u32)| start.plus_seconds(i64::from(seconds) + 1);
    limits.into_iter().filter_map(|(limit, message)| Some((end(limit?), message))).min()
}

pub(crate) fn give_up(request: &RestartRequest, message: &str, now: Time) -> RestartStep {
    let mut status = request.status.clone();
    status.complete(message, now);
    // These messages say what the containers wait for, which no longer holds.
    status.container_recreate_states.iter_mut().filter(|it| it.is_open()).for_each(|it| it.message.clear());
    let event = Event::warning("GivenUp", format!("The request is given up: {message}"));
    RestartStep {
        writes: vec![Write::status(request, &status.with_conditions(request.meta.generation, now))],
        event: Some(event),
        ..RestartStep::default()
    }
}

/// Returns whether the kubelet still reports a container as running that the daemon has begun to stop.
pub(crate) fn is_stopping(request: &RestartRequest, pod: &Value) -> bool {
    request
        .status
        .container_recreate_states
        .iter()
        .any(|state| state.is_open() && is_target_running(state, pod))
}

fn is_target_running(state: &ContainerState, pod: &Value) -> bool {
    let found = status_of(pod, &state.name).zip(state.target_container_id.as_deref());
    found.is_some_and(|(status, target)| {
        status["containerID"] == target && status["state"]["running"].is_object()
    })
}

/// Records a stop that has ended after the request was given up. The daemon no longer watches such a request.
fn record_late_stop(request: &RestartRequest, pod: &Value) -> Option<RestartStep> {
    let mut status = request.status.clone();
    let mut states = status.container_recreate_states.iter_mut();
    let stopped = states.find(|state| state.stopping().is_some() && !is_target_running(state, pod))?;
    (stopped.phase, stopped.is_killed) = (Phase::Recreating, true);
    Some(RestartStep { writes: vec![Write::status(request, &status)], ..RestartStep::default() })
}

/// The daemon begins no stop for a completed request, so the last stop is over one grace period later.
fn end_of_stop(request: &RestartRequest) -> Option<Time> {
    let grace = request.spec.as_ref().map_or(0, |spec| spec.termination_grace_seconds);
    Some(request.status.completion_time?.plus_seconds(i64::from(grace) + STOP_MARGIN_SECONDS))
}

/// Returns a container that has ended and will not start again, if the request has nothing else to wait for.
fn never_returning<'a>(request: &'a RestartRequest, spec: &Spec, pod: &Value) -> Option<&'a str> {
    let is_over = |state: &&ContainerState| has_ended_for_good(pod, &state.name);
    let states = request.status.container_recreate_states.iter();
    let mut open = states.filter(|state| state.is_open());
    let first = open.next().filter(is_over)?;
    (spec.is_ordered || open.all(|state| is_over(&state))).then_some(&first.name)
}

fn has_ended_for_good(pod: &Value, name: &str) -> bool {
    let found = container_of(pod, name).zip(status_of(pod, name));
    found.and_then(|(container, status)| final_exit_code(pod, container, status)).is_some()
}

fn support_restart(request: &RestartRequest, spec: &Spec, pod: Pod, json: &Value, now: Time) -> RestartStep {
    let (mut step, mut annotations) = (RestartStep::default(), Map::new());
    let states = &request.status.container_recreate_states;
    // Containers that have restarted by themselves need no stop, and so no consent from a budget.
    if states.is_empty() || states.iter().any(|it| it.phase == Phase::Pending || it.stopping().is_some()) {
        if let Some(hold) = set_hold(request, &pod, true, now) {
            // The finalizer comes first, so that no hold is ever left without a request to release it. It is
            // written even if it is there, which proves that the cached request has not ended.
            step.writes = vec![set_finalizer(request, true), hold];
            // A budget cannot call off a stop that has been allowed or has begun.
            let has_begun = spec.unready_since.is_some() || states.iter().any(|it| it.stopping().is_some());
            step.disrupts = !has_begun;
            // The go-ahead follows in the next pass, when the pod is known to be held.
            return step;
        }
        if spec.unready_since.is_none() {
            annotations.insert(UNREADY_ACQUIRED.into(), json!(now));
            if !pod.spec.has_kruise_gate && !pod.spec.has_in_place_gate {
                annotations.insert(NO_READINESS_GATE.into(), "true".into());
                let text = "The pod has no KruisePodReady readiness gate, so it stays in its Services";
                step.event = Some(Event::warning("NoReadinessGate", text));
            }
        }
    }
    let snapshot = replacements(spec, json);
    if snapshot != spec.snapshot && !snapshot.is_empty() {
        annotations.insert(SNAPSHOT.into(), go::json(&snapshot).into());
    }
    if !annotations.is_empty() {
        let patch = json!({"metadata": {"annotations": annotations}});
        step.writes.push(Write::patch(Target::unchanged(request), patch));
    }
    step
}

/// Returns the containers that have been replaced. Their IDs tell that, since start times go by the node's clock.
fn replacements(spec: &Spec, pod: &Value) -> Vec<NewContainer> {
    let replacement = |listed: &refit_api::containerrecreaterequest::ContainerToRecreate| {
        let status = status_of(pod, &listed.name).filter(|status| status["state"]["running"].is_object())?;
        Some(NewContainer {
            name: listed.name.clone(),
            ready: status["ready"] == true,
            restart_count: status["restartCount"]
                .as_u64()
                .and_then(|count| count.try_into().ok())
                .unwrap_or(0),
            container_id: status["containerID"].as_str().filter(|id| *id != listed.id)?.into(),
        })
    };
    spec.containers.iter().filter_map(replacement).collect()
}

fn clean_up(request: &RestartRequest, pod: Option<&Pod>, now: Time) -> RestartStep {
    let mut writes: Vec<_> = pod.and_then(|pod| set_hold(request, pod, false, now)).into_iter().collect();
    writes.extend(request.meta.has_finalizer(UNREADY_ACQUIRED).then(|| set_finalizer(request, false)));
    if request.meta.terminating {
        return RestartStep { writes, ..RestartStep::default() };
    }
    let ttl = request.spec.as_ref().ok().and_then(|spec| spec.ttl_seconds_after_finished);
    let expiry = request.status.completion_time.zip(ttl).map(|(end, ttl)| end.plus_seconds(ttl.into()));
    if expiry.is_some_and(|expiry| expiry <= now) {
        writes.push(Write::delete(Target::any_state(request)));
    } else if request.meta.labels.has(ACTIVE) {
        writes
            .push(Write::patch(Target::any_state(request), json!({"metadata": {"labels": {ACTIVE: null}}})));
    }
    RestartStep { writes, look_again: expiry.filter(|expiry| *expiry > now), ..RestartStep::default() }
}

fn set_hold(request: &RestartRequest, pod: &Pod, is_held: bool, now: Time) -> Option<Write> {
    let mut edit = PodEdit::default();
    edit.set_hold_on_any_pod(pod, Spec::KIND, &request.meta.key().to_string(), is_held);
    (!edit.is_empty()).then(|| edit.into_write(pod, now))
}

fn set_finalizer(request: &RestartRequest, is_wanted: bool) -> Write {
    let others = request.meta.finalizers.iter().map(|name| &**name).filter(|name| *name != UNREADY_ACQUIRED);
    let finalizers: Vec<_> = others.chain(is_wanted.then_some(UNREADY_ACQUIRED)).collect();
    Write::patch(Target::unchanged(request), json!({"metadata": {"finalizers": finalizers}}))
}
