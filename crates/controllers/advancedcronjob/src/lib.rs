//! AdvancedCronJob: creates a Job, a BroadcastJob or an ImageListPullJob for each scheduled time, exactly once.

mod admission;
mod child;
mod controller;
mod feature;
mod hold;
mod metrics;
mod plan;
mod release;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
