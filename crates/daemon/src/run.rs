//! Starts the daemon's tasks. The daemon keeps no state of its own, so it may end at any moment.

use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use refit_api::{Gate, Gates, names};
use refit_cache::Cache;
use refit_runtime::process::{self, Readiness, variable};
use refit_runtime::{Context, Leadership, client};

use crate::cri::Runtimes;
use crate::flags::Flags;
use crate::{Daemon, pods, recreate};

const A_CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(crate) async fn run(flags: &Flags) -> anyhow::Result<()> {
    let termination = process::termination()?;
    let daemon = connect(flags).await?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), node = %daemon.node_name, "starting refit-daemon");
    flags.log_inert();

    let readiness = Readiness::default();
    if let Some(address) = &flags.addr {
        let routes = process::health_routes(readiness.clone()).merge(process::metrics_routes());
        process::serve(address, routes).await.context("--addr")?;
    }
    start_tasks(&daemon, flags, readiness);
    termination.await;
    Ok(())
}

async fn connect(flags: &Flags) -> anyhow::Result<Daemon> {
    let gates = Gates::parse(&flags.feature_gates)?;
    let node_name = variable("NODE_NAME").context("NODE_NAME must name this node")?;
    ensure!(names::is_dns_subdomain(&node_name), "NODE_NAME must name a node, not {node_name:?}");
    let namespace = variable("KRUISE_DAEMON_CONFIG_NS").unwrap_or_else(|| "kruise-daemon-config".into());
    ensure!(
        names::is_dns_label(&namespace),
        "KRUISE_DAEMON_CONFIG_NS must name a namespace, not {namespace:?}"
    );

    let client = client::connect(flags.kubeconfig.as_deref(), "kruise-daemon").await?;
    // A node has one daemon, so there is no leader to elect.
    let leadership = Leadership::new();
    leadership.hold_until(Instant::now() + A_CENTURY);
    Ok(Daemon {
        node_name: node_name.as_str().into(),
        config_namespace: namespace.as_str().into(),
        context: Context::new(client.clone(), Cache::new(client, None), gates, leadership, flags.settings()),
        runtimes: Runtimes::at(flags.sockets()),
    })
}

fn start_tasks(daemon: &Daemon, flags: &Flags, readiness: Readiness) {
    tokio::spawn(daemon.runtimes.clone().monitor(readiness));
    if daemon.context.gates.is_on(Gate::DaemonWatchingPod) {
        pods::start(daemon);
    }
    recreate::start(daemon);
    if daemon.context.gates.is_on(Gate::PodProbeMarkerGate) {
        tokio::spawn(crate::probes::run(daemon.clone(), flags.shared_probe_slots.into()));
    }
    tokio::spawn(crate::images::run(daemon.clone(), flags.images.clone()));
}
