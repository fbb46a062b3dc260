//! Updates, deletions and evictions together never overdraw a PodUnavailableBudget.

use refit_api::sidecarset::marks::UPGRADE_NOTES;

use super::{any, taken_down};
use crate::pod;
use crate::store::{Actor, Change, Kind};
use crate::workload::{replicas, round_up};
use crate::world::World;

const ACCOUNTABLE: [Actor; 2] = [Actor::Manager, Actor::Evictor];

pub(super) fn check(world: &World, change: &Change) -> Result<(), String> {
    if !world.history.has(Kind::Budget) || !ACCOUNTABLE.contains(&change.actor) {
        return Ok(());
    }
    let Some(victim) = taken_down(change, pod::is_ready) else { return Ok(()) };
    // A budget does not hold up the teardown of a workload.
    let has_lasting_set = world.believable(Kind::Set).all(|set| victim.controller() == Some(set.uid()));
    // What has been admitted is booked for a time by the clock.
    let has_lost_bookings = world.has_clock_just_jumped();
    let is_counted_as_down =
        pod::is_being_updated(victim) || victim["metadata"]["annotations"][UPGRADE_NOTES].is_string();
    // An eviction that was admitted because the pod was not ready goes ahead even if it now is.
    let mut states = world.believable(Kind::Pod).filter(|state| state.uid() == victim.uid());
    let is_eviction =
        change.actor == Actor::Evictor && change.after.as_ref().is_none_or(|pod| pod.is_terminating());
    let was_free = is_eviction && states.any(|state| !state.is_terminating() && !pod::is_ready(state));
    if !has_lasting_set || has_lost_bookings || !victim.is_selected() || is_counted_as_down || was_free {
        return Ok(());
    }
    let up = world.believably_up(&ACCOUNTABLE, |pod| pod.is_selected() && pod::is_ready(pod)).len() as i64;
    any(world.believable(Kind::Set).flat_map(|set| {
        let total = replicas(set);
        world.believable(Kind::Budget).map(move |budget| {
            let spec = &budget["spec"];
            let least = round_up(&spec["minAvailable"], total)
                .unwrap_or_else(|| total - round_up(&spec["maxUnavailable"], total).unwrap_or(0));
            if total == 0 || up >= least {
                return Ok(());
            }
            Err(format!(
                "taking {} down leaves {up} of {total} ready, and the budget keeps {least}",
                victim.name()
            ))
        })
    }))
}
