//! PodUnavailableBudgets, and the narrow pod webhooks that they work through.

mod availability;
mod rollouts;

use futures::{StreamExt, stream};
use refit_e2e::harness::{History, image};
use refit_e2e::{Api, ApiError, Object, Reply, Test, sim};
use serde_json::{Value, json};

use crate::cloneset::{rolled_out, set_container, waiting_for, web};

const BUDGETS: &str = "podunavailablebudgets";
pub(crate) const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/\
    refit-validating-webhook-configuration";

/// Selects `app=web` unless `spec` says otherwise. Fields that v1alpha1 lacks become its annotations.
pub(crate) fn budget(name: &str, mut spec: Value) -> Value {
    if spec.get("targetRef").is_none() && spec.get("selector").is_none() {
        spec["selector"] = json!({"matchLabels": {"app": "web"}});
    }
    let mut metadata = json!({"name": name});
    for (field, annotation) in [
        ("protectTotalReplicas", "pub.kruise.io/protect-total-replicas"),
        ("ignoredPodSelector", "refit.dev/ignored-pod-selector"),
    ] {
        if let Some(value) = spec.as_object_mut().unwrap().remove(field) {
            metadata["annotations"][annotation] = json!(value.to_string());
        }
    }
    json!({"apiVersion": "policy.kruise.io/v1alpha1", "kind": "PodUnavailableBudget", "metadata": metadata, "spec": spec})
}

fn pod(name: &str, app: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": app}},
        "spec": {
            "nodeName": "sim-0",
            "containers": [{"name": "app", "image": image("1"), "resources": {"requests": {"cpu": "1m"}}}],
        },
    })
}

pub(crate) fn deployment(replicas: u32) -> Value {
    let mut spec = web(replicas)["spec"].take();
    spec.as_object_mut().unwrap().remove("updateStrategy");
    spec["template"]["spec"]["nodeSelector"] = json!({sim::SIMULATED_LABEL: "true"});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

/// Pods `web-0` and so on, which nothing replaces.
async fn bare_pods(test: &Test, count: usize) {
    let create = async |at| drop(test.create(pod(&format!("web-{at}"), "web")).await);
    stream::iter(0..count).for_each_concurrent(16, create).await;
    test.ready_pods(count).await;
}

pub(crate) async fn allowing(test: &Test, name: &str, allowed: i64) -> Value {
    test.wait_for_object(BUDGETS, name, &format!("to allow {allowed}"), |budget| {
        budget["status"]["observedGeneration"] == budget["metadata"]["generation"]
            && budget["status"]["unavailableAllowed"] == allowed
    })
    .await
}

fn code(result: Result<Reply, ApiError>) -> u16 {
    result.map_or_else(|error| error.code, |_| 200)
}

pub(crate) fn fewest_ready(history: &History) -> usize {
    let mut fewest = usize::MAX;
    history.replay(|_, pods| {
        fewest = fewest.min(pods.values().filter(|pod| pod.is_ready() && !pod.is_terminating()).count());
    });
    fewest
}

fn eviction(pod: &str) -> Value {
    json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}})
}

#[tokio::test]
async fn the_example_covers_its_first_pod_and_its_workload_can_be_deleted() {
    let test = Test::new().await;
    let recorder = test.record_pods().await;
    test.kubectl(&["apply", "--filename", "examples/podunavailablebudget.yaml"]).await;
    let budget = allowing(&test, "web", 2).await;
    assert_eq!(budget.condition("Protecting")["status"], "True");
    assert_eq!([budget.int("/status/totalReplicas"), budget.int("/status/desiredAvailable")], [5, 3]);
    for change in recorder.finish().await.changes {
        assert_eq!(change.object["metadata"]["annotations"]["kruise.io/related-pub"], "web");
    }

    test.patch(BUDGETS, "web", json!({"spec": {"maxUnavailable": null, "minAvailable": 5}})).await;
    let pod = test.pods().await.remove(0);
    let refusal = test.try_delete("pods", pod.name()).await.unwrap_err();
    assert!(refusal.code == 403 && refusal.message.contains("PodUnavailableBudget \"web\""), "{refusal}");
    let is_told =
        async || test.events(&pod).await.iter().any(|event| event["reason"] == "PubPreventPodDeletion");
    test.wait_until("an event about the refusal", is_told).await;

    test.delete("deployments", "web").await;
    test.ready_pods(0).await;
    let lacks_target = |budget: &Value| budget.condition("Protecting")["reason"] == "TargetNotFound";
    test.wait_for_object(BUDGETS, "web", "to miss its target", lacks_target).await;
}

#[tokio::test]
async fn a_new_budget_is_in_force_at_once_and_a_dry_run_spends_nothing() {
    let test = Test::new().await;
    bare_pods(&test, 3).await;
    test.create(budget("web", json!({"minAvailable": 2}))).await;

    let pods = test.path("pods").await;
    let mut in_trial = eviction("web-2");
    in_trial["deleteOptions"] = json!({"dryRun": ["All"]});
    assert_eq!(code(test.api.post(&format!("{pods}/web-2/eviction"), &in_trial).await), 200);
    assert_eq!(
        code(test.api.post(&format!("{pods}/web-1/eviction?dryRun=All"), &eviction("web-1")).await),
        200
    );
    test.kubectl(&["delete", "pod", "web-2", "--dry-run=server"]).await;

    assert_eq!(code(test.try_evict("web-0").await), 200);
    assert_eq!(code(test.try_evict("web-1").await), 429);
    assert_eq!(code(test.api.post(&format!("{pods}/web-2/eviction"), &in_trial).await), 429);
    assert_eq!(code(test.try_evict("vanished").await), 404);
    test.patch("pods", "web-1", json!({"metadata": {"annotations": {"pub.kruise.io/no-protect": "true"}}}))
        .await;
    test.delete("pods", "web-1").await;
}

#[tokio::test]
async fn a_replaced_budget_takes_over_the_pods_and_every_budget_of_a_pod_must_agree() {
    let test = Test::new().await;
    test.create(budget("old", json!({"minAvailable": 3}))).await;
    bare_pods(&test, 3).await;
    test.delete(BUDGETS, "old").await;
    let ignored = json!({"matchLabels": {"canary": "yes"}});
    test.create(budget("new", json!({"minAvailable": 3, "ignoredPodSelector": ignored}))).await;
    assert_eq!(code(test.try_delete("pods", "web-0").await), 403);
    let names_it = |pod: &Value| pod["metadata"]["annotations"]["pub.kruise.io/related-pub"] == "new";
    test.wait_for_object("pods", "web-0", "to name the new budget", names_it).await;

    let not_db = [json!({"key": "db", "operator": "DoesNotExist"})];
    test.create(budget("lax", json!({"minAvailable": 1, "selector": {"matchExpressions": not_db}}))).await;
    allowing(&test, "lax", 2).await;
    assert_eq!(code(test.try_delete("pods", "web-0").await), 403);
    assert_eq!(test.get(BUDGETS, "lax").await["status"]["unavailableAllowed"], 2);
    test.patch("pods", "web-0", json!({"metadata": {"labels": {"canary": "yes"}}})).await;
    test.delete("pods", "web-0").await;
}

#[tokio::test]
async fn a_manager_that_knows_only_a_deleted_budget_asks_the_one_that_replaces_it() {
    let test = Test::exclusive().await;
    test.create(budget("old", json!({"minAvailable": 1}))).await;
    bare_pods(&test, 3).await;
    allowing(&test, "old", 2).await;
    let _proxy = test.restart_managers_without_watch_of(BUDGETS).await;

    test.delete(BUDGETS, "old").await;
    test.create(budget("new", json!({"minAvailable": 3}))).await;
    let answer = code(test.try_delete("pods", "web-0").await);
    test.stop_managers().await;
    assert_eq!(answer, 403);
}

#[tokio::test]
async fn bad_input_is_refused_with_its_path() {
    let test = Test::new().await;
    test.create(budget("web", json!({"maxUnavailable": 1}))).await;
    for (spec, path) in
        [(json!({"minAvailable": 1}), "spec.selector"), (json!({"minAvailable": "x%"}), "spec.minAvailable")]
    {
        let refusal = test.try_create(budget("second", spec)).await.unwrap_err();
        assert!(refusal.code == 422 && refusal.message.contains(path), "{refusal}");
    }
    assert_eq!(allowing(&test, "web", 0).await.condition("Protecting")["reason"], "NoPods");
}

#[tokio::test]
async fn a_custom_workload_is_followed_through_its_scale_and_an_intermediate_owner() {
    let test = Test::new().await;
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = test.create(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "fleets.budget.example.com"},
        "spec": {
            "group": "budget.example.com", "scope": "Namespaced", "names": {"kind": "Fleet", "plural": "fleets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}}],
        },
    }));
    crd.await;
    let mut target = json!({"apiVersion": "budget.example.com/v1", "kind": "Fleet", "name": "ships"});
    let fleet = json!({"apiVersion": target["apiVersion"], "kind": "Fleet", "metadata": {"name": "ships"}, "spec": {"size": 3}});
    let fleet = test.create(fleet).await;
    test.create(budget("ships", json!({"targetRef": target, "maxUnavailable": 1}))).await;
    (target["uid"], target["controller"]) = (json!(fleet.uid()), json!(true));
    let mut set = deployment(3);
    (set["kind"], set["metadata"]["ownerReferences"]) = (json!("ReplicaSet"), json!([target]));
    test.create(set).await;
    allowing(&test, "ships", 1).await;

    test.patch("fleets", "ships/scale", json!({"spec": {"replicas": 4}})).await;
    assert_eq!(allowing(&test, "ships", 0).await["status"]["totalReplicas"], 4);
    assert_eq!(code(test.try_evict(test.pods().await[0].name()).await), 429);
    test.delete("fleets", "ships").await;
    // The garbage collector deletes the set first if it has discovered the new kind by now.
    let deleted = code(test.try_delete("replicasets", "web").await);
    assert!(matches!(deleted, 200 | 404), "{deleted}");
    test.ready_pods(0).await;
}

#[tokio::test]
async fn a_namespace_can_be_deleted_and_then_leaves_the_webhooks() {
    let test = Test::new().await;
    test.create(budget("web", json!({"minAvailable": 2}))).await;
    // Keeps the budget in force until the last pod has gone.
    test.patch(BUDGETS, "web", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    bare_pods(&test, 2).await;
    let is_listed = async || test.api.get(CONFIGURATION).await.unwrap().to_string().contains(&test.namespace);
    assert!(is_listed().await);

    test.delete("namespaces", &test.namespace).await;
    test.ready_pods(0).await;
    test.patch(BUDGETS, "web", json!({"metadata": {"finalizers": null}})).await;
    test.wait_until("the webhooks to narrow", async || !is_listed().await).await;
}

#[tokio::test]
async fn a_scale_down_waits_for_the_budget_but_a_scale_to_zero_does_not() {
    let test = Test::new().await;
    test.create(budget("floor", json!({"minAvailable": 3}))).await;
    let set = test.apply(web(4)).await;
    allowing(&test, "floor", 1).await;

    test.patch("clonesets", "web", json!({"spec": {"replicas": 1}})).await;
    assert!(waiting_for(&test, "PodUnavailableBudget").await.contains("budget floor"));
    test.ready_pods(3).await;
    assert!(test.get("clonesets", "web").await.condition("FailedScale").is_null());

    test.patch("clonesets", "web", json!({"spec": {"replicas": 0}})).await;
    test.ready_pods(0).await;
    assert!(test.events(&set).await.iter().all(|event| event["type"] == "Normal"));
}

/// A client for each replica's own port, since the API server calls only the one that is registered.
async fn replicas(test: &Test) -> Vec<Api> {
    let configuration = test.api.get(CONFIGURATION).await.unwrap();
    let authority = configuration.text("/webhooks/0/clientConfig/caBundle");
    let mut clients = Vec::new();
    for (at, manager) in test.cluster.managers().iter().enumerate() {
        let cluster = json!({"server": manager.webhook_url(), "certificate-authority-data": authority});
        let kubeconfig = json!({
            "clusters": [{"name": "it", "cluster": cluster}],
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "current-context": "it",
        });
        let path = test.cluster.dir().join(format!("{}-{at}.kubeconfig", test.namespace));
        std::fs::write(&path, kubeconfig.to_string()).unwrap();
        clients.push(Api::connect(&path).await.unwrap());
    }
    clients
}

/// Does what the API server would do if it had picked this replica.
async fn evict_through(replica: &Api, test: &Test, pod: &str) -> u16 {
    let request = json!({
        "uid": pod, "kind": {"group": "policy", "kind": "Eviction"}, "operation": "CREATE", "subResource": "eviction",
        "namespace": test.namespace, "name": pod, "object": eviction(pod),
    });
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let answer = replica.post("/validate-pod", &review).await.unwrap().object;
    match answer["response"]["allowed"] == true {
        true => code(test.try_evict(pod).await),
        false => answer.int("/response/status/code") as u16,
    }
}

#[tokio::test]
async fn of_200_evictions_at_two_replicas_exactly_the_budget_passes() {
    let test = Test::new().await;
    test.create(budget("web", json!({"maxUnavailable": 50, "protectTotalReplicas": 200}))).await;
    bare_pods(&test, 200).await;
    allowing(&test, "web", 50).await;
    let replicas = replicas(&test).await;
    assert_eq!(replicas.len(), 2);

    let evict = async |at: usize| match replicas.get(at % 3) {
        Some(replica) => evict_through(replica, &test, &format!("web-{at}")).await,
        None => code(test.try_evict(&format!("web-{at}")).await),
    };
    let codes: Vec<_> = stream::iter(0..200).map(evict).buffer_unordered(50).collect().await;

    let count = |wanted| codes.iter().filter(|code| **code == wanted).count();
    assert_eq!((count(200), count(429)), (50, 150), "{codes:?}");
    test.ready_pods(150).await;
}

#[tokio::test]
async fn with_both_managers_stopped_only_guarded_pods_are_affected() {
    let test = Test::exclusive().await;
    test.create(budget("web", json!({"minAvailable": 1}))).await;
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "db"});
    let terms = [
        json!({"key": "app", "operator": "In", "values": ["cache", "other"]}),
        json!({"key": "tier", "operator": "Exists"}),
    ];
    test.create(budget("cache", json!({"minAvailable": 1, "selector": {"matchExpressions": terms}}))).await;
    test.create(budget("db", json!({"minAvailable": 1, "targetRef": owner}))).await;
    bare_pods(&test, 3).await;
    test.patch("pods", "web-1", json!({"metadata": {"annotations": {"sim.refit.dev/unready": "true"}}}))
        .await;
    test.wait_for_object("pods", "web-1", "to be unready", |pod| !pod.is_ready()).await;
    test.patch("pods", "web-2", json!({"metadata": {"labels": {"stop-ms": "30000"}}})).await;
    allowing(&test, "web", 1).await;
    test.delete("pods", "web-2").await;
    let elsewhere = format!("/api/v1/namespaces/default/pods/{}", test.namespace);
    test.stop_managers_once_entries_are_narrow().await;

    test.create(pod("other", "other")).await;
    test.wait_for_object("pods", "other", "to be ready", Value::is_ready).await;
    test.patch("pods", "other", json!({"spec": {"activeDeadlineSeconds": 1000}})).await;
    test.delete("pods", "other").await;
    test.api.post("/api/v1/namespaces/default/pods", &pod(&test.namespace, "web")).await.unwrap();
    test.api.post(&format!("{elsewhere}/eviction"), &eviction(&test.namespace)).await.unwrap();

    test.create(pod("web-3", "web")).await;
    test.delete("pods", "web-1").await;
    test.kubectl(&["delete", "pod", "web-2", "--force", "--ignore-not-found"]).await;
    assert_eq!(code(test.try_delete("pods", "web-0").await), 500);
    assert_eq!(code(test.try_evict("web-0").await), 500);

    let recorder = test.record("validatingwebhookconfigurations").await;
    test.start_managers(&[]).await;
    allowing(&test, "web", 1).await;
    for configuration in recorder.finish().await.states_of("refit-validating-webhook-configuration") {
        assert!(
            configuration["webhooks"].to_string().contains(&test.namespace),
            "a starting replica narrowed"
        );
    }
}

#[tokio::test]
async fn kubectl_drain_waits_and_retries() {
    let test = Test::exclusive().await;
    test.create(budget("web", json!({"maxUnavailable": 1}))).await;
    let mut slow = deployment(2);
    slow["spec"]["template"]["metadata"]["labels"]["start-ms"] = json!("1000");
    test.kubectl(&["cordon", "sim-1", "sim-2"]).await;
    test.create(slow).await;
    allowing(&test, "web", 1).await;
    test.kubectl(&["uncordon", "sim-1"]).await;
    let recorder = test.record_pods().await;

    let selector = format!(
        "--pod-selector=pod-template-hash={}",
        test.pods().await[0].text("/metadata/labels/pod-template-hash")
    );
    test.kubectl(&["drain", "sim-0", &selector, "--timeout=100s"]).await;

    assert!(test.ready_pods(2).await.iter().all(|pod| pod["spec"]["nodeName"] == "sim-1"));
    assert_eq!(fewest_ready(&recorder.finish().await), 1);
}

#[tokio::test]
async fn updates_and_resizes_draw_on_the_count() {
    let test = Test::new().await;
    test.create(budget("web", json!({"minAvailable": 1}))).await;
    bare_pods(&test, 2).await;
    allowing(&test, "web", 1).await;
    let container = |field: &str, value| json!({"spec": {"containers": [{"name": "app", field: value}]}});
    let resize = || container("resources", json!({"requests": {"cpu": "2m"}}));

    let recorder = test.record(BUDGETS).await;
    test.patch("pods", "web-0/resize", resize()).await;
    let is_spent = |budget: &Value| {
        budget["status"]["unavailablePods"]["web-0"].is_string()
            && budget["status"]["unavailableAllowed"] == 0
    };
    let history = recorder.finish().await;
    assert!(history.states_of("web").any(is_spent));

    // The entry expires after ten seconds, so a higher minimum keeps the count at 0.
    test.patch(BUDGETS, "web", json!({"spec": {"minAvailable": 2}})).await;
    allowing(&test, "web", 0).await;
    assert_eq!(code(test.try_patch("pods", "web-1/resize", resize()).await), 403);
    assert_eq!(code(test.try_patch("pods", "web-1", container("image", json!(image("2")))).await), 403);
    let labelled = |key: &str| json!({"metadata": {"labels": {key: "x"}}});
    assert_eq!(code(test.try_patch("pods", "web-1", labelled("unavailable-pod.kruise.io/test")).await), 403);
    test.patch("pods", "web-1", labelled("tier")).await;
}

#[tokio::test]
async fn a_rollout_wider_than_the_request_bound_keeps_to_the_budget() {
    let test = Test::exclusive().await;
    test.restart_managers(&["--max-requests-in-flight=4"]).await;
    let target = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "name": "web"});
    test.create(budget("web", json!({"targetRef": target, "maxUnavailable": 0}))).await;
    let mut set = web(24);
    set["spec"]["updateStrategy"]["maxUnavailable"] = json!("100%");
    set["spec"]["template"]["metadata"]["labels"]["start-ms"] = json!("400");
    set["spec"]["template"]["spec"]["nodeSelector"] = json!({sim::SIMULATED_LABEL: "true"});
    let set = test.apply(set).await;
    rolled_out(&test, "web").await;
    let recorder = test.record_pods().await;

    set_container(&test, "web", "image", json!(image("2"))).await;
    assert!(waiting_for(&test, "PodUnavailableBudget").await.contains("budget web"));
    test.patch(BUDGETS, "web", json!({"spec": {"maxUnavailable": 8}})).await;
    let updated = rolled_out(&test, "web").await;
    assert!(updated.iter().all(|pod| pod["spec"]["containers"][0]["image"] == image("2")));

    set_container(&test, "web", "args", json!(["recreated"])).await;
    let recreated = rolled_out(&test, "web").await;
    assert!(recreated.iter().all(|pod| pod["spec"]["containers"][0]["args"][0] == "recreated"));
    assert!(fewest_ready(&recorder.finish().await) >= 16);
    assert!(test.events(&set).await.iter().all(|event| event["type"] == "Normal"));
}
