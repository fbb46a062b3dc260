//! Sums the namespaces up in the status.

use refit_api::resourcedistribution::{DistributionCondition, Obstacle, Status};
use refit_api::text::printable;
use refit_api::{Condition, Time, WaitReason};
use refit_runtime::{Plan, Progress};

use crate::snapshot::DistributionObject;

/// The namespaces that are not as the spec says, each with its obstacle and cause.
pub(super) type Blocked = Vec<(String, Obstacle, String)>;

pub(super) fn report(
    plan: &mut Plan,
    distribution: &DistributionObject,
    (desired, succeeded): (u32, u32),
    mut blocked: Blocked,
    now: Time,
) {
    blocked.sort_by(|this, that| this.0.cmp(&that.0));
    for (namespace, obstacle, cause) in &blocked {
        match obstacle {
            Obstacle::Conflict => plan.wait(WaitReason::CopyConflict, namespace, ""),
            Obstacle::NoNamespace => plan.wait(WaitReason::NamespaceMissing, namespace, ""),
            _ => plan.wait(WaitReason::CopyRefused, namespace, cause),
        }
    }
    let condition = |(obstacle, kind): (Obstacle, &str)| {
        let own = blocked.iter().filter(|(_, other, _)| *other == obstacle);
        let cause = own.clone().next().map(|(_, _, cause)| printable(cause, 400));
        let failed_namespace = own.map(|(namespace, ..)| namespace.clone()).collect();
        DistributionCondition { failed_namespace, ..condition(distribution, kind, cause, now) }
    };
    let status = Status {
        observed_generation: distribution.meta.generation,
        desired,
        succeeded,
        failed: desired - succeeded,
        conditions: Obstacle::CONDITIONS.map(condition).into(),
        waiting: plan.waits.clone(),
    };
    plan.progress = Some(Progress { desired, current: succeeded, available: succeeded, updated: succeeded });
    let is_new_spec = distribution.status.observed_generation != status.observed_generation;
    plan.set_status(distribution, &distribution.status, &status, is_new_spec || succeeded == desired);
}

/// Says that the spec cannot be acted on. The copies and their counts stay as they are.
pub(super) fn report_invalid(distribution: &DistributionObject, fault: &str, now: Time) -> Plan {
    let (mut plan, mut status) = (Plan::default(), distribution.status.clone());
    plan.wait(WaitReason::InvalidSpec, "", fault);
    status.conditions.retain(|it| it.kind != Condition::STALLED);
    status.conditions.push(condition(
        distribution,
        Condition::STALLED,
        Some(WaitReason::InvalidSpec.as_str().into()),
        now,
    ));
    (status.observed_generation, status.waiting) = (distribution.meta.generation, plan.waits.clone());
    plan.set_status(distribution, &distribution.status, &status, true);
    plan
}

fn condition(
    distribution: &DistributionObject,
    kind: &str,
    cause: Option<String>,
    now: Time,
) -> DistributionCondition {
    let status = if cause.is_some() { "True" } else { "False" };
    let unchanged = distribution.status.conditions.iter().find(|it| it.kind == kind && it.status == status);
    DistributionCondition {
        kind: kind.into(),
        status: status.into(),
        reason: cause.unwrap_or_else(|| "Succeeded".into()),
        last_transition_time: unchanged.and_then(|it| it.last_transition_time).or(Some(now.whole_second())),
        failed_namespace: Vec::new(),
    }
}
