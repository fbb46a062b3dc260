//! PodProbeMarkers: probes on the real kubelet, what they may reach, and pods on virtual nodes.

use std::net::TcpListener;

use refit_e2e::cluster::{MANAGER_USER, REAL_NODE};
use refit_e2e::harness::{Bound, Manifest, Metrics, Nodes, image};
use refit_e2e::{Object, Test, sim};
use serde_json::{Value, json};

const MARKERS: &str = "podprobemarkers";
const NODE_PROBES: &str = "nodepodprobes";
const HANDLERS: [&str; 3] = ["exec", "httpGet", "tcpSocket"];

/// A probe of the container `app` that sets the condition and the label `name`.
fn probe(name: &str, mut probe: Value) -> Value {
    // A busy machine must not make a run time out.
    refit_api::json::fill(&mut probe, "timeoutSeconds", 30);
    let policy = |state| json!({"state": state, "labels": {name: state}});
    json!({
        "name": name, "containerName": "app", "probe": probe, "podConditionType": name,
        "markerPolicy": [policy("Succeeded"), policy("Failed")],
    })
}

/// A marker for the pod of the same name.
fn marker(name: &str, probes: impl Into<Value>) -> Value {
    json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "PodProbeMarker", "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "probes": probes.into()},
    })
}

fn pod(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"nodeSelector": Nodes::Real.selector(), "containers": [{"name": "app", "image": image("1")}]},
    })
}

fn has_state(pod: &Value, probe: &str, state: &str) -> bool {
    let status = if state == "Succeeded" { "True" } else { "False" };
    pod["metadata"]["labels"][probe] == state && pod.condition(probe)["status"] == status
}

async fn wait_for_state(test: &Test, pod: &str, probe: &str, state: &str) -> Value {
    test.wait_for_object("pods", pod, &format!("to have {probe} {state}"), |it| has_state(it, probe, state))
        .await
}

async fn wait_for_reason(test: &Test, marker: &str, reason: &str) -> Value {
    test.wait_for_object(MARKERS, marker, &format!("to report {reason}"), |it| {
        it.condition("Ready")["reason"] == reason
    })
    .await
}

/// Returns how often the present daemon has run each of the [`HANDLERS`] with this result.
async fn runs(test: &Test, result: &str) -> [f64; 3] {
    let metrics = Metrics::scrape(&test.cluster.daemon().unwrap().url("/metrics")).await.unwrap();
    let count =
        |handler| metrics.value("refit_daemon_probe_runs_total", &[("handler", handler), ("result", result)]);
    HANDLERS.map(|handler| count(handler).unwrap_or(0.0))
}

/// Listens outside the real node, at an address that the daemon can reach.
fn listen_outside(test: &Test) -> TcpListener {
    let listener = TcpListener::bind((test.cluster.real_node().unwrap().host_address(), 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    listener
}

/// Runs `script`, after which each probe must show `state` before its third run with that result.
async fn flip(test: &Test, script: &str, state: &str, result: &str) {
    let before = runs(test, result).await;
    test.exec("web", "app", script).await;
    let has_flipped = async || {
        // The runs are counted before the pod is read, so a delay in the test adds none.
        let after = runs(test, result).await;
        let pod = test.get("pods", "web").await;
        let shows = HANDLERS.map(|name| has_state(&pod, name, state));
        let is_in_time = |at: usize| shows[at] || after[at] - before[at] <= 2.0;
        assert!((0..HANDLERS.len()).all(is_in_time), "{before:?} became {after:?}: {pod}");
        !shows.contains(&false)
    };
    test.wait_until(&format!("the pod to have {state}"), has_flipped).await;
    let is_ready = state == "Succeeded";
    test.wait_for_object("pods", "web", "to follow its gates", |pod| pod.is_ready() == is_ready).await;
}

/// Leaves in the node's spec what an old OpenKruise would have admitted: another `IP`, and a probe with a `host`.
async fn inherit_a_foreign_address(test: &Test, listener: &TcpListener) {
    let address = listener.local_addr().unwrap();
    let entries = test.get(NODE_PROBES, REAL_NODE).await;
    let at =
        entries.items("/spec/podProbes").iter().position(|it| it["namespace"] == *test.namespace).unwrap();
    let handler = json!({"tcpSocket": {"host": address.ip().to_string(), "port": address.port()}});
    let probe = json!({"name": "old#host", "containerName": "app", "probe": handler});
    let patch = json!([
        {"op": "replace", "path": format!("/spec/podProbes/{at}/IP"), "value": address.ip().to_string()},
        {"op": "add", "path": format!("/spec/podProbes/{at}/probes/-"), "value": probe},
    ]);
    test.kubectl(&[
        "patch",
        NODE_PROBES,
        REAL_NODE,
        "--as",
        MANAGER_USER,
        "--type=json",
        "-p",
        &patch.to_string(),
    ])
    .await;
}

#[tokio::test]
async fn each_handler_flips_a_label_and_a_gate_within_two_runs_and_an_upgrade_changes_nothing() {
    if !Test::has_real_node() {
        return;
    }
    let test = Test::exclusive().await;
    let mut web = pod("web");
    web["spec"]["readinessGates"] = HANDLERS.map(|name| json!({"conditionType": name})).into();
    web["spec"]["containers"][0]["ports"] = json!([{"name": "extra", "containerPort": 81}]);
    let handlers = [
        json!({"command": ["cat", "/www/up"]}),
        json!({"port": 80, "path": "/up"}),
        json!({"port": "extra"}),
    ];
    let probes =
        HANDLERS.iter().zip(handlers).map(|(name, it)| probe(name, json!({*name: it, "periodSeconds": 4})));
    test.apply(marker("web", probes.collect::<Value>())).await;
    test.apply(web).await;
    // A probe also fails while its container has yet to start.
    let has_started = |pod: &Value| pod.container_status("app")["state"]["running"].is_object();
    test.wait_for_object("pods", "web", "to start", has_started).await;
    for name in HANDLERS {
        wait_for_state(&test, "web", name, "Failed").await;
    }
    // The daemon's counts include the runs in a namespace that is still being deleted.
    test.wait_for_object(NODE_PROBES, REAL_NODE, "to lose the probes of earlier tests", |node| {
        node.items("/spec/podProbes").iter().all(|it| it["namespace"] == *test.namespace)
    })
    .await;

    flip(&test, "echo fine > /www/up; httpd -p 81 -h /www", "Succeeded", "success").await;

    let before = test.get("pods", "web").await;
    assert_eq!(HANDLERS.map(|name| before.condition(name).text("/message")), ["fine\n", "fine\n", ""]);
    let (pods, nodes) = (test.record_pods().await, test.record(NODE_PROBES).await);
    let (daemon, listener) = (test.cluster.daemon().unwrap(), listen_outside(&test));
    test.stop_managers().await;
    daemon.process.kill().await.unwrap();
    inherit_a_foreign_address(&test, &listener).await;
    daemon.start(&[]).await.unwrap();
    let has_run = async || runs(&test, "success").await.iter().all(|runs| *runs >= 1.0);
    test.wait_until("the new daemon to run each probe", has_run).await;
    test.wait_for_object(NODE_PROBES, REAL_NODE, "to report on the old probe", |it| {
        it["status"].to_string().contains("old#")
    })
    .await;
    assert!(listener.accept().is_err(), "the daemon has left the pod");
    test.start_managers(&[]).await;
    test.wait_for_object(NODE_PROBES, REAL_NODE, "to lose the old probe", |it| {
        !it.to_string().contains("old#")
    })
    .await;
    assert_eq!(pods.finish().await.changes.len(), 0);
    let results = |node: &Value| {
        let pod = node.items("/status/podProbeStatuses").iter().find(|it| it["uid"] == before.uid());
        pod.unwrap().items("/probeStates")[..3].to_vec()
    };
    let history = nodes.finish().await;
    let published = results(history.initial.iter().find(|it| it.name() == REAL_NODE).unwrap());
    history.states_of(REAL_NODE).for_each(|node| assert_eq!(results(node), published));

    flip(&test, "rm /www/up; killall httpd", "Failed", "failure").await;

    let is_reported = |event: &Value| event["reason"] == "KruiseProbeFailed" && event["type"] == "Warning";
    test.wait_until("a warning", async || test.events(&before).await.iter().any(is_reported)).await;
    test.delete(MARKERS, "web").await;
    test.wait_until_gone(MARKERS, "web").await;
    assert!(!test.get(NODE_PROBES, REAL_NODE).await["spec"].to_string().contains(&test.namespace));
    assert!(has_state(&test.get("pods", "web").await, "exec", "Failed"));
}

#[tokio::test]
async fn the_example_marks_its_pods_restores_the_marks_and_follows_a_new_container() {
    let Some(test) = Test::with_real_node().await else { return };
    test.apply_all(include_str!("../../../examples/podprobemarker.yaml")).await;
    let pod = test.ready_pods(2).await.remove(0);
    let has_role = |role: &'static str, cost: Value| {
        move |pod: &Value| {
            let metadata = &pod["metadata"];
            metadata["labels"]["role"] == role
                && metadata["annotations"][refit_api::keys::DELETION_COST] == cost
        }
    };
    let probes_both =
        |it: &Value| it.condition("Ready")["reason"] == "Probing" && it["status"]["matchedPods"] == 2;
    let store = test.wait_for_object(MARKERS, "store", "to probe both pods", probes_both).await;
    assert_eq!(store["status"]["observedGeneration"], 1);

    test.exec(pod.name(), "app", "touch /tmp/main").await;
    test.wait_for_object("pods", pod.name(), "to be the main one", has_role("main", json!("10"))).await;
    test.kubectl(&["annotate", "pod", pod.name(), &format!("{}-", refit_api::keys::DELETION_COST)]).await;
    test.wait_for_object("pods", pod.name(), "to get its cost back", has_role("main", json!("10"))).await;

    let update = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": image("2")}]);
    test.patch("pods", pod.name(), update).await;
    let serves_anew = |pod: &Value| {
        has_role("spare", Value::Null)(pod) && pod.condition("example.com/serving")["message"] == "2\n"
    };
    test.wait_for_object("pods", pod.name(), "to be probed in its new container", serves_anew).await;
}

#[tokio::test]
async fn a_probe_stays_in_its_pod_and_says_why_it_cannot_run() {
    let Some(test) = Test::with_real_node().await else { return };
    let (editor, listener) = (test.user_with_role("edit", Bound::InNamespace).await, listen_outside(&test));
    let serve = format!(
        r#"mkdir /www/cgi-bin; cd /www/cgi-bin
        printf '#!/bin/sh\nprintf "Status: 302 Found\\r\\nLocation: http://{}/\\r\\n\\r\\n"' > away
        printf '#!/bin/sh\ntouch /tmp/reached' > note; chmod +x *
        httpd -p 18080 -h /www; httpd -p 18081 -h /www; trap 'exit 0' TERM; sleep 9999 & wait"#,
        listener.local_addr().unwrap()
    );
    let mut host = pod("host");
    host["spec"]["hostNetwork"] = true.into();
    host["spec"]["containers"][0]["command"] = json!(["sh", "-c", serve]);
    host["spec"]["containers"][0]["ports"] = json!([{"containerPort": 18080}]);
    let mut plain = pod("plain");
    plain["spec"]["initContainers"] =
        json!([{"name": "proxy", "image": image("1"), "restartPolicy": "Always"}]);
    test.apply(host).await;
    test.apply(plain).await;

    let undeclared = probe("undeclared", json!({"httpGet": {"port": 18081, "path": "/cgi-bin/note"}}));
    let away = probe("away", json!({"httpGet": {"port": 18080, "path": "/cgi-bin/away"}}));
    editor.try_create(marker("host", [undeclared, away])).await.unwrap();
    let run = |command: Value| json!({"exec": {"command": command}, "periodSeconds": 5});
    let mut slow = probe("slow", run(json!(["sleep", "99"])));
    (slow["containerName"], slow["probe"]["timeoutSeconds"]) = ("proxy".into(), 1.into());
    let loud = probe("loud", run(json!(["head", "-c", "9999999", "/dev/zero"])));
    editor.try_create(marker("plain", [slow, loud, probe("absent", run(json!(["/absent"])))])).await.unwrap();

    wait_for_state(&test, "host", "away", "Succeeded").await;
    let reported = wait_for_reason(&test, "host", "PortNotDeclared").await;
    let is_warned =
        async || test.events(&reported).await.iter().any(|event| event["reason"] == "PortNotDeclared");
    test.wait_until("an event on the marker", is_warned).await;
    assert!(listener.accept().is_err(), "the redirect was followed");
    assert_eq!(test.exec("host", "app", "ls /tmp").await, "");

    let timed_out = wait_for_state(&test, "plain", "slow", "Failed").await;
    assert_eq!(timed_out.condition("slow")["message"], "timed out after 1s");
    let names_both = |marker: &Value| {
        let message = marker.condition("Ready").text("/message");
        message.contains("prints more than") && message.contains("/absent")
    };
    test.wait_for_object(MARKERS, "plain", "to name both problems", names_both).await;
}

#[tokio::test]
async fn no_user_borrows_the_reach_of_the_manager_or_the_daemon() {
    let test = Test::new().await;
    let editor = test.user_with_role("edit", Bound::ClusterWide).await;
    let exec = || probe("up", json!({"exec": {"command": ["true"]}}));
    let tcp = || probe("open", json!({"tcpSocket": {"port": 80}}));
    for (change, field) in [
        ("{probe: {exec: null, tcpSocket: {port: 80, host: other.invalid}}}", "probe.tcpSocket.host"),
        ("{probe: {exec: null, httpGet: {port: 80, host: other.invalid}}}", "probe.httpGet.host"),
        ("{podConditionType: Ready}", "podConditionType"),
        ("{podConditionType: KruisePodReady}", "podConditionType"),
        ("{markerPolicy: [{state: Failed, labels: {app: db}}]}", "markerPolicy[0].labels"),
        (
            "{markerPolicy: [{state: Failed, labels: {controller-revision-hash: a}}]}",
            "markerPolicy[0].labels",
        ),
        (
            "{markerPolicy: [{state: Failed, annotations: {refit.dev/env-restarts: a}}]}",
            "markerPolicy[0].annotations",
        ),
    ] {
        let mut probe = exec();
        json_patch::merge(&mut probe, &change.into_json());
        let refusal = editor.try_create(marker("web", [probe])).await.unwrap_err();
        assert!(
            refusal.code == 422 && refusal.message.contains(&format!("spec.probes[0].{field}:")),
            "{refusal}"
        );
    }
    editor.try_create(marker("web", [exec(), tcp()])).await.unwrap();

    test.wait_for_object(NODE_PROBES, "sim-0", "to exist", |_| true).await;
    let entry = json!({"name": "web", "namespace": test.namespace, "uid": "none", "IP": ""});
    let planted = json!({"spec": {"podProbes": [entry]}});
    assert_eq!(editor.api.get(&test.path(NODE_PROBES).await).await.unwrap_err().code, 403);
    for name in ["sim-0", "sim-0/status"] {
        assert_eq!(editor.try_patch(NODE_PROBES, name, planted.clone()).await.unwrap_err().code, 403);
    }
    let refusal = test.try_patch(NODE_PROBES, "sim-0", planted).await.unwrap_err();
    assert!(refusal.message.contains("only the manager writes"), "{refusal}");

    let rule = json!({"apiGroups": ["apps.kruise.io"], "resources": [MARKERS], "verbs": ["create", "patch"]});
    test.create(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": test.namespace}, "rules": [rule],
    }))
    .await;
    let operator = test.user_with_role(&test.namespace, Bound::InNamespace).await;
    let refusal = operator.try_create(marker("other", [exec()])).await.unwrap_err().message;
    assert!(
        refusal.contains("patch pods ") && refusal.contains("create pods/exec") && !refusal.contains("proxy"),
        "{refusal}"
    );
    let refusal = operator.try_patch(MARKERS, "web", json!({"spec": {"probes": [tcp()]}})).await.unwrap_err();
    assert!(refusal.message.contains("get pods/proxy"), "{refusal}");
    operator.try_patch(MARKERS, "web", json!({"metadata": {"labels": {"team": "shop"}}})).await.unwrap();
}

#[tokio::test]
async fn a_virtual_nodes_provider_gets_the_probes_and_a_marker_can_go_while_the_gate_is_off() {
    let test = Test::exclusive().await;
    let mut node = sim::node("serverless");
    node["metadata"]["labels"]["type"] = "virtual-kubelet".into();
    test.add_node(node).await;
    let probes = [probe("up", json!({"tcpSocket": {"port": 80}}))];
    test.create(marker("web", probes.clone())).await;
    let mut web = pod("web");
    web["spec"]["nodeSelector"] = json!({"type": "virtual-kubelet"});
    let annotations = test.create(web).await["metadata"]["annotations"].take();
    assert_eq!(annotations["kruise.io/podprobemarker-list"], "web");
    assert!(annotations["kruise.io/podprobe"].as_str().unwrap().contains(r#""podConditionType":"up""#));
    test.ready_pods(1).await;

    for (status, state) in [("True", "Succeeded"), ("False", "Failed")] {
        test.patch(
            "pods",
            "web/status",
            json!({"status": {"conditions": [{"type": "up", "status": status}]}}),
        )
        .await;
        wait_for_state(&test, "web", "up", state).await;
    }
    assert_eq!(wait_for_reason(&test, "web", "Probing").await["status"]["matchedPods"], 1);
    assert_eq!(test.try_get(NODE_PROBES, "serverless").await.unwrap_err().code, 404);

    // The daemon's role is about to lose the rights for probes.
    let daemon = test.cluster.daemon();
    if let Some(daemon) = &daemon {
        daemon.process.stop().await.unwrap();
    }
    test.restart_managers(&["--feature-gates=PodProbeMarkerGate=false"]).await;
    wait_for_reason(&test, "web", "FeatureGateOff").await;
    let is_refused =
        async || test.try_create(marker("web", probes.clone())).await.is_err_and(|it| it.code == 403);
    test.wait_until("new markers to be refused", is_refused).await;
    test.delete(MARKERS, "web").await;
    test.wait_until_gone(MARKERS, "web").await;
    test.restart_managers(&[]).await;
    if let Some(daemon) = &daemon {
        daemon.start(&[]).await.unwrap();
    }
}
