//! Deletion protection: the label `policy.kruise.io/delete-protection` refuses an object's deletion.
//!
//! The API server asks in three steps, and only about labelled objects:
//!
//! 1. A mutating webhook that fails open. It comes first, so a running manager counts and logs every refusal.
//! 2. The chart's ValidatingAdmissionPolicy, from Kubernetes 1.30, which refuses with no manager.
//! 3. A validating webhook that fails closed, for older servers and for what the policy cannot decide.

mod dependents;
mod feature;
mod kinds;
mod metrics;
mod refusal;
mod registration;
#[cfg(test)]
mod tests;
mod warning;

pub use feature::FEATURE;
pub use registration::{LABEL_ENTRY, admission_policies};
