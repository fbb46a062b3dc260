//! Works out the status from the children and from the plan's waits.

use refit_api::advancedcronjob::{ActiveRun, Status};
use refit_api::{Condition, Health, WaitReason};
use refit_runtime::Plan;

use crate::child::{self, ScheduledRun};
use crate::snapshot::Snapshot;

/// Only the newest of more unfinished children are listed, since a status that is too large would record no run.
const MOST_LISTED: usize = 1000;

pub(super) fn observe(Snapshot { cron_job, runs, reconcile, .. }: &Snapshot<'_>) -> Status {
    let kind = cron_job.spec.as_ref().map(|spec| child::resource(spec.child_kind).kind);
    // Whoever may edit a child could otherwise silence its schedule for good, with a time in the future.
    let believable =
        |run: &ScheduledRun| run.scheduled().filter(|time| *time <= reconcile.now.max(run.meta.created));
    let unfinished: Vec<_> = runs.iter().filter(|run| run.end.is_none()).collect();
    Status {
        observed_generation: cron_job.meta.generation,
        child_kind: kind.unwrap_or(&cron_job.status.child_kind).into(),
        active: unfinished[unfinished.len().saturating_sub(MOST_LISTED)..]
            .iter()
            .map(|run| reference(run))
            .collect(),
        last_schedule_time: runs.iter().filter_map(believable).max().max(cron_job.status.last_schedule_time),
        ..Status::default()
    }
}

fn reference(ScheduledRun { resource, meta, .. }: &ScheduledRun) -> ActiveRun {
    ActiveRun {
        api_version: resource.api_version(),
        kind: resource.kind.into(),
        namespace: meta.namespace.to_string(),
        name: meta.name.to_string(),
        uid: meta.uid.to_string(),
        ..ActiveRun::default()
    }
}

/// A pause and a run that is held back are what the spec asks for, so they leave the schedule ready. Otherwise
/// `helm install --wait` would never end for a schedule that is installed paused.
pub(super) fn add_conditions(snapshot: &Snapshot<'_>, status: &mut Status, plan: &mut Plan) {
    let (previous, now) = (&snapshot.cron_job.status.conditions, snapshot.reconcile.now);
    snapshot.reconcile.failures.iter().for_each(|failure| plan.wait_for_retry(failure));
    let (health, reason, message) = match plan.waits.first().map(|wait| (wait.reason, wait.to_string())) {
        Some((reason @ WaitReason::InvalidSpec, why)) => (Health::Stalled, reason.as_str(), why),
        Some((reason @ WaitReason::WriteRefused, why)) => (Health::Underway, reason.as_str(), why),
        Some((WaitReason::JobPaused, _)) => {
            (Health::Ready, "Paused", "no run starts during the pause".into())
        }
        _ => (Health::Ready, "Scheduled", "runs start as scheduled".into()),
    };
    status.conditions = health.conditions(reason, message, previous, now);
    status.conditions.push(Condition::waiting(&plan.waits, previous, now));
    status.waiting = plan.waits.clone();
}
