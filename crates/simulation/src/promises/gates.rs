//! A daemon opens a gate only in an update's last batch, while the pod is unready, and once the kubelet has replaced
//! every container that has a new image.

use refit_api::json::items;
use refit_api::keys;
use refit_model::kubelet::{MADE_FROM, SUCCESSOR};

use crate::store::{Actor, StoredChange, StoredObject, text};
use crate::world::SimulatedWorld;
use crate::{kinds, pod};

pub(super) fn check(_: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let (kinds::POD, Some(before), Some(after)) = (change.kind, &change.before, &change.after) else {
        return Ok(());
    };
    let gate_is =
        |it: &StoredObject, status: &str| pod::condition(it, keys::IN_PLACE_UPDATE_READY)["status"] == status;
    if !(change.actor == Actor::Kubelet && gate_is(before, "False") && gate_is(after, "True")) {
        return Ok(());
    }
    let annotations = &before["metadata"]["annotations"];
    if pod::condition(before, "Ready")["status"] == "True"
        || annotations[keys::UPDATE_GRACE].is_string()
        || text(&annotations[keys::UPDATE_STATE]).contains("nextContainer")
    {
        return Err(format!("the gate of {} opens while it is ready, or has work ahead", after.name()));
    }
    let containers =
        items(&after["spec"]["containers"]).iter().zip(items(&after["status"]["containerStatuses"]));
    let mut own = containers.filter(|(container, _)| !pod::is_sidecar(container));
    match own.find(|(container, status)| {
        status.get(SUCCESSOR).unwrap_or(&status[MADE_FROM]) != &container["image"]
    }) {
        Some((container, _)) => Err(format!(
            "the gate of {} opens before container {} is replaced",
            after.name(),
            container["name"]
        )),
        None => Ok(()),
    }
}
