//! The Advanced DaemonSet controller: one agent on each eligible node, updated node by node.

mod admission;
mod backoff;
mod controller;
mod feature;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

pub use backoff::Backoff;
pub use feature::FEATURE;
pub use plan::plan;
pub use snapshot::Snapshot;
