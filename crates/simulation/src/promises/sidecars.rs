//! A SidecarSet's upgrade keeps no more pods down than its own `maxUnavailable`.

use std::collections::BTreeSet;

use super::{any, taken_down};
use crate::kinds;
use crate::kinds::sidecars::EMPTY_SIDECAR;
use crate::pod;
use crate::store::StoredChange;
use crate::workload::round_up;
use crate::world::SimulatedWorld;

/// Returns the image for which this change restarts a sidecar of a ready pod.
fn upgrade(change: &StoredChange) -> Option<&str> {
    let before = pod::sidecar_images(taken_down(change, pod::is_ready)?);
    let images = pod::sidecar_images(change.after.as_ref()?).into_iter().zip(before);
    images.filter(|(new, old)| new != old && *new != EMPTY_SIDECAR).map(|(new, _)| new).next()
}

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let Some(image) = world.history.has(kinds::SIDECAR_SET).then(|| upgrade(change)).flatten() else {
        return Ok(());
    };
    let down = world
        .store
        .all(kinds::POD)
        .filter(|pod| pod.is_selected() && pod::is_active(pod) && !world.passes_for_ready(pod));
    let through_the_upgrade = down.filter(|pod| pod::sidecar_images(pod).contains(&image)).filter(|pod| {
        let mut changes = world.store.changes_since(0).iter().rev();
        changes
            .find(|change| taken_down(change, pod::is_ready).is_some_and(|it| it.uid() == pod.uid()))
            .and_then(upgrade)
            == Some(image)
    });
    let count = through_the_upgrade.count() as i64;
    let selected = world.believable(kinds::POD).filter(|pod| pod.is_selected() && pod::is_active(pod));
    let size = selected.map(|pod| pod.uid()).collect::<BTreeSet<_>>().len() as i64;
    any(world.believable(kinds::SIDECAR_SET).map(|set| {
        match round_up(&set["spec"]["updateStrategy"]["maxUnavailable"], size).unwrap_or(1) {
            most if count > most => Err(format!("{count} pods are down for {image}, and the most is {most}")),
            _ => Ok(()),
        }
    }))
}
