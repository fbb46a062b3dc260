//! No pod is taken down beyond `maxUnavailable`.

use std::collections::BTreeSet;

use super::{any, is_member, taken_down};
use crate::kinds;
use crate::store::{Actor, StoredChange, StoredObject};
use crate::workload::{is_eligible, ordinals, replicas, round_down};
use crate::world::SimulatedWorld;
use crate::{SetKind, clock, pod};

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let taken = (change.actor == Actor::Manager).then(|| taken_down(change, pod::is_serving)).flatten();
    let Some(taken) = taken.filter(|taken| taken.is_selected()) else { return Ok(()) };
    any(world.believable_sets(taken).map(|set| {
        keeps_enough(world, set, taken, "serving", |pod| {
            pod::is_serving(pod) || pod::seems_to_serve(pod) && world.has_clock_jumped_in_update(pod)
        })?;
        let (seconds, now) = (world.history.workload.min_ready_seconds(set), clock::now());
        let planned = now.plus_millis(-(world.leader_knowledge.at.elapsed().as_millis() as i64));
        if seconds == 0
            || !pod::is_available(taken, seconds, planned)
            || !pod::has_run_for(taken, seconds, planned)
            || world.has_clock_just_jumped()
            || may_be_scaling_down(world, set)
        {
            return Ok(());
        }
        keeps_enough(world, set, taken, "available", |pod| pod::is_available(pod, seconds, now))
    }))
}

/// Lowering a CloneSet's `replicas` does not wait for `minReadySeconds`.
fn may_be_scaling_down(world: &SimulatedWorld, set: &StoredObject) -> bool {
    let workload = world.history.workload;
    let left = world.believably_up(&[Actor::Manager], |pod| pod::is_active(pod) && is_member(pod, set)).len();
    workload == SetKind::CloneSet
        && left as i64 >= replicas(set) + workload.limits(set, replicas(set)).max_surge
}

fn keeps_enough(
    world: &SimulatedWorld,
    set: &StoredObject,
    taken: &StoredObject,
    state: &str,
    is_up: impl Fn(&StoredObject) -> bool,
) -> Result<(), String> {
    let workload = world.history.workload;
    let up = world.believably_up(&[Actor::Manager], |pod| is_member(pod, set) && is_up(pod));
    let (size, up) = match workload {
        SetKind::CloneSet => (replicas(set), up.len()),
        SetKind::StatefulSet => {
            let wanted = ordinals(set);
            let position = |pod: &StoredObject| pod::ordinal(pod).filter(|ordinal| wanted.contains(ordinal));
            if position(taken).is_none() {
                return Ok(());
            }
            (replicas(set), up.iter().filter_map(|pod| position(pod)).collect::<BTreeSet<_>>().len())
        }
        SetKind::DaemonSet => {
            let eligible: Vec<_> =
                world.store.all(kinds::NODE).filter(|node| is_eligible(set, node)).collect();
            let position =
                |pod: &StoredObject| eligible.iter().position(|node| pod::node(pod) == Some(node.name()));
            let served: BTreeSet<_> = up.iter().filter_map(|pod| position(pod)).collect();
            let nodes_changed = world.unseen_changes().any(|change| change.kind == kinds::NODE)
                || super::stages::moves_between_nodes(world);
            if nodes_changed || position(taken).is_none_or(|node| served.contains(&node)) {
                return Ok(());
            }
            (eligible.len() as i64, served.len())
        }
    };
    let least = size - workload.limits(set, size).max_unavailable - held_back(workload, set, size);
    if up as i64 >= least {
        return Ok(());
    }
    Err(format!("taking {} down leaves {up} of {size} {state}, and the least is {least}", taken.name()))
}

/// Returns the number of nodes that `partitionedScaling` may leave without a pod.
fn held_back(workload: SetKind, set: &StoredObject, size: i64) -> i64 {
    let is_staged = set["spec"]["scaleStrategy"]["partitionedScaling"] == true;
    round_down(&workload.rolling(set)["partition"], size).filter(|_| is_staged).unwrap_or(0)
}
