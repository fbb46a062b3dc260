//! Runs on every node, and does through the container runtime what the API server cannot do.

mod cri;
mod flags;
mod hook;
mod http_get;
mod images;
mod pod;
mod pods;
mod probes;
mod recreate;
mod run;
mod stop;
mod task;

use std::process::ExitCode;

use flags::Flags;
use refit_cache::Text;
use refit_runtime::Context;

/// Reconciles mostly wait, some for a whole grace period, so a node's pods must not queue behind each other.
const AT_ONCE: usize = 256;

/// What the daemon's tasks share.
#[derive(Clone)]
struct Daemon {
    node_name: Text,
    /// The only namespace whose Secrets the daemon may read.
    config_namespace: Text,
    context: Context,
    runtimes: cri::Runtimes,
}

fn main() -> ExitCode {
    let flags = Flags::read(std::env::args_os()).unwrap_or_else(|error| error.exit());
    flags.log.install();
    run_to_end(&flags).map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        ExitCode::FAILURE
    })
}

fn run_to_end(flags: &Flags) -> anyhow::Result<()> {
    // The daemon mostly waits, and each thread would cost memory on every node.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(run::run(flags));
    runtime.shutdown_background();
    outcome
}
