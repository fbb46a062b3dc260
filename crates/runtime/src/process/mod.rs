//! What Refit's long-running programs share: flags, logs, probes and signals.

mod duration;
mod flags;
mod logging;
mod probes;

pub use duration::parse_duration;
pub use flags::{InertFlag, parse_flags, parse_rate, variable};
pub use logging::{KLOG_FLAGS, LogFlags};
pub use probes::{ListenAddress, Readiness, accept, health_routes, metrics_routes, serve};

/// Resolves on SIGTERM or SIGINT. From this call on, neither ends the process by itself.
// The plugin is built from this crate for Windows too.
#[cfg(unix)]
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
