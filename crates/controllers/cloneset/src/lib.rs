//! The CloneSet controller: interchangeable pods, updated in place where the change allows it.

mod admission;
mod claim_templates;
mod controller;
mod feature;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
pub use {plan::plan, snapshot::Snapshot};
