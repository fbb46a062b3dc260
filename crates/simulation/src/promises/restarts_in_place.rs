//! A container is restarted only for a cause that its pod has not been restarted for, only while the pod is out of
//! service, and for every cause in the end.

use refit_api::keys;
use refit_api::restart::{ON, REQUEST, RESTARTED_FOR};
use serde_json::Value;

use super::is_member;
use crate::restart::app_status;
use crate::restart_causes::{CHECKSUM, CONFIG_MAP};
use crate::store::{Actor, StoredChange, StoredObject, text};
use crate::world::SimulatedWorld;
use crate::{kinds, pod};

fn annotation<'a>(object: &'a Value, key: &str) -> &'a Value {
    &object["metadata"]["annotations"][key]
}

fn alters(change: &StoredChange, part: impl Fn(&Value) -> Value) -> bool {
    change
        .before
        .as_ref()
        .zip(change.after.as_ref())
        .is_some_and(|(before, after)| part(before) != part(after))
}

/// Whether a manager tells the daemon to stop an instance of the container `app`.
fn orders_stop(change: &StoredChange) -> bool {
    let listed = |pod: &Value| {
        let baseline = serde_json::from_str::<Value>(text(annotation(pod, keys::UPDATE_BASELINE)));
        baseline.unwrap_or_default()["restarts"]["app"].clone()
    };
    change.actor == Actor::Manager && alters(change, listed) && !listed(change.object()).is_null()
}

fn changes_of<'a>(
    world: &'a SimulatedWorld,
    pod: &'a StoredObject,
) -> impl Iterator<Item = &'a StoredChange> + Clone {
    world.store.changes_since(0).iter().filter(|change| change.object().uid() == pod.uid())
}

pub(super) fn check(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    if change.kind != kinds::POD || !world.history.restarts_in_place() || !orders_stop(change) {
        return Ok(());
    }
    let pod = change.object();
    if pod::is_ready(pod) {
        return Err(format!("a container of {} is stopped while the pod is ready", pod.name()));
    }
    let is_request_or_data = |change: &&StoredChange| {
        change.actor == Actor::Outside
            && alters(change, |it| {
                if change.kind == CONFIG_MAP { it["data"].clone() } else { annotation(it, REQUEST).clone() }
            })
    };
    let requests = world.store.changes_since(0).iter().filter(is_request_or_data).count();
    let of_pod = |key| {
        changes_of(world, pod).filter(|change| alters(change, |it| annotation(it, key).clone())).count()
    };
    let causes = requests.min(of_pod(RESTARTED_FOR)) + of_pod(CHECKSUM);
    match changes_of(world, pod).filter(|change| orders_stop(change)).count() {
        stops if stops > causes => {
            Err(format!("{} is restarted {stops} times for {causes} causes", pod.name()))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_when_settled(world: &SimulatedWorld) -> Result<(), String> {
    if !world.history.restarts_in_place() {
        return Ok(());
    }
    let (set, changes) = (world.set(), world.store.changes_since(0));
    let last =
        |is_it: &dyn Fn(&StoredChange) -> bool| changes.iter().rfind(|it| is_it(it)).map(|it| it.sequence);
    let edited =
        |part: &dyn Fn(&Value) -> Value| last(&|it| it.object().uid() == set.uid() && alters(it, part));
    let request = edited(&|set| annotation(set, REQUEST).clone());
    let checksum = edited(&|set| annotation(&set["spec"]["template"], CHECKSUM).clone());
    let data = last(&|it| it.kind == CONFIG_MAP).filter(|_| !annotation(&set, ON).is_null());
    for pod in world.store.all(kinds::POD).filter(|pod| is_member(pod, &set) && pod::is_active(pod)) {
        let starts =
            changes_of(world, pod).filter(|it| alters(it, |pod| app_status(pod)["containerID"].clone()));
        let started = starts.last().map(|change| change.sequence);
        // A pod that had no digest when the data changed gets one without a restart.
        let has_digest =
            |it: &StoredChange| text(annotation(it.object(), RESTARTED_FOR)).contains("configmap/");
        let data = data.filter(|data| changes_of(world, pod).any(|it| it.sequence < *data && has_digest(it)));
        if let Some(cause) = request.max(checksum).max(data).filter(|cause| started < Some(*cause)) {
            return Err(format!("{} has not been restarted for #{cause}", pod.name()));
        }
    }
    Ok(())
}
