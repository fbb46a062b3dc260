//! Every other kind of target.

use super::*;

async fn spreads_by_ordinal(api_version: &str) {
    let test = Test::new().await;
    let mut set = workload(api_version, "StatefulSet", 4);
    set["spec"]["podManagementPolicy"] = "Parallel".into();
    test.apply(spread(&set, json!([1, 2, null]))).await;
    test.apply(set).await;
    assert_eq!(counted(&test, 4).await.iter().map(subset_of).collect::<String>(), "abbc");
}

#[tokio::test]
async fn a_native_stateful_set_is_spread_by_ordinal() {
    spreads_by_ordinal("apps/v1").await;
}

#[tokio::test]
async fn an_advanced_stateful_set_is_spread_by_ordinal() {
    spreads_by_ordinal("apps.kruise.io/v1beta1").await;
}

#[tokio::test]
async fn a_jobs_percentages_are_of_its_parallelism() {
    let test = Test::new().await;
    let mut job = workload("batch/v1", "Job", 0);
    job["spec"] = json!({"parallelism": 4, "template": job["spec"]["template"]});
    job["spec"]["template"]["spec"]["restartPolicy"] = "Never".into();
    test.apply(spread(&job, json!(["25%", "75%"]))).await;
    test.apply(job).await;
    assert_eq!(tally(&counted(&test, 4).await), "a=1 b=3");
}

#[tokio::test]
async fn a_pod_that_finds_no_room_is_created_and_reported() {
    let test = Test::new().await;
    let mut set = workload("apps/v1", "ReplicaSet", 2);
    let elsewhere = json!([{"weight": 100, "preference": on(ZONE, "c")}]);
    set["spec"]["template"]["spec"]["affinity"] =
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": elsewhere}});
    test.apply(spread(&set, json!([1]))).await;
    test.apply(set).await;
    assert_eq!(tally(&test.ready_pods(2).await), "a=1 none=1");
    let is_reported = |spread: &Value| spread.condition("Ready")["reason"] == "OutsideSubsets";
    let spread = test.wait_for_object("workloadspreads", "web", "to report it", is_reported).await;
    let has_event = async || test.events(&spread).await.iter().any(|event| event["reason"] == "PodNotPlaced");
    test.wait_until("an event", has_event).await;
}

/// Exclusive, since the list of allowed kinds is the whole cluster's.
#[tokio::test]
async fn a_listed_custom_workload_is_spread_through_its_replica_set() {
    let test = Test::exclusive().await;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    test.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "convoys.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Convoy", "plural": "convoys"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    }))
    .await;
    let list = json!({"workloads": [{"Group": "example.com", "Kind": "Convoy", "replicasPath": "spec.parts.0.size"}]});
    let configuration = json!({
        "metadata": {"name": "kruise-configuration"},
        "data": {"WorkloadSpread_Watch_Custom_Workload_WhiteList": list.to_string()},
    });
    let config_maps = "/api/v1/namespaces/kruise-system/configmaps";
    test.api.post(config_maps, &configuration).await.unwrap();
    let mut convoy = workload("example.com/v1", "Convoy", 0);
    convoy["spec"] = json!({"parts": [{"size": 4}]});
    let convoy = test.apply(convoy).await;
    test.apply(spread(&convoy, json!(["25%", "75%"]))).await;

    let mut set = workload("apps/v1", "ReplicaSet", 4);
    set["metadata"]["ownerReferences"] = json!([
        {"apiVersion": convoy["apiVersion"], "kind": "Convoy", "name": "web", "uid": convoy.uid(), "controller": true},
    ]);
    test.apply(set).await;
    assert_eq!(tally(&counted(&test, 4).await), "a=1 b=3");

    test.api.delete(&format!("{config_maps}/kruise-configuration"), &json!({})).await.unwrap();
    let filter = json!({"spec": {"targetFilter": {"replicasPathList": ["spec.parts.1.size"]}}});
    test.patch("workloadspreads", "web", filter).await;
    let is_reported = |spread: &Value| spread.condition("Ready")["reason"] == "TargetUnreadable";
    test.wait_for_object("workloadspreads", "web", "to report its target", is_reported).await;
}
