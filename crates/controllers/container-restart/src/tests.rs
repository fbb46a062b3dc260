use refit_api::Time;
use refit_api::containerrecreaterequest::*;
use refit_cache::{Pod, View};
use refit_runtime::{Cause, Failure, Intent, ReconcileContext, Verb, Write};
use serde_json::{Value, json};

use crate::admission::PodAndNode;
use crate::plan;
use crate::release::end_request;
use crate::snapshot::{RestartRequest, Snapshot};

fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

fn subject(pod: Value) -> PodAndNode {
    let status = |name: &str| json!({"name": name, "containerID": format!("c://{name}"), "restartCount": 2, "state": {"running": {}}});
    let base = json!({
        "metadata": {"name": "web", "uid": "u"},
        "spec": {
            "nodeName": "n",
            "terminationGracePeriodSeconds": 7,
            "readinessGates": [{"conditionType": "KruisePodReady"}],
            "containers": [{"name": "app", "ports": [{"containerPort": 80}], "lifecycle": {"preStop": {"httpGet": {"port": 80}}}}, {"name": "late"}],
            "initContainers": [{"name": "init"}, {"name": "proxy", "restartPolicy": "Always"}],
        },
        "status": {
            "phase": "Running",
            "containerStatuses": [status("app")],
            "initContainerStatuses": [status("init"), status("proxy")],
        },
    });
    PodAndNode { pod: merged(base, pod), node: json!({"metadata": {"labels": {"type": "virtual-kubelet"}}}) }
}

/// The request as admission leaves it, and the paths that it refuses or warns of.
fn admit(subject: &PodAndNode, spec: Value) -> (Value, String) {
    let metadata = json!({"namespace": "shop", "name": "restart", "labels": {POD_UID: "forged"}});
    let spec = merged(json!({"podName": "web", "containers": [{"name": "app"}]}), spec);
    let mut request = json!({"metadata": metadata, "spec": spec});
    subject.bind(&mut request);
    let findings = subject.judge(&request);
    let warned = findings.warnings.iter().map(|text| format!("warning {}", text.split(':').next().unwrap()));
    let paths: Vec<_> = findings.errors.iter().map(|error| error.path.clone()).chain(warned).collect();
    (request, paths.join(" "))
}

#[test]
fn a_request_is_tied_to_the_pod_as_it_is() {
    let (request, faults) = admit(&subject(json!({})), json!({}));
    assert_eq!(faults, "");
    let labels = json!({POD_UID: "u", NODE_NAME: "n", ACTIVE: "true", "type": "virtual-kubelet"});
    assert_eq!(request["metadata"]["labels"], labels);
    assert_eq!(request["spec"]["strategy"]["terminationGracePeriodSeconds"], 7);
    assert_eq!(request["spec"]["strategy"]["unreadyGracePeriodSeconds"], 1);
    let container = json!({
        "name": "app",
        "statusContext": {"containerID": "c://app", "restartCount": 2},
        "preStop": {"httpGet": {"port": 80}},
        "ports": [{"containerPort": 80}],
    });
    assert_eq!(request["spec"]["containers"], json!([container]));
}

#[test]
fn only_started_containers_and_sidecars_can_be_named_and_nothing_can_be_forged() {
    for (container, path) in [
        (json!({"name": "proxy"}), ""),
        (json!({"name": "init"}), "spec.containers[0].name"),
        (json!({"name": "late"}), "spec.containers[0].name"),
        (json!("app"), "spec.containers[0].name"),
        (json!({"name": "app", "preStop": {}}), "spec.containers[0].preStop"),
        (json!({"name": "app", "statusContext": {}}), "spec.containers[0].statusContext"),
    ] {
        assert_eq!(admit(&subject(json!({})), json!({"containers": [container]})).1, path);
    }
}

#[test]
fn the_pod_must_be_running_on_a_node() {
    let faults = |pod| admit(&subject(pod), json!({})).1;
    for pod in [json!(null), json!({"spec": {"nodeName": null}}), json!({"status": {"phase": "Failed"}})] {
        assert_eq!(faults(pod), "spec.podName");
    }
    assert_eq!(
        faults(json!({"status": {"phase": "Failed", "conditions": [{"type": "SidecarTerminated"}]}})),
        ""
    );
    assert_eq!(admit(&PodAndNode { node: Value::Null, ..subject(json!({})) }, json!({})).1, "spec.podName");
}

#[test]
fn a_request_that_cannot_do_all_it_asks_for_gets_a_warning() {
    let subject = subject(json!({"spec": {"restartPolicy": "Never", "readinessGates": null}}));
    assert_eq!(admit(&subject, json!({})).1, "warning spec.containers[0] warning spec.podName");
    assert_eq!(admit(&subject, json!({"containers": [{"name": "proxy"}]})).1, "warning spec.podName");
}

struct Cluster {
    request: Value,
    pod: Value,
    is_budget_used_up: bool,
}

impl Cluster {
    fn new(phase: &str, pod: Value, spec: Value) -> Self {
        let subject = subject(pod);
        let request = merged(admit(&subject, spec).0, json!({"status": {"phase": phase}}));
        Cluster { request, pod: subject.pod, is_budget_used_up: false }
    }

    /// The daemon has reported that it is the request's turn.
    fn in_turn(pod: Value, spec: Value) -> Self {
        let mut cluster = Self::new("Pending", pod, spec);
        cluster.report("Pending", json!({"phase": "Pending"}));
        cluster
    }

    fn report(&mut self, phase: &str, app: Value) {
        let states = [merged(json!({"name": "app"}), app)];
        json_patch::merge(
            &mut self.request["status"],
            &json!({"phase": phase, "containerRecreateStates": states}),
        );
    }

    fn pod(&self) -> Pod {
        Pod::decode(&self.pod.to_string()).unwrap()
    }

    fn has_go_ahead(&self) -> bool {
        self.view().spec.unwrap().unready_since.is_some()
    }

    fn draining(pod: Value) -> Self {
        Self::new("Recreating", pod, json!({"strategy": {"unreadyGracePeriodSeconds": 3}}))
    }

    fn view(&self) -> RestartRequest {
        RestartRequest::decode(&self.request.to_string()).unwrap()
    }

    fn holds(&self) -> Vec<String> {
        self.pod().holds().into_iter().map(|hold| hold.key).collect()
    }

    /// Makes one change for each pass, as if the manager were killed after each.
    fn settle_at(&mut self, second: i64) -> Option<Time> {
        while !self.request.is_null() {
            let request = self.view();
            let pod = plan::pod_to_read(&request).map(|_| &self.pod);
            let reconcile =
                ReconcileContext { now: Time::from_seconds(second), ..ReconcileContext::default() };
            let refusal =
                [Failure::on_pod(Intent::UpdateInPlace, "web", Cause::Budget("web-budget".into()), "")];
            let failures = if self.is_budget_used_up { &refusal[..] } else { &[] };
            let plan = plan::plan(&Snapshot {
                request: &request,
                pod,
                reconcile: ReconcileContext { failures, ..reconcile },
            })
            .unwrap();
            let allowed =
                plan.actions.into_iter().filter(|it| it.disruption.is_none() || !self.is_budget_used_up);
            let mut writes = allowed.flat_map(|it| it.writes).chain(plan.status.map(|status| status.write));
            let changes_something = |write: &Write| match &write.verb {
                Verb::Patch { patch, .. } => merged(self.request.clone(), patch.clone()) != self.request,
                _ => true,
            };
            let Some(Write { target, verb }) = writes.find(changes_something) else {
                return plan.look_again;
            };
            let object = if target.resource == Pod::RESOURCE { &mut self.pod } else { &mut self.request };
            match verb {
                Verb::Patch { patch, .. } => json_patch::merge(object, &patch),
                Verb::ReplaceStatus(status) => object["status"] = status,
                _ => *object = Value::Null,
            }
            let conditions = self.pod["status"].get_mut("conditions").and_then(Value::as_array_mut);
            let conditions = conditions.into_iter().flatten();
            conditions.for_each(|it| it.as_object_mut().unwrap().retain(|_, field| !field.is_null()));
            let is_held = self.holds().iter().any(|key| key == "shop/restart");
            assert!(!is_held || self.view().meta.has_finalizer(UNREADY_ACQUIRED), "a hold could be orphaned");
        }
        None
    }
}

#[test]
fn the_pod_is_held_unready_until_the_request_ends_and_other_holds_stay() {
    let held =
        json!({"type": "KruisePodReady", "status": "False", "message": r#"[{"userAgent":"a","key":"b"}]"#});
    let time = Time::default();
    for end in [json!({"status": {"completionTime": time}}), json!({"metadata": {"deletionTimestamp": time}})]
    {
        let mut cluster = Cluster::draining(json!({"status": {"conditions": [held]}}));
        cluster.settle_at(5);
        assert_eq!(cluster.holds(), ["shop/restart", "b"]);
        cluster.settle_at(9);
        assert_eq!(cluster.view().spec.unwrap().unready_since, Some(Time::from_seconds(5)));
        json_patch::merge(&mut cluster.request, &end);
        cluster.settle_at(10);
        assert_eq!(cluster.holds(), ["b"]);
        assert!(cluster.view().meta.finalizers.is_empty());
    }
}

#[test]
fn a_request_that_waits_for_its_turn_leaves_the_pod_in_service() {
    let mut cluster = Cluster::draining(json!({}));
    cluster.request["status"]["phase"] = "Pending".into();
    assert_eq!(cluster.settle_at(1000), None);
    assert!(cluster.holds().is_empty() && !cluster.view().status.is_completed());
}

#[test]
fn without_the_gate_the_period_runs_and_the_request_says_that_nothing_was_drained() {
    let mut cluster = Cluster::draining(json!({"spec": {"readinessGates": null}}));
    cluster.settle_at(5);
    let request = cluster.view();
    assert!(request.annotations.contains_key(NO_READINESS_GATE) && cluster.has_go_ahead());
    assert_eq!(cluster.holds(), ["shop/restart"], "the pod must keep its place in its budgets");
}

#[test]
fn the_snapshot_lists_running_containers_with_another_id() {
    let mut cluster = Cluster::new("Recreating", json!({}), json!({}));
    cluster.settle_at(1);
    assert!(!cluster.view().annotations.contains_key(SNAPSHOT));
    let status = &mut cluster.pod["status"]["containerStatuses"][0];
    (status["containerID"], status["ready"]) = ("c://new".into(), true.into());
    cluster.settle_at(2);
    let expected = r#"[{"name":"app","ready":true,"restartCount":2,"containerID":"c://new"}]"#;
    assert_eq!(cluster.view().annotations[SNAPSHOT], expected);
}

#[test]
fn a_request_is_given_up_at_its_deadline_or_when_no_daemon_answers() {
    let limited = json!({"activeDeadlineSeconds": 5});
    for (phase, spec, end, word) in [("", json!({}), 61, "daemon"), ("Recreating", limited, 6, "Deadline")] {
        let mut cluster = Cluster::new(phase, json!({}), spec);
        assert_eq!(cluster.settle_at(end - 1), Some(Time::from_seconds(end)));
        cluster.settle_at(end);
        let request = cluster.view();
        assert!(request.status.phase == Phase::Completed && request.status.message.contains(word));
        assert!(!request.meta.labels.has(ACTIVE));
    }
}

#[test]
fn a_request_ends_with_its_pod_and_is_deleted_after_its_ttl() {
    let finished = json!({"status": {"phase": "Succeeded", "containerStatuses": []}});
    for change in [
        json!({"metadata": {"uid": "next"}}),
        json!({"metadata": {"deletionTimestamp": Time::default()}}),
        finished,
    ] {
        let mut cluster = Cluster::new("Recreating", json!({}), json!({"ttlSecondsAfterFinished": 10}));
        json_patch::merge(&mut cluster.pod, &change);
        assert_eq!(cluster.settle_at(1), Some(Time::from_seconds(11)));
        cluster.settle_at(11);
        assert!(cluster.request.is_null());
    }
}

#[test]
fn a_request_waits_pending_for_its_budget_however_long_and_names_it() {
    let mut cluster = Cluster { is_budget_used_up: true, ..Cluster::in_turn(json!({}), json!({})) };
    cluster.settle_at(1000);
    let reconcile = ReconcileContext { now: Time::from_seconds(1001), ..ReconcileContext::default() };
    let plan =
        plan::plan(&Snapshot { request: &cluster.view(), pod: Some(&cluster.pod), reconcile }).unwrap();
    assert!(plan.actions[0].disruption.is_some(), "the attempt stays planned, so the runtime asks again");
    let status = cluster.view().status;
    assert!(status.phase == Phase::Pending && status.message.ends_with("PodUnavailableBudget web-budget"));
    assert!(cluster.holds().is_empty() && !cluster.has_go_ahead());

    cluster.is_budget_used_up = false;
    assert_eq!(cluster.settle_at(2000), Some(Time::from_seconds(2061)));
    assert!(cluster.holds() == ["shop/restart"] && cluster.has_go_ahead());
    cluster.settle_at(2061);
    assert!(cluster.view().status.message.contains("daemon") && cluster.holds().is_empty());
}

#[test]
fn a_deadline_that_passes_in_the_wait_names_the_budget() {
    let limited = json!({"activeDeadlineSeconds": 5});
    let mut cluster = Cluster { is_budget_used_up: true, ..Cluster::in_turn(json!({}), limited) };
    cluster.settle_at(1);
    cluster.settle_at(6);
    let status = cluster.view().status;
    assert!(
        status.is_completed() && status.message.contains("Deadline") && status.message.contains("web-budget")
    );
}

#[test]
fn a_container_that_has_restarted_by_itself_takes_no_place() {
    let mut cluster = Cluster::in_turn(json!({}), json!({}));
    cluster.report("Pending", json!({"phase": "Recreating"}));
    cluster.pod["status"]["containerStatuses"][0]["containerID"] = "c://new".into();
    cluster.settle_at(1);
    assert!(cluster.holds().is_empty() && cluster.view().annotations.contains_key(SNAPSHOT));
}

fn stopping() -> Value {
    json!({"phase": "Pending", "targetContainerID": "c://app"})
}

#[test]
fn a_stop_that_an_older_daemon_has_begun_is_not_refused() {
    let mut cluster = Cluster { is_budget_used_up: true, ..Cluster::in_turn(json!({}), json!({})) };
    cluster.request["spec"]["strategy"]["unreadyGracePeriodSeconds"] = Value::Null;
    cluster.report("Recreating", stopping());
    cluster.settle_at(1);
    assert!(cluster.holds() == ["shop/restart"] && cluster.has_go_ahead());
}

#[test]
fn a_request_that_ends_in_a_stop_keeps_its_hold_until_the_container_has_ended_or_should_have() {
    let deleted = json!({"metadata": {"deletionTimestamp": Time::default()}});
    for end in [deleted, json!({"spec": {"activeDeadlineSeconds": 3}})] {
        for is_stopped in [true, false] {
            let mut cluster = Cluster::in_turn(json!({}), json!({}));
            cluster.settle_at(1);
            cluster.report("Recreating", stopping());
            json_patch::merge(&mut cluster.request, &end);
            assert_eq!(cluster.settle_at(10), Some(Time::from_seconds(27)));
            assert_eq!(cluster.holds(), ["shop/restart"]);
            if is_stopped {
                cluster.pod["status"]["containerStatuses"][0]["state"] = json!({"terminated": {}});
            }
            cluster.settle_at(if is_stopped { 11 } else { 27 });
            let state = cluster.view().status.container_recreate_states.remove(0);
            let phase = if is_stopped { Phase::Recreating } else { Phase::Pending };
            assert_eq!((state.phase, state.is_killed), (phase, is_stopped));
            assert!(cluster.holds().is_empty() && cluster.view().meta.finalizers.is_empty());
        }
    }
}

#[test]
fn a_pod_with_only_the_in_place_gate_leaves_its_services_through_that() {
    let gates = json!({"spec": {"readinessGates": [{"conditionType": "InPlaceUpdateReady"}]}});
    let mut cluster = Cluster::in_turn(gates, json!({}));
    cluster.settle_at(1);
    assert_eq!(cluster.pod().in_place_ready, Some(false));
    assert!(cluster.has_go_ahead() && !cluster.view().annotations.contains_key(NO_READINESS_GATE));
    cluster.request["status"]["completionTime"] = json!(Time::default());
    cluster.settle_at(2);
    assert_eq!(cluster.pod().in_place_ready, Some(true));
}

#[test]
fn a_request_ends_when_its_container_will_not_start_again() {
    for (policy, exit_code, ends) in
        [("Never", 1, true), ("OnFailure", 0, true), ("OnFailure", 1, false), ("Always", 0, false)]
    {
        let mut cluster = Cluster::in_turn(json!({"spec": {"restartPolicy": policy}}), json!({}));
        cluster.settle_at(1);
        cluster.report("Recreating", merged(stopping(), json!({"phase": "Recreating", "isKilled": true})));
        cluster.pod["status"]["containerStatuses"][0]["state"] =
            json!({"terminated": {"exitCode": exit_code}});
        cluster.settle_at(2);
        assert_eq!(
            [cluster.view().status.message.contains("restartPolicy"), cluster.holds().is_empty()],
            [ends; 2]
        );
    }
}

#[test]
fn only_requests_that_have_begun_are_ended() {
    let go_ahead = json!({UNREADY_ACQUIRED: Time::default()});
    for (phase, annotations, ends) in
        [("Pending", json!({}), false), ("Pending", go_ahead, true), ("Recreating", json!({}), true)]
    {
        let request = json!({
            "metadata": {"name": "restart", "annotations": annotations},
            "spec": {"podName": "web", "containers": [{"name": "app"}]},
            "status": {"phase": phase},
        });
        let writes = end_request(&RestartRequest::decode(&request.to_string()).unwrap(), Time::default());
        assert_eq!(!writes.is_empty(), ends, "{request}");
    }
}

/// The sidecar terminator's request for `app`, in a pod whose other container is in this state.
fn terminating_sidecar(restart_policy: &str, main: Value) -> Cluster {
    let sidecar =
        json!({"name": "app", "containerID": "c://app", "restartCount": 0, "state": {"running": {}}});
    let statuses = json!([sidecar, {"name": "late", "state": main}]);
    let spec = json!({"restartPolicy": restart_policy, "readinessGates": null});
    let mut cluster =
        Cluster::in_turn(json!({"spec": spec, "status": {"containerStatuses": statuses}}), json!({}));
    cluster.request["metadata"]["name"] = "sidecar-termination-u".into();
    cluster.is_budget_used_up = true;
    cluster
}

#[test]
fn a_sidecar_termination_needs_no_budget_and_succeeds_once_its_containers_have_stopped() {
    let stopped = json!({"state": {"running": null, "terminated": {"exitCode": 143}}});
    for (policy, sidecar) in [("Never", stopped), ("OnFailure", json!({"containerID": "c://again"}))] {
        let mut cluster = terminating_sidecar(policy, json!({"terminated": {"exitCode": 0}}));
        cluster.settle_at(1);
        assert!(
            cluster.has_go_ahead() && cluster.holds().is_empty() && !cluster.view().status.is_completed()
        );
        json_patch::merge(&mut cluster.pod["status"]["containerStatuses"][0], &sidecar);
        cluster.settle_at(2);
        let status = cluster.view().status;
        assert_eq!((status.phase, &*status.message), (Phase::Completed, ""));
        assert_eq!(status.container_recreate_states[0].phase, Phase::Succeeded);
    }
}

#[test]
fn the_name_of_a_sidecar_termination_gets_no_request_past_the_budget_of_a_pod_that_serves() {
    let mut cluster = terminating_sidecar("Never", json!({"running": {}}));
    cluster.settle_at(1);
    assert!(!cluster.has_go_ahead());
}
