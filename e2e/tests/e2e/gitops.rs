//! How Helm 4, Argo CD and kubectl judge Refit's objects.

mod argo;

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;
use refit_e2e::cluster::repository;
use refit_e2e::harness::{Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use self::argo::HealthChecks;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kruise-system/leases/kruise-manager";
const STATEFULSETS: &str = "statefulsets.apps.kruise.io";
const DAEMONSETS: &str = "daemonsets.apps.kruise.io";
/// Helm's words for a wait that ran into its timeout.
const TIMEOUT: &str = "context deadline exceeded";

/// Runs Helm 4. The word `CHART/name` stands for that chart in `e2e/tests/applications`.
async fn helm(test: &Test, command: &str) -> Result<String> {
    let charts = repository().join("e2e/tests/applications").display().to_string();
    let words: Vec<_> = command.split(' ').map(|word| word.replace("CHART", &charts)).collect();
    test.try_helm_4(&words.iter().map(String::as_str).collect::<Vec<_>>()).await
}

/// Does not wait, since Helm has just said that the pods are ready.
async fn assert_serving(test: &Test, tag: &str) {
    let pods = test.list("pods", "app=web").await;
    let states: Vec<_> =
        pods.iter().map(|pod| (pod.is_ready(), pod.container_status("app").text("/image"))).collect();
    assert_eq!(states, [(true, image(tag).as_str()); 2]);
}

fn assert_failed_early(outcome: Result<String>) {
    let error = format!("{:#}", outcome.unwrap_err());
    assert!(error.contains("status: Failed") && !error.contains(TIMEOUT), "{error}");
    // After an update in place, a busy kubelet may publish its backoff and skip the pull error that led to it.
    assert!(error.contains("an image cannot be pulled") || error.contains("CrashLoopBackOff"), "{error}");
}

#[tokio::test]
async fn helm_4_waits_for_a_good_image_fails_at_a_bad_one_and_rolls_back() {
    let Some(test) = Test::with_real_node().await else { return };
    // Helm reports the cause that is known at the deadline, so a busy kubelet must have tried the pull by then.
    let (wait, bad) = ("--wait --timeout=150s", "--set-string tag=missing --set deadline=20");
    let first_install = async {
        assert_failed_early(helm(&test, &format!("install broken CHART/web {bad} {wait}")).await);
    };
    let upgrades = async {
        helm(&test, &format!("install web CHART/web {wait}")).await.unwrap();
        assert_serving(&test, "1").await;
        helm(&test, &format!("upgrade web CHART/web --set-string tag=2 {wait}")).await.unwrap();
        assert_serving(&test, "2").await;

        assert_failed_early(helm(&test, &format!("upgrade web CHART/web {bad} {wait}")).await);
        helm(&test, &format!("rollback web 2 {wait}")).await.unwrap();
        assert_serving(&test, "2").await;
        assert_eq!(test.get("clonesets", "web").await.condition("Stalled"), &Value::Null);
    };
    let automatic = async {
        helm(&test, &format!("install auto CHART/web {wait}")).await.unwrap();
        let outcome =
            helm(&test, &format!("upgrade auto CHART/web {bad} {wait} --rollback-on-failure")).await;
        assert!(
            outcome.as_ref().is_err_and(|it| it.to_string().contains("has been rolled back")),
            "{outcome:?}"
        );
        assert_failed_early(outcome);
        let set = test.get("clonesets", "auto").await;
        assert!(set.is_ready() && set.text("/spec/template/spec/containers/0/image") == image("1"), "{set}");
    };
    tokio::join!(first_install, upgrades, automatic);
}

/// Refit's CRDs, as the cluster serves them.
async fn definitions(test: &Test) -> Vec<Value> {
    let mut all = test.list("customresourcedefinitions", "").await;
    all.retain(|crd| crd.name().ends_with(".kruise.io") || crd.name().ends_with(".refit.dev"));
    all
}

async fn set_lease_holder(test: &Test, holder: &str, seconds: u32) {
    let spec = json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": seconds}});
    test.api.patch(LEASE, refit_e2e::api::MERGE_PATCH, &spec).await.unwrap();
}

/// The objects of the release `all`, with the resource of each.
async fn released(test: &Test) -> Vec<(String, Value)> {
    let mut objects = Vec::new();
    for crd in definitions(test).await {
        let own = test.list(crd.name(), "app.kubernetes.io/managed-by=Helm").await.into_iter();
        let own = own
            .filter(|it| it["metadata"]["annotations"]["meta.helm.sh/release-namespace"] == *test.namespace);
        let own =
            own.filter(|it| it.items("/metadata/ownerReferences").iter().all(|it| it["controller"] != true));
        objects.extend(own.map(|object| (crd.name().to_owned(), object)));
    }
    objects
}

#[tokio::test]
async fn no_kind_is_done_until_a_leader_has_done_it() {
    if !Test::has_real_node() {
        return;
    }
    let test = Test::exclusive().await;
    let Some(argo) = HealthChecks::install(&test).await else { return };
    helm(&test, "version").await.unwrap();
    test.create(json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "target", "labels": {"app": "target"}},
        "spec": {
            "containers": [{"name": "app", "image": image("1")}],
            "nodeSelector": Nodes::Real.selector(), "terminationGracePeriodSeconds": 1,
        },
    }))
    .await;
    test.ready_pods(1).await;

    // Both managers answer admission, and neither gets the Lease.
    test.stop_managers().await;
    set_lease_holder(&test, "someone-else", 100).await;
    test.start_managers(&[]).await;
    let leaderless = helm(&test, "install all CHART/every-kind --wait --timeout=5s").await;
    let objects = released(&test).await;
    set_lease_holder(&test, "", 1).await;

    let error = format!("{:#}", leaderless.unwrap_err());
    assert!(error.contains(TIMEOUT), "{error}");
    for (_, object) in &objects {
        let (kind, name) = (object.text("/kind"), object.name());
        // The node daemon needs no leader to begin a restart.
        if kind != "ContainerRecreateRequest" {
            assert_eq!(argo.judge(object), "Progressing: Refit has not seen this spec yet", "{kind}");
        }
        let is_named = |line: &str| line.contains(&format!("{kind}/")) && line.contains(&format!("/{name} "));
        assert!(error.lines().any(|line| is_named(line) && line.contains("InProgress")), "{kind}: {error}");
    }
    let installed: BTreeSet<_> = objects.iter().map(|(_, object)| object.text("/kind")).collect();
    for crd in definitions(&test).await {
        let kind = crd.text("/spec/names/kind");
        // A deploy tool waits neither for the objects of each node, nor for a policy, which has no status.
        let is_awaited = !kind.starts_with("Node") && !kind.ends_with("RolloutPolicy");
        assert!(installed.contains(kind) || !is_awaited, "the chart every-kind lacks a {kind}");
    }

    helm(&test, "upgrade all CHART/every-kind --wait --timeout=150s").await.unwrap();
    for (resource, object) in &objects {
        argo.wait_for(resource, object.name(), "Healthy").await;
        let applied_again = test.get(resource, object.name()).await;
        assert_eq!(applied_again["spec"], object["spec"], "{resource}");
    }
    for per_node in ["nodeimages", "nodepodprobes"] {
        argo.wait_for(per_node, "real-0", "Healthy").await;
    }
    helm(&test, "uninstall all").await.unwrap();
}

fn workload(version: &str, kind: &str, name: &str, mut spec: Value) -> Value {
    spec["selector"] = json!({"matchLabels": {"app": name}});
    let pod = json!({"containers": [{"name": "app", "image": image("1")}], "nodeSelector": Nodes::Simulated.selector()});
    spec["template"] = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    json!({"apiVersion": format!("apps.kruise.io/{version}"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn united(name: &str, spec: Value) -> Value {
    let mut united = workload("v1alpha1", "UnitedDeployment", name, spec);
    let (spec, labels) = (united["spec"].take(), json!({"app": name}));
    united["spec"] = json!({
        "replicas": 1, "selector": spec["selector"], "topology": {"subsets": [{"name": "a"}]},
        "template": {"cloneSetTemplate": {"metadata": {"labels": labels}, "spec": spec}},
    });
    united
}

/// A JSON patch that sets the image of the template in the spec at `spec`, and further fields of that spec.
fn edit(spec: &str, tag: &str, fields: &[(&str, Value)]) -> Value {
    let image = ("template/spec/containers/0/image", json!(image(tag)));
    let all = fields.iter().chain([&image]);
    all.map(|(path, value)| json!({"op": "add", "path": format!("{spec}/{path}"), "value": value})).collect()
}

#[tokio::test]
async fn argo_cd_tells_a_failure_from_a_pause_and_a_canary() {
    let test = Test::new().await;
    let Some(argo) = HealthChecks::install(&test).await else { return };
    for crd in definitions(&test).await {
        argo.script(crd.text("/spec/group"), crd.text("/spec/names/kind"));
    }
    let deadline = |seconds: u32| [("progressDeadlineSeconds", json!(seconds))];
    let cloneset = async {
        test.create(workload("v1alpha1", "CloneSet", "web", json!({"replicas": 2}))).await;
        argo.wait_for("clonesets", "web", "Healthy").await;
        let paused = edit("/spec", "missing", &[("updateStrategy/paused", json!(true))]);
        assert!(argo.judge(&test.patch("clonesets", "web", paused).await).starts_with("Progressing"));
        argo.wait_for("clonesets", "web", "Suspended: the rollout is paused").await;
        let resume = json!({"spec": {"progressDeadlineSeconds": 1, "updateStrategy": {"paused": false}}});
        test.patch("clonesets", "web", resume).await;
        argo.wait_for("clonesets", "web", "Degraded: revision web-").await;
        test.patch("clonesets", "web", edit("/spec", "1", &deadline(600))).await;
        argo.wait_for("clonesets", "web", "Healthy").await;
    };
    let statefulset = async {
        test.create(workload("v1beta1", "StatefulSet", "db", json!({"replicas": 2}))).await;
        argo.wait_for(STATEFULSETS, "db", "Healthy").await;
        test.patch(
            STATEFULSETS,
            "db",
            edit("/spec", "2", &[("updateStrategy/rollingUpdate/partition", json!(1))]),
        )
        .await;
        argo.wait_for(STATEFULSETS, "db", "Healthy: all pods are available, and updated up to the partition")
            .await;
    };
    let daemonset = async {
        test.create(workload("v1beta1", "DaemonSet", "agent", json!({}))).await;
        argo.wait_for(DAEMONSETS, "agent", "Healthy").await;
        test.patch(DAEMONSETS, "agent", edit("/spec", "missing", &[])).await;
        argo.wait_for(DAEMONSETS, "agent", "Progressing: an image cannot be pulled").await;
        let table = test.kubectl(&["get", DAEMONSETS, "agent"]).await;
        let last_column: Vec<_> = table.lines().filter_map(|line| line.split(' ').next_back()).collect();
        assert_eq!(last_column, ["WAITING", "ImagePull"]);
    };
    let subsets = async {
        let (resource, spec) = ("uniteddeployments", "/spec/template/cloneSetTemplate/spec");
        test.create(united("zones", json!({}))).await;
        argo.wait_for(resource, "zones", "Healthy").await;
        test.patch(resource, "zones", edit(spec, "missing", &deadline(1))).await;
        argo.wait_for(resource, "zones", "Degraded: zones-a-").await;
        test.patch(resource, "zones", edit(spec, "1", &deadline(600))).await;
        argo.wait_for(resource, "zones", "Healthy").await;
    };
    let pull = async {
        // No daemon answers on a simulated node.
        test.wait_for_object("nodeimages", "sim-0", "to exist", |_| true).await;
        test.create(json!({
            "apiVersion": "apps.kruise.io/v1beta1", "kind": "ImagePullJob", "metadata": {"name": "late"},
            "spec": {
                "image": "example.com/late:1", "selector": {"names": ["sim-0"]}, "pullPolicy": {"timeoutSeconds": 1},
                "completionPolicy": {"type": "Always", "activeDeadlineSeconds": 2},
            },
        }))
        .await;
        argo.wait_for("imagepulljobs", "late", "Degraded").await;
        let longer = json!({"spec": {"completionPolicy": {"ttlSecondsAfterFinished": 900}}});
        test.patch("imagepulljobs", "late", longer).await;
        argo.wait_for("imagepulljobs", "late", "Degraded").await;

        let mut inherited = test.get("imagepulljobs", "late").await;
        let status = inherited["status"].as_object_mut().unwrap();
        status.retain(|field, _| field != "conditions" && field != "observedGeneration");
        assert!(argo.judge(&inherited).starts_with("Degraded"));
        inherited["status"]["failed"] = json!(0);
        assert!(argo.judge(&inherited).starts_with("Healthy"));
    };
    let staged = async {
        let stages = json!([{"pods": 1, "approval": true, "bakeSeconds": 0}]);
        let spec = json!({"selector": {"matchLabels": {"staged": "yes"}}, "stages": stages});
        let policy = json!({"apiVersion": "refit.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": "a"}, "spec": spec});
        assert!(argo.judge(&test.create(policy).await).starts_with("Healthy"));
        let mut set = workload("v1alpha1", "CloneSet", "shop", json!({"replicas": 2}));
        set["metadata"]["labels"] = json!({"staged": "yes"});
        test.create(set).await;
        test.wait_for_object("clonesets", "shop", "to pass", |set| {
            set["status"]["rollout"]["phase"] == "Passed"
        })
        .await;
        test.patch("clonesets", "shop", edit("/spec", "2", &[])).await;
        argo.wait_for("clonesets", "shop", "Suspended: the rollout waits for approval").await;
        test.kubectl(&["refit", "abort", "cloneset/shop"]).await;
        argo.wait_for("clonesets", "shop", "Degraded: revision ").await;
    };
    tokio::join!(cloneset, statefulset, daemonset, subsets, pull, staged);
}

#[tokio::test]
async fn the_default_log_names_each_disrupted_pod_and_why() {
    let test = Test::new().await;
    let spec = json!({"replicas": 2, "updateStrategy": {"type": "InPlaceIfPossible"}});
    test.create(workload("v1alpha1", "CloneSet", "web", spec)).await;
    let pods = test.ready_pods(2).await;
    let logged = async |pod: &Value, what: &str, why: &str| {
        let parts = [" INFO ", what, &format!("pod={}/{} ", test.namespace, pod.name()), why];
        test.wait_until(&format!("the log to say {parts:?}"), async || {
            let logs: String = test.cluster.managers().iter().map(|manager| manager.process.log()).collect();
            logs.lines().any(|line| parts.iter().all(|part| line.contains(part)))
        })
        .await;
    };
    let remove = json!({"spec": {"replicas": 1, "scaleStrategy": {"podsToDelete": [pods[0].name()]}}});
    test.patch("clonesets", "web", remove).await;
    logged(&pods[0], "deleted a pod", "podsToDelete names it").await;
    test.patch("clonesets", "web", edit("/spec", "2", &[])).await;
    logged(&pods[1], "began to restart containers of a pod", "it is updated to revision web-").await;
    test.patch("clonesets", "web", edit("/spec", "2", &[("template/spec/hostname", json!("other"))])).await;
    logged(&pods[1], "deleted a pod", "it is replaced, because spec.template.spec.hostname").await;
}

/// Returns whether kubectl succeeded, and what it printed as warnings and errors.
async fn apply(test: &Test, manifest: &Value, flags: &str) -> (bool, String) {
    let file = test.cluster.dir().join(format!("data/{}.json", test.namespace));
    fs::write(&file, manifest.to_string()).unwrap();
    let mut kubectl = test.cluster.tool("kubectl");
    kubectl.args(["apply", "-n", &test.namespace]).args(flags.split(' ')).arg("-f").arg(file);
    let output = tokio::task::spawn_blocking(move || kubectl.output()).await.unwrap().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stderr).into_owned())
}

#[tokio::test]
async fn a_misspelt_field_of_a_template_is_treated_as_the_request_asks() {
    let test = Test::new().await;
    let cloneset = workload("v1alpha1", "CloneSet", "web", json!({"replicas": 0}));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claims = json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]});
    let object = |kind: &str, spec: Value| json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": kind, "metadata": {"name": "misspelt"}, "spec": spec});
    let containers = json!([{"name": "app", "image": image("1")}]);
    let patch = json!({"spec": {"containers": containers}});
    let job = json!({"template": {"spec": {"restartPolicy": "Never", "containers": containers}}});
    let cron = |field: &str| {
        object("AdvancedCronJob", json!({"schedule": "0 0 1 7 *", "template": {field: {"spec": job}}}))
    };
    let ephemeral =
        json!({"selector": {"matchLabels": {"app": "web"}}, "template": {"ephemeralContainers": containers}});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"});
    let mut native = united("native", json!({}));
    native["spec"]["template"] =
        json!({"deploymentTemplate": native["spec"]["template"]["cloneSetTemplate"]});
    let misspelt = |mut manifest: Value, parent: &str| {
        let pointer = format!("/{}", parent.replace(['.', '['], "/").replace(']', ""));
        manifest.pointer_mut(&pointer).unwrap()["readynessProbe"] = json!({"tcpSocket": {"port": 80}});
        (manifest, format!("{parent}.readynessProbe"))
    };
    let container = "spec.template.spec.containers[0]";
    for (manifest, path) in [
        misspelt(cloneset.clone(), container),
        misspelt(workload("v1alpha1", "DaemonSet", "agent", json!({})), container),
        misspelt(
            workload("v1beta1", "StatefulSet", "db", claims.clone()),
            "spec.volumeClaimTemplates[0].spec",
        ),
        misspelt(workload("v1beta1", "StatefulSet", "db", claims), "spec.volumeClaimTemplates[0].metadata"),
        misspelt(
            united("zones", json!({})),
            "spec.template.cloneSetTemplate.spec.template.spec.containers[0]",
        ),
        misspelt(object("BroadcastJob", job.clone()), container),
        misspelt(cron("jobTemplate"), "spec.template.jobTemplate.spec.template.spec.containers[0]"),
        misspelt(
            cron("broadcastJobTemplate"),
            "spec.template.broadcastJobTemplate.spec.template.spec.containers[0]",
        ),
        misspelt(object("EphemeralJob", ephemeral), "spec.template.ephemeralContainers[0]"),
        misspelt(native, "spec.template.deploymentTemplate.spec"),
        misspelt(
            object(
                "SidecarSet",
                json!({"selector": {"matchLabels": {"app": test.namespace}}, "containers": containers}),
            ),
            "spec.containers[0]",
        ),
        misspelt(
            object(
                "WorkloadSpread",
                json!({"targetRef": target, "subsets": [{"name": "a", "patch": patch}]}),
            ),
            "spec.subsets[0].patch.spec.containers[0]",
        ),
    ] {
        let (is_accepted, said) = apply(&test, &manifest, "--dry-run=server --validate=strict").await;
        assert!(!is_accepted && said.contains(&format!("{path}: there is no field")), "{path}: {said}");
    }

    let (manifest, path) = misspelt(cloneset.clone(), container);
    let warning = format!("Warning: unknown field {path:?}\n");
    assert_eq!(apply(&test, &manifest, "--dry-run=server --validate=ignore").await, (true, String::new()));
    assert!(apply(&test, &cloneset, "--validate=strict").await.0);
    for flags in ["--validate=strict", "--validate=strict --server-side --force-conflicts"] {
        assert!(!apply(&test, &manifest, flags).await.0, "{flags}");
    }
    assert_eq!(apply(&test, &manifest, "--validate=warn").await, (true, warning.clone()));
    let mut updated = manifest;
    updated["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image("2"));
    assert_eq!(apply(&test, &updated, "--validate=strict").await, (true, warning));
}
