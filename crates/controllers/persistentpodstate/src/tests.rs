mod generator;
mod pin;
mod records;

use refit_cache::View;
use serde_json::{Value, json};

use crate::custom_kinds::{CustomKinds, KEY};
use crate::snapshot::StateObject;

fn view<V: View>(object: &Value) -> V {
    V::decode(&object.to_string()).unwrap()
}

/// An object for the native set `db`, which requires the zone and prefers the host.
fn state() -> Value {
    json!({
        "metadata": {"namespace": "ns", "name": "db", "uid": "state", "generation": 1, "resourceVersion": "1"},
        "spec": {
            "targetRef": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"},
            "requiredPersistentTopology": {"nodeTopologyKeys": ["zone"]},
            "preferredPersistentTopology": [{"weight": 7, "preference": {"nodeTopologyKeys": ["host"]}}],
        },
    })
}

fn controlled_by(uid: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": uid, "controller": true}])
}

#[test]
fn the_list_of_custom_kinds_has_keys_in_any_case_and_a_broken_one_says_where_it_is() {
    let mut object = state();
    object["spec"]["targetRef"] = json!({"apiVersion": "x.io/v2", "kind": "Fleet", "name": "db"});
    let target = view::<StateObject>(&object).spec.unwrap().target.clone();
    let objection = |list: &str| {
        CustomKinds::of(Some(&json!({"metadata": {}, "data": {KEY: list}}).to_string())).objection(&target)
    };
    assert_eq!(objection(r#"{"Workloads": [{"Group": "x.io", "version": "v1", "KIND": "Fleet"}]}"#), None);
    assert!(
        objection(r#"{"workloads": [{"group": "y.io", "kind": "Fleet"}]}"#).unwrap().contains("not listed")
    );
    assert!(objection("{").unwrap().contains("kruise-configuration is malformed"));
}
