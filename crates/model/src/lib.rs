//! A model of a cluster that carries out plans in memory. `kubectl refit plan` previews rollouts in it, and the
//! planners' tests run in it.
//!
//! [`Cluster`] stores objects and checks the preconditions of writes, as the API server does. Its garbage collector
//! and the [`kubelet`] act only when they are called. Methods that take a [`Key`](refit_cache::Key) report bad input
//! as an error. Those that take a bare name are shortcuts for tests, and panic instead.
#![warn(missing_docs)]

mod cluster;
mod garbage;
pub mod kubelet;
mod test_shortcuts;
#[cfg(test)]
mod tests;
mod writes;

pub use cluster::Cluster;
pub use test_shortcuts::NAMESPACE;
