//! Makes pods and claims from templates. Any object can own them: nothing here needs a workload or a revision.
//!
//! Templates stay raw JSON, so fields that Refit does not know reach the pod unchanged.

pub mod barriers;
pub mod names;
mod new_claim;
mod new_pod;
pub mod per_node;
mod template;
#[cfg(test)]
mod tests;

pub use new_claim::NewClaim;
pub use new_pod::{NewPod, PodOwner, creations_per_plan};
