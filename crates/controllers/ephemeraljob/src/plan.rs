//! Decides in which pods a job starts next, and when it has finished.

mod start;
mod status;
mod targets;

use refit_api::WaitReason;
use refit_api::ephemeraljob::{EphemeralJob, INHERITED_FINALIZER};
use refit_runtime::{Action, Event, Intent, Plan, Target, Write};
use serde_json::json;

use self::status::{JobEnding, StatusDraft};
use self::targets::JobTargets;
use crate::snapshot::{EphemeralJobObject, Snapshot};

pub(crate) fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let (job, now) = (snapshot.job, snapshot.reconcile.now);
    let mut plan: Plan = release_finalizer(job).into();
    if job.meta.terminating {
        return plan;
    }
    let mut status = StatusDraft::new(&job.status, job.meta.generation, now);
    match &job.spec {
        spec if job.status.is_finished() => {
            status.stay_finished();
            if let (Ok(spec), Some(completed)) = (spec, job.status.completion_time) {
                plan.delete_when_expired(job, completed, spec.ttl_seconds_after_finished, now);
            }
        }
        Ok(spec) => advance(snapshot, spec, &mut status, &mut plan),
        Err(error) => {
            plan.wait(WaitReason::InvalidSpec, "", error);
            let text = format!("Nothing is done until the spec is repaired: {error}");
            plan.events.push(Event::warning("InvalidSpec", text));
            status.report_invalid_spec(&plan.waits);
        }
    }
    let status = status.finish(&plan.waits);
    let is_urgent = status.is_finished() || status.observed_generation != job.status.observed_generation;
    plan.set_status(job, &job.status, &status, is_urgent);
    plan
}

fn advance(snapshot: &Snapshot<'_>, spec: &EphemeralJob, status: &mut StatusDraft<'_>, plan: &mut Plan) {
    let targets = JobTargets::of(snapshot, spec);
    plan.job_counts = Some(status.count(&targets));
    if let Some(ending) = ending(snapshot, spec, &targets, status, plan) {
        // A cache that is behind may lack a pod, and the end cannot be taken back.
        plan.needs_live_state = true;
        status.end(ending);
        return;
    }
    if spec.paused {
        plan.wait(WaitReason::JobPaused, "", "");
    } else {
        start::in_next_pods(snapshot, spec, &targets, plan);
    }
    targets.report_waits(plan);
    status.report_underway(spec.paused, &plan.waits);
}

fn ending(
    snapshot: &Snapshot<'_>,
    spec: &EphemeralJob,
    targets: &JobTargets<'_>,
    status: &StatusDraft<'_>,
    plan: &mut Plan,
) -> Option<JobEnding> {
    if spec.paused {
        return None;
    }
    if targets.have_all_finished() {
        return Some(JobEnding::TargetsFinished);
    }
    // The start is stored in whole seconds, which must not shorten the time.
    let deadline = status.start_time().plus_seconds(i64::from(spec.active_deadline_seconds?) + 1);
    plan.has_passed(deadline, snapshot.reconcile.now).then_some(JobEnding::DeadlineExceeded)
}

fn release_finalizer(job: &EphemeralJobObject) -> Action {
    let write = job.meta.has_finalizer(INHERITED_FINALIZER).then(|| {
        let others: Vec<&str> = job
            .meta
            .finalizers
            .iter()
            .map(|name| &**name)
            .filter(|name| *name != INHERITED_FINALIZER)
            .collect();
        Write::patch(Target::unchanged(job), json!({"metadata": {"finalizers": others}}))
    });
    Action::new(Intent::Maintain, &job.meta.name, write.into_iter().collect())
}
