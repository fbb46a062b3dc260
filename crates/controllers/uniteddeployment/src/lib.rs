//! The UnitedDeployment controller: one workload for each subset of the nodes, scaled and updated as a whole.

mod admission;
mod allocation;
mod controller;
mod plan;
mod preview;
mod snapshot;
#[cfg(test)]
mod tests;
mod workload;

#[doc(hidden)]
pub use preview::preview;
use refit_runtime::Context;
use refit_webhook::Webhooks;

/// Registers UnitedDeployment's admission rules and starts its controller.
///
/// Call it after installing CloneSet and StatefulSet: only kinds whose controller runs can be subsets.
pub fn install(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    admission::register(context, webhooks);
    controller::spawn(context, workers);
}
