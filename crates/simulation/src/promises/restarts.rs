//! A ContainerRecreateRequest takes only its own pod out of service, and always gives it back.

use refit_api::containerrecreaterequest::{ACTIVE, POD_UID};

use super::expect;
use crate::pod;
use crate::restart::{app_status, holders, new_holders};
use crate::store::{Change, Kind, Object};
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
    // Nobody mends the broken image of an abandoned pod, and a request waits for its container to be ready.
    let is_broken = |pod: &Object| app_status(pod)["ready"] != true && !pod::is_finished(pod);
    let (broken, sound): (Vec<_>, Vec<_>) = world.store.all(Kind::Pod).partition(|pod| is_broken(pod));
    let may_wait = |request: &Object| broken.iter().any(|pod| request.label(POD_UID) == Some(pod.uid()));
    for request in world.store.all(Kind::Restart).filter(|request| !may_wait(request)) {
        let is_cleared = request["status"]["phase"] == "Completed"
            && request["spec"]["ttlSecondsAfterFinished"].is_null()
            && request.label(ACTIVE).is_none()
            && !request.has_finalizers();
        expect(&format!("{} is completed and cleared away", request.name()), is_cleared, true)?;
    }
    sound.iter().try_for_each(|pod| expect(&format!("the holds on {}", pod.name()), holders(pod), Vec::new()))
}
