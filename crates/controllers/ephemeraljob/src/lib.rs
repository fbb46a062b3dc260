//! EphemeralJob: adds ephemeral containers to the pods that a selector matches, a few pods at a time.

mod admission;
mod controller;
mod feature;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
