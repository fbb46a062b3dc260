//! The sidecar terminator: stops a pod's sidecars once its main containers have ended, so that its Job can end.

mod controller;
mod feature;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
