//! Frees the children that the stored status records, and deletes the finished ones beyond the history limits.

use refit_runtime::{Action, Intent, Plan, Write};

use crate::child::{RunEnd, ScheduledRun};
use crate::hold;
use crate::snapshot::Snapshot;

pub(super) fn release_and_prune(Snapshot { cron_job, runs, reconcile, .. }: &Snapshot<'_>, plan: &mut Plan) {
    // This is the status as it is stored. The one that this plan writes may never arrive.
    let is_recorded = |run: &ScheduledRun| run.scheduled() <= cron_job.status.last_schedule_time;
    let releases = runs.iter().filter(|run| is_recorded(run)).filter_map(hold::release);
    plan.actions.extend(releases.take(Plan::MAX_ACTIONS));
    // After the clock was set back, a run is recorded only once its time has come again.
    let held = runs.iter().filter(|run| !is_recorded(run) && hold::is_held(&run.meta));
    if let Some(time) = held.filter_map(ScheduledRun::scheduled).filter(|time| *time > reconcile.now).min() {
        plan.look_again_at(time);
    }
    let Ok(spec) = &cron_job.spec else { return };
    for (end, limit) in [(RunEnd::Succeeded, spec.successful_history), (RunEnd::Failed, spec.failed_history)]
    {
        let mut ended: Vec<_> =
            runs.iter().filter(|run| run.end == Some(end) && !run.meta.terminating).collect();
        ended.sort_by_key(|run| (run.started, &run.meta.name));
        ended.truncate(ended.len().saturating_sub(limit as usize));
        let surplus = ended.into_iter().filter(|run| is_recorded(run) && !hold::is_held(&run.meta));
        plan.actions.extend(surplus.take(Plan::MAX_ACTIONS).map(delete));
    }
}

fn delete(run: &ScheduledRun) -> Action {
    Action::new(Intent::Delete, &run.meta.name, vec![Write::delete(run.target())])
        .announced("SuccessfulDelete", "Deleted, since the history is full:")
}
