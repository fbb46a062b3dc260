//! Updates, deletions and evictions together never overdraw a PodUnavailableBudget.

use refit_api::sidecarset::marks::UPGRADE_NOTES;

use super::{any, taken_down};
use crate::kinds;
use crate::pod;
use crate::store::{Actor, StoredChange};
use crate::workload::{replicas, round_up};
use crate::world::SimulatedWorld;

const ACCOUNTABLE: [Actor; 2] = [Actor::Manager, Actor::Evictor];

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    if !world.history.has(kinds::BUDGET) || !ACCOUNTABLE.contains(&change.actor) {
        return Ok(());
    }
    let Some(taken) = taken_down(change, pod::is_ready) else { return Ok(()) };
    // A budget does not hold up the teardown of a workload.
    let has_lasting_set = world.believable(kinds::SET).all(|set| taken.controller() == Some(set.uid()));
    // A budget reserves an admitted disruption until a time on the wall clock.
    let has_lost_reservations = world.has_clock_just_jumped();
    let is_counted_as_down =
        pod::is_being_updated(taken) || taken["metadata"]["annotations"][UPGRADE_NOTES].is_string();
    // An eviction that was admitted because the pod was not ready goes ahead even if the pod now is ready.
    let mut states = world.believable(kinds::POD).filter(|state| state.uid() == taken.uid());
    let is_eviction =
        change.actor == Actor::Evictor && change.after.as_ref().is_none_or(|pod| pod.is_terminating());
    let was_free = is_eviction && states.any(|state| !state.is_terminating() && !pod::is_ready(state));
    if !has_lasting_set || has_lost_reservations || !taken.is_selected() || is_counted_as_down || was_free {
        return Ok(());
    }
    let up = world.believably_up(&ACCOUNTABLE, |pod| pod.is_selected() && world.passes_for_ready(pod)).len()
        as i64;
    any(world.believable(kinds::SET).flat_map(|set| {
        let total = replicas(set);
        world.believable(kinds::BUDGET).map(move |budget| {
            let spec = &budget["spec"];
            let least = round_up(&spec["minAvailable"], total)
                .unwrap_or_else(|| total - round_up(&spec["maxUnavailable"], total).unwrap_or(0));
            if total == 0 || up >= least {
                return Ok(());
            }
            Err(format!(
                "taking {} down leaves {up} of {total} ready, and the budget keeps {least}",
                taken.name()
            ))
        })
    }))
}
