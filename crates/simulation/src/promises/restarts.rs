//! A ContainerRecreateRequest takes only its own pod out of service, does so before a container is stopped, and
//! always returns the pod to service. The budget's check covers the write that takes the pod out.

use refit_api::containerrecreaterequest::{ACTIVE, POD_UID, UNREADY_ACQUIRED};

use super::expect;
use crate::kinds;
use crate::pod;
use crate::restart::{app_status, holders, new_holders};
use crate::store::{StoredChange, StoredObject, text};
use crate::world::SimulatedWorld;

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    match (change.kind, &change.before, &change.after) {
        (kinds::POD, Some(before), Some(pod)) => check_holds(world, before, pod),
        (kinds::RECREATE_REQUEST, Some(before), Some(request)) => {
            check_permission_to_stop(world, before, request)
        }
        _ => Ok(()),
    }
}

fn check_permission_to_stop(
    world: &SimulatedWorld,
    before: &StoredObject,
    request: &StoredObject,
) -> Result<(), String> {
    let may_stop = |request: &StoredObject| !request["metadata"]["annotations"][UNREADY_ACQUIRED].is_null();
    let pod = world.store.get(kinds::POD, text(&request["spec"]["podName"]));
    match pod.filter(|pod| request.label(POD_UID) == Some(pod.uid())) {
        Some(pod) if may_stop(request) && !may_stop(before) => {
            let is_held = holders(&pod).iter().any(|name| name == request.name());
            expect(&format!("{} holds its pod at the go-ahead", request.name()), is_held, true)
        }
        _ => Ok(()),
    }
}

fn check_holds(world: &SimulatedWorld, before: &StoredObject, pod: &StoredObject) -> Result<(), String> {
    new_holders(before, pod).try_for_each(|name| {
        let request =
            world.store.get(kinds::RECREATE_REQUEST, &name).filter(|request| request.has_finalizers());
        let held = request.as_ref().and_then(|request| request.label(POD_UID));
        expect(&format!("the pod that {name} will release"), held, Some(pod.uid()))
    })
}

pub(super) fn check_when_settled(world: &SimulatedWorld) -> Result<(), String> {
    // Nobody mends the broken image of an abandoned pod, and a request waits for its container to be ready.
    let is_broken = |pod: &StoredObject| app_status(pod)["ready"] != true && !pod::is_finished(pod);
    let (broken, working): (Vec<_>, Vec<_>) = world.store.all(kinds::POD).partition(|pod| is_broken(pod));
    let may_wait =
        |request: &StoredObject| broken.iter().any(|pod| request.label(POD_UID) == Some(pod.uid()));
    let waits_for_budget = |request: &StoredObject| {
        request["status"]["phase"] == "Pending"
            && text(&request["status"]["message"]).contains("PodUnavailableBudget")
            && world.store.all(kinds::BUDGET).any(|budget| budget["status"]["unavailableAllowed"] == 0)
    };
    for request in
        world.store.all(kinds::RECREATE_REQUEST).filter(|it| !may_wait(it) && !waits_for_budget(it))
    {
        let is_cleared = request["status"]["phase"] == "Completed"
            && request["spec"]["ttlSecondsAfterFinished"].is_null()
            && request.label(ACTIVE).is_none()
            && !request.has_finalizers();
        expect(&format!("{} is completed and cleared away", request.name()), is_cleared, true)?;
    }
    working
        .iter()
        .try_for_each(|pod| expect(&format!("the holds on {}", pod.name()), holders(pod), Vec::new()))
}
