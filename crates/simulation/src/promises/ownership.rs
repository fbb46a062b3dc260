//! Nothing is touched that the set neither owns nor selects.

use std::sync::Arc;

use super::broadcast;
use super::ephemeral;
use super::surge::subset_of;
use crate::cluster::SCHEDULED;
use crate::kinds;
use crate::kinds::broadcast::is_job_pod;
use crate::pod;
use crate::restart::holders;
use crate::store::{Actor, StoredChange, StoredObject};
use crate::world::SimulatedWorld;

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let Some(before) = change.before.as_ref().filter(|_| change.actor == Actor::Manager) else {
        return Ok(());
    };
    // A pod that is merely selected may be adopted, annotated or given another sidecar, but not updated or deleted.
    let after = change.object();
    let is_only_selected_part =
        before["spec"] == after["spec"] || pod::sidecar_images(before) != pod::sidecar_images(after);
    let is_ours = |pod: &StoredObject| {
        world.believable_sets(pod).next().is_some()
            || (pod.is_selected() && !change.begins_deletion() && is_only_selected_part)
    };
    let is_given_back = || holders(after).len() < holders(before).len() && before["spec"] == after["spec"];
    // A spread names its target, so it also moves the stuck pod that a deleted set has left to the collector.
    let is_rescheduled = || {
        let is_left_behind = before.owners().iter().any(|owner| !world.store.has_owner(owner));
        let is_stuck = pod::condition(before, SCHEDULED)["status"] == "False";
        change.begins_deletion() && is_left_behind && is_stuck && !subset_of(before).is_null()
    };
    let may_touch = match change.kind {
        _ if before.is_bystander() => false,
        kinds::POD if is_job_pod(before) => broadcast::may_touch(world, before, change),
        // A restart is for a pod of any owner.
        kinds::POD if is_given_back() => true,
        kinds::POD if is_rescheduled() => true,
        // An EphemeralJob has a check of its own.
        kinds::POD if ephemeral::started_by(change).is_some() => true,
        kinds::NODE | kinds::STORAGE_CLASS | kinds::NAMESPACE => false,
        kinds::POD => world.believable(kinds::POD).any(|pod| pod.uid() == before.uid() && is_ours(pod)),
        _ => true,
    };
    if may_touch { Ok(()) } else { Err(format!("{:?} {} is not the set's", change.kind, before.name())) }
}

/// No adoption stays unfinished, since the object would then outlive its owner.
pub(super) fn check_when_settled(world: &SimulatedWorld) -> Result<(), String> {
    let is_unfinished = |object: &&Arc<StoredObject>| {
        let owners = object.owners();
        !object.is_terminating()
            && owners.len() > 1
            && owners.iter().any(|owner| owner["uid"] == object.uid())
    };
    let mut objects = world.store.kinds().into_iter().flat_map(|kind| world.store.all(kind));
    objects.find(is_unfinished).map_or(Ok(()), |object| Err(format!("{} still owns itself", object.name())))
}
