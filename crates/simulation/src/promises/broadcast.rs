//! A BroadcastJob runs one pod on each node, keeps to its parallelism, stops no pod before its end, and ends only once.

use std::sync::Arc;

use refit_api::json::items;
use serde_json::Value;

use super::expect;
use crate::kinds::broadcast::is_job_pod;
use crate::kinds::{self, BROADCAST_JOB};
use crate::pod;
use crate::store::{Actor, StoredChange, StoredObject};
use crate::world::SimulatedWorld;

fn pods_of<'a>(world: &'a SimulatedWorld, job: &'a str) -> impl Iterator<Item = &'a Arc<StoredObject>> {
    world.store.all(kinds::POD).filter(move |pod| pod.controller() == Some(job))
}

fn has_ended(job: &StoredObject) -> bool {
    !job["status"]["completionTime"].is_null()
}

fn has_restarted(pod: &StoredObject) -> bool {
    items(&pod["status"]["containerStatuses"]).iter().any(|status| status["restartCount"].as_i64() > Some(0))
}

/// The check for a second pod on a node allows for no old cache at all.
pub(super) fn check_creation(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let new = change.object();
    let is_creation = (change.actor, change.kind) == (Actor::Manager, kinds::POD) && change.before.is_none();
    let Some(job) = new.controller().filter(|_| is_creation && is_job_pod(new)) else { return Ok(()) };
    let on_node = pods_of(world, job).filter(|pod| pod::node(pod) == pod::node(new));
    expect(&format!("the job's pods on {:?}", pod::node(new)), on_node.count(), 1)?;

    let has_node =
        |pod: &StoredObject| pod::node(pod).is_some_and(|it| world.store.get(kinds::NODE, it).is_some());
    let active =
        pods_of(world, job).filter(|pod| pod::is_active(pod) && !has_restarted(pod) && has_node(pod));
    let limits = world.believable_owners(BROADCAST_JOB, new).map(|job| job["spec"]["parallelism"].as_u64());
    let limit = limits.map(|limit| limit.unwrap_or(u64::MAX)).max().unwrap_or(u64::MAX);
    let nodes_changed = world.unseen_changes().any(|change| change.kind == kinds::NODE);
    match active.count() as u64 {
        active if active > limit && !nodes_changed => {
            Err(format!("{active} pods are active, and the most is {limit}"))
        }
        _ => Ok(()),
    }
}

/// Says whether a manager may make this change to a job's pod.
pub(super) fn may_touch(world: &SimulatedWorld, pod: &StoredObject, change: &StoredChange) -> bool {
    let has_job_ended = world.believable_owners(BROADCAST_JOB, pod).any(|job| has_ended(job));
    change.begins_deletion() && pod::is_active(pod) && (has_job_ended || !pod::is_bound(pod))
}

/// A job completes only when its nodes are done, keeps its final status, and is deleted only by its TTL.
pub(super) fn check_ending(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let (Actor::Manager, BROADCAST_JOB, Some(before)) = (change.actor, change.kind, &change.before) else {
        return Ok(());
    };
    let Some(after) = &change.after else {
        let has_ttl = before["spec"]["completionPolicy"]["ttlSecondsAfterFinished"].is_number();
        return expect("the job is deleted after its time", has_ttl && has_ended(before), true);
    };
    if has_ended(before) {
        let mut status = before["status"].clone();
        status["observedGeneration"] = after["status"]["observedGeneration"].clone();
        return expect("the final status", &after["status"], &status);
    }
    let is_disturbed = |change: &StoredChange| change.kind == kinds::NODE || change.actor == Actor::Outside;
    if after["status"]["phase"] != "completed" || world.unseen_changes().any(is_disturbed) {
        return Ok(());
    }
    check_nodes_are_done(world, after)
}

fn check_nodes_are_done(world: &SimulatedWorld, job: &StoredObject) -> Result<(), String> {
    let pool = &job["spec"]["template"]["spec"]["nodeSelector"]["pool"];
    let fits = |node: &Value| {
        items(&node["spec"]["taints"]).is_empty()
            && (pool.is_null() || node["metadata"]["labels"]["pool"] == *pool)
    };
    world.store.all(kinds::NODE).filter(|node| fits(node)).try_for_each(|node| {
        // A finished pod may be evicted while the status that counts it is being written.
        let own = world.believable(kinds::POD).filter(|pod| pod.controller() == Some(job.uid()));
        let mut pods = own.filter(|pod| pod::node(pod) == Some(node.name()));
        let is_done = pods.any(|pod| pod::is_finished(pod) || has_restarted(pod));
        expect(&format!("the job has run on {}", node.name()), is_done, true)
    })
}

pub(super) fn check_when_settled(world: &SimulatedWorld) -> Result<(), String> {
    world.store.all(BROADCAST_JOB).try_for_each(|job| {
        expect(
            "the job's active pods",
            pods_of(world, job.uid()).filter(|pod| pod::is_active(pod)).count(),
            0,
        )?;
        let (policy, status) = (&job["spec"]["completionPolicy"], &job["status"]);
        if has_ended(job) {
            return expect("the job outlives its TTL", policy["ttlSecondsAfterFinished"].is_number(), false);
        }
        expect("the job may go on", policy["type"] == "Never" || status["desired"] == 0, true)?;
        let finished =
            status["succeeded"].as_u64().zip(status["failed"].as_u64()).map(|(one, other)| one + other);
        expect("the job's finished pods", finished, Some(pods_of(world, job.uid()).count() as u64))?;
        check_nodes_are_done(world, job)
    })
}
