//! A UnitedDeployment has one workload for each subset, and deletes a workload only when the others have enough
//! ready pods.

use std::sync::Arc;

use refit_api::json::items;
use refit_api::uniteddeployment::SUBSET;

use super::{any, is_member};
use crate::kinds;
use crate::pod;
use crate::store::{Actor, StoredChange, StoredObject};
use crate::workload::replicas;
use crate::world::SimulatedWorld;

impl SimulatedWorld {
    pub(super) fn workloads_of<'a>(
        &'a self,
        united: &'a StoredObject,
    ) -> impl Iterator<Item = &'a Arc<StoredObject>> {
        self.store.all(kinds::SET).filter(|set| set.controller() == Some(united.uid()))
    }
}

fn is_to_a_workload(change: &StoredChange) -> bool {
    (change.actor, change.kind) == (Actor::Manager, kinds::SET)
}

fn others_of_subset<'a>(
    world: &'a SimulatedWorld,
    united: &'a StoredObject,
    set: &'a StoredObject,
) -> impl Iterator<Item = &'a Arc<StoredObject>> {
    world
        .workloads_of(united)
        .filter(|other| other.uid() != set.uid() && other.label(SUBSET) == set.label(SUBSET))
}

pub(super) fn check_size(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let Some(set) = change.after.as_ref().filter(|_| is_to_a_workload(change)) else { return Ok(()) };
    if change.before.as_ref().is_some_and(|before| replicas(before) == replicas(set)) {
        return Ok(());
    }
    any(world.believable_owners(kinds::UNITED, set).map(|united| {
        match others_of_subset(world, united, set)
            .find(|other| change.before.is_none() && !world.may_be_unknown(other))
        {
            Some(other) => Err(format!("{} is created beside {}", set.name(), other.name())),
            None if replicas(set) > replicas(united) => Err(format!("{} outgrows the total", set.name())),
            None => Ok(()),
        }
    }))
}

pub(super) fn check_deletion(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    if !is_to_a_workload(change) || change.after.is_some() {
        return Ok(());
    }
    let set = change.object();
    let is_idle = !world
        .store
        .all(kinds::POD)
        .any(|pod| is_member(pod, set) && world.holds_in_every_believable_state(pod, pod::is_ready));
    // The workloads' own controller plans at the same time, and may take a pod down that was counted on.
    let is_elsewhere = |pod: &StoredObject| pod.is_selected() && pod.controller() != Some(set.uid());
    let up = world.believably_up(&[], |pod| is_elsewhere(pod) && pod::is_ready(pod)).len() as i64;
    any(world.believable_owners(kinds::UNITED, set).map(|united| {
        let subsets = items(&united["spec"]["topology"]["subsets"]);
        let is_wanted = subsets.iter().any(|subset| subset["name"].as_str() == set.label(SUBSET));
        if is_wanted && others_of_subset(world, united, set).next().is_none() {
            Err(format!("{} is deleted, although it is a subset's", set.name()))
        } else if !is_idle && up < replicas(united) {
            Err(format!("deleting {} leaves {up} of {} ready", set.name(), replicas(united)))
        } else {
            Ok(())
        }
    }))
}
