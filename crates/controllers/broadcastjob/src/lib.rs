//! The BroadcastJob controller: a pod that runs to completion on each node that it fits.

mod admission;
mod controller;
mod feature;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
pub use plan::plan;
pub use snapshot::Snapshot;
