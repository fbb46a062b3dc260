//! Pull jobs reach the nodes that they select, and take nothing away that is someone else's.

use std::sync::Arc;

use refit_api::json::items;
use serde_json::Value;

use super::expect;
use crate::daemons::BY_HAND;
use crate::kinds::{self, ObjectKind};
use crate::pod;
use crate::store::{Actor, StoredChange, StoredObject, text};
use crate::workload::NAME;
use crate::world::SimulatedWorld;

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let Some(before) = change.before.as_ref().filter(|_| change.actor == Actor::Manager) else {
        return Ok(());
    };
    let name = before.name();
    match (change.kind, &change.after) {
        (kinds::NODE_IMAGE, Some(after)) => expect(
            "what the user listed",
            &after["spec"]["images"][BY_HAND],
            &before["spec"]["images"][BY_HAND],
        ),
        (kinds::NODE_IMAGE, None) if is_known_to_exist(world, kinds::NODE, name) => {
            Err(format!("the NodeImage of {name} is deleted, although the node exists"))
        }
        (kinds::PULL_JOB | kinds::LIST_PULL_JOB, None) if before.owners().is_empty() && name == NAME => {
            let has_ttl = before["spec"]["completionPolicy"]["ttlSecondsAfterFinished"].is_number();
            expect("the user's job is deleted after its time", has_ttl && is_completed(before), true)
        }
        _ => Ok(()),
    }
}

/// Whether the object has existed for so long that the leader must know of it.
fn is_known_to_exist(world: &SimulatedWorld, kind: ObjectKind, name: &str) -> bool {
    let mut creations =
        world.unseen_changes().filter(|change| change.kind == kind && change.before.is_none());
    world.store.get(kind, name).is_some() && creations.all(|change| change.object().name() != name)
}

fn is_completed(job: &StoredObject) -> bool {
    !job["status"]["completionTime"].is_null()
}

fn count(job: &StoredObject, field: &str) -> usize {
    job["status"][field].as_u64().unwrap_or(0) as usize
}

/// A job for all nodes does not end with a node overlooked.
pub(super) fn check_all_nodes_reached(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let (kinds::PULL_JOB, Some(before), Some(job)) = (change.kind, &change.before, &change.after) else {
        return Ok(());
    };
    let ends = is_completed(job) && !is_completed(before);
    let is_for_all = job["spec"]["selector"].is_null() && job["spec"]["podSelector"].is_null();
    let known = world
        .store
        .all(kinds::NODE_IMAGE)
        .filter(|it| is_known_to_exist(world, kinds::NODE_IMAGE, it.name()));
    match (known.count(), count(job, "desired")) {
        (nodes, desired) if ends && is_for_all && desired < nodes => {
            Err(format!("{} ends after {desired} of {nodes} nodes", job.name()))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_when_settled(world: &SimulatedWorld) -> Result<(), String> {
    if !world.history.pulls_images() {
        return Ok(());
    }
    let labels = |kind| -> Vec<_> { world.store.all(kind).map(|it| (it.name(), it.label("pool"))).collect() };
    expect("the NodeImages", labels(kinds::NODE_IMAGE), labels(kinds::NODE))?;
    for owner in world.store.all(kinds::NODE_IMAGE).flat_map(|images| tags(images)).flat_map(owners) {
        let exists = world.store.all(kinds::PULL_JOB).any(|job| job.uid() == owner);
        expect(&format!("the owner {owner} of a tag exists"), exists, true)?;
    }
    world.store.all(kinds::PULL_JOB).try_for_each(|job| check_job(world, job))?;
    world.store.all(kinds::LIST_PULL_JOB).try_for_each(|list| check_list(world, list))
}

fn tags(images: &StoredObject) -> impl Iterator<Item = &Value> {
    images["spec"]["images"].as_object().into_iter().flatten().flat_map(|(_, image)| items(&image["tags"]))
}

fn owners(tag: &Value) -> impl Iterator<Item = &str> {
    items(&tag["ownerReferences"]).iter().map(|owner| text(&owner["uid"]))
}

fn never_ends(job: &StoredObject) -> bool {
    job["spec"]["completionPolicy"]["type"] == "Never"
}

fn check_job(world: &SimulatedWorld, job: &StoredObject) -> Result<(), String> {
    let name = job.name();
    let is_pre_download = job.owners().iter().any(|owner| owner["kind"] != "ImageListPullJob");
    expect(&format!("{name} outlives its rollout"), is_pre_download, false)?;
    if is_completed(job) {
        return Ok(());
    }
    // The children of a list that has ended are left as they are, also if they are paused.
    if job["spec"]["parallelism"] == 0 && world.store.all(kinds::LIST_PULL_JOB).any(|list| is_completed(list))
    {
        return Ok(());
    }
    expect(&format!("{name} has ended"), never_ends(job), true)?;
    let targets: Vec<_> =
        world.store.all(kinds::NODE_IMAGE).filter(|node| selects(world, job, node)).collect();
    let tag = text(&job["spec"]["image"]).rsplit(':').next();
    let is_asked = |node: &&&Arc<StoredObject>| {
        tags(node).any(|found| found["tag"].as_str() == tag && owners(found).any(|owner| owner == job.uid()))
    };
    // A jump of the clock makes a pull overdue.
    let may_fail = tag == Some("missing") || world.clock_jumped_at.is_some();
    let answered = count(job, "succeeded") + if may_fail { count(job, "failed") } else { 0 };
    let found = [count(job, "desired"), targets.iter().filter(is_asked).count(), answered];
    expect(&format!("the nodes that {name} wants, has asked and has heard from"), found, [targets.len(); 3])
}

fn selects(world: &SimulatedWorld, job: &StoredObject, node: &StoredObject) -> bool {
    let (selector, name) = (&job["spec"]["selector"], node.name());
    let hosts =
        |pod: &Arc<StoredObject>| pod.is_selected() && pod::is_active(pod) && pod["spec"]["nodeName"] == name;
    selector["matchLabels"]["pool"].as_str().is_none_or(|pool| node.label("pool") == Some(pool))
        && selector["names"].as_array().is_none_or(|names| names.iter().any(|listed| listed == name))
        && (job["spec"]["podSelector"].is_null() || world.store.all(kinds::POD).any(hosts))
}

fn check_list(world: &SimulatedWorld, list: &StoredObject) -> Result<(), String> {
    if is_completed(list) {
        return Ok(());
    }
    expect("the list job has ended", never_ends(list), true)?;
    let children = world.store.all(kinds::PULL_JOB).filter(|job| job.controller() == Some(list.uid()));
    let mut pulled: Vec<_> = children.map(|job| text(&job["spec"]["image"])).collect();
    let mut listed: Vec<_> = items(&list["spec"]["images"]).iter().map(text).collect();
    pulled.sort_unstable();
    listed.sort_unstable();
    expect("the list job's completed images", count(list, "completed"), listed.len())?;
    expect("the list job's children", pulled, listed)
}
