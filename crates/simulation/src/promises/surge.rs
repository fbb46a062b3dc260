//! No pod is created beyond replicas plus surge, or beyond the limit of its subset.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use refit_api::json::items;
use refit_api::keys;
use refit_api::workloadspread::MEMBERSHIP;
use serde_json::Value;

use super::{any, claims, is_member};
use crate::kinds;
use crate::kinds::broadcast::is_job_pod;
use crate::store::{Actor, StoredChange, StoredObject};
use crate::workload::{is_eligible, ordinals, replicas, round_up};
use crate::world::SimulatedWorld;
use crate::{SetKind, pod};

fn created_pod(change: &StoredChange) -> Option<&Arc<StoredObject>> {
    let is_creation = (change.actor, change.kind) == (Actor::Manager, kinds::POD) && change.before.is_none();
    change.after.as_ref().filter(|pod| is_creation && !is_job_pod(pod))
}

fn active<'a>(
    world: &'a SimulatedWorld,
    set: &'a StoredObject,
) -> impl Iterator<Item = &'a Arc<StoredObject>> {
    let pods = world.store.all(kinds::POD);
    pods.filter(move |pod| is_member(pod, set) && pod::is_active(pod) && !world.may_be_unknown(pod))
}

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let Some(new) = created_pod(change) else { return Ok(()) };
    any(world.believable_sets(new).map(|set| match world.history.workload {
        SetKind::CloneSet => count_pods(world, set, new),
        SetKind::StatefulSet if pod::ordinal(new).is_some_and(|at| ordinals(set).contains(&at)) => Ok(()),
        SetKind::StatefulSet => Err(format!("{} is not wanted", new.name())),
        SetKind::DaemonSet => count_doubled_nodes(world, set, new),
    }))
}

fn count_pods(world: &SimulatedWorld, set: &StoredObject, new: &StoredObject) -> Result<(), String> {
    let is_excluded = |pod: &StoredObject| {
        world.history.excludes_preparing_delete && pod.label(keys::LIFECYCLE_STATE) == Some("PreparingDelete")
    };
    let check = |what: &str, pods: usize, surge: i64| match replicas(set) + surge {
        most if pods as i64 > most => Err(format!("{pods} {what} are active, and the most is {most}")),
        _ => Ok(()),
    };
    let pods: Vec<_> = active(world, set).filter(|pod| !is_excluded(pod)).collect();
    let max_surge = SetKind::CloneSet.limits(set, replicas(set)).max_surge;
    if claims::is_temporary(world, new) {
        return check("pods", pods.len(), max_surge);
    }
    // A pause allows no surge, but a pod still returns beside the surge pod that stood in for it.
    let unpaused = round_up(&set["spec"]["updateStrategy"]["maxSurge"], replicas(set)).unwrap_or(0);
    check("pods", pods.len(), unpaused)?;

    // Where rollouts keep the claims, a surge pod may stay only as the replacement of a marked pod.
    let marked =
        world.believable(kinds::POD).filter(|pod| is_member(pod, set) && claims::is_marked(set, pod));
    let marked = marked.map(|pod| pod.uid()).collect::<BTreeSet<_>>().len() as i64;
    let falls_back =
        claims::keeps_claims(set) && set["spec"]["updateStrategy"]["type"] == "InPlaceIfPossible";
    let permanent = pods.iter().filter(|pod| !claims::is_temporary(world, pod)).count();
    check("permanent pods", permanent, if falls_back { max_surge.min(marked) } else { max_surge })
}

fn count_doubled_nodes(world: &SimulatedWorld, set: &StoredObject, new: &StoredObject) -> Result<(), String> {
    let mut by_node: BTreeMap<_, Vec<_>> = BTreeMap::new();
    active(world, set).for_each(|pod| by_node.entry(pod::node(pod)).or_default().push(pod));
    let on_its_node = &by_node[&pod::node(new)];
    if on_its_node.len() < 2
        || super::stages::moves_between_nodes(world)
        || world.unseen_changes().any(|change| change.kind == kinds::NODE)
    {
        return Ok(());
    }
    let eligible: Vec<_> = world.store.all(kinds::NODE).filter(|node| is_eligible(set, node)).collect();
    let most = SetKind::DaemonSet.limits(set, eligible.len() as i64).max_surge;
    // A pod that does not work, or is on its way out, is replaced without counting against `maxSurge`.
    let has_worked_throughout =
        |pod: &&Arc<StoredObject>| world.holds_in_every_believable_state(pod, pod::is_serving);
    let is_doubled = |pods: &Vec<_>| pods.len() > 1 && pods.iter().any(has_worked_throughout);
    let doubled =
        eligible.iter().filter(|node| by_node.get(&Some(node.name())).is_some_and(is_doubled)).count();
    if most > 0 && (!is_doubled(on_its_node) || doubled as i64 <= most) {
        return Ok(());
    }
    Err(format!(
        "{} is its node's second pod, with {doubled} nodes surging and a maxSurge of {most}",
        new.name()
    ))
}

pub(super) fn subset_of(pod: &StoredObject) -> Value {
    let membership = pod["metadata"]["annotations"][MEMBERSHIP].as_str();
    membership.and_then(|text| serde_json::from_str::<Value>(text).ok()).unwrap_or_default()["subset"].clone()
}

pub(super) fn check_subset(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    // A StatefulSet's pods go by ordinal, whatever earlier limits have left in a subset.
    let is_counted = world.history.has(kinds::SPREAD) && world.history.workload == SetKind::CloneSet;
    let Some(new) = created_pod(change).filter(|_| is_counted && !world.has_clock_just_jumped()) else {
        return Ok(());
    };
    let name = &subset_of(new);
    let own = world.believable_sets(new).next().ok_or("its set is known to be gone")?;
    let count = active(world, own).filter(|pod| subset_of(pod) == *name).count() as i64;
    // A spread names its target, so the size may be that of a set that has replaced the pod's own.
    any(world.believable(kinds::SET).filter(|set| set.name() == own.name()).flat_map(|set| {
        world.believable(kinds::SPREAD).map(move |spread| {
            let subset = items(&spread["spec"]["subsets"]).iter().find(|subset| subset["name"] == *name);
            let subset = subset.ok_or_else(|| format!("{} has joined no subset", new.name()))?;
            match round_up(&subset["maxReplicas"], replicas(set)) {
                Some(most) if count > most => {
                    Err(format!("subset {name} has {count} pods, and the most is {most}"))
                }
                _ => Ok(()),
            }
        })
    }))
}
