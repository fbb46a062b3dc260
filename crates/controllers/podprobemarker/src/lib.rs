//! The controllers of PodProbeMarkers and NodePodProbes.
//!
//! Each node's NodePodProbe is derived from the markers and from the node's pods. The node's daemon runs what that
//! object lists and reports there, and the results become conditions, labels and annotations of the pods.

mod admission;
mod controller;
mod feature;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
