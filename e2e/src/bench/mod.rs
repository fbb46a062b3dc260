//! `hack/bench`. Each scenario runs on a cluster of its own, and returns figures with their targets.

mod baking;
mod bare_client;
mod broadcastjob;
mod daemon_memory;
mod daemonset;
mod distribution;
mod evictions;
mod failover;
mod growth;
mod idle_schedules;
mod in_place;
mod large_rollout;
mod memory;
mod meters;
mod mixed;
mod per_node;
mod pre_download;
mod real_rollout;
mod replay;
mod rollout;
mod shared_objects;
mod sidecars;
mod statefulset;
mod workload;

use std::path::Path;
use std::pin::Pin;

use anyhow::{Context, ensure};
use serde::Serialize;

use crate::cluster::{Options, RealNode};
use crate::{Cluster, Test};

const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "memory",
        nodes: 50,
        real_node: false,
        run: |test, size| Box::pin(memory::run(test, size)),
    },
    Scenario {
        name: "mixed",
        nodes: 50,
        real_node: false,
        run: |test, size| Box::pin(mixed::run(test, size)),
    },
    Scenario {
        name: "shared-objects",
        nodes: 1,
        real_node: false,
        run: |test, size| Box::pin(shared_objects::run(test, size)),
    },
    Scenario {
        name: "rollout",
        nodes: 10,
        real_node: false,
        run: |test, size| Box::pin(rollout::run(test, size)),
    },
    Scenario {
        name: "large-rollout",
        nodes: 1,
        real_node: false,
        run: |test, size| Box::pin(large_rollout::run(test, size)),
    },
    Scenario {
        name: "growth",
        nodes: 0,
        real_node: false,
        run: |test, size| Box::pin(growth::run(test, size)),
    },
    Scenario {
        name: "statefulset",
        nodes: 10,
        real_node: false,
        run: |test, size| Box::pin(statefulset::run(test, size)),
    },
    Scenario {
        name: "daemonset",
        nodes: 50,
        real_node: false,
        run: |test, size| Box::pin(daemonset::run(test, size)),
    },
    Scenario {
        name: "broadcastjob",
        nodes: 50,
        real_node: false,
        run: |test, size| Box::pin(broadcastjob::run(test, size)),
    },
    Scenario {
        name: "daemon-memory",
        nodes: 0,
        real_node: true,
        run: |test, size| Box::pin(daemon_memory::run(test, size)),
    },
    Scenario {
        name: "failover",
        nodes: 10,
        real_node: false,
        run: |test, size| Box::pin(failover::run(test, size)),
    },
    Scenario {
        name: "evictions",
        nodes: 10,
        real_node: false,
        run: |test, size| Box::pin(evictions::run(test, size)),
    },
    Scenario {
        name: "sidecars",
        nodes: 1,
        real_node: false,
        run: |test, size| Box::pin(sidecars::run(test, size)),
    },
    Scenario {
        name: "idle-schedules",
        nodes: 0,
        real_node: false,
        run: |test, size| Box::pin(idle_schedules::run(test, size)),
    },
    Scenario {
        name: "baking",
        nodes: 10,
        real_node: false,
        run: |test, size| Box::pin(baking::run(test, size)),
    },
    Scenario {
        name: "distribution",
        nodes: 0,
        real_node: false,
        run: |test, size| Box::pin(distribution::run(test, size)),
    },
    Scenario {
        name: "in-place",
        nodes: 0,
        real_node: true,
        run: |test, size| Box::pin(in_place::run(test, size)),
    },
    Scenario {
        name: "pre-download",
        nodes: 0,
        real_node: true,
        run: |test, size| Box::pin(pre_download::run(test, size)),
    },
];

type Figures<'a> = Pin<Box<dyn Future<Output = anyhow::Result<Vec<Figure>>> + 'a>>;

struct Scenario {
    name: &'static str,
    /// The number of simulated nodes.
    nodes: usize,
    real_node: bool,
    /// The scenario has the cluster, with one manager, to itself.
    run: for<'a> fn(&'a Test, Size) -> Figures<'a>,
}

#[derive(Clone, Copy)]
pub enum Size {
    /// A tiny run only shows that the scenario works.
    Tiny,
    Full,
}

impl Size {
    fn pick<T>(self, tiny: T, full: T) -> T {
        match self {
            Size::Tiny => tiny,
            Size::Full => full,
        }
    }
}

#[derive(Serialize)]
struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    at_most: Option<f64>,
    at_least: Option<f64>,
}

impl Figure {
    fn new(name: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Figure { name: name.into(), value, unit, at_most: None, at_least: None }
    }

    fn at_most(self, target: f64) -> Self {
        Figure { at_most: Some(target), ..self }
    }

    fn at_least(self, target: f64) -> Self {
        Figure { at_least: Some(target), ..self }
    }

    fn verdict(&self) -> String {
        let judged = |bound: &str, target: f64, is_met: bool| {
            format!("{bound} {target}: {}", if is_met { "met" } else { "MISSED" })
        };
        match (self.at_most, self.at_least) {
            (Some(target), _) => judged("at most", target, self.value <= target),
            (_, Some(target)) => judged("at least", target, self.value >= target),
            _ => String::new(),
        }
    }
}

pub fn scenario_names() -> Vec<&'static str> {
    SCENARIOS.iter().map(|scenario| scenario.name).collect()
}

/// Runs the named scenarios, or all, and prints a table. The figures also go to `dir`.json.
pub async fn run(dir: &Path, binaries: &Path, names: &[String], size: Size) -> anyhow::Result<()> {
    let known = scenario_names();
    for name in names {
        ensure!(
            known.contains(&name.as_str()),
            "no scenario is called {name:?}; there are {}",
            known.join(", ")
        );
    }
    let mut results = serde_json::Map::new();
    for scenario in
        SCENARIOS.iter().filter(|found| names.is_empty() || names.iter().any(|name| name == found.name))
    {
        if let Some(why) = scenario.real_node.then(RealNode::check_machine).and_then(Result::err) {
            println!("{}: skipped, since {why}", scenario.name);
            continue;
        }
        let figures = measure(scenario, dir, binaries, size).await.with_context(|| scenario.name)?;
        println!("{}", scenario.name);
        for figure in &figures {
            let line = format!(
                "  {:<64} {:>10.2} {:<6} {}",
                figure.name,
                figure.value,
                figure.unit,
                figure.verdict()
            );
            println!("{}", line.trim_end());
        }
        results.insert(scenario.name.into(), serde_json::to_value(figures)?);
    }
    Ok(std::fs::write(dir.with_extension("json"), serde_json::to_string_pretty(&results)?)?)
}

async fn measure(
    scenario: &Scenario,
    dir: &Path,
    binaries: &Path,
    size: Size,
) -> anyhow::Result<Vec<Figure>> {
    let options = Options {
        binaries: binaries.to_owned(),
        simulated_nodes: size.pick(scenario.nodes.min(3), scenario.nodes),
        real_node: scenario.real_node,
        managers: 1,
        manager_flags: Vec::new(),
    };
    let cluster = Box::leak(Box::new(Cluster::up(dir, options).await?));
    let figures = (scenario.run)(&Test::alone_on(cluster).await, size).await;
    cluster.stop().await?;
    figures
}
