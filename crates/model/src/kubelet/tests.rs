use refit_api::{Time, keys};
use refit_cache::pod::{LifecycleState, Resize};
use refit_cache::{Pod, View};
use serde_json::{Value, json};

use super::*;

const NOW: Time = Time::from_seconds(1_800_000_000);

/// Returns a ready pod whose container restarts for a resize of its memory.
fn running() -> Value {
    let container = json!({
        "name": "app",
        "image": "web:1",
        "resources": {"requests": {"cpu": "1", "memory": "1Gi"}},
        "resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}],
    });
    let mut pod = json!({"metadata": {"name": "web", "generation": 1}, "spec": {"containers": [container]}});
    (0..2).for_each(|_| step(&mut pod, NOW));
    assert!(view(&pod).is_ready());
    pod
}

fn view(pod: &Value) -> Pod {
    Pod::decode(&pod.to_string()).unwrap()
}

fn app(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

/// Patches the container, and returns the pod after each of the kubelet's next two steps.
fn change(pod: &Value, patch: Value) -> [Value; 2] {
    let mut pod = pod.clone();
    json_patch::merge(&mut pod["spec"]["containers"][0], &patch);
    pod["metadata"]["generation"] = (view(&pod).meta.generation + 1).into();
    [(); 2].map(|()| {
        step(&mut pod, NOW);
        pod.clone()
    })
}

#[test]
fn a_new_image_is_acknowledged_before_the_container_restarts() {
    let before = running();
    let [acknowledged, after] = change(&before, json!({"image": "web:2"}));
    assert_eq!((app(&acknowledged), view(&acknowledged).observed_generation), (app(&before), 2));
    for field in ["containerID", "imageID", "restartCount", "image"] {
        assert_ne!(app(&after)[field], app(&before)[field], "{field}");
    }
}

#[test]
fn a_missing_image_keeps_the_old_ids_and_a_broken_one_is_never_ready() {
    let before = running();
    let [_, missing] = change(&before, json!({"image": "web:missing"}));
    assert_eq!(app(&missing)["containerID"], app(&before)["containerID"]);
    let [_, broken] = change(&before, json!({"image": "web:broken"}));
    assert_eq!(app(&broken)["restartCount"], 1);
    assert!(!view(&missing).is_ready() && !view(&broken).is_ready());
}

#[test]
fn a_resize_is_in_progress_for_one_step_and_restarts_only_by_its_policy() {
    for (resource, restarts) in [("cpu", 0), ("memory", 1)] {
        let [acknowledged, after] = change(&running(), json!({"resources": {"requests": {resource: "2"}}}));
        assert!(view(&acknowledged).resize.is_some() && view(&after).resize.is_none());
        assert_eq!(app(&after)["resources"]["requests"][resource], "2");
        assert_eq!(app(&after)["restartCount"], restarts);
    }
}

#[test]
fn an_infeasible_resize_changes_nothing_until_it_is_taken_back() {
    let before = running();
    let [_, refused] = change(&before, json!({"resources": {"requests": {"cpu": "200", "memory": "2Gi"}}}));
    assert_eq!((app(&refused), view(&refused).resize), (app(&before), Some(Resize::Infeasible)));
    let [_, after] = change(&refused, before["spec"]["containers"][0].clone());
    assert_eq!((app(&after), view(&after).resize), (app(&before), None));
}

#[test]
fn a_preview_ends_an_update_whatever_the_image_is() {
    let mut pod = json!({
        "metadata": {
            "name": "web",
            "labels": {keys::LIFECYCLE_STATE: "Updating"},
            "annotations": {keys::UPDATE_STATE: "{}", "note": "stays"},
        },
        "spec": {"containers": [{"name": "app", "image": "web:missing"}], "readinessGates": [{"conditionType": "Open"}]},
    });
    make_ready(&mut pod, "n1", NOW);
    let after = view(&pod);
    assert!(after.is_ready() && after.update.is_none());
    assert_eq!((after.state, after.node.as_deref()), (Some(LifecycleState::Normal), Some("n1")));
    assert_eq!(pod["metadata"]["annotations"], json!({"note": "stays"}));
    assert_eq!(pod["status"]["conditions"][0]["type"], "Open");
}

#[test]
fn a_preview_takes_a_pod_of_any_shape() {
    for odd in [json!([]), json!("text"), json!(3)] {
        let mut pod = json!({"metadata": odd, "spec": odd, "status": odd});
        make_ready(&mut pod, "n1", NOW);
        assert_eq!(pod["status"]["phase"], "Running");
    }
}
