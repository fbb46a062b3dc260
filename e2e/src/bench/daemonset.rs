//! What DaemonSets cost in a large cluster: passes for node heartbeats, and the time of one pass.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use serde_json::json;

use super::{Figure, Size};
use crate::cluster::{self, repository};
use crate::harness::{Nodes, image};
use crate::{Object, Test};

const PLANNER: &str = "daemonset-pass";
/// Longer than any delayed status write.
const QUIET: Duration = Duration::from_secs(3);

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (nodes, sets) = size.pick((50, 2), (5000, 10));
    let mut figures = heartbeats(test, sets).await;
    let (fifth, all) = (time_planner(test, nodes / 5, sets)?, time_planner(test, nodes, sets)?);
    for (situation, time) in all {
        let name = format!("one pass, {nodes} nodes, {sets} sets, {situation}");
        figures.push(Figure::new(name, time, "ms").at_most(10.0));
        // In proportion is 1, and with the square of the nodes 5.
        let growth = time / 5.0 / fifth.get(&situation).context("a figure is missing")?;
        figures
            .push(Figure::new("  time for each node, against a fifth as many", growth, "times").at_most(2.0));
    }
    Ok(figures)
}

async fn heartbeats(test: &Test, sets: usize) -> Vec<Figure> {
    for name in (0..sets).map(|at| format!("agent-{at}")) {
        let pod = json!({"nodeSelector": Nodes::Simulated.selector(), "containers": [{"name": "agent", "image": image("1")}]});
        test.apply(json!({
            "apiVersion": "apps.kruise.io/v1beta1",
            "kind": "DaemonSet",
            "metadata": {"name": name},
            "spec": {
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
            },
        }))
        .await;
        test.wait_for_object("daemonsets.apps.kruise.io", &name, "to be ready", Object::is_ready).await;
    }
    let quiet_passes = async || {
        tokio::time::sleep(QUIET).await;
        test.passes("daemonset-controller").await
    };
    let before = quiet_passes().await;
    let sent = test.send_heartbeats(20).await;
    let name = format!("passes caused by {sent} node heartbeats, with {sets} sets");
    vec![Figure::new(name, quiet_passes().await - before, "").at_most(0.0)]
}

/// Milliseconds by situation. The planner is built as the manager was, but not linked into the test tools.
fn time_planner(test: &Test, nodes: usize, sets: usize) -> anyhow::Result<BTreeMap<String, f64>> {
    let binaries = test.cluster.options().binaries.clone();
    let profile = if binaries.ends_with("release") { "release" } else { "dev" };
    let build = ["build", "--quiet", "--workspace", "--profile", profile, "--example", PLANNER];
    cluster::run(Command::new("cargo").args(build).current_dir(repository()))?;
    let mut planner = Command::new(binaries.join("examples").join(PLANNER));
    Ok(serde_json::from_str(&cluster::run(planner.args([nodes.to_string(), sets.to_string()]))?)?)
}
