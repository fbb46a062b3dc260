//! A model cluster for planner tests: it carries out plans in memory, with the API server's preconditions, a
//! garbage collector, a scheduler and a kubelet that each move only when told to.

mod cluster;
mod kubelet;
mod patch;

pub use cluster::{Cluster, NAMESPACE};
