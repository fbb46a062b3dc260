//! Going back behind a partition, for every kind.

use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{refit, rolled_out, workload};

/// The sorted tags of the container in the pods of `app`.
async fn tags(test: &Test, app: &str, container: &str) -> String {
    let pods = test.list("pods", &format!("app={app}")).await;
    let containers =
        pods.iter().filter(|pod| !pod.is_terminating()).flat_map(|pod| pod.items("/spec/containers"));
    let images = containers.filter(|it| it["name"] == container).map(|it| it.text("/image"));
    let mut tags: Vec<_> = images.filter_map(|image| image.rsplit(':').next()).collect();
    tags.sort_unstable();
    tags.join(" ")
}

/// `name` has three pods, of which its partition holds two.
async fn undo_two_bad_images(test: &Test, name: &str, app: &str, container: &str) {
    rolled_out(test, name).await;
    for tag in ["broken", "missing"] {
        refit(test, &format!("set image {name} {container}={}", image(tag))).await.succeeds();
        let expected = format!("1 1 {tag}");
        test.wait_until(&format!("{name} to have {expected}"), async || {
            tags(test, app, container).await == expected
        })
        .await;
    }
    // The status trails the pods, and `undo` waits only a few seconds for it.
    let is_observed =
        async || refit(test, &format!("status {name} -o json")).await.json()["stage"] != "NotObserved";
    test.wait_until(&format!("the status of {name}"), is_observed).await;
    assert!(refit(test, &format!("undo {name}")).await.succeeds().ends_with("rolled back to revision 1\n"));
    assert!(rolled_out(test, name).await.ends_with("complete: 3 of 3 updated and ready\n"), "{name}");
    assert_eq!(tags(test, app, container).await, "1 1 1", "{name}");
}

fn united(name: &str, kind: &str) -> Value {
    let metadata = json!({"labels": {"app": name}});
    let pod = workload("", "", name, json!({}))["spec"]["template"].take();
    let spec = json!({
        "replicas": 3,
        "template": {"metadata": null, "spec": null, kind: {"metadata": metadata, "spec": {"template": pod}}},
        "topology": {"subsets": [{"name": "a"}]},
        "updateStrategy": {"manualUpdate": {"partitions": {"a": 2}}},
    });
    workload("apps.kruise.io/v1alpha1", "UnitedDeployment", name, spec)
}

#[tokio::test]
async fn after_two_bad_images_the_canary_returns_to_the_revision_that_worked() {
    let test = Test::new().await;
    let set = |kind, name, rolling: Value| {
        let mut spec = json!({"updateStrategy": {"rollingUpdate": rolling}});
        spec["updateStrategy"]["rollingUpdate"]["partition"] = 2.into();
        spec["replicas"] = json!((kind == "StatefulSet").then_some(3));
        workload("apps.kruise.io/v1beta1", kind, name, spec)
    };
    let mut unordered = set("StatefulSet", "unordered", json!({"unorderedUpdate": {}}));
    unordered["spec"]["podManagementPolicy"] = "Parallel".into();
    let workloads = [
        ("asts", set("StatefulSet", "ordered", json!({}))),
        ("asts", unordered),
        ("ads", set("DaemonSet", "agent", json!({}))),
        ("ud", united("clones", "cloneSetTemplate")),
        ("ud", united("natives", "statefulSetTemplate")),
    ];
    let undo = async |(short, manifest): (&str, Value)| {
        let name = test.apply(manifest).await.name().to_owned();
        undo_two_bad_images(&test, &format!("{short}/{name}"), &name, "app").await;
    };
    futures::future::join_all(workloads.map(undo)).await;
}

#[tokio::test]
async fn a_sidecar_returns_too() {
    let test = Test::new().await;
    let spec = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.namespace}},
        "template": null,
        "selector": {"matchLabels": {"app": "web"}},
        "containers": [{"name": "proxy", "image": image("1")}],
        "updateStrategy": {"partition": 2},
    });
    test.apply(workload("apps.kruise.io/v1beta1", "SidecarSet", &test.namespace, spec)).await;
    test.apply(workload("apps/v1", "Deployment", "web", json!({"replicas": 3}))).await;
    test.wait_for_object("sidecarsets", &test.namespace, "to see its pods", |set| {
        set["status"]["readyPods"] == 3
    })
    .await;
    undo_two_bad_images(&test, &format!("sidecarset/{}", test.namespace), "web", "proxy").await;
}
