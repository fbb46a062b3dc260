mod release;

use refit_api::statefulset::StatefulSet;
use refit_cache::{Pod, Resource, View};
use serde_json::{Value, json};

use crate::admission::add_gate;
use crate::plan::needs_opening;

fn is_opened(api_version: &str, kind: &str, conditions: Value) -> bool {
    let owner =
        json!({"apiVersion": api_version, "kind": kind, "name": "web", "uid": "u", "controller": true});
    let pod = json!({
        "metadata": {"ownerReferences": [owner]},
        "spec": {"readinessGates": [{"conditionType": "KruisePodReady"}]},
        "status": {"conditions": conditions},
    });
    needs_opening(&Pod::decode(&pod.to_string()).unwrap(), &[Resource::of::<StatefulSet>()])
}

#[test]
fn only_a_missing_condition_is_set_and_only_where_no_workload_does_it() {
    assert!(is_opened("apps/v1", "StatefulSet", json!([])));
    assert!(is_opened("apps.kruise.io/v1alpha1", "BroadcastJob", json!([])));
    assert!(!is_opened("apps.kruise.io/v1beta1", "StatefulSet", json!([])));
    assert!(!is_opened("apps/v1", "ReplicaSet", json!([{"type": "KruisePodReady", "status": "False"}])));
}

#[test]
fn the_readiness_gate_is_added_once() {
    let mut pod = json!({"spec": {}});
    add_gate(&mut pod);
    add_gate(&mut pod);
    assert_eq!(pod["spec"]["readinessGates"], json!([{"conditionType": "KruisePodReady"}]));
}
