//! The Advanced StatefulSet controller: pods with ordinals and claims of their own.

mod admission;
mod controller;
mod names;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

use refit_runtime::Context;
use refit_webhook::Webhooks;
#[doc(hidden)]
pub use {plan::plan, snapshot::Snapshot};

/// Registers the StatefulSet's admission rules and starts its controller.
pub fn install(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    admission::register(context, webhooks);
    controller::spawn(context, workers);
}
