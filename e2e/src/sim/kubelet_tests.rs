use std::time::Duration;

use serde_json::{Value, json};

use super::kubelet::{Node, Surroundings, Timers, Write, step};
use crate::Object;

/// One stored pod, its kubelet and a clock.
struct Fixture {
    pod: Value,
    timers: Timers,
    now_ms: u64,
}

impl Fixture {
    fn new(image: &str) -> Self {
        let pod = json!({
            "metadata": {"uid": "u", "generation": 1},
            "spec": {"containers": [{"name": "app", "image": image}]},
            "status": {"phase": "Pending", "conditions": []},
        });
        Self { pod, timers: Timers::default(), now_ms: 0 }
    }

    fn running(image: &str) -> Self {
        let mut fixture = Self::new(image);
        fixture.settle();
        fixture
    }

    fn step(&mut self) -> Option<Write> {
        let around = Surroundings {
            node: &Node::default(),
            pod_ip: "10.128.0.1",
            has_key: &|_, _| false,
            now: Duration::from_millis(self.now_ms),
            timestamp: "2030-01-01T00:00:00Z",
        };
        let write = step(&serde_json::from_value(self.pod.clone()).unwrap(), &around, &mut self.timers);
        if let Some(Write::Status(patch)) = &write {
            self.store(&patch["status"]);
        }
        write
    }

    fn store(&mut self, patch: &Value) {
        let mut conditions = self.pod.items("/status/conditions").to_vec();
        for condition in patch.items("/conditions") {
            conditions.retain(|old| old["type"] != condition["type"]);
            conditions.extend(condition["$patch"].is_null().then(|| condition.clone()));
        }
        for (field, value) in patch.as_object().unwrap() {
            self.pod["status"][field] = value.clone();
        }
        self.pod["status"]["conditions"] = conditions.into();
    }

    /// Returns the number of writes.
    fn settle(&mut self) -> usize {
        (0..10).find(|_| self.step().is_none()).expect("the kubelet keeps writing")
    }

    fn settle_at(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
        self.settle();
    }

    fn set_image(&mut self, image: &str) {
        self.pod["spec"]["containers"][0]["image"] = json!(image);
        self.pod["metadata"]["generation"] = json!(self.pod.int("/metadata/generation") + 1);
    }

    fn app(&self, field: &str) -> Value {
        self.pod.container_status("app")[field].clone()
    }
}

#[test]
fn a_pod_starts_in_one_write_and_changes_image_in_two() {
    let mut fixture = Fixture::new("web:1");
    assert_eq!(fixture.settle(), 1);
    assert!(fixture.pod.is_ready());
    fixture.set_image("web:2");
    assert_eq!(fixture.settle(), 2);
    assert_eq!(fixture.app("image"), "docker.io/library/web:2");
}

#[test]
fn start_ms_delays_readiness() {
    let mut fixture = Fixture::new("web:1");
    fixture.pod["metadata"]["labels"] = json!({"start-ms": "2000"});
    fixture.settle();
    assert_eq!(fixture.timers.wake_at, Some(Duration::from_secs(2)));
    fixture.settle_at(1999);
    assert!(!fixture.pod.is_ready());
    fixture.settle_at(2000);
    assert!(fixture.pod.is_ready());
}

#[test]
fn a_restart_takes_start_ms_and_the_old_container_stays_ready_for_the_first_half() {
    let mut fixture = Fixture::running("web:1");
    fixture.pod["metadata"]["labels"] = json!({"start-ms": "2000"});
    fixture.set_image("web:2");
    for (now_ms, restarts, is_ready) in [(0, 0, true), (999, 0, true), (1000, 1, false), (2000, 1, true)] {
        fixture.settle_at(now_ms);
        assert_eq!((fixture.app("restartCount"), fixture.pod.is_ready()), (json!(restarts), is_ready));
        assert_eq!(fixture.pod["status"]["observedGeneration"], 2);
    }
}

#[test]
fn going_back_before_the_restart_restarts_nothing() {
    let mut fixture = Fixture::running("web:1");
    let id = fixture.app("containerID");
    fixture.set_image("web:2");
    fixture.step();
    fixture.set_image("web:1");
    fixture.settle();
    assert_eq!(fixture.app("containerID"), id);
}

#[test]
fn a_broken_image_runs_but_is_never_ready() {
    let mut fixture = Fixture::running("web:broken");
    fixture.settle_at(1_000_000);
    assert!(fixture.app("state")["running"].is_object());
    assert_eq!(fixture.pod.condition("Ready")["reason"], "ContainersNotReady");
}

#[test]
fn annotations_make_a_pod_unready_or_crash_its_containers() {
    let mut fixture = Fixture::running("web:1");
    let image_id = fixture.app("imageID");
    fixture.pod["metadata"]["annotations"] = json!({"sim.refit.dev/unready": "true"});
    fixture.settle();
    assert!(!fixture.pod.is_ready());
    fixture.pod["metadata"]["annotations"] = json!({"sim.refit.dev/restart": "1"});
    fixture.settle();
    assert!(fixture.pod.is_ready());
    assert_eq!((fixture.app("restartCount"), fixture.app("imageID")), (json!(1), image_id));
}

#[test]
fn a_stuck_init_container_holds_back_the_rest() {
    let mut fixture = Fixture::new("web:1");
    fixture.pod["spec"]["initContainers"] = json!([{"name": "setup", "image": "setup:missing"}]);
    fixture.settle();
    assert_eq!(fixture.app("state")["waiting"]["reason"], "PodInitializing");
    assert_eq!(fixture.pod.condition("Initialized")["status"], "False");
}

#[test]
fn finished_pods_and_job_pods_are_left_alone() {
    let mut failed = Fixture::new("web:1");
    failed.pod["status"]["phase"] = json!("Failed");
    assert_eq!(failed.step(), None);
    let mut job = Fixture::new("web:1");
    job.pod["metadata"]["ownerReferences"] = json!([{"kind": "Job"}]);
    assert_eq!(job.step(), None);
}

#[test]
fn a_deleted_pod_is_removed_after_stop_ms_and_shows_its_end_if_a_finalizer_keeps_it() {
    let mut fixture = Fixture::running("web:1");
    fixture.pod["metadata"]["labels"] = json!({"stop-ms": "500"});
    fixture.pod["metadata"]["finalizers"] = json!(["example.com/hold"]);
    fixture.pod["metadata"]["deletionGracePeriodSeconds"] = json!(30);
    assert_eq!(fixture.step(), None);
    fixture.now_ms = 500;
    fixture.step();
    assert_eq!(fixture.pod["status"]["phase"], "Succeeded");
    assert!(!fixture.pod.is_ready());
    assert_eq!(fixture.step(), Some(Write::Remove));
    fixture.pod["metadata"]["deletionGracePeriodSeconds"] = json!(0);
    assert_eq!(fixture.step(), None);
}

#[test]
fn a_removal_that_the_api_server_left_half_done_is_asked_for_again() {
    let mut fixture = Fixture::running("web:1");
    fixture.pod["metadata"]["deletionGracePeriodSeconds"] = json!(0);
    assert_eq!(fixture.step(), None);
    fixture.now_ms = 5000;
    assert_eq!(fixture.step(), Some(Write::Remove));
}

#[test]
fn gate_ms_delays_the_effect_of_a_false_gate() {
    let mut fixture = Fixture::running("web:1");
    fixture.pod["metadata"]["labels"] = json!({"gate-ms": "2000"});
    fixture.pod["spec"]["readinessGates"] = json!([{"conditionType": "Gate"}]);
    fixture.store(&json!({"conditions": [{"type": "Gate", "status": "False"}]}));
    for (now_ms, is_ready) in [(0, true), (1999, true), (2000, false)] {
        fixture.settle_at(now_ms);
        assert_eq!(fixture.pod.is_ready(), is_ready);
    }
}
