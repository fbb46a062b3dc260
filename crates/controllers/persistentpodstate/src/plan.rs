//! Decides which records to keep, and says what is wrong. The planner writes nothing but the status.

mod pending;
mod records;

use refit_api::persistentpodstate::Status;
use refit_api::{Condition, Health, Time};
use refit_runtime::Plan;
use refit_webhook::pods::Bypass;

use crate::snapshot::target::TargetWorkload;
use crate::snapshot::{Snapshot, StateObject};

/// No watch reports the end of a recreation that was called off, or a kind that has become readable.
const RETRY_SECONDS: i64 = 5;

/// The reason and message of a condition that is false.
type NotReady = (&'static str, String);

pub(crate) fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let Snapshot { object, now, .. } = *snapshot;
    let (mut plan, old) = (Plan::default(), &object.status);
    let mut pod_states = records::retained(snapshot);
    // The records of a deleted workload go only if none of its pods was orphaned.
    plan.needs_live_state = pod_states.len() < old.pod_states.len()
        && matches!(snapshot.target, TargetWorkload::Terminating | TargetWorkload::Missing);
    let gap = records::renew(snapshot, &mut pod_states);
    let stuck = pending::explain(snapshot, &pod_states, &mut plan);
    if matches!(snapshot.target, TargetWorkload::Recreating | TargetWorkload::Unknown(..)) {
        plan.look_again_at(now.plus_seconds(RETRY_SECONDS));
    }

    let (is_in_force, reason, message) = match snapshot.older {
        Some(older) => (
            false,
            "Conflict",
            format!("the workload already has the PersistentPodState {}", older.meta.name),
        ),
        None => Bypass::condition(snapshot.bypass.as_ref()),
    };
    let in_force = Condition::new(Bypass::CONDITION, is_in_force, reason, &message, &old.conditions, now);
    let not_in_force = (!is_in_force).then_some((reason, message));
    let (health, (reason, message)) = match not_in_force.or(target_fault(snapshot)).or(stuck).or(gap) {
        Some(fault) => (Health::Underway, fault),
        None => (Health::Ready, ("Recording", "every ready pod has a record".into())),
    };
    let mut conditions = vec![in_force];
    conditions.extend(health.conditions(reason, message, &old.conditions, now));

    // A pod may be deleted at any moment, so its record must not wait.
    let is_urgent = pod_states != old.pod_states;
    let recorded_pods = pod_states.len() as u32;
    let status =
        Status { observed_generation: object.meta.generation, pod_states, recorded_pods, conditions };
    plan.set_status(object, old, &status, is_urgent);
    plan
}

/// Reports a spec that cannot be read, and keeps the records for when it has been repaired.
pub(crate) fn halt(object: &StateObject, error: &str, now: Time) -> Plan {
    let (mut plan, old) = (Plan::default(), &object.status);
    let mut conditions =
        vec![Condition::new(Bypass::CONDITION, false, "InvalidSpec", error, &old.conditions, now)];
    conditions.extend(Health::Stalled.conditions("InvalidSpec", error, &old.conditions, now));
    let status = Status { observed_generation: object.meta.generation, conditions, ..old.clone() };
    plan.set_status(object, old, &status, false);
    plan
}

fn target_fault(snapshot: &Snapshot<'_>) -> Option<NotReady> {
    let target = &snapshot.spec.target;
    match &snapshot.target {
        TargetWorkload::Present { .. } => None,
        TargetWorkload::Terminating => Some(("TargetNotFound", format!("{target} is being deleted"))),
        TargetWorkload::Missing => Some(("TargetNotFound", format!("{target} does not exist"))),
        TargetWorkload::Recreating => {
            Some(("TargetRecreating", format!("the records are kept in case {target} is created again")))
        }
        TargetWorkload::Unknown(reason, message) => Some((reason, message.clone())),
    }
}
