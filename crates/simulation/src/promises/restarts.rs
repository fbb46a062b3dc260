//! A ContainerRecreateRequest takes only its own pod out of service, does so before any stop, and always gives it
//! back. The budget's check judges the write that takes it out.

use refit_api::containerrecreaterequest::{ACTIVE, POD_UID, UNREADY_ACQUIRED};

use super::expect;
use crate::pod;
use crate::restart::{app_status, holders, new_holders};
use crate::store::{Change, Kind, Object, text};
use crate::world::World;

pub(super) fn check(world: &World, change: &Change) -> Result<(), String> {
    match (change.kind, &change.before, &change.after) {
        (Kind::Pod, Some(before), Some(pod)) => check_holds(world, before, pod),
        (Kind::Restart, Some(before), Some(request)) => check_go_ahead(world, before, request),
        _ => Ok(()),
    }
}

fn check_go_ahead(world: &World, before: &Object, request: &Object) -> Result<(), String> {
    let has_go_ahead = |request: &Object| !request["metadata"]["annotations"][UNREADY_ACQUIRED].is_null();
    let pod = world.store.get(Kind::Pod, text(&request["spec"]["podName"]));
    match pod.filter(|pod| request.label(POD_UID) == Some(pod.uid())) {
        Some(pod) if has_go_ahead(request) && !has_go_ahead(before) => {
            let is_held = holders(&pod).iter().any(|name| name == request.name());
            expect(&format!("{} holds its pod at the go-ahead", request.name()), is_held, true)
        }
        _ => Ok(()),
    }
}

fn check_holds(world: &World, before: &Object, pod: &Object) -> Result<(), String> {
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
    let waits_for_budget = |request: &Object| {
        request["status"]["phase"] == "Pending"
            && text(&request["status"]["message"]).contains("PodUnavailableBudget")
            && world.store.all(Kind::Budget).any(|budget| budget["status"]["unavailableAllowed"] == 0)
    };
    for request in world.store.all(Kind::Restart).filter(|it| !may_wait(it) && !waits_for_budget(it)) {
        let is_cleared = request["status"]["phase"] == "Completed"
            && request["spec"]["ttlSecondsAfterFinished"].is_null()
            && request.label(ACTIVE).is_none()
            && !request.has_finalizers();
        expect(&format!("{} is completed and cleared away", request.name()), is_cleared, true)?;
    }
    sound.iter().try_for_each(|pod| expect(&format!("the holds on {}", pod.name()), holders(pod), Vec::new()))
}
