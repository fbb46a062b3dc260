//! A ContainerRecreateRequest takes only its own pod out of service, and always gives it back.

use refit_api::containerrecreaterequest::{ACTIVE, POD_UID};

use super::expect;
use crate::restart::{holders, new_holders};
use crate::store::{Change, Kind};
use crate::world::World;

pub(super) fn check(world: &World, change: &Change) -> Result<(), String> {
    let (Kind::Pod, Some(before), Some(pod)) = (change.kind, &change.before, &change.after) else {
        return Ok(());
    };
    new_holders(before, pod).try_for_each(|name| {
        let request = world.store.get(Kind::Restart, &name).filter(|request| request.has_finalizers());
        let held = request.as_ref().and_then(|request| request.label(POD_UID));
        expect(&format!("the pod that {name} will release"), held, Some(pod.uid()))
    })
}

pub(super) fn check_at_rest(world: &World) -> Result<(), String> {
    for request in world.store.all(Kind::Restart) {
        let is_cleared = request["status"]["phase"] == "Completed"
            && request["spec"]["ttlSecondsAfterFinished"].is_null()
            && request.label(ACTIVE).is_none()
            && !request.has_finalizers();
        expect(&format!("{} is completed and cleared away", request.name()), is_cleared, true)?;
    }
    let mut pods = world.store.all(Kind::Pod);
    pods.try_for_each(|pod| expect(&format!("the holds on {}", pod.name()), holders(pod), Vec::new()))
}
