//! Advanced DaemonSets through the real API server: rollouts, the preDelete hook, nodes, and native sets.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use refit_e2e::harness::{History, Manifest, Nodes, image};
use refit_e2e::{Object, Test, sim};
use serde_json::{Value, json};

use crate::cloneset::identities;

pub(crate) const SETS: &str = "daemonsets.apps.kruise.io";
pub(crate) const NATIVE_SETS: &str = "daemonsets.apps";
const PREPARING_DELETE: &str = "lifecycle.apps.kruise.io/state=PreparingDelete";

/// A set of one container on the simulated nodes. With `apps/v1`, it is a native one.
pub(crate) fn agent(api_version: &str, name: &str) -> Value {
    let container = json!({"name": "app", "image": image("1"), "ports": [{"containerPort": 80}]});
    json!({
        "apiVersion": api_version,
        "kind": "DaemonSet",
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"nodeSelector": Nodes::Simulated.selector(), "containers": [container]},
            },
        },
    })
}

fn web(rolling: Value) -> Value {
    let mut set = agent("apps.kruise.io/v1beta1", "web");
    set["spec"]["updateStrategy"] = json!({"rollingUpdate": rolling});
    set
}

fn on_simulated_nodes(example: &str) -> Value {
    let mut set = example.into_json();
    set["spec"]["template"]["spec"]["nodeSelector"][sim::SIMULATED_LABEL] = "true".into();
    set
}

async fn set_image(test: &Test, set: &str, image: &str) {
    let patch = json!([{"op": "add", "path": "/spec/template/spec/containers/0/image", "value": image}]);
    test.patch(SETS, set, patch).await;
}

/// Waits until the condition `Ready` of the present generation has this reason.
async fn reaches(test: &Test, set: &str, reason: &str) -> Value {
    test.wait_for_object(SETS, set, &format!("to report {reason}"), |set| {
        set["status"]["observedGeneration"] == set["metadata"]["generation"]
            && set.condition("Ready")["reason"] == reason
    })
    .await
}

async fn rolled_out(test: &Test, set: &str) -> Vec<Value> {
    reaches(test, set, "RolloutComplete").await;
    test.pods().await
}

async fn held_pod_on(test: &Test, node: &str) -> Value {
    test.wait_for(&format!("the hook to hold the pod on {node} alone"), async || {
        let mut held = test.list("pods", PREPARING_DELETE).await;
        ensure!(held.len() == 1 && held[0]["spec"]["nodeName"] == node, "it holds {held:?}");
        Ok(held.remove(0))
    })
    .await
}

/// The image tags by node.
fn tags(pods: &[Value]) -> Vec<&str> {
    let mut pods: Vec<_> = pods.iter().collect();
    pods.sort_by_key(|pod| pod.text("/spec/nodeName"));
    pods.iter().filter_map(|pod| pod.text("/spec/containers/0/image").rsplit(':').next()).collect()
}

/// The fewest nodes that had a ready agent at any moment.
fn fewest_served(history: &History) -> usize {
    let mut fewest = usize::MAX;
    history.replay(|_, pods| {
        let ready = pods.values().filter(|pod| pod.is_ready() && !pod.is_terminating());
        fewest = fewest.min(ready.map(|pod| pod.text("/spec/nodeName")).collect::<BTreeSet<_>>().len());
    });
    fewest
}

#[tokio::test]
async fn the_example_is_updated_in_place_one_node_at_a_time() {
    let test = Test::new().await;
    test.apply(on_simulated_nodes(include_str!("../../../examples/daemonset.yaml"))).await;
    let before = rolled_out(&test, "logs").await;
    let recorder = test.record_pods().await;

    set_image(&test, "logs", "fluent/fluent-bit:3.2").await;
    test.kubectl(&["wait", "--for", "condition=Ready", "--timeout", "120s", "ads/logs"]).await;

    let after = test.pods().await;
    assert_eq!((identities(&after), tags(&after)), (identities(&before), vec!["3.2"; 3]));
    assert_eq!(fewest_served(&recorder.finish().await), 2);
}

#[tokio::test]
async fn bad_and_quick_updates_of_young_pods_take_down_one_node() {
    let test = Test::new().await;
    let mut set = web(json!({"maxSurge": 0}));
    set["spec"]["minReadySeconds"] = 3600.into();
    test.apply(set).await;
    // A pod that the manager still takes for unready would be updated first.
    test.wait_for_object(SETS, "web", "to count its pods", |set| set["status"]["numberReady"] == 3).await;
    let recorder = test.record_pods().await;

    for (tag, reason) in [("broken", "PodNotReady"), ("2", "MinReadySeconds"), ("missing", "ImagePull")] {
        set_image(&test, "web", &image(tag)).await;
        test.wait_until("one node to get it", async || tags(&test.pods().await) == ["1", "1", tag]).await;
        reaches(&test, "web", reason).await;
    }
    let stalled = reaches(&test, "web", "ImagePull").await;
    assert!(stalled.condition("Waiting").text("/message").contains("node sim-2"), "{stalled}");
    set_image(&test, "web", &image("3")).await;
    test.patch(SETS, "web", json!({"spec": {"minReadySeconds": 0}})).await;

    assert_eq!(tags(&rolled_out(&test, "web").await), ["3"; 3]);
    assert_eq!(fewest_served(&recorder.finish().await), 2);
}

#[tokio::test]
async fn v1alpha1_scales_in_stages_and_surges_to_canaries_without_a_gap() {
    let test = Test::new().await;
    let alpha = "daemonsets.v1alpha1.apps.kruise.io";
    let mut set = web(json!({"rollingUpdateType": "Surging", "partition": 2}));
    set["apiVersion"] = "apps.kruise.io/v1alpha1".into();
    set["metadata"]["annotations"] = json!({"daemonset.kruise.io/progressive-create-pod": "true"});
    test.create(set).await;
    assert_eq!(reaches(&test, "web", "PartitionReached").await["status"]["currentNumberScheduled"], 1);

    let canaries = json!({"matchLabels": {"topology.kubernetes.io/zone": "b"}});
    let rolling = json!({"rollingUpdate": {"partition": 0, "selector": canaries}});
    test.patch(alpha, "web", json!({"spec": {"updateStrategy": rolling}})).await;
    let hash = rolled_out(&test, "web").await[0]["metadata"]["labels"]["controller-revision-hash"].take();
    assert_eq!(test.get(alpha, "web").await["status"]["daemonSetHash"], hash);

    let recorder = test.record_pods().await;
    set_image(&test, "web", &image("2")).await;
    reaches(&test, "web", "PartitionReached").await;
    assert_eq!(tags(&test.pods().await), ["1", "2", "1"]);
    assert_eq!(fewest_served(&recorder.finish().await), 3);
}

#[tokio::test]
async fn the_hook_example_holds_each_node_of_a_rollout_until_it_is_released() {
    let test = Test::new().await;
    test.apply(on_simulated_nodes(include_str!("../../../examples/daemonset-hook.yaml"))).await;
    rolled_out(&test, "proxy").await;
    let recorder = test.record_pods().await;

    set_image(&test, "proxy", "nginx:1.27").await;
    for node in ["sim-2", "sim-1", "sim-0"] {
        let pod = held_pod_on(&test, node).await;
        test.wait_for_object(SETS, "proxy", "to name the node", |set| {
            let waiting = set.condition("Waiting");
            waiting["reason"] == "PreDeleteHook"
                && waiting.text("/message").contains(&format!("{} (node {node}", pod.name()))
        })
        .await;
        test.kubectl(&["label", "pod", pod.name(), "example.com/drain-first-"]).await;
    }

    assert_eq!(tags(&rolled_out(&test, "proxy").await), ["1.27"; 3]);
    let history = recorder.finish().await;
    assert_eq!(fewest_served(&history), 2);
    let mut deleted = history.changes.iter().map(|change| &change.object).filter(|pod| pod.is_terminating());
    assert!(deleted.all(|pod| pod["metadata"]["labels"]["example.com/drain-first"].is_null()));
}

#[tokio::test]
async fn a_node_that_stops_being_eligible_keeps_its_agent_until_the_hook_lets_go() {
    let test = Test::exclusive().await;
    let mut set = web(json!({}));
    set["spec"]["lifecycle"] =
        json!({"preDelete": {"labelsHandler": {"hold": "yes"}, "markPodNotReady": true}});
    set["spec"]["template"]["metadata"]["labels"]["hold"] = "yes".into();
    set["spec"]["template"]["spec"]["nodeSelector"]["pool"] = "agents".into();
    test.apply(set).await;
    let mut node = sim::node("agents-0");
    node["metadata"]["labels"]["pool"] = "agents".into();
    test.add_node(node).await;
    test.ready_pods(1).await;

    test.patch("nodes", "agents-0", json!({"metadata": {"labels": {"pool": null}}})).await;
    let pod = held_pod_on(&test, "agents-0").await;
    // The kubelet follows the readiness gate with a delay.
    let pod = test.wait_for_object("pods", pod.name(), "to be unready", |pod| !pod.is_ready()).await;
    assert!(!pod.is_terminating());
    assert_eq!(reaches(&test, "web", "PreDeleteHook").await["status"]["numberMisscheduled"], 1);
    test.patch("pods", pod.name(), json!({"metadata": {"labels": {"hold": null}}})).await;
    test.ready_pods(0).await;
}

/// Reports the node NotReady, for which Kubernetes taints it.
async fn fail_node(test: &Test, node: &str) {
    let patch = json!([{"op": "replace", "path": "/status/conditions/0/status", "value": "False"}]);
    test.patch("nodes", &format!("{node}/status"), patch).await;
    test.wait_for_object("nodes", node, "to be tainted", |node| !node.items("/spec/taints").is_empty()).await;
}

#[tokio::test]
async fn a_node_that_fails_after_its_update_stops_the_rollout_and_a_fix_passes_it() {
    let test = Test::exclusive().await;
    let sets = [("plain", json!({"maxUnavailable": 1})), ("surging", json!({"maxSurge": 1}))];
    let tags_of = async |name: &str| {
        let pods = test.list("pods", &format!("app={name}")).await;
        let live: Vec<_> = pods.into_iter().filter(|pod| !pod.is_terminating()).collect();
        tags(&live).join(" ")
    };
    for (name, rolling) in &sets {
        let mut set = agent("apps.kruise.io/v1beta1", name);
        set["spec"]["updateStrategy"] = json!({"rollingUpdate": rolling});
        test.apply(set).await;
        rolled_out(&test, name).await;
        test.patch(SETS, name, json!({"spec": {"minReadySeconds": 3600}})).await;
        set_image(&test, name, &image("2")).await;
    }
    test.wait_until("sim-2 to run the new pods", async || {
        let pods = test.pods().await;
        pods.iter().filter(|pod| pod.is_ready() && pod.text("/spec/containers/0/image") == image("2")).count()
            == 2
    })
    .await;

    fail_node(&test, "sim-2").await;
    for (name, _) in &sets {
        test.patch(SETS, name, json!({"spec": {"minReadySeconds": 0}})).await;
        let halted = reaches(&test, name, "NodeNotReady").await;
        let message = halted.condition("Ready").text("/message");
        assert!(message.contains("node sim-2") && message.contains("is used up"), "{message}");
        assert!(tags_of(name).await.starts_with("1 1 "));

        set_image(&test, name, &image("3")).await;
        reaches(&test, name, "RolloutComplete").await;
        assert!(tags_of(name).await.starts_with("3 3 "));
    }
}

#[tokio::test]
async fn a_partition_keeps_a_new_template_from_new_nodes_and_a_pause_holds_a_mistyped_selector() {
    let test = Test::exclusive().await;
    test.apply(web(json!({"partition": 2}))).await;
    rolled_out(&test, "web").await;
    set_image(&test, "web", &image("2")).await;
    reaches(&test, "web", "PartitionReached").await;
    test.add_node(sim::node("sim-3")).await;
    let before = test.ready_pods(4).await;
    assert_eq!(tags(&before), ["1", "1", "2", "1"]);

    let mistake = json!({
        "updateStrategy": {"rollingUpdate": {"paused": true}},
        "template": {"spec": {"nodeSelector": {"typo": "yes"}}},
    });
    test.patch(SETS, "web", json!({"spec": mistake})).await;
    let paused = reaches(&test, "web", "Paused").await;
    assert!(paused.condition("Ready").text("/message").contains("removes the pods of 4 nodes"), "{paused}");
    test.add_node(sim::node("sim-4")).await;
    let after = test.ready_pods(5).await;
    assert_eq!(tags(&after), ["1", "1", "2", "1", "1"]);
    assert!(before.iter().all(|pod| after.iter().any(|kept| kept.uid() == pod.uid())));
}

#[tokio::test]
async fn a_node_heartbeat_causes_no_pass() {
    let test = Test::exclusive().await;
    test.apply(web(json!({}))).await;
    rolled_out(&test, "web").await;
    let mut is_tainted = false;

    // Sets of earlier tests may still be going away, and cause reconciles of their own.
    test.wait_for("heartbeats without reconciles", async || {
        let before = test.reconciles("daemonset-controller").await;
        let sent = test.send_heartbeats(15).await;
        let reconciles = test.reconciles("daemonset-controller").await - before;
        // A later change to a node is noticed, so the manager has been receiving the heartbeats too.
        is_tainted = !is_tainted;
        let taints = is_tainted.then(|| json!([{"key": "gpu", "effect": "NoSchedule"}]));
        test.patch("nodes", "sim-0", json!({"spec": {"taints": taints}})).await;
        let is_noticed = |set: &Value| set["status"]["numberMisscheduled"] == u8::from(is_tainted);
        test.wait_for_object(SETS, "web", "to notice the taint", is_noticed).await;
        ensure!(reconciles == 0.0, "{sent} heartbeats came with {reconciles} reconciles");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_failed_pod_is_replaced_and_a_refused_one_is_reported() {
    let test = Test::new().await;
    let set = test.apply(web(json!({}))).await;
    let failed = rolled_out(&test, "web").await.remove(0);
    let quota = json!({"hard": {"pods": "2"}});
    test.apply(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": quota}),
    )
    .await;
    test.wait_for_object("resourcequotas", "q", "to count", |quota| quota["status"]["used"]["pods"] == "3")
        .await;

    test.patch("pods", &format!("{}/status", failed.name()), json!({"status": {"phase": "Failed"}})).await;
    let refused = reaches(&test, "web", "WriteRefused").await;
    assert!(refused.condition("FailedScale").text("/message").contains("quota"), "{refused}");
    assert_eq!(refused["status"]["currentNumberScheduled"], 2);
    test.wait_for("the event", async || {
        let events = test.events(&set).await;
        events.iter().find(|event| event["reason"] == "FailedDaemonPod").map(drop).context("there is none")
    })
    .await;

    test.delete("resourcequotas", "q").await;
    assert_eq!(rolled_out(&test, "web").await.len(), 3);
}

#[tokio::test]
async fn bad_input_gets_a_422_that_names_the_field() {
    let test = Test::new().await;
    let mut bad_template = web(json!({}));
    bad_template["spec"]["template"]["spec"]["tolerations"] =
        json!([{"key": "gpu", "operator": "Sometimes"}]);
    let bad_selector = json!({"selector": {"matchExpressions": [{"key": "zone", "operator": "In"}]}});
    for (set, path) in [
        (web(json!({"maxUnavailable": 1, "maxSurge": 1})), "spec.updateStrategy.rollingUpdate.maxSurge"),
        (web(bad_selector), "spec.updateStrategy.rollingUpdate.selector"),
        (bad_template, "spec.template.spec.tolerations[0].operator"),
    ] {
        let error = test.try_create(set).await.unwrap_err();
        assert!(error.code == 422 && error.message.contains(path), "{path}: {error}");
    }
}

async fn orphan_native(test: &Test) {
    test.kubectl(&["delete", NATIVE_SETS, "web", "--cascade=orphan"]).await;
}

#[tokio::test]
async fn the_original_manifest_adopts_orphaned_native_pods_with_no_restart() {
    let test = Test::new().await;
    test.create(agent("apps/v1", "web")).await;
    let before = test.ready_pods(3).await;
    orphan_native(&test).await;

    let set = test.create(agent("apps.kruise.io/v1alpha1", "web")).await;
    let after = rolled_out(&test, "web").await;
    assert_eq!(identities(&after), identities(&before));
    assert!(after.iter().all(|pod| pod.text("/metadata/ownerReferences/0/uid") == set.uid()));
    assert_eq!(test.list("controllerrevisions", "").await.len(), 1);
}

#[tokio::test]
async fn an_exported_manifest_waits_for_its_native_set_then_adopts_and_rolls_out() {
    let test = Test::new().await;
    test.create(agent("apps/v1", "web")).await;
    let before = test.ready_pods(3).await;
    let recorder = test.record_pods().await;
    let mut exported = test.get(NATIVE_SETS, "web").await;
    exported["apiVersion"] = "apps.kruise.io/v1beta1".into();
    // As `kubectl create` does.
    exported["metadata"]["resourceVersion"].take();

    let warnings = test.try_create(exported).await.unwrap().warnings;
    assert!(warnings.iter().any(|warning| warning.contains("--cascade=orphan")), "{warnings:?}");
    reaches(&test, "web", "NativeOwner").await;
    orphan_native(&test).await;
    assert_eq!(identities(&rolled_out(&test, "web").await), identities(&before));
    recorder.finish().await.replay(|_, pods| assert_eq!(pods.len(), 3));

    set_image(&test, "web", &image("2")).await;
    assert_eq!(tags(&rolled_out(&test, "web").await), ["2"; 3]);
}
