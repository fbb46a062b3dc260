//! The manifests in `docs/` are valid on a default installation.

use std::fs;

use refit_e2e::cluster::repository;
use refit_e2e::harness::{Nodes, image};
use refit_e2e::{Object, Test};
use serde::Deserialize;
use serde_json::{Value, json};

/// The documents of a page's YAML blocks that have a `kind`. The other blocks are excerpts or Helm values.
fn manifests(page: &str) -> Vec<Value> {
    let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let blocks = blocks.filter(|block| block.lines().any(|line| line.starts_with("kind: ")));
    let documents = blocks.flat_map(serde_yaml::Deserializer::from_str);
    documents.map(|document| Value::deserialize(document).expect("a manifest is not YAML")).collect()
}

/// Whether the manifest is for another project, such as Argo CD, or is a program's configuration file.
fn is_foreign(manifest: &Value) -> bool {
    let group = manifest.text("/apiVersion").split_once('/').map_or("", |(group, _)| group);
    let is_refits = ["apps.kruise.io", "policy.kruise.io", "refit.dev"].contains(&group);
    let is_kubernetes = !group.contains('.') || (group.ends_with(".k8s.io") && !group.contains(".config."));
    !is_refits && !is_kubernetes
}

/// Admission accepts a ContainerRecreateRequest only for a running pod.
async fn start_pod_of(test: &Test, request: &Value) {
    let containers = request.items("/spec/containers").iter();
    let containers: Vec<_> = containers.map(|it| json!({"name": it["name"], "image": image("1")})).collect();
    let name = request.text("/spec/podName");
    test.apply(json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
        "spec": {"containers": containers, "nodeSelector": Nodes::Simulated.selector()},
    }))
    .await;
    test.wait_for_object("pods", name, "to be ready", Value::is_ready).await;
}

#[tokio::test]
async fn every_manifest_in_the_docs_passes_a_server_side_dry_run() {
    let test = Test::new().await;
    let file = test.cluster.dir().join(format!("{}.json", test.namespace));
    let (mut kinds, mut refusals) = (Vec::new(), Vec::new());
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    // That page's example is a kind that does not exist.
    for page in pages.filter(|path| !path.ends_with("adding-a-kind.md")) {
        for mut manifest in manifests(&fs::read_to_string(&page).unwrap()) {
            if is_foreign(&manifest) {
                continue;
            }
            if manifest["kind"] == "ContainerRecreateRequest" {
                start_pod_of(&test, &manifest).await;
            }
            manifest["metadata"]["namespace"] = json!(test.namespace);
            fs::write(&file, manifest.to_string()).unwrap();
            let arguments = ["apply", "--dry-run=server", "--validate=strict", "-f", file.to_str().unwrap()];
            if let Err(refusal) = test.try_kubectl(&arguments).await {
                refusals.push(format!("{}: {refusal:#}", page.display()));
            }
            kinds.push((manifest.text("/apiVersion").to_owned(), manifest["kind"].clone()));
        }
    }
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));

    // Each kind that users write has a manifest. The manager writes those of which each node has one.
    for crd in test.list("customresourcedefinitions", "").await {
        let (group, kind) = (crd.text("/spec/group"), &crd["spec"]["names"]["kind"]);
        let is_shown = kinds.iter().any(|(version, shown)| version.starts_with(group) && shown == kind);
        let is_refits = group.ends_with(".kruise.io") || group == "refit.dev";
        assert!(
            is_shown || !is_refits || kind == "NodeImage" || kind == "NodePodProbe",
            "no page shows a {kind}"
        );
    }
}
