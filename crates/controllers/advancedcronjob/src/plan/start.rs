//! Starts the latest run that is due, unless its deadline or the concurrency policy forbids that.

use refit_api::advancedcronjob::{AdvancedCronJob, Concurrency, SCHEDULED_AT, Status, child_name};
use refit_api::json::set_metadata;
use refit_api::{Time, WaitReason};
use refit_cache::{Key, View};
use refit_cron::Schedule;
use refit_runtime::{Action, Event, Intent, Plan, Write};
use serde_json::json;

use crate::snapshot::{CronJob, Snapshot};
use crate::{child, hold};

/// Timers ignore the wall clock, so after that clock has jumped forward a run is at most this late.
const CLOCK_CHECK_SECONDS: i64 = 600;
const MISSED: &str = "MissedSchedule";

pub(super) fn follow(
    snapshot: &Snapshot<'_>,
    spec: &AdvancedCronJob,
    schedule: &Schedule,
    status: &mut Status,
    plan: &mut Plan,
) {
    let (meta, now) = (&snapshot.cron_job.meta, snapshot.reconcile.now);
    let since = status.last_schedule_time.unwrap_or(meta.created);
    let first = schedule.next(since, since);
    let first_due = first.filter(|first| *first <= now);
    status.next_schedule_time = if first_due.is_some() { schedule.next(since, now) } else { first };
    let is_soon = |next: &Time| *next <= now.plus_seconds(CLOCK_CHECK_SECONDS);
    plan.look_again =
        Some(status.next_schedule_time.filter(is_soon).unwrap_or_else(|| next_clock_check(now)));
    let Some(due) = first_due.and_then(|_| schedule.latest(since, now)) else { return };
    let name = child_name(&meta.name, due);
    if (snapshot.exists)(&name) {
        status.last_schedule_time = Some(due);
        let text = format!("The run for {due} counts as started, since {name} exists already");
        return plan.events.push(Event::warning("AlreadyStarted", text));
    }
    if let Some(seconds) = spec.starting_deadline_seconds
        && plan.has_passed(due.plus_seconds(seconds.into()), now)
    {
        let text = format!("Skipped the run for {due}, which did not start within {seconds} seconds");
        return plan.events.push(Event::warning(MISSED, text));
    }
    status.next_schedule_time = Some(due);
    let unfinished: Vec<_> = snapshot.runs.iter().filter(|run| run.end.is_none()).collect();
    if spec.concurrency == Concurrency::Forbid && !unfinished.is_empty() {
        return unfinished.iter().for_each(|run| plan.wait(WaitReason::EarlierRun, &run.meta.name, ""));
    }
    let mut action = Action { needs_live_owner: true, ..Action::new(Intent::Create, &name, Vec::new()) };
    for run in
        unfinished.iter().filter(|run| spec.concurrency == Concurrency::Replace && !run.meta.terminating)
    {
        action.writes.push(Write::delete(run.target()));
        let event = Event::normal("SuccessfulDelete", "Deleted, since the next run replaces it:");
        action.events.push(Event { subject: Some(run.meta.name.clone()), ..event });
    }
    action.writes.push(create(snapshot.cron_job, spec, due));
    if let Some(first) = first_due.filter(|first| *first < due) {
        let text = format!("Skipped the runs from {first} on, and started only the latest, for {due}");
        action.events.push(Event::warning(MISSED, text));
    }
    let kind = child::resource(spec.child_kind).kind;
    plan.actions.push(action.announced("SuccessfulCreate", format!("Created {kind}")));
}

/// All schedules check the clock together, so that the manager is not woken for each. They do so in the middle of a
/// minute, when only an `@every` schedule can be due.
fn next_clock_check(now: Time) -> Time {
    let since_last = (now.millis().div_euclid(1000) + 30).rem_euclid(CLOCK_CHECK_SECONDS);
    now.whole_second().plus_seconds(CLOCK_CHECK_SECONDS - since_last)
}

fn create(cron_job: &CronJob, spec: &AdvancedCronJob, due: Time) -> Write {
    let (meta, mut child) = (&cron_job.meta, spec.child.to_value());
    set_metadata(&mut child, "annotations", SCHEDULED_AT, due.to_string());
    child["metadata"]["ownerReferences"] = json!([CronJob::RESOURCE.controller_reference(meta)]);
    child["metadata"]["finalizers"] = json!([hold::UNRECORDED]);
    let key = Key { namespace: meta.namespace.clone(), name: child_name(&meta.name, due).into() };
    Write::create(child::resource(spec.child_kind), key, child)
}
