//! The figures of the controllers that put a pod on every node.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::Context;

use super::Figure;
use crate::Test;
use crate::cluster::{self, repository};

/// This pause is longer than any status write is delayed.
const QUIET: Duration = Duration::from_secs(3);

/// Counts the reconciles that node heartbeats cause. The cluster has this many settled `objects`, which are `noun`.
pub(super) async fn heartbeats(test: &Test, controller: &str, objects: usize, noun: &str) -> Figure {
    let quiet_reconciles = async || {
        tokio::time::sleep(QUIET).await;
        test.reconciles(controller).await
    };
    let before = quiet_reconciles().await;
    let sent = test.send_heartbeats(20).await;
    let name = format!("reconciles caused by {sent} node heartbeats, with {objects} {noun}");
    Figure::new(name, quiet_reconciles().await - before, "").at_most(0.0)
}

/// Times one plan in each situation that the example program `planner` knows.
pub(super) fn plans(
    test: &Test,
    planner: &str,
    nodes: usize,
    objects: usize,
    noun: &str,
) -> anyhow::Result<Vec<Figure>> {
    let (fifth, all) =
        (time_planner(test, planner, nodes / 5, objects)?, time_planner(test, planner, nodes, objects)?);
    let mut figures = Vec::new();
    for (situation, time) in all {
        let name = format!("one plan, {nodes} nodes, {objects} {noun}, {situation}");
        figures.push(Figure::new(name, time, "ms").at_most(10.0));
        // The ratio is 1 if the time grows in proportion to the nodes, and 5 if it grows with their square.
        let growth = time / 5.0 / fifth.get(&situation).context("a figure is missing")?;
        figures
            .push(Figure::new("  time for each node, against a fifth as many", growth, "times").at_most(2.0));
    }
    Ok(figures)
}

/// Returns the milliseconds for each situation. The planner runs in a program that is built like the manager.
fn time_planner(
    test: &Test,
    planner: &str,
    nodes: usize,
    objects: usize,
) -> anyhow::Result<BTreeMap<String, f64>> {
    let binaries = test.cluster.options().binaries.clone();
    let profile = if binaries.ends_with("release") { "release" } else { "dev" };
    let build = ["build", "--quiet", "--workspace", "--profile", profile, "--example", planner];
    cluster::run(Command::new("cargo").args(build).current_dir(repository()))?;
    let mut planner = Command::new(binaries.join("examples").join(planner));
    Ok(serde_json::from_str(&cluster::run(planner.args([nodes.to_string(), objects.to_string()]))?)?)
}
