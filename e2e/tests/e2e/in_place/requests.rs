//! Updates behind one Service under steady requests. Each case is a CloneSet of one pod, and all run side by side.

use refit_e2e::harness::{History, Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{GRACE, web_on};
use crate::cloneset::{observed, set_container};

const GATE: &str = "InPlaceUpdateReady";
const CASES: [&str; 5] = ["plain", "pre-stop", "ignores-term", "slow-start", "missing"];
/// From the TERM signal on, a container answers `left`.
const LEAVE: &str = "echo left >/www/index.html";
const SERVE: &str = "httpd -p 80 -h /www; while :; do sleep 9999 & wait; done";
/// Version 2 goes on only once the test says so.
const AWAIT_TEST: &str = "until [ $(cat /www/index.html) = 1 ] || [ -e /data/go ]; do sleep 0.2; done";

fn case(name: &str) -> Value {
    let (mut set, labels) = (web_on(Nodes::Real, 1), json!({"app": "web", "case": name}));
    set["metadata"]["name"] = name.into();
    set["spec"]["selector"]["matchLabels"] = labels.clone();
    set["spec"]["template"]["metadata"]["labels"] = labels;
    let grace = if name == "pre-stop" { 0 } else { GRACE.as_secs() };
    set["spec"]["updateStrategy"]["inPlaceUpdateStrategy"] = json!({"gracePeriodSeconds": grace});

    let (pod, shell) = (&mut set["spec"]["template"]["spec"], |script: &str| json!(["sh", "-c", script]));
    let mut app = pod["containers"][0].take();
    app["readinessProbe"] = json!({"httpGet": {"port": 80}, "periodSeconds": 1, "timeoutSeconds": 5});
    let mut containers = Vec::new();
    match name {
        "pre-stop" => {
            app["lifecycle"] = json!({"preStop": {"exec": {"command": ["sleep", "5"]}}});
            app["command"] = shell(&format!("trap '{LEAVE}; sleep 2; exit 0' TERM; {SERVE}"));
        }
        "ignores-term" => {
            pod["terminationGracePeriodSeconds"] = 4.into();
            app["command"] = shell(&format!("trap '{LEAVE}' TERM; {SERVE}"));
        }
        "slow-start" => {
            // The kubelet reports no new container while its postStart hook runs.
            app["lifecycle"] = json!({"postStart": {"exec": {"command": shell(AWAIT_TEST)}}});
            app["command"] = shell(&format!("trap 'exit 0' TERM; {AWAIT_TEST}; sleep 3; {SERVE}"));
            let mounts = json!([{"name": "data", "mountPath": "/data"}]);
            let idle = shell("trap 'exit 0' TERM; sleep 9999 & wait");
            containers
                .push(json!({"name": "side", "image": image("1"), "command": idle, "volumeMounts": mounts}));
            app["volumeMounts"] = mounts;
            pod["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
        }
        _ => {}
    }
    containers.insert(0, app);
    pod["containers"] = containers.into();
    set
}

async fn pod_of(test: &Test, case: &str, description: &str, check: impl Fn(&Value) -> bool) -> Value {
    let pod = test.list("pods", &format!("case={case}")).await.remove(0);
    test.wait_for_object("pods", pod.name(), description, check).await
}

async fn all_ready(test: &Test, cases: &[&str]) {
    for case in cases {
        observed(test, case, "to be ready", Value::is_ready).await;
    }
}

/// Gives all cases an image, and returns once the kubelet is stopping the container that has a preStop hook.
async fn begin_update(test: &Test, tag: &str, tag_of_missing: &str) {
    for case in CASES {
        let tag = if case == "missing" { tag_of_missing } else { tag };
        set_container(test, case, "image", json!(image(tag))).await;
    }
    let has_seen_image = |pod: &Value| {
        pod.text("/spec/containers/0/image") == image(tag)
            && pod["status"]["observedGeneration"] == pod["metadata"]["generation"]
    };
    pod_of(test, "pre-stop", "to get the image", has_seen_image).await;
}

#[tokio::test]
async fn no_request_fails_or_reaches_a_container_that_has_left() {
    if !Test::has_real_node() {
        return;
    }
    let test = Test::exclusive().await;
    let daemon = test.cluster.daemon().unwrap();
    // One pod is never updated, so the Service always has an endpoint.
    for name in CASES.into_iter().chain(["steady"]) {
        test.apply(case(name)).await;
    }
    all_ready(&test, &[&CASES[..], &["steady"]].concat()).await;
    let requests = test.steady_requests("web").await;
    let recorder = test.record_pods().await;

    let old = pod_of(&test, "slow-start", "to exist", |_| true).await;
    begin_update(&test, "2", "missing").await;
    test.kill_leader().await;
    test.start_managers(&[]).await;
    let is_open = |pod: &Value| {
        pod.text("/spec/containers/0/image") == image("2") && pod.condition(GATE)["status"] == "True"
    };
    let slow = pod_of(&test, "slow-start", "to have its gate opened by the daemon", is_open).await;
    assert_eq!((container_id(&slow), slow.is_ready()), (container_id(&old), false));
    observed(&test, "slow-start", "to count its pod as unavailable", |set| {
        set["status"]["availableReplicas"] == 0
    })
    .await;
    test.exec(slow.name(), "side", "touch /data/go").await;
    all_ready(&test, &CASES[..4]).await;
    let is_waiting = |pod: &Value| pod.container_status("app")["state"]["waiting"].is_object();
    let missing = pod_of(&test, "missing", "to fail its pull", is_waiting).await;
    assert_eq!(missing.condition(GATE)["status"], "False");

    begin_update(&test, "2-alias", "2-alias").await;
    daemon.process.kill().await.unwrap();
    all_ready(&test, &CASES).await;
    daemon.start(&[]).await.unwrap();

    requests.none_failed_until("2").await;
    let answers = test.wait_for("the answers", async || requests.answers().await).await;
    assert!(!answers.iter().any(|answer| answer == "left"), "{answers:?}");
    assert_no_outgoing_container_was_ready(&recorder.finish().await);
}

fn container_id(pod: &Value) -> &Value {
    &pod.container_status("app")["containerID"]
}

/// Once a pod's image has changed and the kubelet has acknowledged that, the pod is ready only with another container.
fn assert_no_outgoing_container_was_ready(history: &History) {
    for first in history.initial.iter().filter(|pod| pod["metadata"]["labels"]["case"].is_string()) {
        let (mut before, mut outgoing) = (first, &Value::Null);
        for pod in history.states_of(first.name()) {
            if pod["spec"]["containers"] != before["spec"]["containers"] {
                outgoing = container_id(before);
            }
            let is_acknowledged = pod["status"]["observedGeneration"] == pod["metadata"]["generation"];
            assert!(!(is_acknowledged && pod.is_ready() && container_id(pod) == outgoing), "{pod}");
            before = pod;
        }
    }
}
