//! The planner's rules, in a model cluster in which each test plays the kubelet.

use refit_api::job_sidecars::{FINISHED_AT, IGNORE_EXIT_CODE_ENV, IMAGE_ENV, STOP_ENV};
use refit_api::json::items;
use refit_cache::Pod;
use refit_model::Cluster;
use refit_runtime::Plan;
use serde_json::{Value, json};

use crate::plan::{may_need_stopping, plan};
use crate::snapshot::{Snapshot, StopRequest};

const REQUEST: &str = "sidecar-termination-u1";

struct Fixture {
    cluster: Cluster,
    is_on_virtual_node: bool,
}

impl Fixture {
    /// Makes a pod whose containers all run. The start of a container's name decides its variables.
    fn new(restart_policy: &str, names: &[&str]) -> Self {
        let container = |name: &&str| {
            let variable = |name: &str, value: &str| json!({"name": name, "value": value});
            let env = match name.trim_end_matches(char::is_numeric) {
                "proxy" => vec![variable(STOP_ENV, "True")],
                "ignored" => vec![variable(STOP_ENV, "true"), variable(IGNORE_EXIT_CODE_ENV, "true")],
                "virtual" => vec![variable(IMAGE_ENV, "exit:1")],
                _ => vec![variable(STOP_ENV, "false"), variable(IMAGE_ENV, "")],
            };
            json!({"name": name, "image": "app:1", "env": env})
        };
        let statuses: Value =
            names.iter().map(|name| json!({"name": name, "state": {"running": {}}})).collect();
        let mut cluster = Cluster::default();
        cluster.insert::<Pod>(json!({
            "metadata": {"name": "job", "uid": "u1"},
            "spec": {"restartPolicy": restart_policy, "containers": names.iter().map(container).collect::<Value>()},
            "status": {"phase": "Running", "containerStatuses": statuses},
        }));
        Self { cluster, is_on_virtual_node: false }
    }

    fn report(&mut self, name: &str, state: Value, restarts: u32) -> &mut Self {
        self.cluster.edit::<Pod>("job", |pod| {
            let statuses = pod["status"]["containerStatuses"].as_array_mut().unwrap();
            let status = statuses.iter_mut().find(|status| status["name"] == name).unwrap();
            *status = json!({"name": name, "state": state, "restartCount": restarts});
        });
        self
    }

    fn exit(&mut self, name: &str, code: i64) -> &mut Self {
        self.report(name, json!({"terminated": {"exitCode": code}}), 0)
    }

    fn plan(&self) -> Plan {
        let (pod, request) =
            (self.cluster.view::<Pod>("job").unwrap(), self.cluster.view::<StopRequest>(REQUEST));
        let (request, is_on_virtual_node, now) =
            (request.as_deref(), self.is_on_virtual_node, self.cluster.now);
        let snapshot = Snapshot { pod: &pod, json: self.pod(), request, is_on_virtual_node, now };
        if may_need_stopping(&pod) { plan(&snapshot) } else { Plan::default() }
    }

    /// Reconciles until nothing changes. Returns the pod's phase, followed by the containers in the request.
    fn settle(&mut self) -> String {
        assert!((0..5).any(|_| !self.cluster.carry_out(&self.plan())), "the planner keeps writing");
        let request = self.cluster.view::<StopRequest>(REQUEST);
        let listed = request.iter().flat_map(|it| &it.spec.as_ref().unwrap().containers).map(|it| &*it.name);
        self.pod()["status"]["phase"].as_str().into_iter().chain(listed).collect::<Vec<_>>().join(" ")
    }

    fn pod(&self) -> &Value {
        self.cluster.json::<Pod>("job")
    }
}

#[test]
fn sidecars_are_stopped_by_one_request_once_every_main_container_has_ended() {
    let mut job = Fixture::new("Never", &["main1", "main2", "proxy1", "proxy2", "proxy3"]);
    assert_eq!(job.exit("main1", 0).exit("proxy3", 0).settle(), "Running");
    assert_eq!(job.exit("main2", 1).settle(), "Running proxy1 proxy2");
    let request = job.cluster.view::<StopRequest>(REQUEST).unwrap();
    let spec = request.spec.as_ref().unwrap();
    assert!(spec.is_forced && spec.ignores_failures);
    assert!(request.meta.is_controlled_by(&job.cluster.view::<Pod>("job").unwrap().meta));
    // The phase is the kubelet's to set, and the sidecars' exit codes count.
    assert_eq!(job.exit("proxy1", 143).exit("proxy2", 0).settle(), "Running proxy1 proxy2");
}

#[test]
fn a_pod_whose_work_may_go_on_is_left_alone() {
    for (policy, code) in [("Always", 0), ("OnFailure", 1)] {
        assert_eq!(
            Fixture::new(policy, &["main", "ignored"]).exit("main", code).settle(),
            "Running",
            "{policy}"
        );
    }
    assert_eq!(Fixture::new("Never", &["proxy1", "proxy2"]).exit("proxy1", 0).settle(), "Running");
    for patch in [
        json!({"status": {"phase": "Pending"}}),
        json!({"status": {"phase": "Failed"}}),
        json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}),
        json!({"status": {"containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 0}}}]}}),
    ] {
        let mut job = Fixture::new("Never", &["main", "proxy"]);
        job.exit("main", 0).cluster.patch::<Pod>("job", patch.clone());
        assert_eq!(job.plan(), Plan::default(), "{patch}");
    }
}

#[test]
fn under_on_failure_a_sidecar_that_would_restart_finishes_the_pod_after_the_others_have_stopped() {
    let restarted = (json!({"running": {}}), 1);
    let backing_off = (json!({"waiting": {"reason": "CrashLoopBackOff"}}), 0);
    for (state, restarts) in [(json!({"terminated": {"exitCode": 143}}), 0), restarted, backing_off] {
        let mut job = Fixture::new("OnFailure", &["main", "proxy1", "proxy2"]);
        job.exit("main", 0).settle();
        assert_eq!(job.report("proxy1", state, restarts).settle(), "Running proxy1 proxy2");
        assert_eq!(job.exit("proxy2", 0).settle(), "Succeeded proxy1 proxy2");
        assert_eq!(job.pod()["status"]["conditions"][0]["type"], "SidecarTerminated");
        assert!(job.pod()["metadata"]["annotations"][FINISHED_AT].is_string());
    }
}

#[test]
fn under_on_failure_sidecars_that_exit_with_zero_leave_the_phase_to_the_kubelet() {
    let mut job = Fixture::new("OnFailure", &["main", "proxy"]);
    job.exit("main", 0).settle();
    assert_eq!(job.exit("proxy", 0).settle(), "Running proxy");
}

#[test]
fn a_sidecar_that_was_between_two_runs_when_the_request_was_made_does_not_hold_the_pod() {
    let mut job = Fixture::new("OnFailure", &["main", "proxy1", "proxy2"]);
    assert_eq!(job.exit("main", 0).exit("proxy1", 1).settle(), "Running proxy2");
    assert_eq!(
        job.report("proxy1", json!({"running": {}}), 1).exit("proxy2", 0).settle(),
        "Succeeded proxy2"
    );
}

#[test]
fn an_ignored_exit_code_leaves_the_phase_to_the_main_containers() {
    assert_eq!(Fixture::new("Never", &["main", "ignored"]).exit("main", 0).settle(), "Succeeded ignored");
    assert_eq!(Fixture::new("Never", &["main", "ignored"]).exit("main", 2).settle(), "Failed ignored");

    let mut job = Fixture::new("Never", &["main", "proxy", "ignored"]);
    assert_eq!(job.exit("main", 0).settle(), "Running proxy");
    assert_eq!(job.exit("proxy", 1).settle(), "Succeeded proxy");
}

#[test]
fn an_inherited_request_is_reused_and_one_that_failed_is_replaced() {
    let mut job = Fixture::new("Never", &["main", "proxy"]);
    let spec = json!({"podName": "job", "containers": [{"name": "proxy"}]});
    job.cluster.insert::<StopRequest>(json!({"metadata": {"name": REQUEST}, "spec": spec}));
    assert_eq!(job.exit("main", 0).plan(), Plan::default());

    let status = json!({"phase": "Completed", "completionTime": job.cluster.now, "message": "no daemon"});
    job.cluster.patch::<StopRequest>(REQUEST, json!({"status": status}));
    assert_eq!(job.plan(), Plan { look_again: Some(job.cluster.now.plus_seconds(30)), ..Plan::default() });
    job.cluster.wait(30);
    assert_eq!(job.plan().actions[0].events[0].cause.as_deref(), Some("no daemon"));
    assert_eq!(job.settle(), "Running proxy");
    assert!(!job.cluster.view::<StopRequest>(REQUEST).unwrap().status.is_completed());
}

#[test]
fn each_kind_of_node_acts_on_its_own_variable_and_warns_of_the_other() {
    for (is_virtual, outcome, image, warning) in [
        (true, "Running", "exit:1", format!("Cannot stop proxy: on this node a sidecar needs {IMAGE_ENV}")),
        (
            false,
            "Running proxy",
            "app:1",
            format!("Cannot stop virtual: on this node a sidecar needs {STOP_ENV}"),
        ),
    ] {
        let mut job = Fixture::new("Never", &["main", "proxy", "virtual"]);
        job.is_on_virtual_node = is_virtual;
        assert_eq!(job.exit("main", 0).settle(), outcome);
        let images: Vec<_> = items(&job.pod()["spec"]["containers"]).iter().map(|it| &it["image"]).collect();
        assert_eq!(images, ["app:1", "app:1", image]);
        let events = job.plan().events;
        assert_eq!((events[0].is_warning, &events[0].text), (true, &warning));
    }
}
