use refit_api::keys;
use serde_json::{Value, json};

use super::*;

fn decode(pod: Value) -> Pod {
    Pod::decode(&pod.to_string()).unwrap()
}

fn annotated(key: &str, value: &str) -> Pod {
    decode(json!({"metadata": {"annotations": {key: value}}}))
}

#[test]
fn a_deletion_cost_that_kubernetes_would_refuse_counts_as_zero() {
    for (text, cost) in [("-7", -7), ("12", 12), ("+1", 0), ("01", 0), ("high", 0), ("3000000000", 0)] {
        assert_eq!(annotated(keys::DELETION_COST, text).deletion_cost, cost, "{text}");
    }
}

#[test]
fn the_state_of_a_finished_update_is_not_kept() {
    let pod = annotated(keys::UPDATE_STATE, r#"{"revision":"web-1","lastContainerStatuses":null}"#);
    assert_eq!(pod.update, None);
    assert_eq!(pod.meta.annotations.iter().count(), 0);
}

#[test]
fn an_unreadable_annotation_is_named_and_does_not_hide_the_pod() {
    assert_eq!(annotated(keys::UPDATE_GRACE, "{").update.unwrap().unreadable, Some(keys::UPDATE_GRACE));
    assert!(!annotated(keys::RUNTIME_META, "[").has_daemon_report);
}

#[test]
fn the_old_annotation_keys_are_read() {
    let update =
        annotated(keys::UPDATE_GRACE_OLD, r#"{"revision":"web-1","graceSeconds":5}"#).update.unwrap();
    assert_eq!(update.grace.unwrap().grace_seconds, 5);
}

#[test]
fn a_barrier_variable_with_a_plain_value_gives_no_priority() {
    let with =
        |variable: Value| decode(json!({"spec": {"containers": [{"name": "app", "env": [variable]}]}}));
    let plain = with(json!({"name": keys::BARRIER_ENV, "value": "1"}));
    let real = with(json!({"name": keys::BARRIER_ENV, "valueFrom": {"configMapKeyRef": {"key": "p_-1"}}}));
    assert_eq!(plain.spec.containers[0].launch_priority, None);
    assert_eq!(real.spec.containers[0].launch_priority, Some(-1));
}

#[test]
fn the_daemon_confirms_only_the_container_that_it_looked_at() {
    let report = r#"{"containers":[{"name":"app","containerID":"c://1",
        "hashes":{"plainHash":863474606,"extractedEnvFromMetadataHash":3468612582}}]}"#;
    let confirmed = |container_id: &str, mode: &str| {
        let env =
            json!([{"name": "MODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['mode']"}}}]);
        let pod = decode(json!({
            "metadata": {"labels": {"mode": mode}, "annotations": {keys::RUNTIME_META: report}},
            "spec": {"containers": [{"name": "app", "image": "web:2", "env": env}]},
            "status": {"containerStatuses": [{"name": "app", "containerID": container_id}]},
        }));
        (pod.statuses[0].daemon_confirms_image, pod.statuses[0].daemon_confirms_env)
    };
    assert_eq!(confirmed("c://1", "blue"), (true, true));
    assert_eq!(confirmed("c://1", "green"), (true, false));
    assert_eq!(confirmed("c://2", "blue"), (false, false));
}

#[test]
fn a_verdict_on_an_earlier_size_is_ignored() {
    let resize = |generation: i64| {
        let pending = json!({"type": "PodResizePending", "status": "True", "reason": "Infeasible", "observedGeneration": 2});
        decode(json!({"metadata": {"generation": generation}, "status": {"conditions": [pending]}})).resize
    };
    assert_eq!((resize(2), resize(3)), (Some(Resize::Infeasible), None));
}

#[test]
fn a_false_gate_of_refits_outweighs_the_ready_condition() {
    let is_ready = |gate: &str, status: &str| {
        let conditions =
            [json!({"type": "Ready", "status": "True"}), json!({"type": gate, "status": status})];
        decode(json!({"status": {"phase": "Running", "conditions": conditions}})).is_ready()
    };
    for gate in [keys::IN_PLACE_UPDATE_READY, keys::KRUISE_POD_READY] {
        assert!(is_ready(gate, "True") && !is_ready(gate, "False"), "{gate}");
    }
}

#[test]
fn an_ephemeral_container_is_kept_apart_from_the_containers_that_rollouts_wait_for() {
    let marked = json!({"name": "debug", "env": [{"name": "KRUISE_EJOB_ID", "value": "job"}]});
    let pod = decode(json!({
        "spec": {"ephemeralContainers": [marked, {"name": "by-hand"}]},
        "status": {"ephemeralContainerStatuses": [{"name": "debug", "state": {"terminated": {"exitCode": 3}}}]},
    }));
    let kept: Vec<_> =
        pod.spec.ephemeral_containers.iter().map(|it| (it.job.clone(), it.state.clone())).collect();
    assert_eq!(
        kept,
        [(Some("job".into()), EphemeralState::Exited(3)), (None, EphemeralState::Waiting(None))]
    );
    assert!(pod.statuses.is_empty() && pod.spec.containers.is_empty());
}

#[test]
fn a_pull_error_outlasts_the_restart_backoff_but_not_its_image_or_container() {
    const PULL: &str = "ErrImagePull";
    const BACKOFF: &str = "CrashLoopBackOff";
    // Each state is the image in the spec, the ID of the last container, and the kubelet's reason.
    let last_reason = |states: &[(&str, &str, &str)]| {
        let pods = states.iter().map(|(image, id, reason)| {
            let status = json!({"name": "app", "image": "docker.io/library/web:1", "containerID": id, "state": {"waiting": {"reason": reason}}});
            decode(json!({"spec": {"containers": [{"name": "app", "image": image}]}, "status": {"containerStatuses": [status]}}))
        });
        let last = pods.reduce(|previous, mut next| {
            next.inherit(&previous);
            next
        });
        last.unwrap().statuses[0].waiting.as_deref().unwrap().to_owned()
    };
    let failed = ("web:missing", "a", PULL);
    assert_eq!(last_reason(&[failed, ("web:missing", "a", BACKOFF), ("web:missing", "a", BACKOFF)]), PULL);
    assert_eq!(last_reason(&[failed, ("web:missing", "b", BACKOFF)]), BACKOFF);
    assert_eq!(last_reason(&[failed, ("web:2", "a", BACKOFF)]), BACKOFF);
    // The status trails a rollback.
    assert_eq!(last_reason(&[failed, ("web:1", "a", PULL), ("web:1", "a", BACKOFF)]), BACKOFF);
    assert_eq!(last_reason(&[("web:2", "a", "ContainerCreating"), ("web:2", "a", BACKOFF)]), BACKOFF);
}
