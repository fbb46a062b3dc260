//! Image preload: pulls by the real daemon from the real node's own registries, and pre-download.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use refit_e2e::cluster::{REAL_NODE, RealNode};
use refit_e2e::harness::{Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

const JOBS: &str = "imagepulljobs";
const COPIES: &str = "/api/v1/namespaces/kruise-daemon-config/secrets";
const WRONG_PASSWORD: &str = "not-the-password";

fn node(test: &Test) -> RealNode<'static> {
    test.cluster.real_node().unwrap()
}

/// A job for the real node that does not retry, with `spec` merged into its spec.
fn job(name: &str, image: &str, spec: Value) -> Value {
    let mut job = json!({
        "apiVersion": "apps.kruise.io/v1alpha1",
        "kind": "ImagePullJob",
        "metadata": {"name": name},
        "spec": {"image": image, "selector": {"names": [REAL_NODE]}, "pullPolicy": {"backoffLimit": 0}},
    });
    json_patch::merge(&mut job["spec"], &spec);
    job
}

/// A new image that only this test knows, as `NAME:TAG`, and its digest.
async fn publish(test: &Test) -> (String, String) {
    let image = format!("{}:1", test.namespace.replace("--", "-"));
    let digest = node(test).publish(&image, 1).await.unwrap();
    (image, digest)
}

async fn private_image(test: &Test) -> String {
    format!("{}/{}", RealNode::PRIVATE_REGISTRY, publish(test).await.0)
}

fn logins(password: &str) -> Value {
    json!({RealNode::PRIVATE_REGISTRY: {"username": RealNode::REGISTRY_USER, "password": password}})
}

fn pull_secret(name: &str, password: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name},
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": json!({"auths": logins(password)}).to_string()},
    })
}

fn has_completed(job: &Value) -> bool {
    !job["status"]["completionTime"].is_null()
}

async fn completed(test: &Test, name: &str) -> Value {
    test.wait_for_object(JOBS, name, "to complete", has_completed).await
}

/// A job leaves out a node that has no NodeImage yet.
async fn create(test: &Test, job: Value) -> Value {
    for node in job.items("/spec/selector/names").iter().filter_map(Value::as_str) {
        test.wait_for_object("nodeimages", node, "to exist", |_| true).await;
    }
    test.create(job).await
}

async fn run(test: &Test, job: Value) -> Value {
    completed(test, create(test, job).await.name()).await
}

#[track_caller]
fn assert_succeeded(job: &Value) {
    let counts = ["desired", "active", "succeeded", "failed"].map(|field| job["status"][field].clone());
    assert_eq!(counts, [1, 0, 1, 0], "{}", job["status"]);
}

#[track_caller]
fn assert_failed(job: &Value, cause: &str) {
    let status = &job["status"];
    assert_eq!((status.int("/succeeded"), &status["failedNodes"]), (0, &json!([REAL_NODE])), "{status}");
    assert!(status.text("/message").contains(cause), "{status}");
}

/// What the real node reports on the image's only tag.
async fn report(test: &Test, image: &str) -> Value {
    let name = image.rsplit_once(':').unwrap().0;
    test.get("nodeimages", REAL_NODE).await["status"]["imageStatuses"][name]["tags"][0].clone()
}

async fn event(test: &Test, object: &Value, reason: &str) -> Value {
    test.wait_for(&format!("the event {reason}"), async || {
        let found = test.events(object).await.into_iter().find(|event| event["reason"] == reason);
        found.ok_or_else(|| anyhow::anyhow!("there is none"))
    })
    .await
}

fn is_on_node(test: &Test, image: &str) -> bool {
    let mut ctr = node(test).command("ctr");
    ctr.args(["--address", RealNode::CONTAINERD_SOCKET, "--namespace=k8s.io", "images", "list", "--quiet"]);
    refit_e2e::cluster::run(&mut ctr).unwrap().lines().any(|line| line == image)
}

async fn copies(test: &Test) -> usize {
    let is_ours = |copy: &&Value| copy["metadata"]["annotations"].to_string().contains(&test.namespace);
    test.api.get(COPIES).await.unwrap().items("/items").iter().filter(is_ours).count()
}

#[tokio::test]
async fn a_private_registry_needs_the_right_password_which_never_shows() {
    let Some(test) = Test::with_real_node().await else { return };
    let image = private_image(&test).await;
    test.create(pull_secret("wrong", WRONG_PASSWORD)).await;
    test.create(pull_secret("right", RealNode::REGISTRY_PASSWORD)).await;
    let node_images = test.record("nodeimages").await;

    let anonymous = run(&test, job("anonymous", &image, json!({"pullSecrets": ["absent"]}))).await;
    assert_failed(&anonymous, "cannot use the node's own credentials");
    assert!(event(&test, &anonymous, "PullSecretSkipped").await.text("/message").contains("absent"));

    let wrong = run(&test, job("wrong", &image, json!({"pullSecrets": ["wrong"]}))).await;
    assert_failed(&wrong, "401 Unauthorized");
    assert_eq!(report(&test, &image).await["phase"], "Failed");
    let failure = event(&test, &wrong, "PullImageFailed").await;
    assert!(!is_on_node(&test, &image));

    assert_succeeded(&run(&test, job("right", &image, json!({"pullSecrets": ["wrong", "right"]}))).await);
    let report = report(&test, &image).await;
    assert_eq!((report.text("/phase"), report.int("/progress")), ("Succeeded", 100));
    assert!(report.text("/imageID").contains("@sha256:") && is_on_node(&test, &image), "{report}");

    test.wait_for_object(JOBS, "right", "to be released", |job| job.items("/metadata/finalizers").is_empty())
        .await;
    assert_eq!(copies(&test).await, 0);

    let mut shown = format!("{wrong}{failure}{:?}", node_images.finish().await.changes);
    shown += &test.cluster.daemon().unwrap().process.log();
    shown.extend(test.cluster.managers().iter().map(|manager| manager.process.log()));
    for password in [WRONG_PASSWORD, RealNode::REGISTRY_PASSWORD] {
        let basic = BASE64_STANDARD.encode(format!("{}:{password}", RealNode::REGISTRY_USER));
        assert!(!shown.contains(password) && !shown.contains(&basic));
    }
}

#[tokio::test]
async fn a_job_never_pulls_with_the_secret_of_another_namespace() {
    let Some(test) = Test::with_real_node().await else { return };
    let image = private_image(&test).await;
    test.create(pull_secret("login", RealNode::REGISTRY_PASSWORD)).await;
    let standing = json!({"pullSecrets": ["login"], "completionPolicy": {"type": "Never"}});
    create(&test, job("standing", &image, standing)).await;
    let has_image = |job: &Value| job["status"]["succeeded"] == 1;
    test.wait_for_object(JOBS, "standing", "to succeed", has_image).await;

    let other = format!("o{}", test.namespace);
    test.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other}})).await;
    let jobs = format!("/apis/apps.kruise.io/v1alpha1/namespaces/{other}/{JOBS}");
    let same_name = job("standing", &image, json!({"pullSecrets": ["login"], "imagePullPolicy": "Always"}));
    test.api.post(&jobs, &same_name).await.unwrap();
    let refused = test
        .wait_for("the other namespace's job to complete", async || {
            let job = test.api.get(&format!("{jobs}/standing")).await?;
            anyhow::ensure!(has_completed(&job), "{}", job["status"]);
            Ok(job)
        })
        .await;
    assert_failed(&refused, "401 Unauthorized");
    let report = report(&test, &image).await;
    assert_eq!((report.text("/phase"), report.text("/failedNamespaces/0/namespace")), ("Succeeded", &*other));
    test.wait_for_object(JOBS, "standing", "to succeed again", has_image).await;

    test.delete(JOBS, "standing").await;
    test.wait_until_gone(JOBS, "standing").await;
    assert_eq!(copies(&test).await, 0);
}

#[tokio::test]
async fn a_credential_provider_plugin_supplies_the_password() {
    let Some(test) = Test::with_real_node().await else { return };
    let image = private_image(&test).await;
    let api_version = "credentialprovider.kubelet.k8s.io/v1";
    let answer = json!({
        "apiVersion": api_version,
        "kind": "CredentialProviderResponse",
        "cacheKeyType": "Image",
        "auth": logins(RealNode::REGISTRY_PASSWORD),
    });
    let provider = json!({
        "name": "shell",
        "apiVersion": api_version,
        "matchImages": [image.rsplit_once(':').unwrap().0],
        "defaultCacheDuration": "1m",
        "args": ["-c", "echo \"$ANSWER\""],
        "env": [{"name": "ANSWER", "value": answer.to_string()}],
    });
    let folder = test.cluster.daemon().unwrap().credentials_dir();
    fs::create_dir_all(&folder).unwrap();
    _ = std::os::unix::fs::symlink("/bin/sh", folder.join("shell"));
    fs::write(folder.join("new.yaml"), json!({"providers": [provider]}).to_string()).unwrap();
    fs::rename(folder.join("new.yaml"), folder.join("providers.yaml")).unwrap();

    assert_succeeded(&run(&test, job("plugin", &image, json!({}))).await);
}

#[tokio::test]
async fn an_image_is_pulled_by_digest_and_its_job_expires() {
    let Some(test) = Test::with_real_node().await else { return };
    let (image, digest) = publish(&test).await;
    let name = format!("localhost:5000/{}", image.trim_end_matches(":1"));
    assert_succeeded(&run(&test, job("digest", &format!("{name}:ignored@{digest}"), json!({}))).await);
    assert!(is_on_node(&test, &format!("{name}@{digest}")));

    test.patch(JOBS, "digest", json!({"spec": {"completionPolicy": {"ttlSecondsAfterFinished": 0}}})).await;
    test.wait_until_gone(JOBS, "digest").await;
    test.wait_for_object("nodeimages", REAL_NODE, "to forget it", |node| !node.to_string().contains(&name))
        .await;
}

#[tokio::test]
async fn a_list_job_reports_its_missing_image_after_the_retries() {
    let Some(test) = Test::with_real_node().await else { return };
    let present = format!("localhost:5000/{}", publish(&test).await.0);
    let missing = format!("{}-missing:1", present.trim_end_matches(":1"));
    let mut list = job(
        "list",
        "",
        json!({"image": null, "images": [present, missing], "pullPolicy": {"backoffLimit": 1}}),
    );
    list["kind"] = "ImageListPullJob".into();
    create(&test, list).await;

    let status =
        test.wait_for_object("imagelistpulljobs", "list", "to complete", has_completed).await["status"]
            .take();
    assert_eq!(["desired", "completed", "succeeded"].map(|field| status[field].clone()), [2, 2, 1]);
    let [failed] = status.items("/failedImageStatuses") else { panic!("{status}") };
    assert_eq!(failed["name"], missing);
    assert_failed(&completed(&test, failed.text("/imagePullJob")).await, "not found");
    let log = test.cluster.daemon().unwrap().process.log();
    assert_eq!(
        log.lines().filter(|line| line.contains("a pull failed") && line.contains(&missing)).count(),
        2
    );
    assert!(is_on_node(&test, &present));
}

#[tokio::test]
async fn a_registry_that_never_answers_runs_into_the_timeout() {
    let Some(test) = Test::with_real_node().await else { return };
    let silent = test.cluster.process("silent-registry");
    silent
        .start(node(&test).command("busybox").args(["nc", "-ll", "-p", "5002", "-e", "sleep", "60"]))
        .unwrap();
    let connect = ["-c", ": </dev/tcp/127.0.0.1/5002"];
    silent
        .wait_ready(async || refit_e2e::cluster::run(node(&test).command("bash").args(connect)).map(drop))
        .await
        .unwrap();

    let job =
        run(&test, job("slow", "localhost:5002/app:1", json!({"pullPolicy": {"timeoutSeconds": 1}}))).await;
    silent.kill().await.unwrap();
    assert_failed(&job, "timed out after 1 s");
}

#[tokio::test]
async fn a_pull_outlasts_a_stopped_runtime_and_a_killed_daemon() {
    if !Test::has_real_node() {
        return;
    }
    let test = Test::exclusive().await;
    let image = format!("localhost:5000/{}", publish(&test).await.0);
    test.cluster.process("containerd").stop().await.unwrap();
    create(&test, job("patient", &image, json!({}))).await;
    let says_why =
        async || report(&test, &image).await.text("/message").contains("waiting for the container runtime");
    test.wait_until("the outage to be reported", says_why).await;
    let started = report(&test, &image).await["startTime"].take();

    let daemon = test.cluster.daemon().unwrap();
    daemon.process.kill().await.unwrap();
    node(&test).start_containerd().await.unwrap();
    daemon.start(&[]).await.unwrap();

    assert_succeeded(&completed(&test, "patient").await);
    assert_eq!(report(&test, &image).await["startTime"], started);
}

#[tokio::test]
async fn a_job_says_which_nodes_have_no_daemon() {
    let test = Test::new().await;
    let nodes = ["sim-0", "sim-1"];
    let spec = json!({"selector": {"names": nodes}, "pullPolicy": {"timeoutSeconds": 3}});
    create(&test, job("unheard", &image("unheard"), spec)).await;
    // Other tests write to the same NodeImage, so an earlier deadline could pass before the node is asked.
    test.wait_for_object(JOBS, "unheard", "to ask a node", |job| job["status"]["active"] == 1).await;
    test.patch(JOBS, "unheard", json!({"spec": {"completionPolicy": {"activeDeadlineSeconds": 3}}})).await;
    let status = completed(&test, "unheard").await["status"].take();
    assert_eq!(status["failedNodes"], json!(nodes));
    assert!(status.text("/message").ends_with("no node daemon has answered on sim-0"), "{status}");
}

#[tokio::test]
async fn an_edit_reaches_the_pulls_under_way_and_is_refused_once_the_job_has_ended() {
    let test = Test::new().await;
    // No daemon answers on simulated nodes, so the pulls stay under way.
    let name = format!("example.com/{}", test.namespace.replace("--", "-"));
    let spec = json!({"selector": {"names": ["sim-0", "sim-1"]}, "parallelism": 2});
    create(&test, job("edited", &format!("{name}:1"), spec)).await;
    for (edit, expected) in [
        (json!({}), ["1 600", "1 600"]),
        (json!({"pullPolicy": {"timeoutSeconds": 30}}), ["1 30", "1 30"]),
        (json!({"image": format!("{name}:2")}), ["2 30", "2 30"]),
        (json!({"parallelism": 1}), ["2 30", ""]),
        (json!({"selector": {"names": ["sim-1"]}}), ["", "2 30"]),
        (json!({"selector": {"names": []}}), ["", ""]),
    ] {
        test.patch(JOBS, "edited", json!({"spec": edit})).await;
        for (node, expected) in ["sim-0", "sim-1"].into_iter().zip(expected) {
            test.wait_for_object("nodeimages", node, &format!("to follow {edit}"), |images| {
                let tags = images["spec"]["images"][&name].items("/tags").iter();
                let tags =
                    tags.map(|tag| format!("{} {}", tag.text("/tag"), tag.int("/pullPolicy/timeoutSeconds")));
                tags.collect::<String>() == expected
            })
            .await;
        }
    }
    completed(&test, "edited").await;
    let refusal = test.try_patch(JOBS, "edited", json!({"spec": {"image": "web:3"}})).await.unwrap_err();
    assert!(refusal.message.contains("spec.image") && refusal.message.contains("has ended"), "{refusal}");
}

#[tokio::test]
async fn the_example_is_accepted_and_a_faulty_job_is_not() {
    let test = Test::new().await;
    test.wait_for_object("nodeimages", "sim-0", "to exist", |_| true).await;
    test.apply_all(include_str!("../../../examples/image-preload.yaml")).await;
    test.wait_for_object(JOBS, "app-2", "to ask nodes", |job| job.int("/status/active") > 0).await;
    test.wait_until("the list's jobs to exist", async || {
        test.list(JOBS, "controller-revision-hash").await.len() == 2
    })
    .await;

    let refusal =
        test.try_create(job("faulty", "Not an image", json!({"parallelism": "10%"}))).await.unwrap_err();
    assert!(
        refusal.message.contains("spec.image") && refusal.message.contains("spec.parallelism"),
        "{refusal}"
    );
}

#[tokio::test]
async fn with_the_gate_off_a_new_job_is_refused() {
    let test = Test::exclusive().await;
    test.restart_managers(&["--feature-gates=ImagePullJobGate=false"]).await;
    let refusal = test.try_create(job("refused", &image("1"), json!({}))).await.unwrap_err();
    assert!(refusal.code == 403 && refusal.message.contains("ImagePullJobGate=true"), "{refusal}");
}

/// A workload named after its kind, with `spec` merged into its spec.
pub(crate) fn workload(kind: &str, version: &str, nodes: Nodes, spec: Value) -> Value {
    let name = kind.to_lowercase();
    let pod = json!({
        "nodeSelector": nodes.selector(),
        "imagePullSecrets": [{"name": "login"}],
        "readinessGates": [{"conditionType": "InPlaceUpdateReady"}],
        "containers": [{"name": "app", "image": image("1")}],
    });
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let mut workload = json!({
        "apiVersion": format!("apps.kruise.io/{version}"),
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    });
    json_patch::merge(&mut workload["spec"], &spec);
    workload
}

#[tokio::test]
async fn every_workload_has_its_new_image_pulled_ahead() {
    if !Test::has_real_node() {
        return;
    }
    let test = Test::exclusive().await;
    let gates =
        "--feature-gates=PreDownloadImageForInPlaceUpdate=true,PreDownloadImageForDaemonSetUpdate=true";
    test.restart_managers(&[gates]).await;
    test.create(pull_secret("login", RealNode::REGISTRY_PASSWORD)).await;
    let new_image = private_image(&test).await;

    let clones = json!({"replicas": 4, "updateStrategy": {"type": "InPlaceIfPossible", "maxUnavailable": 3, "paused": true}});
    let rolling = json!({"rollingUpdate": {"podUpdatePolicy": "InPlaceIfPossible", "paused": true}});
    let ordered = json!({"replicas": 4, "updateStrategy": rolling});
    let daemons = json!({"updateStrategy": {"rollingUpdate": {"paused": true}}});
    let resumed = json!({"rollingUpdate": {"paused": false}});
    let workloads = [
        (
            "clonesets.v1alpha1",
            workload("CloneSet", "v1alpha1", Nodes::Real, clones),
            json!({"paused": false}),
        ),
        (
            "statefulsets.v1beta1",
            workload("StatefulSet", "v1beta1", Nodes::Simulated, ordered),
            resumed.clone(),
        ),
        ("daemonsets.v1beta1", workload("DaemonSet", "v1beta1", Nodes::Simulated, daemons), resumed),
    ];
    for (_, workload, _) in &workloads {
        test.create(workload).await;
    }
    test.ready_pods(11).await;

    for (resource, workload, resume) in &workloads {
        let (resource, name) = (format!("{resource}.apps.kruise.io"), workload.name());
        let change =
            json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": new_image}]);
        let owner = test.patch(&resource, name, change).await;
        let own_jobs = async || test.list(JOBS, &format!("app={name}")).await;
        let has_asked = async || own_jobs().await.iter().any(|job| job.int("/status/desired") > 0);
        test.wait_until("a job to find the pods' nodes", has_asked).await;
        let job = own_jobs().await.remove(0);
        assert_eq!(
            (job.text("/spec/image"), job.text("/metadata/ownerReferences/0/uid")),
            (&*new_image, owner.uid())
        );
        if name == "cloneset" {
            assert_succeeded(&completed(&test, job.name()).await);
            assert!(is_on_node(&test, &new_image));
        }
        event(&test, &owner, "CreatedImagePullJob").await;

        // On simulated nodes no daemon answers, which must not hold the rollout back.
        test.patch(&resource, name, json!({"spec": {"updateStrategy": resume}})).await;
        test.wait_until("the job to go with the last old pod", async || own_jobs().await.is_empty()).await;
    }
    let pods = test.ready_pods(11).await;
    assert!(pods.iter().all(|pod| pod.text("/spec/containers/0/image") == new_image));
}
