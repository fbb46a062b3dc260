//! No claim is deleted, or handed to the garbage collector, that a pod uses or the policy keeps.

use std::collections::BTreeSet;
use std::sync::Arc;

use refit_api::{Gate, keys};
use refit_model::patch::items;

use super::{any, is_member};
use crate::store::{Actor, Change, Kind, Object};
use crate::workload::{ordinals, replicas};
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

/// With reuse, a claim goes only with a surge pod, or with a pod that the CloneSet itself has deleted for good.
fn check_not_for_reuse(world: &World, claim: &Object) -> Result<(), String> {
    let pod = claim.name().trim_start_matches("data-");
    let mut sets = sets_of(world, claim);
    if is_for_surge(claim) || sets.any(|set| set["spec"]["scaleStrategy"]["disablePVCReuse"] == true) {
        return Ok(());
    }
    if !world.dismissed.contains(pod) {
        return Err(format!("{} is given up, although it is kept for reuse", claim.name()));
    }
    let mut history = world.store.changes_since(0).iter().rev();
    let pod = history.find(|change| change.kind == Kind::Pod && change.object().name() == pod);
    let is_for_good = |set: &Object| {
        !keeps_claims(set)
            || pod.is_some_and(|pod| is_unwanted(world, set, pod.object()))
            || is_outdated(world, set, claim)
    };
    match sets_of(world, claim).any(|set| is_for_good(set)) {
        true => Ok(()),
        false => Err(format!("{} is deleted in a rollout, although a successor should get it", claim.name())),
    }
}

/// Whether a CloneSet's rollouts must leave its claims alone.
pub(super) fn keeps_claims(set: &Object) -> bool {
    let spec = &set["spec"];
    spec["scaleStrategy"]["disablePVCReuse"] != true
        && !items(&spec["volumeClaimTemplates"]).is_empty()
        && spec["updateStrategy"]["type"].as_str().is_some_and(|policy| policy != "ReCreate")
}

fn is_for_surge(claim: &Object) -> bool {
    claim.label("refit.dev/claim-role") == Some("surge")
}

/// Whether it is a surge pod that has to go at the end of the rollout.
pub(super) fn is_temporary(world: &World, pod: &Object) -> bool {
    pod::claims(pod).filter_map(|name| world.store.get(Kind::Claim, name)).any(|claim| is_for_surge(&claim))
}

/// By a user, and not by a rollout.
pub(super) fn is_marked(set: &Object, pod: &Object) -> bool {
    items(&set["spec"]["scaleStrategy"]["podsToDelete"]).iter().any(|name| name == pod.name())
        || (pod.label(keys::SPECIFIED_DELETE).is_some() && !is_marked_by_rollout(pod))
}

fn is_marked_by_rollout(pod: &Object) -> bool {
    pod.label(keys::LIFECYCLE_STATE) == Some("PreparingDelete")
        && !pod["metadata"]["annotations"][keys::MARKED_BY_ROLLOUT].is_null()
}

/// Whether a mark or a scale-down explains the pod's deletion.
fn is_unwanted(world: &World, set: &Object, pod: &Object) -> bool {
    if is_marked(set, pod) {
        return true;
    }
    if pod.label(keys::LIFECYCLE_STATE) == Some("PreparingDelete") {
        return !is_marked_by_rollout(pod);
    }
    let active = world.believable(Kind::Pod).filter(|it| is_member(it, set) && pod::is_active(it));
    let permanent = active.filter(|it| !is_temporary(world, it)).map(|it| it.name()).chain([pod.name()]);
    permanent.collect::<BTreeSet<_>>().len() as i64 > replicas(set)
}

/// Without the gate, only a claim that is unlike its template may be replaced.
fn is_outdated(world: &World, set: &Object, claim: &Object) -> bool {
    let templates = &set["spec"]["volumeClaimTemplates"];
    if !world.history.gates.is_on(Gate::RecreatePodWhenChangeVCTInCloneSetGate) {
        return templates[0]["spec"]["resources"] != claim["spec"]["resources"];
    }
    let mut states =
        world.store.changes_since(0).iter().filter(|it| it.kind == Kind::Set).map(Change::object);
    states.any(|state| state.name() == set.name() && state["spec"]["volumeClaimTemplates"] != *templates)
}

/// At rest, a set has a surge pod's claim only while a pod of someone else's has it, or has the name that goes with it.
pub(super) fn check_surge_is_over(world: &World, set: &Object) -> Result<(), String> {
    let is_held = |claim: &Object| {
        let pod = world.store.get(Kind::Pod, claim.name().trim_start_matches("data-"));
        pod.is_some_and(|pod| !is_member(&pod, set))
    };
    let mut own = world.store.all(Kind::Claim).filter(|claim| claim.controller() == Some(set.uid()));
    match own.find(|claim| is_for_surge(claim) && !claim.is_terminating() && !is_held(claim)) {
        Some(claim) => Err(format!("{} of a surge pod is left", claim.name())),
        None => Ok(()),
    }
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
