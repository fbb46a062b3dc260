//! A model cluster for planner tests and previews: it carries out plans in memory, with the API server's
//! preconditions, a garbage collector, a scheduler and a kubelet that each move only when told to.

mod cluster;
pub mod kubelet;
pub mod patch;

pub use cluster::{Cluster, NAMESPACE};
