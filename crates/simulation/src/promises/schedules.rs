//! A schedule starts each run once, respects `Forbid`, and catches up once the faults have stopped.

use refit_api::Time;
use refit_api::json::items;
use serde_json::Value;

use super::expect;
use crate::store::{Actor, StoredChange, StoredObject, text};
use crate::workload::NAME;
use crate::world::SimulatedWorld;
use crate::{clock, kinds};

/// No simulated schedule has more than a minute between its runs, and `Forbid` adds the length of one.
const LONGEST_GAP_SECONDS: i64 = 90;

fn scheduled(job: &StoredObject) -> &Value {
    &job["metadata"]["annotations"]["apps.kruise.io/scheduled-at"]
}

fn last_run(cron_job: &StoredObject) -> Option<Time> {
    Time::parse(text(&cron_job["status"]["lastScheduleTime"]))
}

fn is_start(change: &StoredChange) -> bool {
    change.kind == kinds::JOB && change.before.is_none() && change.actor == Actor::Manager
}

/// Returns every Job that managers have ever created for the schedule with this UID.
fn started<'a>(world: &'a SimulatedWorld, owner: Option<&'a str>) -> impl Iterator<Item = &'a StoredObject> {
    let starts = world.store.changes_since(0).iter().filter(|change| is_start(change));
    starts.map(|change| &**change.object()).filter(move |job| job.controller() == owner)
}

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    if let (kinds::CRON_JOB, Some(before), Some(after)) = (change.kind, &change.before, &change.after) {
        return expect("lastScheduleTime goes back", last_run(after) < last_run(before), false);
    } else if !is_start(change) {
        return Ok(());
    }
    let job = change.object();
    let for_that_time = started(world, job.controller()).filter(|other| scheduled(other) == scheduled(job));
    expect(&format!("the Jobs for {}", scheduled(job)), for_that_time.count(), 1)?;
    let forbids = |owner: &std::sync::Arc<StoredObject>| owner["spec"]["concurrencyPolicy"] == "Forbid";
    if !world.believable_owners(kinds::CRON_JOB, job).all(forbids) {
        return Ok(());
    }
    let is_running = |other: &&StoredObject| {
        let now = world.store.get(kinds::JOB, other.name());
        now.is_some_and(|now| now.uid() == other.uid() && now["status"]["conditions"].is_null())
    };
    expect("the unfinished Jobs under Forbid", started(world, job.controller()).filter(is_running).count(), 1)
}

/// Checks that a schedule which has no reason to skip runs has had one lately.
pub(crate) fn check_is_running(world: &SimulatedWorld) -> Result<(), String> {
    let Some(cron_job) = world.store.get(kinds::CRON_JOB, NAME) else { return Ok(()) };
    let may_skip =
        cron_job["spec"]["paused"] == true || !cron_job["spec"]["startingDeadlineSeconds"].is_null();
    let since = last_run(&cron_job).or(Time::parse(text(&cron_job["metadata"]["creationTimestamp"])));
    let is_recent = since >= Some(clock::now().plus_seconds(-LONGEST_GAP_SECONDS));
    expect(&format!("the schedule runs, with the status {}", cron_job["status"]), may_skip || is_recent, true)
}

pub(super) fn check_when_settled(world: &SimulatedWorld) -> Result<(), String> {
    let Some(cron_job) = world.store.get(kinds::CRON_JOB, NAME) else { return Ok(()) };
    let jobs = world.store.all(kinds::JOB);
    expect("the Jobs with a finalizer", jobs.clone().filter(|job| job.has_finalizers()).count(), 0)?;
    expect("the active runs", items(&cron_job["status"]["active"]).len(), 0)?;
    let latest =
        started(world, Some(cron_job.uid())).filter_map(|job| Time::parse(text(scheduled(job)))).max();
    expect("the latest run is recorded", last_run(&cron_job) >= latest, true)?;
    for (ending, limit) in [("Complete", "successfulJobsHistoryLimit"), ("Failed", "failedJobsHistoryLimit")]
    {
        let kept = jobs.clone().filter(|job| job["status"]["conditions"][0]["type"] == ending).count() as u64;
        expect(
            &format!("{kept} Jobs are within {limit}"),
            kept <= cron_job["spec"][limit].as_u64().unwrap_or(1),
            true,
        )?;
    }
    Ok(())
}
