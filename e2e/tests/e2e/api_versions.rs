//! Which API versions are served, and that a write in the wrong one is refused instead of partly dropped.

use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::cloneset::{rolled_out, web};
use crate::{daemonset, statefulset};

const ALPHA: &str = "clonesets.v1alpha1.apps.kruise.io";
const BETA: &str = "clonesets.v1beta1.apps.kruise.io";

fn with_new_image(strategy: Value) -> Value {
    let containers = [json!({"name": "app", "image": image("2"), "imagePullPolicy": "IfNotPresent"})];
    json!({"spec": {"updateStrategy": strategy, "template": {"spec": {"containers": containers}}}})
}

/// Patches `web` as a user does, in the version that kubectl prefers.
async fn kubectl_patch(test: &Test, strategy: Value) -> anyhow::Result<String> {
    let patch = with_new_image(strategy).to_string();
    test.try_kubectl(&["patch", "cloneset", "web", "--type=merge", "--patch", &patch]).await
}

fn updated(pods: &[Value]) -> usize {
    pods.iter().filter(|pod| pod.text("/spec/containers/0/image") == image("2")).count()
}

async fn assert_patch_is_refused(test: &Test, strategy: Value, expected: &str) {
    let refusal = format!("{:#}", kubectl_patch(test, strategy).await.unwrap_err());
    assert!(refusal.contains(expected), "{refusal}");
    assert_eq!(test.get(ALPHA, "web").await.int("/metadata/generation"), 1);
}

#[tokio::test]
async fn kubectl_patch_with_a_partition_and_a_new_image_updates_only_the_canary() {
    let test = Test::new().await;
    test.create(web(3)).await;
    rolled_out(&test, "web").await;
    let nested = json!({"rollingUpdate": {"partition": 2}});
    assert_patch_is_refused(&test, nested, "in v1alpha1 use spec.updateStrategy.partition").await;

    kubectl_patch(&test, json!({"partition": 2})).await.unwrap();

    assert_eq!(updated(&rolled_out(&test, "web").await), 1);
    kubectl_patch(&test, json!({"partition": 0, "paused": true})).await.unwrap();
    assert_eq!(test.get(ALPHA, "web").await["spec"]["updateStrategy"]["paused"], true);
}

#[tokio::test]
async fn where_kubectl_prefers_v1beta1_that_patch_is_refused_with_the_fields_place() {
    let test = Test::with_all_versions().await;
    test.create(web(3)).await;
    rolled_out(&test, "web").await;
    for (field, value) in [("partition", json!(2)), ("paused", json!(true))] {
        let place = format!("in v1beta1 use spec.updateStrategy.rollingUpdate.{field}");
        assert_patch_is_refused(&test, json!({field: value}), &place).await;
    }

    kubectl_patch(&test, json!({"rollingUpdate": {"partition": 2}})).await.unwrap();

    assert_eq!(updated(&rolled_out(&test, "web").await), 1);
}

#[tokio::test]
async fn every_kind_refuses_a_field_of_its_other_version() {
    let test = Test::new().await;
    let alpha = "apps.kruise.io/v1alpha1";
    let object = |api_version: &str, kind: &str, spec: Value| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": test.namespace}, "spec": spec});
    let selector = json!({"matchLabels": {"app": test.namespace}});
    let mut daemons = daemonset::agent(alpha, "agent");
    daemons["spec"]["scaleStrategy"] = json!({"partitionedScaling": true});
    let sidecars = json!({"namespace": "shop", "selector": selector, "containers": [{"name": "a", "image": image("1")}]});
    let budget = json!({"selector": selector, "maxUnavailable": 1, "protectTotalReplicas": 3});
    let spread = json!({
        "targetRef": {"apiVersion": alpha, "kind": "CloneSet", "name": "web"},
        "subsets": [{"name": "a", "requiredNodeSelector": {"matchExpressions": []}}],
    });
    for (manifest, field) in [
        (statefulset::manifest(alpha, "db", json!({"reserveOrdinals": [1]})), "reserveOrdinals"),
        (daemons, "scaleStrategy.partitionedScaling"),
        (object("apps.kruise.io/v1beta1", "SidecarSet", sidecars), "namespace"),
        (object("policy.kruise.io/v1alpha1", "PodUnavailableBudget", budget), "protectTotalReplicas"),
        (object(alpha, "WorkloadSpread", spread), "subsets[0].requiredNodeSelector"),
    ] {
        for written in [test.try_create(&manifest).await, test.try_apply(&manifest).await] {
            let refusal = written.expect_err(field);
            let expected = format!("spec.{field}: is a field of ");
            assert!(refusal.code == 422 && refusal.message.contains(&expected), "{refusal}");
        }
    }
}

#[tokio::test]
async fn an_edit_through_the_older_version_keeps_what_only_the_stored_one_has() {
    let test = Test::new().await;
    let spec = json!({"replicas": 0, "reserveOrdinals": [1]});
    test.create(statefulset::manifest(statefulset::OURS, "db", spec)).await;

    let older = "statefulsets.v1alpha1.apps.kruise.io";
    let edited = test.patch(older, "db", json!({"spec": {"revisionHistoryLimit": 3}})).await;

    assert!(edited["spec"]["reserveOrdinals"].is_null());
    assert_eq!(test.get(statefulset::SETS, "db").await["spec"]["reserveOrdinals"], json!([1]));
}

#[tokio::test]
async fn a_budget_written_in_v1beta1_loses_nothing_in_v1alpha1() {
    let test = Test::with_all_versions().await;
    let spec = json!({
        "selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1,
        "protectOperations": ["EVICT"], "ignoredPodSelector": {"matchLabels": {"a": "b"}},
    });
    let budget = json!({
        "apiVersion": "policy.kruise.io/v1beta1", "kind": "PodUnavailableBudget", "metadata": {"name": "web"},
        "spec": spec,
    });
    let created = test.create(budget).await;
    let alpha = "podunavailablebudgets.v1alpha1.policy.kruise.io";
    let stored = test.patch(alpha, "web", json!({"metadata": {"labels": {"a": "b"}}})).await;
    assert_eq!(stored["metadata"]["annotations"]["kruise.io/pub-protect-operations"], "EVICT");
    assert_eq!(
        test.get("podunavailablebudgets.v1beta1.policy.kruise.io", "web").await["spec"],
        created["spec"]
    );
}

#[tokio::test]
async fn with_every_manager_down_kubectl_lists_clonesets_and_their_pods_are_collected() {
    let test = Test::exclusive().await;
    test.create(web(2)).await;
    rolled_out(&test, "web").await;
    test.stop_managers().await;

    assert!(test.kubectl(&["get", "clonesets"]).await.contains("web"));
    test.kubectl(&["delete", "cloneset", "web"]).await;

    test.ready_pods(0).await;
}

#[tokio::test]
async fn what_was_written_through_v1beta1_opens_and_takes_a_server_side_apply_once_that_is_off() {
    let test = Test::on_own_cluster(1, &[]).await;
    test.serve_all_versions(true).await;
    let mut beta = web(3);
    beta["apiVersion"] = "apps.kruise.io/v1beta1".into();
    beta["spec"]["updateStrategy"] =
        json!({"rollingUpdate": {"podUpdatePolicy": "InPlaceIfPossible", "partition": 1, "paused": true}});
    test.apply(beta).await;
    test.patch(BETA, "web", json!({"spec": {"minReadySeconds": 1}})).await;
    let before = test.ready_pods(3).await;

    test.serve_all_versions(false).await;

    let stored = test.get(ALPHA, "web").await;
    let is_beta = |entry: &&Value| entry["apiVersion"] == "apps.kruise.io/v1beta1";
    assert_eq!(stored.items("/metadata/managedFields").iter().filter(is_beta).count(), 2, "{stored}");
    assert_eq!(stored["spec"]["updateStrategy"]["paused"], true);
    assert!(test.kubectl(&["get", "cloneset", "web", "-o", "yaml"]).await.contains("partition: 1"));

    // Another manager first, which leaves those entries in place, and then the one that wrote them.
    let labelled = json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "metadata": {"name": "web", "labels": {"a": "b"}},
    });
    let path = format!("{}/web?fieldManager=other", test.path(ALPHA).await);
    let applied = test.api.patch(&path, refit_e2e::api::APPLY_PATCH, &labelled).await.unwrap().object;
    assert_eq!(applied["spec"], stored["spec"]);
    let mut alpha = web(3);
    json_patch::merge(&mut alpha, &with_new_image(json!({"partition": 2})));
    let applied = test.apply(alpha).await;

    let strategy = &applied["spec"]["updateStrategy"];
    assert!(strategy["paused"] != true && strategy["partition"] == 2, "{applied}");
    assert!(
        strategy["type"] == "InPlaceIfPossible" && applied.int("/spec/minReadySeconds") == 1,
        "{applied}"
    );
    let after = rolled_out(&test, "web").await;
    assert_eq!(updated(&after), 1);
    assert!(after.iter().map(Value::uid).eq(before.iter().map(Value::uid)));
}
