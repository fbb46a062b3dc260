//! No claim is deleted, or handed to the garbage collector, that a pod uses or the policy keeps.

use std::sync::Arc;

use super::{any, is_member};
use crate::store::{Actor, Change, Kind, Object};
use crate::workload::ordinals;
use crate::world::World;
use crate::{Workload, pod};

pub(super) fn check(world: &World, change: &Change) -> Result<(), String> {
    if change.kind != Kind::Claim {
        return Ok(());
    }
    let claim = change.object();
    if change.begins_deletion() {
        check_unused(world, change.actor, claim)?;
    }
    let had = change.before.as_ref().map_or(&[][..], |before| before.owners());
    let mut new_owners = claim.owners().iter().filter(|owner| !had.contains(owner));
    match (change.actor, world.history.workload) {
        (Actor::Manager, Workload::CloneSet) => {
            let condemns = change.begins_deletion() || new_owners.any(|owner| owner["kind"] == "Pod");
            if condemns { check_not_for_reuse(world, claim) } else { Ok(()) }
        }
        (Actor::Manager, _) if change.begins_deletion() => {
            Err(format!("{} is deleted outright", claim.name()))
        }
        (Actor::Manager, _) => new_owners.try_for_each(|owner| {
            any(sets_of(world, claim).map(|set| check_owner(set, claim, owner["kind"] == "Pod")))
        }),
        _ => Ok(()),
    }
}

/// By name, since a claim may have no owner.
fn sets_of<'a>(world: &'a World, claim: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> {
    let name = claim.name().trim_start_matches("data-").rsplit_once('-').map(|(set, _)| set);
    world.believable(Kind::Set).filter(move |set| Some(set.name()) == name)
}

fn check_unused(world: &World, actor: Actor, claim: &Object) -> Result<(), String> {
    // The collector takes a deleted set's claims whoever uses them.
    let is_protected = |pod: &Object| {
        actor == Actor::Manager
            || (world.store.all(Kind::Set).any(|set| is_member(pod, set))
                && claim.owners().iter().all(|owner| owner["kind"] == "Pod"))
    };
    let mut users =
        world.store.all(Kind::Pod).filter(|pod| pod::claims(pod).any(|name| name == claim.name()));
    match users.find(|pod| pod::is_active(pod) && is_protected(pod) && !world.is_unheard_of(pod)) {
        Some(pod) => Err(format!("{} is deleted while {} uses it", claim.name(), pod.name())),
        None => Ok(()),
    }
}

/// With reuse, a claim goes only with a pod that the CloneSet itself has deleted.
fn check_not_for_reuse(world: &World, claim: &Object) -> Result<(), String> {
    let pod = claim.name().trim_start_matches("data-");
    let mut sets = sets_of(world, claim);
    if world.dismissed.contains(pod)
        || sets.any(|set| set["spec"]["scaleStrategy"]["disablePVCReuse"] == true)
    {
        return Ok(());
    }
    Err(format!("{} is given up, although it is kept for reuse", claim.name()))
}

/// Whether a StatefulSet's policy lets the claim go with its pod, or else with the set.
pub(super) fn check_owner(set: &Object, claim: &Object, is_pod: bool) -> Result<(), String> {
    let policy = &set["spec"]["persistentVolumeClaimRetentionPolicy"];
    let is_scaled_away = || pod::ordinal(claim).is_some_and(|ordinal| !ordinals(set).contains(&ordinal));
    match is_pod {
        true if policy["whenScaled"] == "Delete" && is_scaled_away() => Ok(()),
        false if policy["whenDeleted"] == "Delete" => Ok(()),
        true => Err(format!("{} is to go with its pod, against the policy", claim.name())),
        false => Err(format!("{} is to go with the set, against the policy", claim.name())),
    }
}
