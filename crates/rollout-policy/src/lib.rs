//! RolloutPolicy and ClusterRolloutPolicy. They have no controller: each workload's controller reads them, and
//! `refit-rollout` has the rules.

mod admission;
mod feature;
mod prometheus;

pub use feature::FEATURE;
