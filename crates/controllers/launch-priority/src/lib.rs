//! Container launch priority: starts a pod's containers in order.
//!
//! Each container reads a key of a ConfigMap, the pod's barrier, so the kubelet cannot create the container until
//! the controller has written that key.

mod admission;
mod controller;
mod feature;
mod plan;
mod release;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
