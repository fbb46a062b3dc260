//! No pod is taken down beyond `maxUnavailable`.

use std::collections::BTreeSet;

use super::{any, is_member, taken_down};
use crate::store::{Actor, Change, Kind, Object};
use crate::workload::{is_eligible, ordinals, replicas, round_down};
use crate::world::World;
use crate::{Workload, clock, pod};

pub(super) fn check(world: &World, change: &Change) -> Result<(), String> {
    let victim = (change.actor == Actor::Manager).then(|| taken_down(change, pod::is_serving)).flatten();
    let Some(victim) = victim.filter(|victim| victim.is_selected()) else { return Ok(()) };
    any(world.believable_sets(victim).map(|set| {
        keeps_enough(world, set, victim, "serving", pod::is_serving)?;
        let (seconds, now) = (world.history.workload.min_ready_seconds(set), clock::now());
        let planned = now.plus_millis(-(world.horizon.at.elapsed().as_millis() as i64));
        if seconds == 0
            || !pod::is_available(victim, seconds, planned)
            || !pod::has_run_for(victim, seconds, planned)
            || world.has_clock_just_jumped()
            || may_be_scaling_down(world, set)
        {
            return Ok(());
        }
        keeps_enough(world, set, victim, "available", |pod| pod::is_available(pod, seconds, now))
    }))
}

/// Lowering a CloneSet's `replicas` does not wait for `minReadySeconds`.
fn may_be_scaling_down(world: &World, set: &Object) -> bool {
    let workload = world.history.workload;
    let left = world.believably_up(&[Actor::Manager], |pod| pod::is_active(pod) && is_member(pod, set)).len();
    workload == Workload::CloneSet
        && left as i64 >= replicas(set) + workload.limits(set, replicas(set)).max_surge
}

fn keeps_enough(
    world: &World,
    set: &Object,
    victim: &Object,
    state: &str,
    is_up: impl Fn(&Object) -> bool,
) -> Result<(), String> {
    let workload = world.history.workload;
    let up = world.believably_up(&[Actor::Manager], |pod| is_member(pod, set) && is_up(pod));
    let (size, up) = match workload {
        Workload::CloneSet => (replicas(set), up.len()),
        Workload::StatefulSet => {
            let wanted = ordinals(set);
            let place = |pod: &Object| pod::ordinal(pod).filter(|ordinal| wanted.contains(ordinal));
            if place(victim).is_none() {
                return Ok(());
            }
            (replicas(set), up.iter().filter_map(|pod| place(pod)).collect::<BTreeSet<_>>().len())
        }
        Workload::DaemonSet => {
            let eligible: Vec<_> =
                world.store.all(Kind::Node).filter(|node| is_eligible(set, node)).collect();
            let place = |pod: &Object| eligible.iter().position(|node| pod::node(pod) == Some(node.name()));
            let served: BTreeSet<_> = up.iter().filter_map(|pod| place(pod)).collect();
            let nodes_changed = world.unseen_changes().any(|change| change.kind == Kind::Node);
            if nodes_changed || place(victim).is_none_or(|node| served.contains(&node)) {
                return Ok(());
            }
            (eligible.len() as i64, served.len())
        }
    };
    let floor = size - workload.limits(set, size).max_unavailable - held_back(workload, set, size);
    if up as i64 >= floor {
        return Ok(());
    }
    Err(format!("taking {} down leaves {up} of {size} {state}, and the least is {floor}", victim.name()))
}

/// The nodes that `partitionedScaling` may leave without a pod.
fn held_back(workload: Workload, set: &Object, size: i64) -> i64 {
    let is_staged = set["spec"]["scaleStrategy"]["partitionedScaling"] == true;
    round_down(&workload.rolling(set)["partition"], size).filter(|_| is_staged).unwrap_or(0)
}
