//! EphemeralJob: its admission, and its containers on the real node.

use refit_e2e::harness::{Bound, Manifest, Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

const JOBS: &str = "ephemeraljobs";
const EXAMPLE: &str = include_str!("../../../examples/ephemeraljob.yaml");

/// The example, with this name for the job and its container, and with further fields in the container.
fn job(name: &str, fields: Value) -> Value {
    let mut job = EXAMPLE.into_json();
    job["metadata"]["name"] = name.into();
    let container = &mut job["spec"]["template"]["ephemeralContainers"][0];
    container["name"] = name.into();
    container.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    job
}

async fn start_pod(test: &Test, name: &str, volumes: Value) {
    let containers = [json!({"name": "app", "image": image("1")})];
    let spec = json!({"nodeSelector": Nodes::Real.selector(), "containers": containers, "volumes": volumes});
    let metadata = json!({"name": name, "labels": {"app": "web"}});
    test.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await;
}

async fn finished(test: &Test, name: &str) -> Value {
    test.wait_for_object(JOBS, name, "to finish", |job| job["status"]["completionTime"].is_string()).await
}

#[tokio::test]
async fn jobs_run_in_real_pods_report_their_results_and_restart_nothing() {
    let Some(test) = Test::with_real_node().await else { return };
    start_pod(&test, "a", json!([])).await;
    start_pod(&test, "b", json!([{"name": "data", "emptyDir": {}}])).await;
    test.ready_pods(2).await;

    // A job as OpenKruise leaves it: with its finalizer, and started in one pod.
    let mut inherited = job("inherited", json!({}));
    inherited["metadata"]["finalizers"] = json!(["apps.kruise.io/ephemeralcontainers-cleanup"]);
    inherited["spec"]["paused"] = true.into();
    let inherited = test.create(inherited).await;
    let mut container = inherited["spec"]["template"]["ephemeralContainers"][0].clone();
    container["env"] = json!([{"name": "KRUISE_EJOB_ID", "value": inherited.uid()}]);
    test.patch("pods", "a/ephemeralcontainers", json!({"spec": {"ephemeralContainers": [container]}})).await;
    test.patch(JOBS, "inherited", json!({"spec": {"paused": false}})).await;
    test.apply(EXAMPLE).await;
    test.create(job("exits", json!({"command": ["sh", "-c", "exit 3"]}))).await;
    test.create(job("absent", json!({"command": ["no-such-program"]}))).await;
    let mut mounting = job("mounts", json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}));
    mounting["spec"]["parallelism"] = 1.into();
    test.create(mounting).await;

    for name in ["list-processes", "inherited"] {
        let job = finished(&test, name).await;
        assert_eq!((job.text("/status/phase"), job.int("/status/succeeded")), ("Succeeded", 2), "{job}");
        assert!(job.is_ready() && job.items("/metadata/finalizers").is_empty(), "{job}");
    }
    let log = test.kubectl(&["logs", "b", "-c", "list-processes"]).await;
    assert!(log.contains("httpd"), "{log}");
    let failed = finished(&test, "exits").await;
    assert_eq!((failed.text("/status/phase"), failed.int("/status/failed")), ("Failed", 2));
    assert_eq!(
        failed["status"]["failedPods"][0],
        json!({"name": "a", "message": "container exits exited with 3"})
    );
    assert_eq!(finished(&test, "absent").await.int("/status/failed"), 2);

    // The older pod lacks the volume, and does not hold up the other.
    let is_stuck = |job: &Value| {
        job.int("/status/succeeded") == 1 && job.text("/status/waitingFor/0/reason") == "WriteRefused"
    };
    let stuck = test.wait_for_object(JOBS, "mounts", "to pass the pod that refuses", is_stuck).await;
    assert!(stuck.condition("Waiting").text("/message").contains("Not found: \"data\""), "{stuck}");
    test.patch(JOBS, "mounts", json!({"spec": {"activeDeadlineSeconds": 1}})).await;
    assert_eq!(finished(&test, "mounts").await.condition("Stalled")["reason"], "DeadlineExceeded");
    test.patch(JOBS, "mounts", json!({"spec": {"ttlSecondsAfterFinished": 0}})).await;
    test.wait_until_gone(JOBS, "mounts").await;

    let pods = test.ready_pods(2).await;
    let counts: Vec<_> = pods.iter().map(|pod| pod.items("/spec/ephemeralContainers").len()).collect();
    assert_eq!(counts, [4, 5]);
    assert!(pods.iter().all(|pod| pod.container_status("app").int("/restartCount") == 0));
}

#[tokio::test]
async fn a_job_needs_an_author_who_may_add_ephemeral_containers_and_containers_that_can_run() {
    let test = Test::new().await;
    for (fields, path) in [
        (json!({"image": null}), "[0].image"),
        (json!({"imagePullPolicy": "Sometimes"}), "[0].imagePullPolicy"),
        (json!({"ports": [{"containerPort": 80}]}), "[0].ports"),
        (json!({"volumeMounts": [{"name": "data"}]}), "[0].volumeMounts[0].mountPath"),
        (json!({"command": "ps"}), ".command"),
    ] {
        let refusal = test.try_create(job("bad", fields)).await.unwrap_err();
        assert!(refusal.message.contains(&format!("spec.template.ephemeralContainers{path}")), "{refusal}");
    }

    test.apply(EXAMPLE).await;
    test.apply(EXAMPLE).await;
    let is_idle = |job: &Value| job.text("/status/waitingFor/0/reason") == "NoMatchingPod";
    test.wait_for_object(JOBS, "list-processes", "to say why it waits", is_idle).await;
    let refusal = test.try_apply(job("list-processes", json!({"args": ["-l"]}))).await.unwrap_err();
    assert!(refusal.message.contains("cannot be changed"), "{refusal}");

    let editor = test.user_with_role("edit", Bound::InNamespace).await;
    let widened = editor.try_patch(JOBS, "list-processes", json!({"spec": {"replicas": 9}})).await;
    for refusal in [editor.try_create(job("lent", json!({}))).await.unwrap_err(), widened.unwrap_err()] {
        assert!(refusal.message.contains("may not patch pods/ephemeralcontainers"), "{refusal}");
    }
    editor.try_patch(JOBS, "list-processes", json!({"metadata": {"labels": {"a": "b"}}})).await.unwrap();
    let owner = test.user_with_role("cluster-admin", Bound::InNamespace).await;
    owner.try_create(job("own", json!({}))).await.unwrap();
}
