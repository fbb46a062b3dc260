//! The UnitedDeployment controller: one workload for each subset of the nodes, scaled and updated as a whole.

mod admission;
mod allocation;
mod controller;
mod feature;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;
mod workload;

pub use feature::FEATURE;
pub use plan::plan;
pub use snapshot::Snapshot;
