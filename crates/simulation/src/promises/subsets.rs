//! A UnitedDeployment has one workload for each subset, and deletes none before the others can do without it.

use std::sync::Arc;

use refit_api::uniteddeployment::SUBSET;
use refit_model::patch::items;

use super::{any, is_member};
use crate::pod;
use crate::store::{Actor, Change, Kind, Object};
use crate::workload::replicas;
use crate::world::World;

impl World {
    pub(super) fn workloads_of<'a>(&'a self, united: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> {
        self.store.all(Kind::Set).filter(|set| set.controller() == Some(united.uid()))
    }
}

fn is_to_a_workload(change: &Change) -> bool {
    (change.actor, change.kind) == (Actor::Manager, Kind::Set)
}

fn twins<'a>(world: &'a World, united: &'a Object, set: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> {
    world
        .workloads_of(united)
        .filter(|other| other.uid() != set.uid() && other.label(SUBSET) == set.label(SUBSET))
}

pub(super) fn check_size(world: &World, change: &Change) -> Result<(), String> {
    let Some(set) = change.after.as_ref().filter(|_| is_to_a_workload(change)) else { return Ok(()) };
    if change.before.as_ref().is_some_and(|before| replicas(before) == replicas(set)) {
        return Ok(());
    }
    any(world.believable_owners(Kind::United, set).map(|united| {
        match twins(world, united, set).find(|twin| change.before.is_none() && !world.is_unheard_of(twin)) {
            Some(twin) => Err(format!("{} is created beside {}", set.name(), twin.name())),
            None if replicas(set) > replicas(united) => Err(format!("{} outgrows the total", set.name())),
            None => Ok(()),
        }
    }))
}

pub(super) fn check_deletion(world: &World, change: &Change) -> Result<(), String> {
    if !is_to_a_workload(change) || change.after.is_some() {
        return Ok(());
    }
    let set = change.object();
    let is_idle = !world
        .store
        .all(Kind::Pod)
        .any(|pod| is_member(pod, set) && world.is_undoubtedly(pod, pod::is_ready));
    // The workloads' own controller plans at the same time, and may take a pod down that was counted on.
    let is_elsewhere = |pod: &Object| pod.is_selected() && pod.controller() != Some(set.uid());
    let up = world.believably_up(&[], |pod| is_elsewhere(pod) && pod::is_ready(pod)).len() as i64;
    any(world.believable_owners(Kind::United, set).map(|united| {
        let subsets = items(&united["spec"]["topology"]["subsets"]);
        let is_wanted = subsets.iter().any(|subset| subset["name"].as_str() == set.label(SUBSET));
        if is_wanted && twins(world, united, set).next().is_none() {
            Err(format!("{} is deleted, although it is a subset's", set.name()))
        } else if !is_idle && up < replicas(united) {
            Err(format!("deleting {} leaves {up} of {} ready", set.name(), replicas(united)))
        } else {
            Ok(())
        }
    }))
}
