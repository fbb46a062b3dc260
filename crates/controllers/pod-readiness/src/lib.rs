//! Pod readiness: adds the `KruisePodReady` gate to new pods on request, and opens it.
//!
//! Refit's workloads open the gate of their own pods, in a write that they make anyway.

mod admission;
mod controller;
mod feature;
mod plan;
mod release;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
