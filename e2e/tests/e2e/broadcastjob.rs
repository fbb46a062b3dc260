//! BroadcastJobs through the real API server, scheduler and kubelet.

use refit_e2e::harness::{Bound, Manifest, Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

pub(crate) const JOBS: &str = "broadcastjobs";

/// Returns a job that runs a shell command on these nodes, with `spec` merged into its spec.
pub(crate) fn job(name: &str, nodes: Nodes, script: &str, spec: Value) -> Value {
    let container = json!({"name": "app", "image": image("1"), "command": ["sh", "-c", script]});
    let pod = json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "nodeSelector": nodes.selector(),
        "containers": [container],
    });
    let mut job = json!({
        "apiVersion": "apps.kruise.io/v1alpha1",
        "kind": "BroadcastJob",
        "metadata": {"name": name},
        "spec": {"template": {"spec": pod}},
    });
    json_patch::merge(&mut job["spec"], &spec);
    job
}

/// Waits for this phase and these counts of desired, active, succeeded and failed.
pub(crate) async fn reaches(test: &Test, name: &str, phase: &str, counts: [i64; 4]) -> Value {
    test.wait_for_object(JOBS, name, &format!("to be {phase} with {counts:?}"), |job| {
        let count = |field| job["status"][field].as_i64();
        job["status"]["phase"] == phase
            && ["desired", "active", "succeeded", "failed"].map(count) == counts.map(Some)
    })
    .await
}

async fn pods_of(test: &Test, job: &str) -> Vec<Value> {
    test.list("pods", &format!("broadcastjob-name={job}")).await
}

/// Ends the job's pod on a simulated node, once that pod runs.
pub(crate) async fn finish(test: &Test, job: &str, node: &str, phase: &str) -> Value {
    let find = async || {
        let is_it = |pod: &Value| {
            pod["spec"]["nodeName"] == node && pod.is_ready() && pod["status"]["phase"] == "Running"
        };
        pods_of(test, job).await.into_iter().find(is_it).ok_or_else(|| anyhow::anyhow!("none runs there"))
    };
    let pod = test.wait_for(&format!("a pod on {node}"), find).await;
    test.patch("pods", &format!("{}/status", pod.name()), json!({"status": {"phase": phase}})).await
}

async fn wait_for_event(test: &Test, job: &Value, reason: &str) {
    test.wait_until(reason, async || test.events(job).await.iter().any(|event| event["reason"] == reason))
        .await;
}

#[tokio::test]
async fn jobs_succeed_and_fail_on_the_real_kubelet() {
    let Some(test) = Test::with_real_node().await else { return };
    let restarting = json!({
        "failurePolicy": {"type": "Continue", "restartLimit": 0},
        "template": {"spec": {"restartPolicy": "OnFailure"}},
    });
    let mut example = include_str!("../../../examples/broadcastjob.yaml").into_json();
    example["spec"]["template"]["spec"]["nodeSelector"] = Nodes::Real.selector();
    example["spec"]["template"]["spec"]["containers"][0]["image"] = image("1").into();
    test.create(example).await;
    test.create(job("fails", Nodes::Real, "exit 3", json!({}))).await;
    test.create(job("restarts", Nodes::Real, "exit 3", restarting)).await;
    test.create(job(
        "slow",
        Nodes::Real,
        "sleep 600",
        json!({"completionPolicy": {"activeDeadlineSeconds": 5}}),
    ))
    .await;

    let complete = reaches(&test, "disk-usage", "completed", [1, 0, 1, 0]).await;
    assert!(complete.is_ready() && complete.condition("Complete")["status"] == "True");
    assert!(test.kubectl(&["logs", "-l", "broadcastjob-name=disk-usage"]).await.contains("Filesystem"));
    wait_for_event(&test, &complete, "JobComplete").await;
    for (name, phase, reason, pods_left) in [
        ("fails", "failed", "PodFailed", 1),
        ("restarts", "completed", "RestartLimit", 0),
        ("slow", "failed", "Stopped", 0),
    ] {
        let ended = reaches(&test, name, phase, [1, 0, 0, 1]).await;
        let failed = &ended["status"]["failedNodes"][0];
        assert_eq!((failed.text("/name"), failed.text("/reason")), ("real-0", reason));
        test.wait_until("its active pods to go", async || pods_of(&test, name).await.len() == pods_left)
            .await;
    }
    wait_for_event(&test, &test.get(JOBS, "fails").await, "failed pod is found").await;
    let labels = [("namespace", test.namespace.as_str()), ("state", "failed")];
    test.wait_until("the metric", async || {
        test.metrics().await.value("refit_job_pods", &labels) == Some(3.0)
    })
    .await;

    test.patch(JOBS, "disk-usage", json!({"spec": {"completionPolicy": {"ttlSecondsAfterFinished": 0}}}))
        .await;
    test.wait_until_gone(JOBS, "disk-usage").await;
}

/// Creates what OpenKruise leaves of a job that has run on `sim-0` and is paused. Returns its pod.
async fn load_half_done_job(test: &Test) -> Value {
    let manifest = job("sweep", Nodes::Simulated, "true", json!({"parallelism": 1, "paused": true}));
    let job = test.create(&manifest).await;
    let owner = json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "BroadcastJob", "name": "sweep", "uid": job.uid(), "controller": true,
    });
    let labels = json!({"broadcastjob-name": "sweep", "broadcastjob-controller-uid": job.uid()});
    let mut spec = manifest["spec"]["template"]["spec"].clone();
    spec["nodeName"] = "sim-0".into();
    let metadata = json!({"name": "sweep-x7k2p", "labels": labels, "ownerReferences": [owner]});
    test.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await;
    finish(test, "sweep", "sim-0", "Succeeded").await
}

#[tokio::test]
async fn an_inherited_job_goes_on_through_a_cordon_a_failover_and_changing_nodes() {
    let test = Test::exclusive().await;
    let first = load_half_done_job(&test).await;
    reaches(&test, "sweep", "paused", [3, 0, 1, 0]).await;
    let recorder = test.record_pods().await;
    test.patch(JOBS, "sweep", json!({"spec": {"paused": false}})).await;
    test.wait_until("a pod on sim-1", async || {
        pods_of(&test, "sweep").await.iter().any(|pod| pod["spec"]["nodeName"] == "sim-1")
    })
    .await;

    for node in ["sim-0", "sim-1", "sim-2"] {
        test.patch("nodes", node, json!({"spec": {"unschedulable": true}})).await;
    }
    reaches(&test, "sweep", "running", [2, 1, 1, 0]).await;
    test.restart_managers(&["--assign-bcj-pods-by-scheduler=false", "--broadcastjob-workers=1"]).await;
    for node in ["sim-0", "sim-1", "sim-2"] {
        test.patch("nodes", node, json!({"spec": {"unschedulable": null}})).await;
    }
    test.add_node(refit_e2e::sim::node("sim-late")).await;
    reaches(&test, "sweep", "running", [4, 1, 1, 0]).await;
    let scheduled = finish(&test, "sweep", "sim-1", "Succeeded").await;
    let named = finish(&test, "sweep", "sim-2", "Succeeded").await;
    assert!(scheduled["spec"]["affinity"].is_object() && named["spec"]["affinity"].is_null());
    reaches(&test, "sweep", "running", [4, 1, 3, 0]).await;
    let history = recorder.finish().await;
    test.delete("nodes", "sim-late").await;
    reaches(&test, "sweep", "completed", [3, 0, 3, 0]).await;

    history.replay(|change, pods| {
        assert!(
            !change.deleted && !change.object.is_terminating() && pods[first.name()].uid() == first.uid()
        );
        assert!(
            pods.len() <= 4 && pods.values().filter(|pod| pod["status"]["phase"] != "Succeeded").count() <= 1
        );
    });
}

#[tokio::test]
async fn admission_refuses_what_cannot_run_and_authors_who_may_not_create_pods() {
    let test = Test::new().await;
    let sweep = |spec| job("sweep", Nodes::Simulated, "true", spec);
    for (spec, path) in [
        (json!({"template": {"spec": {"restartPolicy": null}}}), "spec.template.spec.restartPolicy"),
        (
            json!({"template": {"spec": {"containers": [{"name": "App", "image": "a"}]}}}),
            "containers[0].name",
        ),
        (json!({"parallelism": "half"}), "spec.parallelism"),
    ] {
        let refusal = test.try_create(sweep(spec)).await.unwrap_err();
        assert!(refusal.code == 422 && refusal.message.contains(path), "{refusal}");
    }

    let role = format!("{}-jobs", test.namespace);
    let rule = json!({"apiGroups": ["apps.kruise.io"], "resources": [JOBS], "verbs": ["create", "patch"]});
    let metadata = json!({"name": role});
    test.create(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": [rule]}))
        .await;
    let (editor, operator) = (
        test.user_with_role("edit", Bound::InNamespace).await,
        test.user_with_role(&role, Bound::InNamespace).await,
    );
    let nowhere = sweep(json!({"template": {"spec": {"nodeSelector": {"pool": "none"}}}}));
    let refusal = operator.try_create(&nowhere).await.unwrap_err();
    assert!(refusal.message.contains("may not create pods"), "{refusal}");
    editor.try_create(&nowhere).await.unwrap();
    let waits = |job: &Value| job.condition("Waiting")["reason"] == "NoFittingNode";
    test.wait_for_object(JOBS, "sweep", "to find no node", waits).await;
    operator.try_patch(JOBS, "sweep", json!({"spec": {"paused": true}})).await.unwrap();
    let edit = json!({"spec": {"template": {"spec": {"hostPID": true}}}});
    assert!(
        operator.try_patch(JOBS, "sweep", edit).await.unwrap_err().message.contains("may not create pods")
    );
}

#[tokio::test]
async fn the_plugin_names_the_failed_nodes_of_a_job_and_of_its_schedule() {
    let test = Test::new().await;
    let spec = job("", Nodes::Simulated, "true", json!({"failurePolicy": {"type": "Pause"}}))["spec"].take();
    test.create(json!({
        "apiVersion": "apps.kruise.io/v1beta1", "kind": "AdvancedCronJob", "metadata": {"name": "nightly"},
        "spec": {"schedule": "@every 2s", "concurrencyPolicy": "Forbid", "template": {"broadcastJobTemplate": {"spec": spec}}},
    }))
    .await;
    let is_held = |schedule: &Value| schedule.condition("Waiting")["reason"] == "EarlierRun";
    let schedule = test.wait_for_object("advancedcronjobs", "nightly", "to wait for its run", is_held).await;
    let run = schedule.text("/status/active/0/name");
    let pod = finish(&test, run, "sim-1", "Failed").await;
    test.wait_for_object(JOBS, run, "to pause", |job| job["status"]["phase"] == "paused").await;

    let (job, logs) = (format!("bcj/{run}"), format!("logs pod/{}", pod.name()));
    for (command, object, expected) in [
        ("status", job.as_str(), vec!["paused", "1 failed", "sim-1", "the pod failed"]),
        ("why", job.as_str(), vec!["PausedByFailure", "failed on 1 node: sim-1", logs.as_str()]),
        ("status", "acj/nightly", vec!["held back", run, "sim-1"]),
        ("why", "acj/nightly", vec!["EarlierRun", "PausedByFailure in bcj/", "failed on 1 node: sim-1"]),
    ] {
        let printed = test.kubectl(&["refit", command, object]).await;
        assert!(expected.iter().all(|part| printed.contains(part)), "{printed}");
    }

    test.patch("advancedcronjobs", "nightly", json!({"spec": {"paused": true}})).await;
    test.patch(JOBS, run, json!({"spec": {"failurePolicy": {"type": "FailFast"}}})).await;
    let failure =
        test.try_kubectl(&["refit", "status", &job, "--watch", "--timeout", "2m"]).await.unwrap_err();
    assert!(format!("{failure:#}").contains("has failed: A pod has failed"), "{failure:#}");
}

#[tokio::test]
async fn the_plugin_names_the_node_on_which_an_ephemeral_job_failed() {
    let Some(test) = Test::with_real_node().await else { return };
    let spec =
        json!({"nodeSelector": Nodes::Real.selector(), "containers": [{"name": "app", "image": image("1")}]});
    let metadata = json!({"name": "web", "labels": {"app": "web"}});
    test.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await;
    test.ready_pods(1).await;
    let container = json!({"name": "check", "image": image("1"), "command": ["sh", "-c", "exit 3"]});
    test.create(json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "EphemeralJob", "metadata": {"name": "check"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": {"ephemeralContainers": [container]}},
    }))
    .await;
    let failure =
        test.try_kubectl(&["refit", "status", "ejob/check", "--watch", "--timeout", "2m"]).await.unwrap_err();
    assert!(format!("{failure:#}").contains("ejob/check has failed"), "{failure:#}");
    let printed = test.kubectl(&["refit", "why", "ejob/check"]).await;
    assert!(
        printed.contains("web is on node real-0") && printed.contains("logs pod/web -c check"),
        "{printed}"
    );
}
