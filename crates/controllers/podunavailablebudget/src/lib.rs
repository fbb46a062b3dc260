//! A PodUnavailableBudget limits the disruptions of its pods by deletions, evictions and updates together.
//!
//! The count of allowed disruptions is stored in the budget's status. Admission spends from it on any replica ([`spending`]), and the
//! leader works it out anew from the pods ([`plan`]). Both write conditionally, so neither undoes the other.

mod admission;
mod availability;
mod controller;
mod coverage;
mod feature;
mod guard;
mod plan;
mod refusals;
mod snapshot;
mod spending;
#[cfg(test)]
mod tests;

pub use availability::{is_available, is_marked_unavailable};
pub use feature::FEATURE;
