//! The simulated storage classes.

use refit_e2e::{Object, Test};
use serde_json::{Value, json};

const CLAIMS: &str = "persistentvolumeclaims";

async fn mount(test: &Test) {
    let pod = "
        apiVersion: v1
        kind: Pod
        metadata: {name: db}
        spec:
          containers: [{name: db, image: 'db:1'}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";
    test.create(pod).await;
    test.ready_pods(1).await;
}

async fn unmount(test: &Test) {
    test.delete("pods", "db").await;
    test.wait_until_gone("pods", "db").await;
}

async fn mounted_claim(test: &Test, class: Option<&str>) -> Value {
    test.create(json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data"},
        "spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }))
    .await;
    mount(test).await;
    test.wait_for_object(CLAIMS, "data", "to be bound", |claim| claim["status"]["phase"] == "Bound").await
}

fn raise(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

fn stage(claim: &Value) -> &str {
    claim.text("/status/allocatedResourceStatuses/storage")
}

async fn reaches(test: &Test, wanted: &str) -> Value {
    test.wait_for_object(CLAIMS, "data", wanted, |claim| stage(claim) == wanted).await
}

async fn grows_to(test: &Test, size: &str) -> Value {
    test.wait_for_object(CLAIMS, "data", "to grow", |claim| claim["status"]["capacity"]["storage"] == size)
        .await
}

#[tokio::test]
async fn the_default_class_expands_under_a_running_pod() {
    let test = Test::new().await;
    mounted_claim(&test, None).await;
    let recorder = test.record(CLAIMS).await;

    test.patch(CLAIMS, "data", raise("2Gi")).await;

    assert_eq!(grows_to(&test, "2Gi").await.items("/status/conditions").len(), 0);
    let history = recorder.finish().await;
    let stages: Vec<_> = history.states_of("data").map(stage).filter(|stage| !stage.is_empty()).collect();
    assert_eq!(stages, ["ControllerResizeInProgress", "NodeResizePending", "NodeResizeInProgress"]);
}

#[tokio::test]
async fn a_mount_time_driver_needs_a_new_pod() {
    let test = Test::new().await;
    mounted_claim(&test, Some("expand-at-mount")).await;

    test.patch(CLAIMS, "data", raise("2Gi")).await;

    assert_eq!(
        reaches(&test, "NodeResizePending").await.condition("FileSystemResizePending")["status"],
        "True"
    );
    unmount(&test).await;
    assert_eq!(test.get(CLAIMS, "data").await["status"]["capacity"]["storage"], "1Gi");
    mount(&test).await;
    grows_to(&test, "2Gi").await;
}

#[tokio::test]
async fn a_detach_only_driver_waits_until_no_pod_names_the_claim() {
    let test = Test::new().await;
    let claim = mounted_claim(&test, Some("expand-detached")).await;

    test.patch(CLAIMS, "data", raise("2Gi")).await;

    let is_reported =
        async || test.events(&claim).await.iter().any(|event| event["reason"] == "VolumeResizeFailed");
    test.wait_until("the driver to refuse", is_reported).await;
    let volume = test.get("persistentvolumes", claim.text("/spec/volumeName")).await;
    assert_eq!(volume["spec"]["capacity"]["storage"], "1Gi");
    unmount(&test).await;
    reaches(&test, "NodeResizePending").await;
    mount(&test).await;
    grows_to(&test, "2Gi").await;
}

#[tokio::test]
async fn a_class_can_make_either_stage_infeasible() {
    for (expansion, stage, condition) in [
        ("backend-fails", "ControllerResizeInfeasible", "ControllerResizeError"),
        ("node-fails", "NodeResizeInfeasible", "NodeResizeError"),
    ] {
        let test = Test::new().await;
        test.create(json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": test.namespace},
            "provisioner": "sim.refit.dev",
            "allowVolumeExpansion": true,
            "parameters": {"expansion": expansion},
        }))
        .await;
        mounted_claim(&test, Some(&test.namespace)).await;

        test.patch(CLAIMS, "data", raise("2Gi")).await;

        assert_eq!(reaches(&test, stage).await.condition(condition)["status"], "True");
    }
}

#[tokio::test]
async fn a_fixed_size_claim_cannot_be_raised_and_its_volume_goes_with_it() {
    let test = Test::new().await;
    let claim = mounted_claim(&test, Some("fixed-size")).await;

    assert_eq!(test.try_patch(CLAIMS, "data", raise("2Gi")).await.unwrap_err().code, 403);

    unmount(&test).await;
    test.delete(CLAIMS, "data").await;
    test.wait_until_gone("persistentvolumes", claim.text("/spec/volumeName")).await;
}
