//! ContainerRecreateRequests, as users make them and admission completes them.

use fastrand::Rng;
use refit_api::containerrecreaterequest::{ACTIVE, NODE_NAME, POD_UID};
use refit_api::json::items;
use refit_api::keys;
use serde_json::{Value, json};

use crate::edits::one_of;
use crate::kinds;
use crate::store::{Actor, StoredObject, text};
use crate::world::SimulatedWorld;
use crate::{HistoryStep, SpecEdit, pod};

pub(crate) const KIND: &str = "ContainerRecreateRequest";

pub(crate) fn step(rng: &mut Rng) -> HistoryStep {
    if rng.u8(..4) == 0 {
        return HistoryStep::RestartCancelled(rng.usize(..6));
    }
    let settings = SpecEdit::of("strategy/unreadyGracePeriodSeconds", one_of(rng, json!([null, 0, 3, 3])))
        .and("activeDeadlineSeconds", one_of(rng, json!([null, null, 3, 20])))
        .and("ttlSecondsAfterFinished", one_of(rng, json!([null, 0, 10])));
    HistoryStep::Restart(rng.usize(..60), settings)
}

pub(crate) fn app_status(pod: &Value) -> &Value {
    let mut statuses = items(&pod["status"]["containerStatuses"]).iter();
    statuses.find(|status| status["name"] == "app").unwrap_or(&Value::Null)
}

/// Creates a request for the pod's `app` container, unless that has not started, which admission would refuse.
pub(crate) fn request(world: &mut SimulatedWorld, pod: &StoredObject, settings: &SpecEdit) {
    let status = app_status(pod);
    if status["containerID"].is_null() {
        return;
    }
    // Names repeat, so that a request can take the name of a deleted request.
    let mut names = (0..).map(|number| format!("restart-{number}"));
    let name = names.find(|name| world.store.get(kinds::RECREATE_REQUEST, name).is_none());
    let context = json!({"containerID": status["containerID"], "restartCount": status["restartCount"]});
    let mut request = json!({
        "apiVersion": "apps.kruise.io/v1alpha1",
        "kind": KIND,
        "metadata": {"name": name, "labels": {POD_UID: pod.uid(), NODE_NAME: pod::node(pod), ACTIVE: "true"}},
        "spec": {"podName": pod.name(), "containers": [{"name": "app", "statusContext": context}]},
    });
    settings.apply(&mut request);
    world.create(Actor::Outside, kinds::RECREATE_REQUEST, request);
}

/// Returns the names of the requests that keep this pod out of service.
pub(crate) fn holders(pod: &Value) -> Vec<String> {
    let message = text(&pod::condition(pod, keys::KRUISE_POD_READY)["message"]);
    let holds: Vec<Value> = serde_json::from_str(message).unwrap_or_default();
    let keys = holds.iter().filter(|hold| hold["userAgent"] == KIND).map(|hold| text(&hold["key"]));
    keys.filter_map(|key| Some(key.split_once('/')?.1.to_owned())).collect()
}

pub(crate) fn new_holders(before: &Value, after: &Value) -> impl Iterator<Item = String> {
    let earlier = holders(before);
    holders(after).into_iter().filter(move |name| !earlier.contains(name))
}
