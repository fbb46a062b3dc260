//! The clusters of a test process: the one that most tests share, and those beside it.

use std::{
    env, fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::Context;

use crate::cluster::{CLUSTER_BINARY, Cluster, Options, RealNode};

/// The managers of the test clusters run with these gates, which are off by default. Each only adds a kind or acts on
/// pods that ask for it, so its tests need not restart the managers. A test can still turn such a gate off.
const ADDITIVE_GATES: &[&str] = &[
    "EnablePodProbeMarkerOnServerless",
    "EphemeralJobController",
    "ResourceDistributionGate",
    "RestartOnSecretChange",
    "SidecarTerminator",
];

pub(super) fn cluster() -> &'static Cluster {
    static CLUSTER: OnceLock<Result<Cluster, String>> = OnceLock::new();
    let started = CLUSTER.get_or_init(|| {
        let cluster = match env::var_os("REFIT_TEST_CLUSTER") {
            Some(dir) => Cluster::open(&crate::cluster::repository().join(dir)),
            None => block_on(async || {
                let cluster = start("", 3, 2).await?;
                cluster.rediscover_kinds().await.map(|()| cluster)
            }),
        };
        cluster.map_err(|error| format!("{error:#}"))
    });
    started.as_ref().unwrap_or_else(|error| panic!("the test cluster did not start: {error}"))
}

/// Returns the second shared cluster, which has only the real node and no Refit.
pub(super) fn bare_cluster() -> &'static Cluster {
    static CLUSTER: OnceLock<Result<Cluster, String>> = OnceLock::new();
    let start = || block_on(async || start("-bare", 0, 0).await).map_err(|error| format!("{error:#}"));
    CLUSTER
        .get_or_init(start)
        .as_ref()
        .unwrap_or_else(|error| panic!("the bare cluster did not start: {error}"))
}

/// Returns the third shared cluster, which serves every API version and has no real node.
pub(super) fn all_versions_cluster() -> &'static Cluster {
    static CLUSTER: OnceLock<Result<Cluster, String>> = OnceLock::new();
    let start = async || {
        let (dir, options) = prepare("-all-versions", 3, 1)?;
        let cluster = Cluster::up(&dir, Options { real_node: false, ..options }).await?;
        cluster.serve_all_versions(true).await?;
        cluster.rediscover_kinds().await?;
        Ok(cluster)
    };
    let started = CLUSTER.get_or_init(|| block_on(start).map_err(|error| format!("{error:#}")));
    started.as_ref().unwrap_or_else(|error| panic!("the cluster with all versions did not start: {error}"))
}

/// Starts a new cluster, with two managers and no real node.
pub(super) async fn own_cluster(nodes: usize, api_server_flags: &[&str]) -> anyhow::Result<Cluster> {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    let (dir, options) = prepare(&format!("-own-{}", STARTED.fetch_add(1, Ordering::Relaxed)), nodes, 2)?;
    Cluster::up_with(&dir, Options { real_node: false, ..options }, api_server_flags).await
}

/// Runs async work to its end from code that may itself be inside a runtime.
pub(super) fn block_on<T: Send>(work: impl AsyncFnOnce() -> anyhow::Result<T> + Send) -> anyhow::Result<T> {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work());
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|_| anyhow::bail!("panicked"))
}

async fn start(suffix: &str, simulated_nodes: usize, managers: usize) -> anyhow::Result<Cluster> {
    let (dir, options) = prepare(suffix, simulated_nodes, managers)?;
    Cluster::up(&dir, options).await
}

fn prepare(suffix: &str, simulated_nodes: usize, managers: usize) -> anyhow::Result<(PathBuf, Options)> {
    let test_binary = env::current_exe()?;
    let binaries = test_binary.ancestors().nth(2).context("the test binary is not in a target folder")?;
    let runs = binaries.with_file_name("e2e");
    forget_old_runs(&runs);
    let dir = runs.join(format!("{}{suffix}", std::process::id()));
    stop_when_this_process_ends(binaries, &dir)?;
    let gates = ADDITIVE_GATES.iter().map(|gate| format!("--feature-gates={gate}=true"));
    // Nothing listens at this address until a test starts a Prometheus there.
    let checks = [
        format!("--prometheus-url=http://127.0.0.1:{}", crate::net::free_port()?),
        "--check-interval=2s".into(),
    ];
    let options = Options {
        binaries: binaries.to_owned(),
        simulated_nodes,
        real_node: RealNode::check_machine().is_ok() && env::var("REFIT_REAL_NODE").as_deref() != Ok("false"),
        managers,
        manager_flags: gates.chain(checks).collect(),
    };
    Ok((dir, options))
}

/// The guard reads a pipe that only this process holds, and the kernel closes it even on KILL.
fn stop_when_this_process_ends(binaries: &Path, dir: &Path) -> anyhow::Result<()> {
    let mut guard = Command::new(binaries.join(CLUSTER_BINARY));
    guard.arg("guard").arg("--dir").arg(dir).process_group(0);
    std::mem::forget(guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
    Ok(())
}

/// A finished run leaves only its logs, which are kept for an hour.
fn forget_old_runs(runs: &Path) {
    for run in fs::read_dir(runs).into_iter().flatten().flatten() {
        let age =
            run.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age.as_secs() > 3600) && !run.path().join("data").exists() {
            let _ = fs::remove_dir_all(run.path());
        }
    }
}
