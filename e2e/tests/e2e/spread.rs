//! WorkloadSpreads through the real API server, scheduler and workload controllers.

mod targets;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use refit_e2e::harness::{Manifest, Metrics, image};
use refit_e2e::{Object, Test, sim};
use serde_json::{Value, json};

use crate::cloneset::{rolled_out, set_container, web};

const ZONE: &str = "topology.kubernetes.io/zone";
const MEMBERSHIP: &str = "apps.kruise.io/matched-workloadspread";
const JOIN_PATH: &str = "/mutate-pod-workloadspread";

fn on(key: &str, value: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]})
}

/// A spread of `workload` over the zones a, b and c, as far as there are `limits`.
fn spread(workload: &Value, limits: Value) -> Value {
    let subset = |(limit, zone): (&Value, &str)| {
        let mut subset =
            json!({"name": zone, "maxReplicas": limit, "requiredNodeSelectorTerm": on(ZONE, zone)});
        subset.as_object_mut().unwrap().retain(|_, field| !field.is_null());
        subset
    };
    json!({
        "apiVersion": "apps.kruise.io/v1alpha1",
        "kind": "WorkloadSpread",
        "metadata": {"name": "web"},
        "spec": {
            "targetRef": {"apiVersion": workload["apiVersion"], "kind": workload["kind"], "name": workload.name()},
            "subsets": limits.items("").iter().zip(["a", "b", "c"]).map(subset).collect::<Value>(),
        },
    })
}

fn workload(api_version: &str, kind: &str, replicas: u32) -> Value {
    let mut workload = web(replicas);
    (workload["apiVersion"], workload["kind"]) = (api_version.into(), kind.into());
    workload["spec"].as_object_mut().unwrap().remove("updateStrategy");
    workload
}

fn deployment(replicas: u32) -> Value {
    workload("apps/v1", "Deployment", replicas)
}

fn budget(max_unavailable: u32) -> Value {
    json!({
        "apiVersion": "policy.kruise.io/v1alpha1",
        "kind": "PodUnavailableBudget",
        "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": max_unavailable},
    })
}

async fn scale(test: &Test, resource: &str, replicas: u32) {
    test.patch(resource, "web/scale", json!({"spec": {"replicas": replicas}})).await;
}

fn subset_of(pod: &Value) -> String {
    let membership = pod["metadata"]["annotations"][MEMBERSHIP].as_str().unwrap_or("{}");
    membership.into_json()["subset"].as_str().unwrap_or("none").to_owned()
}

/// Such as `a=2 b=1`, for the pods that are not terminating.
fn tally<'a>(pods: impl IntoIterator<Item = &'a Value>) -> String {
    let mut counts = BTreeMap::<_, u32>::new();
    for pod in pods.into_iter().filter(|pod| !pod.is_terminating()) {
        *counts.entry(subset_of(pod)).or_default() += 1;
    }
    counts.iter().map(|(subset, count)| format!("{subset}={count}")).collect::<Vec<_>>().join(" ")
}

/// Waits until the spread has counted `total` pods, which are all that exist, and returns them.
async fn counted(test: &Test, total: i64) -> Vec<Value> {
    test.wait_for_object("workloadspreads", "web", &format!("to count {total} pods"), |spread| {
        let subsets = spread.items("/status/subsetStatuses").iter();
        spread.is_ready() && subsets.map(|subset| subset.int("/replicas")).sum::<i64>() == total
    })
    .await;
    test.wait_for("all pods to have a node", async || {
        let pods: Vec<_> = test.pods().await.into_iter().filter(|pod| !pod.is_terminating()).collect();
        let bound = pods.iter().filter(|pod| !pod.text("/spec/nodeName").is_empty()).count();
        ensure!(bound == pods.len() && bound as i64 == total, "{bound} of {} have one", pods.len());
        Ok(pods)
    })
    .await
}

async fn deployment_settled(test: &Test, replicas: i64) {
    test.wait_for_object("deployments", "web", "to settle", |it| {
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "readyReplicas"]
                .iter()
                .all(|count| it["status"][count] == replicas)
    })
    .await;
}

/// Outside a Service, the API server knows one replica only. So the namespace is exempted from Refit's own
/// entries, and gets a copy of the one for new pods that the test can point at either.
async fn route_admission_to(test: &Test, replica: String) {
    let own = test.get("mutatingwebhookconfigurations", "kruise-mutating-webhook-configuration-refit").await;
    let mut entry =
        own.items("/webhooks").iter().find(|it| it["name"] == "mpod-workloadspread.kb.io").unwrap().clone();
    entry["clientConfig"]["url"] = (replica + JOIN_PATH).into();
    entry["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": test.namespace}});
    entry.as_object_mut().unwrap().remove("matchConditions");
    let metadata = json!({"name": test.namespace});
    test.apply(json!({"apiVersion": own["apiVersion"], "kind": own["kind"], "metadata": metadata, "webhooks": [entry]}))
        .await;
}

async fn admissions(metrics_url: &str) -> f64 {
    let metrics = Metrics::scrape(metrics_url).await.unwrap();
    metrics.value("controller_runtime_webhook_requests_total", &[("webhook", JOIN_PATH)]).unwrap_or(0.0)
}

#[tokio::test]
async fn a_burst_through_both_replicas_lands_exactly_and_caps_hold_afterwards() {
    let test = Test::exclusive().await;
    let exempt = |value: Value| json!({"metadata": {"labels": {"control-plane": value}}});
    test.patch("namespaces", &test.namespace, exempt(json!("openkruise"))).await;
    let mut web = deployment(0);
    web["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": "50%", "maxUnavailable": "50%"}});
    test.apply(spread(&web, json!([100, 200, null]))).await;
    let replicas = test.cluster.managers();
    let served =
        async || [admissions(&replicas[0].metrics_url()).await, admissions(&replicas[1].metrics_url()).await];
    let before = served().await;
    route_admission_to(&test, replicas[0].webhook_url()).await;
    let probe = json!({"metadata": {"name": "probe"}, "spec": web["spec"]["template"]["spec"]});
    test.wait_until("the route to be in force", async || {
        test.api.post(&format!("{}?dryRun=All", test.path("pods").await), &probe).await.unwrap();
        served().await[0] > before[0]
    })
    .await;
    test.apply(&web).await;

    let alternate = async {
        for replica in replicas.iter().cycle() {
            route_admission_to(&test, replica.webhook_url()).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let burst = async {
        scale(&test, "deployments", 600).await;
        test.wait_for_object("deployments", "web", "to have its pods", |it| it["status"]["replicas"] == 600)
            .await
    };
    tokio::select! { () = alternate => {}, _ = burst => {} }
    let after = served().await;
    assert!(after[0] - before[0] > 10.0 && after[1] - before[1] > 10.0, "from {before:?} to {after:?}");
    deployment_settled(&test, 600).await;
    let pods = counted(&test, 600).await;
    assert_eq!(tally(&pods), "a=100 b=200 c=300");
    for pod in &pods {
        assert_eq!(pod.text("/spec/nodeName"), format!("sim-{}", subset_of(pod).as_bytes()[0] - b'a'));
    }
    let failures =
        test.api.get(&format!("{}?fieldSelector=reason%3DFailedCreate", test.path("events").await)).await;
    assert_eq!(failures.unwrap().items("/items"), [] as [Value; 0]);

    scale(&test, "deployments", 320).await;
    deployment_settled(&test, 320).await;
    assert_eq!(tally(&counted(&test, 320).await), "a=100 b=200 c=20");

    let new_image =
        json!([{"op": "add", "path": "/spec/template/spec/containers/0/image", "value": image("2")}]);
    test.patch("deployments", "web", new_image).await;
    deployment_settled(&test, 320).await;
    assert_eq!(tally(&counted(&test, 320).await), "a=100 b=200 c=20");
}

#[tokio::test]
async fn one_apply_covers_the_very_first_pod_and_a_deleted_pod_is_replaced_in_its_subset() {
    let test = Test::new().await;
    let recorder = test.record_pods().await;
    test.kubectl(&["apply", "--filename", "examples/workloadspread.yaml"]).await;
    assert_eq!(tally(&test.ready_pods(3).await), "a=2 b=1");

    for round in 0..4 {
        let pods = test.pods().await;
        let victim = pods.iter().find(|pod| subset_of(pod) == "a").unwrap().name();
        match round % 2 {
            0 => test.delete("pods", victim).await,
            _ => drop(test.try_evict(victim).await.unwrap()),
        }
        assert_eq!(tally(&test.ready_pods(3).await), "a=2 b=1");
    }
    recorder.finish().await.replay(|change, _| assert_ne!(subset_of(&change.object), "none"));
    assert!(test.kubectl(&["get", "ws"]).await.contains("Deployment"));
}

#[tokio::test]
async fn percentages_hold_through_a_scale_up_and_in_both_versions() {
    let test = Test::with_all_versions().await;
    let mut beta =
        spread(&web(5), json!(["30%", "70%"])).to_string().replace("SelectorTerm", "Selector").into_json();
    beta["apiVersion"] = "apps.kruise.io/v1beta1".into();
    test.apply(beta).await;
    test.apply(web(5)).await;
    assert_eq!(tally(&counted(&test, 5).await), "a=2 b=3");
    scale(&test, "clonesets", 20).await;
    assert_eq!(tally(&counted(&test, 20).await), "a=6 b=14");
    let alpha = test.get("workloadspreads.v1alpha1.apps.kruise.io", "web").await;
    assert_eq!(alpha["spec"]["subsets"][0]["requiredNodeSelectorTerm"], on(ZONE, "a"));
}

#[tokio::test]
async fn adaptive_moves_pods_from_full_nodes_and_scaling_down_empties_the_second_subset_first() {
    let test = Test::new().await;
    let mut set = web(4);
    // A simulated node has room for two of these, and no other test asks for this resource.
    set["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"ephemeral-storage": "400Ti"}});
    let mut spread = spread(&set, json!([null, null]));
    spread["spec"]["scheduleStrategy"] =
        json!({"type": "Adaptive", "adaptive": {"rescheduleCriticalSeconds": 1}});
    test.apply(spread).await;
    test.apply(set).await;
    assert_eq!(tally(&test.ready_pods(4).await), "a=2 b=2");
    let closed = &test.get("workloadspreads", "web").await["status"]["subsetStatuses"][0]["conditions"][0];
    assert_eq!([closed.text("/status"), closed.text("/reason")], ["False", "PodUnschedulable"]);

    scale(&test, "clonesets", 2).await;
    assert_eq!(tally(&test.ready_pods(2).await), "a=2");
}

#[tokio::test]
async fn architectures_get_their_own_resources_and_image_and_keep_them_in_place() {
    const ARCH: &str = "kubernetes.io/arch";
    let test = Test::exclusive().await;
    let mut node = sim::node("arm-0");
    node["metadata"]["labels"][ARCH] = "arm64".into();
    node["spec"] = json!({"taints": [{"key": "arm", "effect": "NoSchedule"}]});
    test.add_node(node).await;
    let patch = |container: Value| json!({"spec": {"containers": [container]}});
    let mut spread = spread(&web(2), json!([]));
    spread["spec"]["subsets"] = json!([
        {"name": "arm", "maxReplicas": 1, "requiredNodeSelectorTerm": on(ARCH, "arm64"), "tolerations": [{"key": "arm"}],
         "patch": patch(json!({"name": "app", "image": "app:arm", "resources": {"limits": {"cpu": "800m"}}}))},
        {"name": "x86", "requiredNodeSelectorTerm": on(ARCH, "amd64"),
         "patch": patch(json!({"name": "app", "resources": {"limits": {"cpu": "500m"}}}))},
    ]);
    test.apply(spread).await;
    test.apply(web(2)).await;
    let describe = |pods: Vec<Value>| -> BTreeMap<_, _> {
        let of = |pod: &Value, field: &str| pod.text(&format!("/spec/containers/0/{field}")).to_owned();
        let is_arm = |pod: &Value| pod["spec"]["nodeName"] == "arm-0";
        pods.iter().map(|pod| (is_arm(pod), [of(pod, "resources/limits/cpu"), of(pod, "image")])).collect()
    };
    let expected = |tag| {
        BTreeMap::from([(true, ["800m".into(), "app:arm".into()]), (false, ["500m".into(), image(tag)])])
    };
    assert_eq!(describe(rolled_out(&test, "web").await), expected("1"));

    set_container(&test, "web", "image", image("2").into()).await;
    assert_eq!(describe(rolled_out(&test, "web").await), expected("2"));
}

#[tokio::test]
async fn pods_that_existed_before_are_adopted_and_a_lower_limit_decides_which_go() {
    let test = Test::new().await;
    let mut web = deployment(3);
    web["spec"]["template"]["spec"]["nodeSelector"] = json!({ZONE: "b"});
    test.apply(&web).await;
    let before = test.ready_pods(3).await;
    let mut spread = spread(&web, json!([null, 2]));
    spread["spec"]["subsets"][1]["patch"] = json!({"metadata": {"labels": {"tier": "b"}}});
    test.apply(spread).await;

    let adopted = test.wait_for("adoption", async || {
        let pods = test.list("pods", "tier=b").await;
        ensure!(tally(&pods) == "b=3", "{}", tally(&pods));
        Ok(pods)
    });
    let pods = adopted.await;
    assert!(pods.iter().map(Object::uid).eq(before.iter().map(Object::uid)));
    let cost =
        |pod: &Value| pod["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"].clone();
    assert_eq!(pods.iter().filter(|pod| cost(pod) == "-200").count(), 1);
    scale(&test, "deployments", 2).await;
    assert!(test.ready_pods(2).await.iter().all(|pod| cost(pod) == "100"));
}

#[tokio::test]
async fn an_eviction_that_a_budget_refuses_frees_no_place() {
    let test = Test::new().await;
    test.apply(spread(&web(1), json!([1, null]))).await;
    test.apply(web(1)).await;
    let pods = test.ready_pods(1).await;
    test.apply(budget(0)).await;
    test.try_evict(pods[0].name()).await.unwrap_err();

    scale(&test, "clonesets", 2).await;
    assert_eq!(tally(&test.ready_pods(2).await), "a=1 b=1");
}

#[tokio::test]
async fn a_rollout_wider_than_the_bound_on_requests_finishes_under_a_spread_and_a_budget() {
    let test = Test::exclusive().await;
    test.restart_managers(&["--max-requests-in-flight=2"]).await;
    let mut set = web(24);
    set["spec"]["updateStrategy"] = json!({"type": "ReCreate", "maxUnavailable": "100%"});
    test.apply(spread(&set, json!([6, 12, null]))).await;
    test.apply(budget(8)).await;
    test.apply(set).await;
    rolled_out(&test, "web").await;
    let recorder = test.record_pods().await;

    set_container(&test, "web", "image", image("2").into()).await;

    let pods = rolled_out(&test, "web").await;
    assert!(pods.iter().all(|pod| pod.text("/spec/containers/0/image") == image("2")));
    assert_eq!(tally(&pods), "a=6 b=12 c=6");
    recorder.finish().await.replay(|_, pods| {
        let active = || pods.values().filter(|pod| !pod.is_terminating());
        let members = |subset| active().filter(|pod| subset_of(pod) == subset).count();
        assert!(members("a") <= 6 && members("b") <= 12, "{}", tally(pods.values().copied()));
        assert!(active().filter(|pod| pod.is_ready()).count() >= 16);
    });
}

#[tokio::test]
async fn bad_spreads_are_refused_with_the_fields_path() {
    let test = Test::new().await;
    let refusal = async |spread: &Value| test.try_create(spread).await.unwrap_err().message;
    let patched = |patch: Value| {
        let mut spread = spread(&deployment(0), json!([1, null]));
        spread["spec"]["subsets"][1]["patch"] = patch;
        spread
    };
    let container = |container: Value| patched(json!({"spec": {"containers": [container]}}));
    let mounting =
        container(json!({"name": "app", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}));
    let unknown_kind = spread(&workload("example.com/v1", "Unlisted", 0), json!([null]));
    for (spread, path) in [
        (spread(&deployment(0), json!(["50", null])), "spec.subsets[0].maxReplicas"),
        (unknown_kind, "spec.targetRef.kind"),
        (
            container(json!({"name": "app", "imagePullPolicy": "Soon"})),
            "spec.subsets[1].patch.spec.containers[0].imagePullPolicy",
        ),
    ] {
        let message = refusal(&spread).await;
        assert!(message.contains(path), "{message}");
    }
    // The workload, which does not exist yet, may have that volume.
    test.api
        .post(
            &format!("{}?dryRun=All", test.path("workloadspreads.v1alpha1.apps.kruise.io").await),
            &mounting,
        )
        .await
        .unwrap();

    test.apply(deployment(0)).await;
    test.apply(spread(&deployment(0), json!([null]))).await;
    let mut second = spread(&deployment(0), json!([null]));
    second["metadata"]["name"] = "second".into();
    assert!(refusal(&second).await.contains("spec.targetRef: already has the WorkloadSpread web"));
    for (spread, path) in [
        (mounting, "spec.subsets[1].patch.spec.containers[0].volumeMounts[0].name"),
        (patched(json!({"metadata": {"labels": {"app": "other"}}})), "spec.subsets[1].patch.metadata.labels"),
    ] {
        let message = test.try_apply(spread).await.unwrap_err().message;
        assert!(message.contains(path), "{message}");
    }
}
