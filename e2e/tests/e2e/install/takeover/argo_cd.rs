//! Syncs a chart as Argo CD does: rendered with the cluster's kinds but no `lookup`, and with Helm's hooks as phases.

use anyhow::ensure;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::install::chart::documents;
use crate::install::{CRDS, helm, kubectl};

/// An application, with the objects of its last sync.
pub(super) struct Application<'a> {
    test: &'a Test,
    tracked: Vec<Value>,
}

fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"]["annotations"][key].as_str().unwrap_or_default()
}

/// Argo CD cannot tell an installation from an upgrade, and runs no other hooks in a sync.
fn hooks(objects: &[Value], events: [&str; 2]) -> Vec<Value> {
    let is_due = |it: &&Value| annotation(it, "helm.sh/hook").split(',').any(|event| events.contains(&event));
    let mut hooks: Vec<_> = objects.iter().filter(is_due).cloned().collect();
    hooks.sort_by_key(|hook| annotation(hook, "helm.sh/hook-weight").parse().unwrap_or(0));
    hooks
}

impl<'a> Application<'a> {
    pub(super) fn new(test: &'a Test) -> Self {
        Self { test, tracked: Vec::new() }
    }

    /// `source` is a chart and its values, as arguments of `helm template`.
    pub(super) async fn sync(&mut self, source: &str) {
        let mut objects = self.render(source).await;
        let [before, after] = [["pre-install", "pre-upgrade"], ["post-install", "post-upgrade"]]
            .map(|events| hooks(&objects, events));
        objects.retain(|object| annotation(object, "helm.sh/hook").is_empty());
        // Without `lookup`, OpenKruise's chart leaves its Secret empty, and its managers fill it.
        let secret = objects.iter_mut().find(|object| object["kind"] == "Secret");
        let filled = secret.and_then(|secret| secret.as_object_mut()?.remove("data"));

        self.run_hooks(&before).await;
        self.prune(&objects).await;
        self.kubectl("apply", &objects).await;
        if let Some(data) = filled {
            let patch = json!({"data": data});
            kubectl(self.test, &format!("-n kruise-system patch secret kruise-webhook-certs -p {patch}"))
                .await;
        }
        for workload in objects.iter().filter(|it| it["kind"] == "Deployment" || it["kind"] == "DaemonSet") {
            self.kubectl("rollout status --timeout=4m", std::slice::from_ref(workload)).await;
        }
        self.run_hooks(&after).await;
        self.tracked = objects;
    }

    async fn render(&self, source: &str) -> Vec<Value> {
        let versions = kubectl(self.test, "api-versions").await;
        let mut kinds: Vec<_> = versions.lines().map(String::from).collect();
        kinds.push("admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy".into());
        for crd in self.test.api.get(CRDS).await.unwrap().items("/items") {
            let (group, kind) = (crd.text("/spec/group"), crd.text("/spec/names/kind"));
            let served = crd.items("/spec/versions").iter().filter(|version| version["served"] == true);
            kinds.extend(served.map(|version| format!("{group}/{}/{kind}", version.text("/name"))));
        }
        let line = format!("template kruise {source} -n kruise-system --api-versions {}", kinds.join(","));
        documents(&helm(self.test, &line).await).into_iter().filter(Value::is_object).collect()
    }

    async fn prune(&self, wanted: &[Value]) {
        let is_wanted =
            |old: &Value| wanted.iter().any(|new| (&new["kind"], new.name()) == (&old["kind"], old.name()));
        for old in self.tracked.iter().filter(|old| !is_wanted(old)).map(std::slice::from_ref) {
            if !self.kubectl("get -o jsonpath={.metadata.annotations}", old).await.contains("Prune=false") {
                self.kubectl("delete", old).await;
            }
        }
    }

    async fn run_hooks(&self, hooks: &[Value]) {
        let Some(job) = hooks.last() else { return };
        self.kubectl("apply", hooks).await;
        let path =
            format!("/apis/batch/v1/namespaces/{}/jobs/{}", job.text("/metadata/namespace"), job.name());
        let has_succeeded = self
            .test
            .wait_for(&format!("{} to end", job.name()), async || {
                let job = self.test.api.get(&path).await?;
                ensure!(job.int("/status/succeeded") + job.int("/status/failed") > 0, "{}", job["status"]);
                Ok(job.int("/status/succeeded") > 0)
            })
            .await;
        assert!(
            has_succeeded,
            "{}",
            kubectl(self.test, &format!("-n kruise-system logs job/{}", job.name())).await
        );
        self.kubectl("delete", hooks).await;
    }

    async fn kubectl(&self, verb: &str, objects: &[Value]) -> String {
        let file = self.test.cluster.dir().join("data/application.json");
        std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
            .unwrap();
        kubectl(self.test, &format!("{verb} --filename {}", file.display())).await
    }
}
