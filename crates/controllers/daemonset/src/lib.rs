//! The Advanced DaemonSet controller: one agent on each eligible node, updated node by node.

mod backoff;
mod controller;
mod placement;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

pub use backoff::Backoff;
pub use plan::plan;
use refit_api::Findings;
use refit_api::daemonset::DaemonSet;
use refit_rollout::native;
use refit_runtime::Context;
use refit_webhook::{Checks, Request, Webhooks};
pub use snapshot::Snapshot;

/// Registers DaemonSet's admission rules and starts its controller.
pub fn install(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    webhooks.add_workload::<DaemonSet>(context, NativeOwner(context.clone()));
    controller::spawn(context, workers);
}

struct NativeOwner(Context);

impl Checks for NativeOwner {
    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        let warning =
            native::warning(&self.0, controller::DAEMON_SETS, &request.namespace, &request.name).await;
        Ok(Findings { warnings: warning.into_iter().collect(), ..Findings::default() })
    }
}
