//! Ends a test: prints a report if the test failed, and puts the cluster back as it was.

use std::sync::atomic::Ordering;

use anyhow::ensure;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Access, Test, shared};
use crate::{
    Api, Object,
    api::JSON_PATCH,
    cluster::{self, run},
    wait,
};

const REPORT_LINES: usize = 40;

impl Drop for Test {
    fn drop(&mut self) {
        let has_failed = std::thread::panicking();
        if has_failed {
            eprintln!("{}", self.report());
        }
        // Forbidden requests are ignored here, because an API server that has just restarted knows no roles yet.
        if matches!(self.access, Access::Own { .. }) {
            let cluster = self.cluster;
            if let Err(error) = shared::block_on(async move || cluster.stop().await) {
                eprintln!("could not stop the cluster: {error:#}");
            }
            return;
        }
        let forbidden = self.cluster.forbidden_since(self.log_mark).unwrap_or_default().join("\n");
        if !matches!(self.access, Access::Sole | Access::Bare { .. }) {
            let this = &*self;
            match shared::block_on(async move || this.clean_up().await) {
                Err(error) if has_failed => eprintln!("could not clean up: {error:#}"),
                result => result.expect("cleaning up"),
            }
        }
        // An uninstall takes the roles away while the managers still run.
        if !forbidden.is_empty() && !matches!(self.access, Access::Bare { .. }) {
            eprintln!("--- forbidden while this test ran\n{forbidden}");
            assert!(has_failed, "add the RBAC rule to the feature's feature.rs, then run hack/generate");
        }
    }
}

impl Test {
    fn report(&self) -> String {
        let last = |text: String| {
            let lines: Vec<_> = text.lines().collect();
            lines[lines.len().saturating_sub(REPORT_LINES)..].join("\n")
        };
        let show = |arguments: &[&str]| {
            let mut kubectl = self.cluster.tool("kubectl");
            kubectl.args(["--request-timeout=10s", "-n", &self.namespace]).args(arguments);
            last(run(&mut kubectl).unwrap_or_else(|error| error.to_string()))
        };
        let mut report =
            format!("--- pods in {}\n{}\n", self.namespace, show(&["get", "pods", "-o", "wide"]));
        report += &format!("--- events\n{}\n", show(&["events"]));
        for collection in self.collections.lock().iter().filter(|path| path.starts_with("/apis/")) {
            let list: Value = serde_json::from_str(&show(&["get", "--raw", collection])).unwrap_or_default();
            for object in list.items("/items").iter().filter(|object| !object["status"].is_null()) {
                let status = serde_yaml::to_string(&object["status"]).unwrap_or_default();
                report += &format!("--- status of {collection}/{}\n{status}", object.name());
            }
        }
        if matches!(self.access, Access::Bare { .. }) {
            report += &format!("--- installed pods\n{}\n", show(&["get", "pods", "-n", "kruise-system"]));
            let logs = ["logs", "-n", "kruise-system", "--selector=!none", "--prefix", "--ignore-errors"];
            report += &format!("--- their logs\n{}\n", show(&logs));
        }
        let managers = self.cluster.managers().into_iter().map(|manager| manager.process);
        for process in managers.chain(self.cluster.daemon().map(|daemon| daemon.process)) {
            let log = process.log();
            let lines: Vec<_> = log.lines().filter(|line| line.contains(&self.namespace)).collect();
            let (file, lines) = (process.log_file(), last(lines.join("\n")));
            report += &format!("--- {} on this namespace\n{lines}\n", file.display());
        }
        report
    }

    /// Uses a new client, since the test's own runtime is blocked meanwhile.
    async fn clean_up(&self) -> anyhow::Result<()> {
        let api = self.cluster.api().await?;
        if self.is_exclusive() {
            self.restore_managers().await?;
            self.restore_real_node().await?;
        }
        let mut leftovers = std::mem::take(&mut *self.cluster_wide.lock());
        leftovers.push(format!("/api/v1/namespaces/{}", self.namespace));
        for path in leftovers {
            let deleted = api.delete(&path, &json!({})).await;
            ensure!(
                deleted.as_ref().err().is_none_or(|error| matches!(error.code, 404 | 409)),
                "{path}: {deleted:?}"
            );
        }
        for node in &self.original_nodes {
            restore_node(&api, node).await?;
        }
        Ok(())
    }

    async fn restore_real_node(&self) -> anyhow::Result<()> {
        if let Some((node, daemon)) = self.cluster.real_node().zip(self.cluster.daemon()) {
            node.start_containerd().await?;
            daemon.start(&[]).await?;
        }
        Ok(())
    }

    async fn restore_managers(&self) -> anyhow::Result<()> {
        if self.has_changed_flags.load(Ordering::Relaxed) {
            self.cluster.stop_managers().await?;
        }
        for manager in self.cluster.managers() {
            manager.process.signal(Signal::SIGCONT);
            manager.start(&[] as &[&str]).await?;
        }
        Ok(())
    }
}

async fn restore_node(api: &Api, original: &Value) -> anyhow::Result<()> {
    let path = format!("/api/v1/nodes/{}", original.name());
    let put_back = |field| json!([{"op": "add", "path": field, "value": original.pointer(field)}]);
    match api.get(&path).await {
        Ok(node) if node["metadata"]["resourceVersion"] == original["metadata"]["resourceVersion"] => {
            return Ok(());
        }
        Ok(_) => {
            api.patch(&format!("{path}/status"), JSON_PATCH, &put_back("/status")).await?;
            api.patch(&path, JSON_PATCH, &put_back("/metadata/labels")).await?;
            api.patch(&path, JSON_PATCH, &put_back("/spec")).await?;
        }
        Err(_) => {
            let mut node = original.clone();
            node["metadata"] = json!({"name": original.name(), "labels": original["metadata"]["labels"]});
            api.post("/api/v1/nodes", &node).await?;
        }
    }
    wait::until("the node to recover", wait::DEADLINE, async || cluster::usable(&api.get(&path).await?)).await
}
