//! Plans one AdvancedCronJob: starts the run that is due, records it, and only then lets it be deleted.

mod history;
mod start;
mod status;

use refit_api::WaitReason;
use refit_api::advancedcronjob::{AdvancedCronJob, Status};
use refit_cron::Schedule;
use refit_runtime::{Event, Plan};

use crate::hold;
use crate::snapshot::Snapshot;

pub(crate) fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let (mut plan, cron_job) = (Plan::default(), snapshot.cron_job);
    if cron_job.meta.terminating {
        plan.actions.extend(snapshot.runs.iter().filter_map(hold::release));
        return plan;
    }
    history::release_and_prune(snapshot, &mut plan);
    let mut status = status::observe(snapshot);
    match runnable(snapshot) {
        Err(fault) => {
            plan.wait(WaitReason::InvalidSpec, "", &fault);
            plan.events.push(Event::warning("InvalidSpec", format!("No run starts: {fault}")));
        }
        Ok((spec, _)) if spec.paused => plan.wait(WaitReason::JobPaused, "", ""),
        Ok((spec, schedule)) => start::follow(snapshot, spec, &schedule, &mut status, &mut plan),
    }
    status::add_conditions(snapshot, &mut status, &mut plan);
    let is_urgent = records_a_run(&cron_job.status, &status);
    plan.set_status(cron_job, &cron_job.status, &status, is_urgent);
    plan
}

fn runnable<'a>(snapshot: &Snapshot<'a>) -> Result<(&'a AdvancedCronJob, Schedule), String> {
    let spec = snapshot.cron_job.spec.as_deref().map_err(Clone::clone)?;
    if let Some(why) = &snapshot.unserved {
        return Err(format!("{}: {why}", spec.child_kind.path()));
    }
    let schedule = Schedule::parse(&spec.schedule, spec.time_zone.as_deref());
    Ok((spec, schedule.map_err(|error| error.to_string())?))
}

fn records_a_run(old: &Status, new: &Status) -> bool {
    old.last_schedule_time != new.last_schedule_time
}
