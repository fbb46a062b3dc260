//! WorkloadSpread: admission gives each new pod a subset, and the controller keeps the counts and deletion costs.

mod admission;
mod allow_list;
mod controller;
mod feature;
mod inject;
mod membership;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;
mod workloads;

pub use feature::FEATURE;
