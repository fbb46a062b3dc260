//! `refit-cluster`, the program behind `hack/cluster`.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use clap::{Parser, Subcommand};
use refit_e2e::{
    Api, Cluster,
    bench::{self, Size},
    cluster::{Options, repository},
    net, sim,
};

/// A local Kubernetes cluster with Refit.
#[derive(Parser)]
#[command(bin_name = "hack/cluster")]
struct Arguments {
    /// The cluster's folder [default: target/cluster]
    #[arg(long, env = "REFIT_CLUSTER_DIR", global = true)]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a cluster in the background
    Up {
        /// How many simulated nodes to start
        #[arg(long, default_value_t = 3)]
        nodes: usize,
        /// Add real-0, a real kubelet with containerd (needs root)
        #[arg(long)]
        real_node: bool,
        /// Start Kubernetes alone
        #[arg(long, conflicts_with_all = ["manager_flags", "managers"])]
        no_refit: bool,
        /// How many replicas of refit-manager to start
        #[arg(long, default_value_t = 1)]
        managers: usize,
        /// Flags for refit-manager
        #[arg(last = true)]
        manager_flags: Vec<String>,
    },
    /// Stop the cluster and delete its folder
    Down,
    /// Stop refit-manager
    StopManager,
    /// Start refit-manager after a stop or a kill
    StartManager {
        /// Flags for this start, after those given to `up`
        #[arg(last = true)]
        manager_flags: Vec<String>,
    },
    /// Run benchmarks, each on a cluster of its own
    #[command(hide = true, bin_name = "hack/bench")]
    Bench {
        /// Run at a size that only shows that the scenarios work
        #[arg(long)]
        tiny: bool,
        /// Only print the names of the scenarios
        #[arg(long)]
        list: bool,
        /// The scenarios to run [default: all]
        scenarios: Vec<String>,
    },
    #[command(hide = true)]
    Simulate { kubeconfig: PathBuf },
    #[command(hide = true)]
    Forward { listen: SocketAddr, backend: SocketAddr },
    /// Stop the cluster once standard input closes
    #[command(hide = true)]
    Guard,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let dir = arguments.dir.unwrap_or_else(|| repository().join("target/cluster"));
    match run(&dir, arguments.command).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(dir: &Path, command: Command) -> anyhow::Result<()> {
    let binaries = std::env::current_exe()?.parent().context("no folder of binaries")?.to_owned();
    match command {
        Command::Up { nodes, real_node, no_refit, managers, manager_flags } => {
            let managers = if no_refit { 0 } else { managers };
            let options = Options { binaries, simulated_nodes: nodes, real_node, managers, manager_flags };
            let cluster = Cluster::up(dir, options).await?;
            let dir = cluster.dir().display();
            println!(
                "The cluster is up. To use it:\n  export KUBECONFIG=\"{dir}/kubeconfig\" PATH=\"{dir}/bin:$PATH\""
            );
            Ok(())
        }
        Command::Bench { list: true, .. } => {
            println!("{}", bench::scenario_names().join("\n"));
            Ok(())
        }
        Command::Bench { tiny, scenarios, .. } => {
            bench::run(dir, &binaries, &scenarios, if tiny { Size::Tiny } else { Size::Full }).await
        }
        Command::Down => Cluster::down(dir).await,
        Command::StopManager => Cluster::open(dir)?.stop_managers().await,
        Command::StartManager { manager_flags } => Cluster::open(dir)?.start_managers(&manager_flags).await,
        Command::Simulate { kubeconfig } => {
            tracing_subscriber::fmt().init();
            sim::run(Api::connect(&kubeconfig).await?).await;
            Ok(())
        }
        Command::Forward { listen, backend } => net::forward(listen, backend).await,
        Command::Guard => {
            std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
            Cluster::open(dir)?.stop().await
        }
    }
}
