//! Which pods a budget counts as available, and which requests pass whatever it says.

use refit_e2e::harness::image;
use refit_e2e::{Object, Test, sim};
use serde_json::{Value, json};

use super::{BUDGETS, allowing, bare_pods, budget, code, pod};
use crate::cloneset::{rolled_out, set_container, web};

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

#[tokio::test]
async fn pods_whose_runtime_reports_another_digest_are_guarded_and_updated() {
    let test = Test::new().await;
    let pinned = |digit: &str| format!("localhost:5000/app@sha256:{}", digit.repeat(64));
    test.create(budget("web", json!({"maxUnavailable": 1}))).await;
    let mut set = web(2);
    set["spec"]["template"]["spec"]["containers"][0]["image"] = json!(pinned("a"));
    set["spec"]["template"]["spec"]["nodeSelector"] = json!({sim::SIMULATED_LABEL: "true"});
    test.create(set).await;
    rolled_out(&test, "web").await;
    set_container(&test, "web", "image", json!(pinned("b"))).await;
    let pods = rolled_out(&test, "web").await;
    assert!(pods.iter().all(|pod| pod.container_status("app")["imageID"] != pinned("b")));

    assert_eq!(allowing(&test, "web", 1).await["status"]["currentAvailable"], 2);
    // Keeps the evicted pod's successor from giving the place back.
    test.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}))
        .await;
    test.wait_for_object("resourcequotas", "none", "to be in force", |quota| {
        quota["status"]["hard"].is_object()
    })
    .await;
    assert_eq!(code(test.try_evict(pods[0].name()).await), 200);
    assert_eq!(code(test.try_evict(pods[1].name()).await), 429);
}

#[tokio::test]
async fn a_pod_at_a_hook_frees_no_place_while_the_kubelet_still_reports_it_ready() {
    let test = Test::new().await;
    test.create(budget("web", json!({"minAvailable": 2}))).await;
    let mut set = web(3);
    let hook = json!({"labelsHandler": {"held": "true"}, "markPodNotReady": true});
    let template = json!({
        "metadata": {"labels": {"held": "true", "gate-ms": "600000"}},
        "spec": {"nodeSelector": {sim::SIMULATED_LABEL: "true"}},
    });
    json_patch::merge(&mut set["spec"], &json!({"lifecycle": {"inPlaceUpdate": hook}, "template": template}));
    test.create(set).await;
    let pods = rolled_out(&test, "web").await;
    let hooked = pods[0].name();
    // Otherwise the 0 below could date from before the pods were ready.
    allowing(&test, "web", 1).await;

    test.patch("pods", hooked, annotated("sim.refit.dev/unready", "true")).await;
    allowing(&test, "web", 0).await;
    set_container(&test, "web", "image", json!(image("2"))).await;
    let is_held = |pod: &Value| pod.condition("KruisePodReady")["status"] == "False";
    test.wait_for_object("pods", hooked, "to be at the hook", is_held).await;
    test.patch("pods", hooked, annotated("sim.refit.dev/unready", "false")).await;
    test.wait_for_object("pods", hooked, "to be reported as ready", |pod| pod.is_ready() && is_held(pod))
        .await;

    // The first request after an edit has the pods counted anew.
    test.patch(BUDGETS, "web", json!({"spec": {"minAvailable": null, "maxUnavailable": 1}})).await;
    assert_eq!(code(test.try_evict(pods[1].name()).await), 429);
    assert_eq!(allowing(&test, "web", 0).await["status"]["currentAvailable"], 2);
}

#[tokio::test]
async fn with_the_managers_stopped_only_updates_that_take_a_pod_down_fail() {
    let test = Test::exclusive().await;
    test.create(budget("web", json!({"minAvailable": 1}))).await;
    bare_pods(&test, 2).await;
    allowing(&test, "web", 1).await;
    test.stop_managers().await;
    let new_image = json!({"spec": {"containers": [{"name": "app", "image": image("2")}]}});
    let mut tolerations = test.get("pods", "web-0").await.items("/spec/tolerations").to_vec();
    tolerations.push(json!({"key": "spot", "operator": "Exists"}));

    for harmless in [
        json!({"metadata": {"labels": {"tier": "front"}, "finalizers": ["example.com/hold"]}}),
        json!({"metadata": {"finalizers": null}}),
        json!({"spec": {"tolerations": tolerations}}),
    ] {
        test.patch("pods", "web-0", harmless).await;
    }
    for disruptive in [
        new_image.clone(),
        json!({"spec": {"activeDeadlineSeconds": 1}}),
        json!({"metadata": {"labels": {"unavailable-pod.kruise.io/test": "true"}}}),
    ] {
        assert_eq!(code(test.try_patch("pods", "web-0", disruptive.clone()).await), 500, "{disruptive}");
    }
    test.patch("pods", "web-0", annotated("pub.kruise.io/no-protect", "true")).await;
    test.patch("pods", "web-0", new_image).await;
}

#[tokio::test]
async fn a_no_execute_taint_and_preemption_pass_a_spent_budget_also_with_the_managers_stopped() {
    let test = Test::exclusive().await;
    test.create(budget("web", json!({"minAvailable": 4}))).await;
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": test.namespace}, "value": 1000});
    test.create(class).await;
    // Each pod has a node to itself, with room for no other.
    let names = ["tainted-0", "full-0", "tainted-1", "full-1"];
    for name in names {
        let mut node = sim::node(name);
        node["status"] = json!({"capacity": {"pods": "1"}, "allocatable": {"pods": "1"}});
        test.add_node(node).await;
        let mut pod = pod(name, "web");
        pod["spec"]["nodeName"] = json!(name);
        test.create(pod).await;
    }
    test.ready_pods(4).await;
    allowing(&test, "web", 0).await;

    for round in 0..2 {
        let (tainted, full) = (format!("tainted-{round}"), format!("full-{round}"));
        assert_eq!(code(test.try_delete("pods", &tainted).await), [403, 500][round]);
        test.kubectl(&["taint", "node", &tainted, "trouble:NoExecute"]).await;
        test.wait_until_gone("pods", &tainted).await;

        let mut urgent = pod(&format!("urgent-{round}"), "urgent");
        let placement = json!({"nodeName": null, "nodeSelector": {"kubernetes.io/hostname": full}, "priorityClassName": test.namespace});
        json_patch::merge(&mut urgent["spec"], &placement);
        test.create(urgent).await;
        test.wait_until_gone("pods", &full).await;
        test.stop_managers_once_entries_are_narrow().await;
    }
}

#[tokio::test]
async fn a_user_who_may_edit_pods_cannot_pass_one_off_as_preempted() {
    let test = Test::new().await;
    test.create(budget("web", json!({"minAvailable": 1}))).await;
    bare_pods(&test, 1).await;
    test.kubectl(&["create", "rolebinding", "dev", "--clusterrole=admin", "--user=dev"]).await;
    let may_delete =
        async || test.try_kubectl(&["auth", "can-i", "delete", "pods", "--as=dev"]).await.is_ok();
    test.wait_until("the role to be in force", may_delete).await;

    let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
    let patch = format!("--patch={}", json!({"status": {"conditions": [condition]}}));
    test.kubectl(&["patch", "pod", "web-0", &patch, "--as=dev"]).await;
    test.try_kubectl(&["patch", "pod", "web-0", &patch, "--subresource=status", "--as=dev"])
        .await
        .unwrap_err();
    let refusal = test.try_kubectl(&["delete", "pod", "web-0", "--as=dev"]).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("PodUnavailableBudget"), "{refusal:#}");

    // Before Kubernetes 1.26 these two set no condition.
    let users = ["system:kube-scheduler", "system:serviceaccount:kube-system:node-controller"];
    for user in users {
        test.kubectl(&["delete", "pod", "web-0", "--dry-run=server", &format!("--as={user}")]).await;
    }
}
