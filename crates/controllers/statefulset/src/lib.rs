//! The Advanced StatefulSet controller: pods with ordinals and claims of their own.

mod admission;
mod controller;
mod feature;
mod names;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
pub use {plan::plan, snapshot::Snapshot};
