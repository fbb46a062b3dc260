//! The CloneSet controller: interchangeable pods, updated in place where the change allows it.

mod admission;
mod claim_templates;
mod controller;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

use refit_runtime::Context;
use refit_webhook::Webhooks;
#[doc(hidden)]
pub use {plan::plan, snapshot::Snapshot};

/// Registers CloneSet's admission rules and starts its controller.
pub fn install(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    admission::register(context, webhooks);
    controller::spawn(context, workers);
}
