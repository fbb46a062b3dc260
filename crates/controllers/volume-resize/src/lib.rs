//! Grows the claims of native and Advanced StatefulSets.
//!
//! A set uses any claim of the right name, whatever its size, so the claims grow while the set stays as it is.
//! Only `templatePolicy: Recreate` touches the set, under the protection of a journal.

mod admission;
mod caches;
mod controller;
mod follower;
mod journal;
mod manifest;
mod plan;
mod quota;
mod set;
mod snapshot;
#[cfg(test)]
mod tests;

pub use admission::warn_of_idle_size_edits;
pub use plan::FINALIZER as RECREATING;
use refit_runtime::Context;
use refit_webhook::Webhooks;

/// Registers the admission rules and starts the controller. Install the Advanced StatefulSet's first.
pub fn install(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    let caches = caches::Caches::new(context);
    admission::register(&caches, webhooks);
    follower::spawn(&caches);
    controller::spawn(&caches, workers);
}
