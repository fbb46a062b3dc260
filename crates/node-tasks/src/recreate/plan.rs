//! Decides the manager's next step for one request.

use anyhow::Result;
use refit_api::containerrecreaterequest::{
    ACTIVE, ContainerRecreateRequest as Spec, NO_READINESS_GATE, POD_UID, Phase, SNAPSHOT, Snapshot,
    UNREADY_ACQUIRED,
};
use refit_api::{Kind, Time, go};
use refit_cache::{Pod, View};
use refit_inplace_update::PodEdit;
use refit_runtime::{Event, Target, Verb, Write};
use serde_json::{Map, Value, json};

use super::Request;
use super::admission::status_of;

/// How long a daemon may take to give a request its first phase.
const DAEMON_PATIENCE_SECONDS: u32 = 60;

#[derive(Default)]
pub(super) struct Step {
    /// Each is made only if those before it succeeded.
    pub(super) writes: Vec<Write>,
    /// Recorded after the writes.
    pub(super) event: Option<Event>,
    pub(super) look_again: Option<Time>,
}

fn has_ended(request: &Request) -> bool {
    request.status.is_completed() || request.meta.terminating
}

pub(super) fn pod_to_read(request: &Request) -> Option<&str> {
    let is_needed = !has_ended(request) || request.meta.has_finalizer(UNREADY_ACQUIRED);
    Some(&request.spec.as_ref().ok().filter(|_| is_needed)?.pod_name)
}

/// `pod` is what [`pod_to_read`] names, if it exists.
pub(super) fn step(request: &Request, pod: Option<&Value>, now: Time) -> Result<Step> {
    let json = pod.filter(|pod| pod["metadata"]["uid"].as_str() == request.meta.labels.get(POD_UID));
    let pod = json.map(|json| Pod::decode(&json.to_string())).transpose()?;
    if has_ended(request) {
        return Ok(clean_up(request, pod.as_ref(), now));
    }
    let spec = match &request.spec {
        Ok(spec) => spec,
        Err(error) => return Ok(give_up(request, &format!("the spec cannot be acted on: {error}"), now)),
    };
    let Some((pod, json)) = pod.zip(json).filter(|(pod, _)| !pod.meta.terminating) else {
        return Ok(give_up(request, "the pod is gone", now));
    };
    let is_running = |name: &str| pod.status_of(name).is_some_and(|status| status.running_since.is_some());
    if pod.is_finished() && !spec.containers.iter().any(|container| is_running(&container.name)) {
        return Ok(give_up(request, "the pod has finished, so its containers do not start again", now));
    }
    let deadline = deadline(request, spec);
    if let Some((_, message)) = deadline.filter(|(time, _)| *time <= now) {
        return Ok(give_up(request, message, now));
    }
    let step = match request.status.phase {
        Phase::Recreating => accompany(request, spec, &pod, json, now),
        _ => Step::default(),
    };
    Ok(Step { look_again: deadline.map(|(time, _)| time), ..step })
}

/// The earliest time at which the request is given up, and why.
fn deadline(request: &Request, spec: &Spec) -> Option<(Time, &'static str)> {
    let unanswered = (request.status.phase == Phase::Unset).then_some(DAEMON_PATIENCE_SECONDS);
    let limits = [
        (spec.active_deadline_seconds, "activeDeadlineSeconds has passed"),
        (unanswered, "the node daemon has not answered within a minute"),
    ];
    // The creation time is rounded down, which must not shorten a limit.
    let end = |seconds: u32| request.meta.created.plus_seconds(i64::from(seconds) + 1);
    limits.into_iter().filter_map(|(seconds, message)| Some((end(seconds?), message))).min()
}

fn give_up(request: &Request, message: &str, now: Time) -> Step {
    let mut status = request.status.clone();
    status.complete(message, now);
    let write = Write { target: Target::unchanged(request), verb: Verb::ReplaceStatus(json!(status)) };
    let event = Event::warning("GivenUp", format!("The request is given up: {message}"));
    Step { writes: vec![write], event: Some(event), look_again: None }
}

fn accompany(request: &Request, spec: &Spec, pod: &Pod, json: &Value, now: Time) -> Step {
    let (mut step, mut annotations) = (Step::default(), Map::new());
    if spec.unready_grace_seconds.is_some() && spec.unready_since.is_none() {
        if !pod.spec.has_kruise_gate {
            annotations.insert(NO_READINESS_GATE.into(), "true".into());
            let text = "The pod has no KruisePodReady readiness gate, so it stays in its Services";
            step.event = Some(Event::warning("NoReadinessGate", text));
        } else if let Some(hold) = set_hold(request, pod, true, now) {
            // The finalizer comes first, so that no hold is ever left without a request to release it.
            step.writes = set_finalizer(request, true).into_iter().chain([hold]).collect();
            // The period begins in the next pass, when the pod is known to be unready.
            return step;
        }
        annotations.insert(UNREADY_ACQUIRED.into(), json!(now));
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

/// Told by their IDs, since start times are by the node's clock.
fn replacements(spec: &Spec, pod: &Value) -> Vec<Snapshot> {
    let replacement = |listed: &refit_api::containerrecreaterequest::Container| {
        let status = status_of(pod, &listed.name).filter(|status| status["state"]["running"].is_object())?;
        Some(Snapshot {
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

fn clean_up(request: &Request, pod: Option<&Pod>, now: Time) -> Step {
    let mut writes: Vec<_> = pod.and_then(|pod| set_hold(request, pod, false, now)).into_iter().collect();
    writes.extend(set_finalizer(request, false));
    if request.meta.terminating {
        return Step { writes, ..Step::default() };
    }
    let ttl = request.spec.as_ref().ok().and_then(|spec| spec.ttl_seconds_after_finished);
    let expiry = request.status.completion_time.zip(ttl).map(|(end, ttl)| end.plus_seconds(ttl.into()));
    if expiry.is_some_and(|expiry| expiry <= now) {
        writes.push(Write::delete(Target::any_state(request)));
    } else if request.meta.labels.has(ACTIVE) {
        writes
            .push(Write::patch(Target::any_state(request), json!({"metadata": {"labels": {ACTIVE: null}}})));
    }
    Step { writes, event: None, look_again: expiry.filter(|expiry| *expiry > now) }
}

fn set_hold(request: &Request, pod: &Pod, is_held: bool, now: Time) -> Option<Write> {
    let mut edit = PodEdit::default();
    edit.set_hold(pod, Spec::KIND, &request.meta.key().to_string(), is_held);
    (!edit.is_empty()).then(|| edit.into_write(pod, now))
}

fn set_finalizer(request: &Request, is_wanted: bool) -> Option<Write> {
    let others = request.meta.finalizers.iter().map(|name| &**name).filter(|name| *name != UNREADY_ACQUIRED);
    let finalizers: Vec<_> = others.chain(is_wanted.then_some(UNREADY_ACQUIRED)).collect();
    (request.meta.has_finalizer(UNREADY_ACQUIRED) != is_wanted)
        .then(|| Write::patch(Target::unchanged(request), json!({"metadata": {"finalizers": finalizers}})))
}
