//! Measures DaemonSets in a large cluster: the reconciles that node heartbeats cause, and the time of one plan.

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
/// This pause is longer than any status write is delayed.
const QUIET: Duration = Duration::from_secs(3);

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (nodes, sets) = size.pick((50, 2), (5000, 10));
    let mut figures = heartbeats(test, sets).await;
    let (fifth, all) = (time_planner(test, nodes / 5, sets)?, time_planner(test, nodes, sets)?);
    for (situation, time) in all {
        let name = format!("one plan, {nodes} nodes, {sets} sets, {situation}");
        figures.push(Figure::new(name, time, "ms").at_most(10.0));
        // The ratio is 1 if the time grows in proportion to the nodes, and 5 if it grows with their square.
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
    let quiet_reconciles = async || {
        tokio::time::sleep(QUIET).await;
        test.reconciles("daemonset-controller").await
    };
    let before = quiet_reconciles().await;
    let sent = test.send_heartbeats(20).await;
    let name = format!("reconciles caused by {sent} node heartbeats, with {sets} sets");
    vec![Figure::new(name, quiet_reconciles().await - before, "").at_most(0.0)]
}

/// Returns the milliseconds for each situation. The planner runs in a program that is built like the manager.
fn time_planner(test: &Test, nodes: usize, sets: usize) -> anyhow::Result<BTreeMap<String, f64>> {
    let binaries = test.cluster.options().binaries.clone();
    let profile = if binaries.ends_with("release") { "release" } else { "dev" };
    let build = ["build", "--quiet", "--workspace", "--profile", profile, "--example", PLANNER];
    cluster::run(Command::new("cargo").args(build).current_dir(repository()))?;
    let mut planner = Command::new(binaries.join("examples").join(PLANNER));
    Ok(serde_json::from_str(&cluster::run(planner.args([nodes.to_string(), sets.to_string()]))?)?)
}
