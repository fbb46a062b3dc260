//! Finds the node's container runtimes, which may start after the daemon, and reports on their health.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use prometheus::{IntGauge, register_int_gauge};
use refit_runtime::process::Readiness;
use tokio::sync::OnceCell;
use tonic::Status;

use super::Runtime;

const CHECK_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(250);

static UP: LazyLock<IntGauge> = LazyLock::new(|| {
    register_int_gauge!("refit_daemon_runtime_up", "1 if the container runtime answers")
        .expect("the metric is registered once")
});

/// The sockets that may have a runtime behind them, in order of preference.
#[derive(Clone)]
pub(crate) struct Runtimes(Arc<[(PathBuf, OnceCell<Runtime>)]>);

impl Runtimes {
    pub(crate) fn at(sockets: Vec<PathBuf>) -> Self {
        Runtimes(sockets.into_iter().map(|socket| (socket, OnceCell::new())).collect())
    }

    pub(crate) async fn first(&self) -> Result<Runtime, Status> {
        self.find(|_| true).await
    }

    /// The runtime whose containers have IDs that begin with `name://`.
    pub(crate) async fn named(&self, name: &str) -> Result<Runtime, Status> {
        self.find(|runtime| &*runtime.name == name).await
    }

    /// Returns the runtimes that have been found so far, of which there is at least one.
    pub(crate) async fn known(&self) -> Result<Vec<Runtime>, Status> {
        self.first().await?;
        Ok(self.0.iter().filter_map(|(_, runtime)| runtime.get().cloned()).collect())
    }

    async fn find(&self, is_wanted: impl Fn(&Runtime) -> bool) -> Result<Runtime, Status> {
        let mut findings = Vec::new();
        for (socket, runtime) in self.0.iter() {
            let finding = if runtime.initialized() || socket.exists() {
                match runtime.get_or_try_init(|| Runtime::connect(socket)).await {
                    Ok(runtime) if is_wanted(runtime) => return Ok(runtime.clone()),
                    Ok(other) => format!("it is {}, not the pod's runtime", other.name),
                    Err(status) => status.message().to_owned(),
                }
            } else {
                "no such file".to_owned()
            };
            findings.push(format!("{}: {finding}", socket.display()));
        }
        Err(Status::unavailable(format!("found no container runtime ({})", findings.join("; "))))
    }

    /// Keeps `/readyz`, a metric and the log in step with whether a runtime answers. Never ends.
    pub(crate) async fn monitor(self, readiness: Readiness) {
        let (mut was_up, mut retry) = (None, FIRST_RETRY);
        loop {
            let answer = async { self.first().await?.version().await }.await;
            let is_up = answer.is_ok();
            match answer {
                _ if was_up == Some(is_up) => {}
                Ok(it) => tracing::info!(
                    name = it.runtime_name,
                    version = it.runtime_version,
                    "the container runtime is up"
                ),
                Err(status) => tracing::warn!(error = status.message(), "the container runtime is down"),
            }
            was_up = Some(is_up);
            readiness.set(is_up);
            UP.set(is_up.into());
            tokio::time::sleep(if is_up { CHECK_INTERVAL } else { retry }).await;
            retry = if is_up { FIRST_RETRY } else { (retry * 2).min(CHECK_INTERVAL) };
        }
    }
}
