//! When the author's rights are checked.

use serde_json::json;

use super::fixture::manifest;
use crate::admission::may_start_pods;

#[test]
fn every_edit_that_can_start_pods_needs_the_right_to_create_them() {
    assert!(may_start_pods(&manifest(json!({"paused": true})), None));
    let privileged = json!({"spec": {"hostPID": true}});
    for (before, after, is_checked) in [
        (json!({}), json!({"parallelism": i32::MAX, "failurePolicy": {"type": "FailFast"}}), false),
        (json!({}), json!({"paused": true}), false),
        (json!({"paused": true}), json!({}), true),
        (json!({}), json!({"paused": true, "template": privileged}), true),
        (json!({}), json!({"completionPolicy": {"type": "Never"}}), true),
        (json!({"parallelism": "all"}), json!({"parallelism": "all"}), false),
        (json!({"parallelism": "all"}), json!({"parallelism": "all", "template": privileged}), true),
        (json!({"parallelism": "all"}), json!({}), true),
    ] {
        let verdict = may_start_pods(&manifest(after.clone()), Some(&manifest(before.clone())));
        assert_eq!(verdict, is_checked, "{before} to {after}");
    }
}
