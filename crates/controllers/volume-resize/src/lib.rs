//! Grows the claims of native and Advanced StatefulSets, and of CloneSets.
//!
//! A set uses any claim of the right name, whatever its size, so the claims grow while the set stays as it is.
//! Only `templatePolicy: Recreate` touches the set, under the protection of a journal.

mod admission;
mod controller;
mod feature;
mod journal;
mod manifest;
mod plan;
mod snapshot;
mod stores;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
