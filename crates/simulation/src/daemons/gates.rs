//! The daemons open a pod's gate once the runtime has the successors of its containers.

use std::sync::Arc;

use refit_cache::{Pod, View};
use refit_inplace_update::{Outgoing, open_early, outgoing};
use refit_model::kubelet::{SUCCESSOR, replace_containers};
use refit_runtime::Verb;

use crate::edits::strategic;
use crate::store::{Actor, StoredObject};
use crate::world::SimulatedWorld;
use crate::{clock, kinds, pod};

/// The daemon misses one update in this many, so that the manager opens gates too.
const MISSES_ONE_IN: u64 = 3;

pub(super) fn open(world: &mut SimulatedWorld, stored: &Arc<StoredObject>) {
    let generation = stored["metadata"]["generation"].as_u64().unwrap_or(0);
    if !pod::is_being_updated(stored)
        || world.history.seed.wrapping_add(generation).is_multiple_of(MISSES_ONE_IN)
    {
        return;
    }
    let Ok(view) = Pod::decode(&stored.json.to_string()) else { return };
    let mut json = stored.json.clone();
    replace_containers(&mut json);
    let has_successor = |outgoing: &Outgoing<'_>| {
        let mut statuses = refit_api::json::items(&json["status"]["containerStatuses"]).iter();
        statuses.any(|it| {
            it["name"] == *outgoing.status.name
                && outgoing.new_image.is_some_and(|image| it[SUCCESSOR] == image)
        })
    };
    let outgoing = outgoing(&view);
    if !outgoing.is_empty()
        && outgoing.iter().all(has_successor)
        && let Verb::Patch { patch, .. } =
            open_early(&view, clock::now()).into_write(&view, clock::now()).verb
    {
        strategic(&mut json, &patch);
        world.update(Actor::Kubelet, kinds::POD, stored, json);
    }
}
