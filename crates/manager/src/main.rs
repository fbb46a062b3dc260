//! Runs Refit's controllers and webhooks.
//!
//! Each module uses only the modules that follow it here: `run`, `controllers`, `flags`, `hooks`, `generate`,
//! `election`, `gates`, `crds`, `namespace`.

mod controllers;
mod crds;
mod election;
mod flags;
mod gates;
mod generate;
mod hooks;
mod namespace;
mod run;

use std::process::ExitCode;

use flags::{Flags, ManagerCommand};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Keeps resident memory close to what is in use, also after the burst of a list or a rollout.
#[allow(unsafe_code, reason = "jemalloc reads its options from this symbol, as a C string")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &u8 =
    &b"narenas:2,dirty_decay_ms:1000,muzzy_decay_ms:0,tcache_max:4096,max_background_threads:1,thp:never\0"
        [0];

fn main() -> ExitCode {
    let flags = Flags::read(std::env::args_os()).unwrap_or_else(|error| error.exit());
    flags.log.install();
    let outcome = match &flags.command {
        Some(ManagerCommand::Generate { repository }) => generate::write(repository),
        Some(ManagerCommand::ChartHook(hook)) => {
            run_to_end(hooks::run(hook, &flags.feature_gates, flags.kubeconfig.as_deref()))
        }
        None => run_to_end(run::run(&flags)),
    };
    outcome.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        ExitCode::FAILURE
    })
}

fn run_to_end(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    // With two threads, one long reconcile cannot delay the renewal of the Lease. More than eight only cost memory.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
