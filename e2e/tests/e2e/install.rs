//! Installing Refit as a platform team does: its image in a registry, its chart in a repository.

mod chart;
mod helm;
mod monitoring;
mod takeover;
mod tutorial;
mod uninstall;

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use refit_e2e::cluster::{repository, run};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

const SYSTEM: &str = "/api/v1/namespaces/kruise-system";
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
/// The stored version, which works with no manager.
const CLONESETS: &str = "clonesets.v1alpha1.apps.kruise.io";
/// The kinds whose v1beta1 OpenKruise 1.9 does not serve.
const ONLY_V1ALPHA1: [&str; 7] = [
    "clonesets",
    "containerrecreaterequests",
    "persistentpodstates",
    "podunavailablebudgets",
    "resourcedistributions",
    "uniteddeployments",
    "workloadspreads",
];

async fn output_of(mut command: Command) -> anyhow::Result<String> {
    tokio::task::spawn_blocking(move || run(&mut command)).await?
}

/// Runs helm in the repository's root, with settings of its own. `line` is split at spaces.
async fn try_helm(test: &Test, line: &str) -> anyhow::Result<String> {
    let mut helm = test.cluster.tool("helm");
    for folder in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
        helm.env(folder, test.cluster.dir().join("data/helm"));
    }
    helm.args(line.split(' ')).current_dir(repository());
    output_of(helm).await
}

async fn helm(test: &Test, line: &str) -> String {
    try_helm(test, line).await.unwrap_or_else(|error| panic!("{error:#}"))
}

/// Without the test's namespace.
async fn kubectl(test: &Test, line: &str) -> String {
    let mut kubectl = test.cluster.tool("kubectl");
    kubectl.args(line.split(' ')).current_dir(repository());
    output_of(kubectl).await.unwrap_or_else(|error| panic!("{error:#}"))
}

/// A cluster with nothing installed, whose registry holds the image that the chart names.
async fn bare_cluster() -> Option<Test> {
    static IS_USED: AtomicBool = AtomicBool::new(false);
    let test = Test::without_refit().await?;
    if IS_USED.swap(true, Ordering::Relaxed) {
        remove_everything(&test).await;
    } else {
        let mut push = test.cluster.real_node()?.command(repository().join("hack/image"));
        push.arg("--binaries").arg(&test.cluster.options().binaries);
        push.arg(concat!("localhost:5000/refit:", env!("CARGO_PKG_VERSION")));
        output_of(push).await.unwrap();
    }
    Some(test)
}

async fn remove_everything(test: &Test) {
    helm(test, "uninstall kruise refit --ignore-not-found --no-hooks").await;
    kubectl(test, "delete --kustomize deploy --ignore-not-found --wait=false").await;
    let admission = "validatingadmissionpolicies,validatingadmissionpolicybindings";
    kubectl(test, &format!("delete {admission} --all")).await;
    test.wait_until_gone("namespaces", "kruise-system").await;
    release_custom_objects(test).await;
    kubectl(test, "delete customresourcedefinitions --all").await;
    test.wait_until_gone("namespaces", "kruise-daemon-config").await;
}

/// Removes the conversion webhooks and finalizers, for which no manager is left. A CRD may be going already, so a request
/// that finds nothing is no error.
async fn release_custom_objects(test: &Test) {
    const MERGE_PATCH: &str = "application/merge-patch+json";
    for crd in test.api.get(CRDS).await.unwrap().items("/items") {
        let unconverted = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
        _ = test.api.patch(&format!("{CRDS}/{}", crd.name()), MERGE_PATCH, &unconverted).await;
        let root = format!("/apis/{}/{}", crd.text("/spec/group"), stored_version(crd));
        let plural = crd.text("/spec/names/plural");
        for object in test.api.get(&format!("{root}/{plural}")).await.unwrap_or_default().items("/items") {
            let namespace =
                object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
            let path = format!("{root}{}/{plural}/{}", namespace.unwrap_or_default(), object.name());
            let patch = json!({"metadata": {"finalizers": null}});
            _ = test.api.patch(&path, MERGE_PATCH, &patch).await;
        }
    }
}

fn stored_version(crd: &Value) -> &str {
    crd.items("/spec/versions").iter().find(|version| version["storage"] == true).unwrap().text("/name")
}

async fn system_pods(test: &Test, selector: &str) -> Vec<Value> {
    test.api.get(&format!("{SYSTEM}/pods?labelSelector={selector}")).await.unwrap().items("/items").to_vec()
}

/// The plurals of the CRDs that have a version which is not served.
fn with_unserved_version(objects: &[Value]) -> Vec<&str> {
    let has_one = |crd: &&Value| crd.items("/spec/versions").iter().any(|version| version["served"] == false);
    objects.iter().filter(has_one).map(|crd| crd.text("/spec/names/plural")).collect()
}

async fn assert_only_openkruises_versions_are_served(test: &Test) {
    assert_eq!(with_unserved_version(test.api.get(CRDS).await.unwrap().items("/items")), ONLY_V1ALPHA1);
}

/// `mark` is a place in the API server's log.
fn assert_nothing_was_forbidden(test: &Test, mark: u64) {
    assert_eq!(test.cluster.forbidden_since(mark).unwrap(), [""; 0]);
}

/// Each pod's UID and restarts.
fn lives(pods: &[Value]) -> Vec<(String, i64)> {
    pods.iter().map(|pod| (pod.uid().into(), pod.container_status("app").int("/restartCount"))).collect()
}
