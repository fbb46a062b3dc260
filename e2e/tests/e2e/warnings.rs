//! The warnings that kubectl shows for edits that do less than they say, under the default gates.

use refit_e2e::Test;
use refit_e2e::harness::{Nodes, image};
use serde_json::{Value, json};

use crate::images::workload;

const CLONE_SET: &str = "clonesets.v1alpha1.apps.kruise.io/cloneset";
const DAEMON_SET: &str = "daemonsets.v1beta1.apps.kruise.io/daemonset";

/// Runs kubectl, which must succeed, and returns the warnings that it printed.
async fn kubectl_warnings(test: &Test, arguments: &[&str]) -> Vec<String> {
    let mut kubectl = test.cluster.tool("kubectl");
    kubectl.args(arguments).arg(format!("--namespace={}", test.namespace));
    let output = tokio::task::spawn_blocking(move || kubectl.output()).await.unwrap().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{printed}");
    printed.lines().filter_map(|line| line.strip_prefix("Warning: ")).map(String::from).collect()
}

async fn patch(test: &Test, object: &str, spec: Value) -> Vec<String> {
    let patch = json!({"spec": spec}).to_string();
    kubectl_warnings(test, &["patch", object, "--type=merge", "--patch", &patch]).await
}

#[track_caller]
fn assert_only(warnings: Vec<String>, field: &str, text: &str) {
    assert!(matches!(&warnings[..], [only] if only.contains(field) && only.contains(text)), "{warnings:?}");
}

fn with_container(mut container: Value) -> Value {
    json_patch::merge(&mut container, &json!({"name": "app", "image": image("1")}));
    json!({"template": {"spec": {"containers": [container]}}})
}

fn with_cpu(cpu: &str) -> Value {
    with_container(json!({"resources": {"requests": {"cpu": cpu}}}))
}

#[tokio::test]
async fn every_workload_names_the_gates_of_pre_download_and_of_resizing_once() {
    let test = Test::new().await;
    let rolling = json!({"rollingUpdate": {"podUpdatePolicy": "InPlaceIfPossible"}});
    let daemons = json!({"rollingUpdate": {"rollingUpdateType": "InPlaceIfPossible"}});
    for (kind, version, strategy, gate) in [
        ("CloneSet", "v1alpha1", json!({"type": "InPlaceIfPossible"}), "PreDownloadImageForInPlaceUpdate"),
        ("StatefulSet", "v1alpha1", rolling, "PreDownloadImageForInPlaceUpdate"),
        ("DaemonSet", "v1beta1", daemons, "PreDownloadImageForDaemonSetUpdate"),
    ] {
        let mut spec = with_cpu("1m");
        spec["updateStrategy"] = strategy;
        test.create(workload(kind, version, Nodes::Simulated, spec)).await;
        let object = format!("{name}s.{version}.apps.kruise.io/{name}", name = kind.to_lowercase());

        let annotate = ["annotate", &object, "apps.kruise.io/image-predownload-parallelism=2"];
        assert_only(kubectl_warnings(&test, &annotate).await, "image-predownload-parallelism", gate);
        let warnings = patch(&test, &object, with_cpu("2m")).await;
        assert_only(warnings, "resources.requests.cpu", "InPlaceWorkloadVerticalScaling");
        assert_eq!(kubectl_warnings(&test, &["label", &object, "team=a"]).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_united_deployment_names_the_gate_that_its_template_lacks() {
    let test = Test::new().await;
    let mut united = workload("UnitedDeployment", "v1alpha1", Nodes::Simulated, with_cpu("1m"));
    let spec =
        json!({"template": united["spec"]["template"], "updateStrategy": {"type": "InPlaceIfPossible"}});
    united["spec"]["template"] = json!({"cloneSetTemplate": {"spec": spec}});
    united["spec"]["topology"] = json!({"subsets": [{"name": "a"}]});
    test.create(united).await;

    let object = "uniteddeployments.v1alpha1.apps.kruise.io/uniteddeployment";
    let template = |template: Value| json!({"template": {"cloneSetTemplate": template}});
    let annotations = json!({"apps.kruise.io/image-predownload-parallelism": "2"});
    let warnings = patch(&test, object, template(json!({"metadata": {"annotations": annotations}}))).await;
    assert_only(warnings, "cloneSetTemplate.metadata.annotations", "PreDownloadImageForInPlaceUpdate");
    let warnings = patch(&test, object, template(json!({"spec": with_cpu("2m")}))).await;
    assert_only(warnings, "cloneSetTemplate.spec.template", "InPlaceWorkloadVerticalScaling");
    assert_eq!(patch(&test, object, json!({"replicas": 2})).await, [""; 0]);
}

#[tokio::test]
async fn a_partition_that_is_raised_over_updated_pods_names_the_gate_that_would_take_them_back() {
    let test = Test::new().await;
    test.create(workload("CloneSet", "v1alpha1", Nodes::Simulated, json!({"replicas": 3}))).await;
    let (resource, name) = CLONE_SET.split_once('/').unwrap();
    test.wait_for_object(resource, name, "to be ready", |set| set["status"]["readyReplicas"] == 3).await;
    let partition = |count: u32| json!({"updateStrategy": {"partition": count}});
    assert_eq!(patch(&test, CLONE_SET, partition(2)).await, [""; 0]);
    patch(&test, CLONE_SET, with_container(json!({"args": ["new"]}))).await;
    test.wait_for_object(resource, name, "to have a canary", |set| set["status"]["updatedReplicas"] == 1)
        .await;

    let warnings = patch(&test, CLONE_SET, partition(3)).await;
    assert_only(warnings, "spec.updateStrategy.partition", "CloneSetPartitionRollback");
}

#[tokio::test]
async fn a_daemon_set_that_would_surge_onto_its_own_host_port_is_warned() {
    let test = Test::new().await;
    let mut spec = with_container(json!({"ports": [{"containerPort": 80, "hostPort": 18080}]}));
    // No node has this label, so the port stays free for other tests.
    spec["template"]["spec"]["nodeSelector"] = json!({"example.com/absent": "true"});
    test.create(workload("DaemonSet", "v1beta1", Nodes::Simulated, spec)).await;
    let surge = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}});
    assert_only(patch(&test, DAEMON_SET, surge).await, "maxSurge", "host port 18080");
}

#[tokio::test]
async fn an_object_whose_controller_is_off_is_admitted_with_the_name_of_its_gate() {
    let test = Test::exclusive().await;
    test.restart_managers(&["--feature-gates=DaemonSetController=false"]).await;
    let set = workload("DaemonSet", "v1beta1", Nodes::Simulated, json!({}));
    assert_only(test.try_create(set).await.unwrap().warnings, "spec", "DaemonSetController");
}
