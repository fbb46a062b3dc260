//! Uninstalling while pods are out of service, and installing again.

use refit_e2e::harness::{Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{CLONESETS, assert_nothing_was_forbidden, bare_cluster, helm, lives, system_pods};
use crate::cloneset::web;
use crate::daemon::{REQUESTS, pod, request};

const INSTALL: &str = "install refit charts/refit --wait --set manager.replicas=1";
const SETS: [&str; 2] = ["graced", "hooked"];

async fn create_set(test: &Test, name: &str, spec: Value) {
    let (mut set, labels) = (web(1), json!({"app": name, "hold": "true"}));
    set["metadata"]["name"] = name.into();
    set["spec"]["selector"]["matchLabels"]["app"] = name.into();
    set["spec"]["template"]["metadata"]["labels"] = labels;
    json_patch::merge(&mut set["spec"], &spec);
    test.apply(set).await;
}

async fn set_image(test: &Test, set: &str, tag: &str) {
    let path = "/spec/template/spec/containers/0/image";
    test.patch(CLONESETS, set, json!([{"op": "replace", "path": path, "value": image(tag)}])).await;
}

async fn pod_of(test: &Test, set: &str) -> Value {
    test.list("pods", &format!("app={set}")).await.remove(0)
}

async fn wait_for_sets_to_be_held(test: &Test) {
    for (set, gate) in SETS.into_iter().zip(["InPlaceUpdateReady", "KruisePodReady"]) {
        let is_held = |pod: &Value| pod.condition(gate)["status"] == "False" && !pod.is_ready();
        let held = test.wait_for_object("pods", pod_of(test, set).await.name(), "to be held", is_held).await;
        assert_eq!(held.text("/spec/containers/0/image"), image("1"));
    }
}

/// Its first container turns ready once it has the file `/tmp/ready`.
fn ordered_pod() -> Value {
    let probe = json!({"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 1});
    let first = json!({"name": "first", "image": image("1"), "readinessProbe": probe});
    let idle = ["sh", "-c", "trap 'exit 0' TERM; sleep 9999 & wait"];
    let app = json!({"name": "app", "image": image("1"), "command": idle});
    let mut pod = pod("ordered", Nodes::Real, json!({"containers": [first, app]}));
    pod["metadata"]["annotations"] = json!({"apps.kruise.io/container-launch-priority": "Ordered"});
    pod
}

#[tokio::test]
async fn an_uninstall_returns_held_pods_to_service_and_a_reinstall_carries_on() {
    let Some(test) = bare_cluster().await else { return };
    let mark = test.cluster.log_mark();
    helm(&test, INSTALL).await;
    create_set(
        &test,
        "graced",
        json!({"updateStrategy": {"inPlaceUpdateStrategy": {"gracePeriodSeconds": 3600}}}),
    )
    .await;
    let hook = json!({"labelsHandler": {"hold": "true"}, "markPodNotReady": true});
    create_set(&test, "hooked", json!({"lifecycle": {"inPlaceUpdate": hook}})).await;
    let (containers, gates) =
        ([json!({"name": "app", "image": image("1")})], [json!({"conditionType": "KruisePodReady"})]);
    test.create(pod("restarted", Nodes::Real, json!({"containers": containers, "readinessGates": gates})))
        .await;
    test.ready_pods(3).await;
    test.create(ordered_pod()).await;
    test.create(request("slow", "restarted", "app", json!({"unreadyGracePeriodSeconds": 3600}))).await;
    for set in SETS {
        set_image(&test, set, "2").await;
    }
    wait_for_sets_to_be_held(&test).await;
    test.wait_for_object(REQUESTS, "slow", "to begin", |it| it["status"]["phase"] == "Recreating").await;
    // The kubelet follows the closed gate later.
    test.wait_until("no pod to be ready", async || !test.pods().await.iter().any(Value::is_ready)).await;

    let finish_first_container = async {
        let are_gone = async || system_pods(&test, "control-plane%3Dcontroller-manager").await.is_empty();
        test.wait_until("the managers to go", are_gone).await;
        test.wait_for_object("pods", "restarted", "to be released", Value::is_ready).await;
        assert!(test.get("pods", "ordered").await.container_status("app")["containerID"].is_null());
        test.exec("ordered", "first", "touch /tmp/ready").await;
    };
    tokio::join!(helm(&test, "uninstall refit"), finish_first_container);

    assert!(lives(&test.ready_pods(4).await).iter().all(|(_, restarts)| *restarts == 0));
    assert_eq!(test.get(REQUESTS, "slow").await.text("/status/message"), "Refit was uninstalled");
    let forbidden = test.cluster.forbidden_since(mark).unwrap();
    assert!(!forbidden.iter().any(|line| line.contains("refit-clean-up")), "{forbidden:?}");

    helm(&test, INSTALL).await;
    let mark = test.cluster.log_mark();
    wait_for_sets_to_be_held(&test).await;
    test.patch("pods", pod_of(&test, "hooked").await.name(), json!({"metadata": {"labels": {"hold": null}}}))
        .await;
    test.patch(CLONESETS, "graced", json!({"spec": {"updateStrategy": {"inPlaceUpdateStrategy": null}}}))
        .await;
    set_image(&test, "graced", "2-alias").await;
    // The pod may be ready with the image `2` for a moment, and then restart again.
    let is_settled =
        |set: &Value| set["status"]["observedGeneration"] == set["metadata"]["generation"] && set.is_ready();
    test.wait_for_object(CLONESETS, "graced", "to be ready", is_settled).await;
    for set in SETS {
        let is_updated =
            |pod: &Value| pod.is_ready() && pod.container_status("app")["restartCount"].as_i64() > Some(0);
        let pod =
            test.wait_for_object("pods", pod_of(&test, set).await.name(), "to be updated", is_updated).await;
        assert_eq!(test.exec(pod.name(), "app", "cat /www/index.html").await, "2\n");
    }
    assert_eq!(test.get("pods", "restarted").await.container_status("app")["restartCount"], 0);
    assert_nothing_was_forbidden(&test, mark);
}
