//! Extreme values are refused or bounded, and other workloads go on beside them.

use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::cloneset::{rolled_out, set_container, web};
use crate::{daemonset, statefulset};

const CLONE_SETS: &str = "clonesets.v1alpha1.apps.kruise.io";
const TWO_BILLION: i64 = 2_000_000_000;

fn changed(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// A workload of each kind, with its resource. All are called `name`, and select different pods.
fn each_kind(name: &str) -> [(&'static str, Value); 3] {
    let parallel = json!({"podManagementPolicy": "Parallel", "volumeClaimTemplates": null});
    let mut stateful = statefulset::manifest(statefulset::OURS, name, parallel);
    stateful["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = json!([]);
    let sets = [
        (CLONE_SETS, web(2)),
        (statefulset::SETS, stateful),
        (daemonset::SETS, daemonset::agent("apps.kruise.io/v1beta1", name)),
    ];
    sets.map(|(resource, set)| {
        let labels = json!({"app": name, "kind": set["kind"]});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        (resource, changed(set, json!({"metadata": {"name": name}, "spec": spec})))
    })
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| json!({"a": inner}))
}

async fn assert_refused(test: &Test, object: Value, expected: &str) {
    let error = test.try_create(object).await.map(drop).expect_err(expected);
    assert!(error.code == 422 && error.message.contains(expected), "expected {expected}: {error}");
    assert!(error.message.len() < 2000, "the refusal has {} bytes", error.message.len());
}

async fn waits(test: &Test, resource: &str, name: &str, text: &str) {
    let says_so = |set: &Value| set.condition("Waiting").text("/message").contains(text);
    test.wait_for_object(resource, name, &format!("to say {text:?}"), says_so).await;
}

async fn assert_web_rolls_out(test: &Test) {
    set_container(test, "web", "image", image("2").into()).await;
    let pods = rolled_out(test, "web").await;
    assert!(pods.len() == 2 && pods.iter().all(|pod| pod.container_status("app")["image"] == image("2")));
}

async fn limit_pods(test: &Test, pods: usize) {
    let spec = json!({"hard": {"pods": pods}});
    test.create(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "pods"}, "spec": spec}),
    )
    .await;
    test.wait_for_object("resourcequotas", "pods", "to count", |quota| quota["status"]["used"].is_object())
        .await;
}

#[tokio::test]
async fn two_billion_replicas_are_refused_or_not_acted_on() {
    let test = Test::new().await;
    test.create(web(2)).await;
    let [clone_set, stateful_set, _] = each_kind("huge");
    let too_many = json!({"spec": {"replicas": TWO_BILLION}});
    for (resource, set) in [clone_set, stateful_set] {
        assert_refused(&test, changed(set.clone(), too_many.clone()), "spec.replicas: must be at most").await;
        test.create(set).await;
        test.wait_for_object(resource, "huge", "to be ready", Value::is_ready).await;
        // No webhook sees this subresource.
        test.patch(resource, "huge/scale", too_many.clone()).await;
        waits(&test, resource, "huge", "spec.replicas: must be at most 1000000").await;
    }
    assert_web_rolls_out(&test).await;
    assert_eq!(test.list("pods", "app=huge").await.len(), 4);
}

#[tokio::test]
async fn a_million_large_pods_that_a_quota_refuses_stop_no_other_workload() {
    let test = Test::new().await;
    test.create(web(2)).await;
    rolled_out(&test, "web").await;
    limit_pods(&test, 2).await;
    let [clone_set, stateful_set, _] = each_kind("huge");
    for (resource, mut set) in [clone_set, stateful_set] {
        set["spec"]["replicas"] = 1_000_000.into();
        set["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["x".repeat(200_000)]);
        test.create(set).await;
        waits(&test, resource, "huge", "exceeded quota").await;
    }
    assert_web_rolls_out(&test).await;
}

#[tokio::test]
async fn the_largest_numbers_in_a_strategy_do_what_they_say() {
    let test = Test::new().await;
    let most = i32::MAX;
    let limits = json!({"maxUnavailable": most, "maxSurge": most});
    test.create(changed(web(2), json!({"spec": {"updateStrategy": limits, "revisionHistoryLimit": most}})))
        .await;
    let [_, (resource, set), _] = each_kind("far");
    let reserved = json!([format!("0-{TWO_BILLION}")]);
    test.create(changed(set, json!({"spec": {"reserveOrdinals": reserved}}))).await;
    test.wait_for_object(resource, "far", "to be ready", Value::is_ready).await;
    let pods = test.list("pods", "app=far").await;
    assert_eq!(pods.iter().map(Value::name).collect::<Vec<_>>(), ["far-2000000001", "far-2000000002"]);
    rolled_out(&test, "web").await;
    assert_web_rolls_out(&test).await;
}

#[tokio::test]
async fn a_megabyte_of_annotation_is_refused() {
    let test = Test::new().await;
    let metadata = json!({"metadata": {"annotations": {"example.com/notes": "x".repeat(1 << 20)}}});
    for (_, set) in each_kind("wordy") {
        assert_refused(&test, changed(set.clone(), metadata.clone()), "metadata.annotations: ").await;
        let in_template = changed(set, json!({"spec": {"template": metadata}}));
        assert_refused(&test, in_template, "spec.template.").await;
    }
}

#[tokio::test]
async fn deep_nesting_works_or_is_refused() {
    let test = Test::with_all_versions().await;
    let with_depth =
        |set, depth| changed(set, json!({"spec": {"template": {"spec": {"novelty": nested(depth)}}}}));
    for (_, set) in each_kind("deep") {
        assert_refused(&test, with_depth(set, 200), "nested").await;
    }
    test.create(with_depth(web(2), 90)).await;
    rolled_out(&test, "web").await;
    assert_web_rolls_out(&test).await;
    assert_eq!(test.list("clonesets.v1beta1.apps.kruise.io", "").await.len(), 1);
}
