use refit_api::persistentpodstate::{INJECTED, PodRecord};
use serde_json::{Value, json};

use super::{state, view};
use crate::pin::pin;
use crate::snapshot::StateObject;

const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn pinned(mut pod: Value, labels: Value) -> Value {
    let record = json!({"nodeName": "n", "nodeTopologyLabels": labels, "annotations": {"ip": "10.0.0.1"}});
    let record: PodRecord = serde_json::from_value(record).unwrap();
    pin(&mut pod, "db", &view::<StateObject>(&state()).spec.unwrap(), &record);
    pod
}

#[test]
fn required_labels_override_the_selector_and_preferred_ones_are_appended_once() {
    let own = json!({"weight": 1, "preference": {}});
    let pod = |selector: Value, terms: Value| json!({"nodeSelector": selector, "affinity": {"nodeAffinity": {PREFERRED: terms}}});
    let labels = json!({"zone": "a", "host": "n", "no-longer-asked-for": "x"});
    let once =
        pinned(json!({"spec": pod(json!({"zone": "b", "disk": "ssd"}), json!([own]))}), labels.clone());
    let term = json!({"weight": 7, "preference": {"matchExpressions": [{"key": "host", "operator": "In", "values": ["n"]}]}});
    let spec = pod(json!({"zone": "a", "disk": "ssd"}), json!([own, term]));
    assert_eq!(once, json!({"metadata": {"annotations": {INJECTED: "db"}}, "spec": spec}));
    assert_eq!(pinned(once.clone(), labels), once);
}

#[test]
fn a_label_that_is_not_recorded_adds_nothing() {
    assert_eq!(
        pinned(json!({"spec": {}}), json!({"zone": "a"}))["spec"],
        json!({"nodeSelector": {"zone": "a"}})
    );
    assert_eq!(pinned(json!({"spec": {}}), json!({})), json!({"spec": {}}));
}
