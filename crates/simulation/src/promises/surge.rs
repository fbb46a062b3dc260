//! No pod is created beyond replicas plus surge, or beyond the limit of its subset.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use refit_api::keys;
use refit_api::workloadspread::MEMBERSHIP;
use refit_model::patch::items;
use serde_json::Value;

use super::{any, claims, is_member};
use crate::store::{Actor, Change, Kind, Object};
use crate::workload::{is_eligible, ordinals, replicas, round_up};
use crate::world::World;
use crate::{Workload, pod};

fn created_pod(change: &Change) -> Option<&Arc<Object>> {
    let is_creation = (change.actor, change.kind) == (Actor::Manager, Kind::Pod) && change.before.is_none();
    change.after.as_ref().filter(|_| is_creation)
}

fn active<'a>(world: &'a World, set: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> {
    let pods = world.store.all(Kind::Pod);
    pods.filter(move |pod| is_member(pod, set) && pod::is_active(pod) && !world.is_unheard_of(pod))
}

pub(super) fn check(world: &World, change: &Change) -> Result<(), String> {
    let Some(new) = created_pod(change) else { return Ok(()) };
    any(world.believable_sets(new).map(|set| match world.history.workload {
        Workload::CloneSet => count_pods(world, set, new),
        Workload::StatefulSet if pod::ordinal(new).is_some_and(|at| ordinals(set).contains(&at)) => Ok(()),
        Workload::StatefulSet => Err(format!("{} is not wanted", new.name())),
        Workload::DaemonSet => count_doubled_nodes(world, set, new),
    }))
}

fn count_pods(world: &World, set: &Object, new: &Object) -> Result<(), String> {
    let is_excluded = |pod: &Object| {
        world.history.excludes_preparing_delete && pod.label(keys::LIFECYCLE_STATE) == Some("PreparingDelete")
    };
    let check = |what: &str, pods: usize, surge: i64| match replicas(set) + surge {
        most if pods as i64 > most => Err(format!("{pods} {what} are active, and the most is {most}")),
        _ => Ok(()),
    };
    let pods: Vec<_> = active(world, set).filter(|pod| !is_excluded(pod)).collect();
    let max_surge = Workload::CloneSet.limits(set, replicas(set)).max_surge;
    if claims::is_temporary(world, new) {
        return check("pods", pods.len(), max_surge);
    }
    // A pause allows no surge, but a pod still returns beside the temporary one that covers for it.
    let unpaused = round_up(&set["spec"]["updateStrategy"]["maxSurge"], replicas(set)).unwrap_or(0);
    check("pods", pods.len(), unpaused)?;

    // Where rollouts keep the claims, a surge pod may stay only in the place of a marked one.
    let marked = world.believable(Kind::Pod).filter(|pod| is_member(pod, set) && claims::is_marked(set, pod));
    let marked = marked.map(|pod| pod.uid()).collect::<BTreeSet<_>>().len() as i64;
    let falls_back =
        claims::keeps_claims(set) && set["spec"]["updateStrategy"]["type"] == "InPlaceIfPossible";
    let permanent = pods.iter().filter(|pod| !claims::is_temporary(world, pod)).count();
    check("permanent pods", permanent, if falls_back { max_surge.min(marked) } else { max_surge })
}

fn count_doubled_nodes(world: &World, set: &Object, new: &Object) -> Result<(), String> {
    let mut by_node: BTreeMap<_, Vec<_>> = BTreeMap::new();
    active(world, set).for_each(|pod| by_node.entry(pod::node(pod)).or_default().push(pod));
    let on_its_node = &by_node[&pod::node(new)];
    if on_its_node.len() < 2 || world.unseen_changes().any(|change| change.kind == Kind::Node) {
        return Ok(());
    }
    let eligible: Vec<_> = world.store.all(Kind::Node).filter(|node| is_eligible(set, node)).collect();
    let most = Workload::DaemonSet.limits(set, eligible.len() as i64).max_surge;
    // A pod that does not work, or is on its way out, is replaced without a place in `maxSurge`.
    let has_worked_throughout = |pod: &&Arc<Object>| world.is_undoubtedly(pod, pod::is_serving);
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

pub(super) fn subset_of(pod: &Object) -> Value {
    let membership = pod["metadata"]["annotations"][MEMBERSHIP].as_str();
    membership.and_then(|text| serde_json::from_str::<Value>(text).ok()).unwrap_or_default()["subset"].clone()
}

pub(super) fn check_subset(world: &World, change: &Change) -> Result<(), String> {
    // A StatefulSet's pods go by ordinal, whatever earlier limits have left in a subset.
    let is_counted = world.history.has(Kind::Spread) && world.history.workload == Workload::CloneSet;
    let Some(new) = created_pod(change).filter(|_| is_counted && !world.has_clock_just_jumped()) else {
        return Ok(());
    };
    let name = &subset_of(new);
    any(world.believable_sets(new).flat_map(|set| {
        let count = active(world, set).filter(|pod| subset_of(pod) == *name).count() as i64;
        world.believable(Kind::Spread).map(move |spread| {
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
