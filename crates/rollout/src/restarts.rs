//! Restarts a workload's pods in place, on request and when a ConfigMap or Secret that it follows has changed.
//!
//! A restart is an in-place update that changes no image. The write that begins it also records on the pod what it
//! restarts for, so a crash can neither lose nor repeat it.

mod causes;
mod following;

use std::collections::HashSet;

pub use causes::RestartCauses;
pub use following::{FollowedSources, SourceFollower};
use refit_api::{WaitReason, restart};
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;
use refit_runtime::{Event, Plan};

use crate::{ConditionReport, Frame};

const FAILED: &str = "FailedRestartOn";

/// The pods that a workload keeps, and how many of them may be down.
pub struct RestartScope<'a> {
    /// They restart in this order.
    pub pods: Vec<&'a Pod>,
    /// How many pods there should be.
    pub desired: usize,
    pub max_unavailable: usize,
}

/// Adds the restarts that the rest of the plan leaves room for. `scope` is called only if the workload asks for any.
pub(crate) fn plan<'a>(frame: &Frame<'_>, scope: impl FnOnce() -> RestartScope<'a>, plan: &mut Plan) {
    let (causes, steps) = (frame.workload.restart_causes, &frame.steps);
    if causes.for_new_pod().is_none() {
        return;
    }
    let RestartScope { mut pods, desired, max_unavailable } = scope();
    pods.retain(|pod| pod.is_active());
    let has_its_step: HashSet<_> = plan.actions.iter().map(|action| action.subject.clone()).collect();
    let is_rolling_out = is_rolling_out(plan);
    let available = pods.iter().filter(|pod| steps.is_available(pod)).count();
    let mut spare = (available + max_unavailable).saturating_sub(desired);
    // Unready pods need no budget, but a fault that makes all pods unready for a moment must not restart them at once.
    let under_way = pods.iter().filter(|pod| pod.update.is_some() && !is_stuck_between_batches(pod)).count();
    let mut turns = max_unavailable.max(1).saturating_sub(under_way);

    pods.sort_by_key(|pod| pod.is_ready());
    for pod in pods {
        let is_free = !has_its_step.contains(&pod.meta.name) && !plan.is_full();
        // A pod without a node has read nothing yet.
        let Some(cause) = causes.of(pod).filter(|_| pod.node.is_some()) else {
            if is_free {
                steps.record_restart_causes(pod, plan);
            }
            continue;
        };
        let obstacle = match steps.lack_of_daemon(pod) {
            _ if frame.pace.is_paused => "the rollout is paused".into(),
            _ if is_held(frame) || (is_rolling_out && pod.is_ready()) => "a rollout is under way".into(),
            Some(obstacle) => obstacle,
            None if max_unavailable == 0 && pod.is_ready() => {
                "maxUnavailable is 0, and a restart in place cannot surge".into()
            }
            None => String::new(),
        };
        let has_room = turns > 0 && (!pod.is_ready() || (spare > 0 && steps.is_available(pod)));
        if obstacle.is_empty() && is_free && has_room && can_begin(pod) {
            turns -= 1;
            spare -= usize::from(pod.is_ready());
            steps.restart(pod, &cause, plan);
        }
        plan.wait(WaitReason::Restarting, &pod.meta.name, &obstacle);
    }
}

/// Whether no pod may restart, not even an unready one.
fn is_held(frame: &Frame<'_>) -> bool {
    frame.history.update().stored.is_none() || frame.pace.window.is_some()
}

/// Whether the kind's planner takes pods down, or waits for its turn to.
fn is_rolling_out(plan: &Plan) -> bool {
    plan.actions.iter().any(|action| action.disruption.is_some() || action.begins_update)
        || plan
            .waits
            .iter()
            .any(|wait| matches!(wait.reason, WaitReason::MaxUnavailable | WaitReason::MaxSurge))
}

fn can_begin(pod: &Pod) -> bool {
    !matches!(pod.state, Some(LifecycleState::PreparingUpdate | LifecycleState::PreparingDelete))
        && (pod.update.is_none() || is_stuck_between_batches(pod))
}

/// Whether a restart by launch priority waits for its first containers. If bad data keeps those unready, only the
/// restart for the next data can end that.
fn is_stuck_between_batches(pod: &Pod) -> bool {
    pod.update.as_deref().is_some_and(|update| {
        let state = &update.state;
        update.grace.is_none()
            && !pod.containers_ready
            && !state.next_container_restarts.is_empty()
            && state.next_container_images.is_empty()
            && state.next_container_ref_metadata.is_empty()
            && state.next_container_resources.is_empty()
    })
}

/// Says which objects are not followed, and asks for a reconcile when the next reading is due.
pub(crate) fn report(followed: &FollowedSources, report: &mut ConditionReport<'_>, plan: &mut Plan) {
    followed.read_again.inspect(|time| plan.look_again_at(*time));
    if !followed.faults.is_empty() {
        let message = format!("{}: {}", restart::ON, followed.faults.join("; "));
        report.set(FAILED, true, "NotFollowed", &message);
        plan.events.push(Event::warning(FAILED, message));
    }
}
