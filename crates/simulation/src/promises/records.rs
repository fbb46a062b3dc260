//! A PersistentPodState never loses the record of a wanted pod, and ends with a record of every pod.

use std::sync::Arc;

use super::expect;
use crate::kinds;
use crate::store::{Actor, StoredChange, StoredObject};
use crate::workload::{NAME, ordinals};
use crate::world::SimulatedWorld;

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let is_checked = (change.actor, change.kind) == (Actor::Manager, kinds::POD_STATE);
    let Some(before) = change.before.as_ref().filter(|_| is_checked) else { return Ok(()) };
    let is_kept =
        |pod: &str| change.after.as_ref().is_some_and(|it| it["status"]["podStates"][pod].is_object());
    let keeps_all = before["spec"]["persistentPodStateRetentionPolicy"] == "WhenDeleted";
    let is_wanted = |pod: &str| {
        let has_pod = |set: &Arc<StoredObject>| ordinals(set).iter().any(|it| pod == format!("{NAME}-{it}"));
        world.believable(kinds::SET).all(|set| !set.is_terminating() && (keeps_all || has_pod(set)))
    };
    let mut recorded = before["status"]["podStates"].as_object().into_iter().flatten().map(|(pod, _)| pod);
    match recorded.find(|pod| !is_kept(pod) && is_wanted(pod)) {
        Some(pod) => Err(format!("the record of {pod} is lost")),
        None => Ok(()),
    }
}

/// Checks a pod of a set that has settled.
pub(super) fn check_is_recorded(world: &SimulatedWorld, pod: &StoredObject) -> Result<(), String> {
    world.store.all(kinds::POD_STATE).try_for_each(|state| {
        let recorded = &state["status"]["podStates"][pod.name()]["nodeName"];
        expect(&format!("the record of {}", pod.name()), recorded, &pod["spec"]["nodeName"])
    })
}
