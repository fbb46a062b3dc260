//! Keeps a Secret or ConfigMap in chosen namespaces.
//!
//! RBAC cannot narrow a list or a watch to the copies, so the manager has neither right. It reads each copy by name,
//! and remembers only what it found.

mod admission;
mod controller;
mod feature;
mod plan;
mod refusal;
mod snapshot;
mod survey;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
