//! Translations between the versions: v1alpha1 keeps in annotations what v1beta1 has in its status.

use serde_json::{Value, json};

use super::{ContainerSnapshot, NO_READINESS_GATE, SNAPSHOT, UNREADY_ACQUIRED};
use crate::json::{each, items, set, set_metadata, take, take_metadata};
use crate::workload::annotation;
use crate::{Condition, Time, go};

const GRACE: &str = "PreRecreateGrace";
const NO_GATE: &str = "NoReadinessGate";

pub(super) fn to_beta(object: &mut Value) {
    if !object["status"].is_object() {
        return;
    }
    let snapshot = annotation(object, SNAPSHOT).map(serde_json::from_str::<Vec<ContainerSnapshot>>);
    if let Some(Ok(snapshot)) = snapshot {
        take_metadata(object, "annotations", SNAPSHOT);
        set(&mut object["status"], "containerStatusSnapshot", json!(snapshot));
    }
    if let Some(since) = annotation(object, UNREADY_ACQUIRED).and_then(Time::parse) {
        take_metadata(object, "annotations", UNREADY_ACQUIRED);
        let (reason, message) = match take_metadata(object, "annotations", NO_READINESS_GATE) {
            Some(_) => (NO_GATE, "the pod has no KruisePodReady readiness gate, so it stays in its Services"),
            None => (GRACE, "the pod was made unready before its containers are stopped"),
        };
        let condition = json!({
            "type": GRACE, "status": "True", "reason": reason, "message": message, "lastTransitionTime": since,
        });
        let shared = items(&object["status"]["conditions"]).iter().cloned();
        let conditions: Value = [condition].into_iter().chain(shared).collect();
        set(&mut object["status"], "conditions", conditions);
    }
}

pub(super) fn to_alpha(object: &mut Value) {
    let (mut snapshot, mut conditions) = (None, None);
    each(object, "status", &mut |status| {
        (snapshot, conditions) = (take(status, "containerStatusSnapshot"), take(status, "conditions"));
    });
    if let Some(Ok(snapshot)) = snapshot.map(serde_json::from_value::<Vec<ContainerSnapshot>>) {
        set_metadata(object, "annotations", SNAPSHOT, go::json(&snapshot));
    }
    let conditions = conditions.unwrap_or_default();
    let is_shared = |it: &&Value| it["type"] == Condition::READY || it["type"] == Condition::STALLED;
    let shared: Vec<_> = items(&conditions).iter().filter(is_shared).cloned().collect();
    if !shared.is_empty() {
        set(&mut object["status"], "conditions", shared);
    }
    if let Some(grace) = items(&conditions).iter().find(|it| it["type"] == GRACE && it["status"] == "True")
        && let Some(since) = grace["lastTransitionTime"].as_str()
    {
        set_metadata(object, "annotations", UNREADY_ACQUIRED, since);
        if grace["reason"] == NO_GATE {
            set_metadata(object, "annotations", NO_READINESS_GATE, "true");
        }
    }
}
