//! No claim is deleted, or handed to the garbage collector, that a pod uses or the policy keeps.

use std::collections::BTreeSet;
use std::sync::Arc;

use refit_api::json::items;
use refit_api::{Gate, keys};

use super::{any, is_member};
use crate::kinds;
use crate::store::{Actor, StoredChange, StoredObject};
use crate::workload::{ordinals, replicas};
use crate::world::SimulatedWorld;
use crate::{SetKind, pod};

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    if change.kind != kinds::PVC {
        return Ok(());
    }
    let claim = change.object();
    if change.begins_deletion() {
        check_unused(world, change.actor, claim)?;
    }
    let had = change.before.as_ref().map_or(&[][..], |before| before.owners());
    let mut new_owners = claim.owners().iter().filter(|it| !had.contains(it) && it["uid"] != claim.uid());
    match (change.actor, world.history.workload) {
        (Actor::Manager, SetKind::CloneSet) => {
            let gives_up = change.begins_deletion() || new_owners.any(|owner| owner["kind"] == "Pod");
            if gives_up { check_not_for_reuse(world, claim) } else { Ok(()) }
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

/// Finds a claim's sets by name, because a claim may have no owner.
fn sets_of<'a>(
    world: &'a SimulatedWorld,
    claim: &'a StoredObject,
) -> impl Iterator<Item = &'a Arc<StoredObject>> {
    let name = claim.name().trim_start_matches("data-").rsplit_once('-').map(|(set, _)| set);
    world.believable(kinds::SET).filter(move |set| Some(set.name()) == name)
}

fn check_unused(world: &SimulatedWorld, actor: Actor, claim: &StoredObject) -> Result<(), String> {
    // The collector takes a deleted set's claims whoever uses them.
    let is_protected = |pod: &StoredObject| {
        actor == Actor::Manager
            || (world.store.all(kinds::SET).any(|set| is_member(pod, set))
                && claim.owners().iter().all(|owner| owner["kind"] == "Pod"))
    };
    let mut users =
        world.store.all(kinds::POD).filter(|pod| pod::claims(pod).any(|name| name == claim.name()));
    match users.find(|pod| pod::is_active(pod) && is_protected(pod) && !world.may_be_unknown(pod)) {
        Some(pod) => Err(format!("{} is deleted while {} uses it", claim.name(), pod.name())),
        None => Ok(()),
    }
}

/// With reuse, a claim goes only with a surge pod, or with a pod that the CloneSet itself has deleted for good.
fn check_not_for_reuse(world: &SimulatedWorld, claim: &StoredObject) -> Result<(), String> {
    let pod = claim.name().trim_start_matches("data-");
    let mut sets = sets_of(world, claim);
    if is_for_surge(claim) || sets.any(|set| set["spec"]["scaleStrategy"]["disablePVCReuse"] == true) {
        return Ok(());
    }
    if !world.deleted_by_manager.contains(pod) {
        return Err(format!("{} is given up, although it is kept for reuse", claim.name()));
    }
    let mut history = world.store.changes_since(0).iter().rev();
    let pod = history.find(|change| change.kind == kinds::POD && change.object().name() == pod);
    let is_permanent = |set: &StoredObject| {
        !keeps_claims(set)
            || pod.is_some_and(|pod| is_unwanted(world, set, pod.object()))
            || is_outdated(world, set, claim)
    };
    match sets_of(world, claim).any(|set| is_permanent(set)) {
        true => Ok(()),
        false => Err(format!("{} is deleted in a rollout, although a successor should get it", claim.name())),
    }
}

/// Whether a CloneSet's rollouts must leave its claims alone.
pub(super) fn keeps_claims(set: &StoredObject) -> bool {
    let spec = &set["spec"];
    spec["scaleStrategy"]["disablePVCReuse"] != true
        && !items(&spec["volumeClaimTemplates"]).is_empty()
        && spec["updateStrategy"]["type"].as_str().is_some_and(|policy| policy != "ReCreate")
}

fn is_for_surge(claim: &StoredObject) -> bool {
    claim.label("refit.dev/claim-role") == Some("surge")
}

/// Whether the pod is a surge pod that has to go at the end of the rollout.
pub(super) fn is_temporary(world: &SimulatedWorld, pod: &StoredObject) -> bool {
    pod::claims(pod).filter_map(|name| world.store.get(kinds::PVC, name)).any(|claim| is_for_surge(&claim))
}

/// Whether a user, and not a rollout, has marked the pod for deletion.
pub(super) fn is_marked(set: &StoredObject, pod: &StoredObject) -> bool {
    items(&set["spec"]["scaleStrategy"]["podsToDelete"]).iter().any(|name| name == pod.name())
        || (pod.label(keys::SPECIFIED_DELETE).is_some() && !is_marked_by_rollout(pod))
}

fn is_marked_by_rollout(pod: &StoredObject) -> bool {
    pod.label(keys::LIFECYCLE_STATE) == Some("PreparingDelete")
        && !pod["metadata"]["annotations"][keys::MARKED_BY_ROLLOUT].is_null()
}

/// Whether a mark or a scale-down explains the pod's deletion.
fn is_unwanted(world: &SimulatedWorld, set: &StoredObject, pod: &StoredObject) -> bool {
    if is_marked(set, pod) {
        return true;
    }
    if pod.label(keys::LIFECYCLE_STATE) == Some("PreparingDelete") {
        return !is_marked_by_rollout(pod);
    }
    let active = world.believable(kinds::POD).filter(|it| is_member(it, set) && pod::is_active(it));
    let permanent = active.filter(|it| !is_temporary(world, it)).map(|it| it.name()).chain([pod.name()]);
    permanent.collect::<BTreeSet<_>>().len() as i64 > replicas(set)
}

/// Without the gate, only a claim that is unlike its template may be replaced.
fn is_outdated(world: &SimulatedWorld, set: &StoredObject, claim: &StoredObject) -> bool {
    let templates = &set["spec"]["volumeClaimTemplates"];
    if !world.history.gates.is_on(Gate::RecreatePodWhenChangeVCTInCloneSetGate) {
        return templates[0]["spec"]["resources"] != claim["spec"]["resources"];
    }
    let mut states =
        world.store.changes_since(0).iter().filter(|it| it.kind == kinds::SET).map(StoredChange::object);
    states.any(|state| state.name() == set.name() && state["spec"]["volumeClaimTemplates"] != *templates)
}

/// Once a set has settled, a surge pod's claim may remain only if a pod of another owner has that pod's name.
pub(super) fn check_surge_is_over(world: &SimulatedWorld, set: &StoredObject) -> Result<(), String> {
    let is_held = |claim: &StoredObject| {
        let pod = world.store.get(kinds::POD, claim.name().trim_start_matches("data-"));
        pod.is_some_and(|pod| !is_member(&pod, set))
    };
    let mut own = world.store.all(kinds::PVC).filter(|claim| claim.controller() == Some(set.uid()));
    match own.find(|claim| is_for_surge(claim) && !claim.is_terminating() && !is_held(claim)) {
        Some(claim) => Err(format!("{} of a surge pod is left", claim.name())),
        None => Ok(()),
    }
}

/// Whether a StatefulSet's policy lets the claim go with its pod, or else with the set.
pub(super) fn check_owner(set: &StoredObject, claim: &StoredObject, is_pod: bool) -> Result<(), String> {
    let policy = &set["spec"]["persistentVolumeClaimRetentionPolicy"];
    let is_scaled_away = || pod::ordinal(claim).is_some_and(|ordinal| !ordinals(set).contains(&ordinal));
    match is_pod {
        true if policy["whenScaled"] == "Delete" && is_scaled_away() => Ok(()),
        false if policy["whenDeleted"] == "Delete" => Ok(()),
        true => Err(format!("{} is to go with its pod, against the policy", claim.name())),
        false => Err(format!("{} is to go with the set, against the policy", claim.name())),
    }
}
