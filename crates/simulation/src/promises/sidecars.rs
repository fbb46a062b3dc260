//! A SidecarSet's upgrade keeps no more pods down than its own `maxUnavailable`.

use std::collections::BTreeSet;

use super::{any, taken_down};
use crate::companions::EMPTY_SIDECAR;
use crate::pod;
use crate::store::{Change, Kind};
use crate::workload::round_up;
use crate::world::World;

/// The image for which this change restarts a sidecar of a ready pod.
fn upgrade(change: &Change) -> Option<&str> {
    let before = pod::sidecar_images(taken_down(change, pod::is_ready)?);
    let images = pod::sidecar_images(change.after.as_ref()?).into_iter().zip(before);
    images.filter(|(new, old)| new != old && *new != EMPTY_SIDECAR).map(|(new, _)| new).next()
}

pub(super) fn check(world: &World, change: &Change) -> Result<(), String> {
    let Some(image) = world.history.has(Kind::Sidecars).then(|| upgrade(change)).flatten() else {
        return Ok(());
    };
    let down = world
        .store
        .all(Kind::Pod)
        .filter(|pod| pod.is_selected() && pod::is_active(pod) && !pod::is_ready(pod));
    let through_the_upgrade = down.filter(|pod| pod::sidecar_images(pod).contains(&image)).filter(|pod| {
        let mut falls = world.store.changes_since(0).iter().rev();
        falls
            .find(|fall| taken_down(fall, pod::is_ready).is_some_and(|it| it.uid() == pod.uid()))
            .and_then(upgrade)
            == Some(image)
    });
    let count = through_the_upgrade.count() as i64;
    let selected = world.believable(Kind::Pod).filter(|pod| pod.is_selected() && pod::is_active(pod));
    let size = selected.map(|pod| pod.uid()).collect::<BTreeSet<_>>().len() as i64;
    any(world.believable(Kind::Sidecars).map(|set| {
        match round_up(&set["spec"]["updateStrategy"]["maxUnavailable"], size).unwrap_or(1) {
            most if count > most => Err(format!("{count} pods are down for {image}, and the most is {most}")),
            _ => Ok(()),
        }
    }))
}
