//! An EphemeralJob starts only in pods that it selects, within its limits, and finishes.

use super::any;
use crate::store::{StoredChange, StoredObject, text};
use crate::world::SimulatedWorld;
use crate::{kinds, pod};

/// Returns the UID of the job that has started in this pod.
fn job_in(pod: &StoredObject) -> Option<&str> {
    pod["spec"]["ephemeralContainers"][0]["env"][0]["value"].as_str()
}

fn is_busy(pod: &StoredObject) -> bool {
    !pod::is_finished(pod) && pod["status"]["ephemeralContainerStatuses"][0]["state"]["terminated"].is_null()
}

/// If the change starts a job in a pod, returns the job's UID.
pub(super) fn started_by(change: &StoredChange) -> Option<&str> {
    job_in(change.after.as_ref()?).filter(|_| change.before.as_ref().is_some_and(|it| job_in(it).is_none()))
}

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let Some(uid) = started_by(change) else { return Ok(()) };
    let target = change.object();
    if !target.is_selected() || !pod::is_active(target) {
        return Err(format!("{} is no target of the EphemeralJob", target.name()));
    }
    let started = world.store.all(kinds::POD).filter(|pod| job_in(pod) == Some(uid));
    let (busy, started) = (started.clone().filter(|pod| is_busy(pod)).count() as u64, started.count() as u64);
    any(world.believable(kinds::EPHEMERAL_JOB).filter(|job| job.uid() == uid).map(|job| {
        let spec = &job["spec"];
        let is_allowed = spec["paused"] != true
            && busy <= spec["parallelism"].as_u64().unwrap_or(1)
            && spec["replicas"].as_u64().is_none_or(|most| started <= most);
        if is_allowed {
            Ok(())
        } else {
            Err(format!("{busy} of {started} started pods are busy under {spec}"))
        }
    }))
}

/// A job may stay unfinished only for lack of targets.
pub(super) fn check_when_settled(world: &SimulatedWorld) -> Result<(), String> {
    let is_target = |job: &StoredObject, pod: &StoredObject| match job_in(pod) {
        Some(uid) => uid == job.uid(),
        None => pod.is_selected() && pod::is_active(pod) && !pod.is_bystander(),
    };
    for job in world.store.all(kinds::EPHEMERAL_JOB) {
        let has_finished = matches!(text(&job["status"]["phase"]), "Succeeded" | "Failed");
        if !has_finished && world.store.all(kinds::POD).any(|pod| is_target(job, pod)) {
            return Err(format!("the EphemeralJob does not finish: {}", job["status"]));
        }
    }
    Ok(())
}
