//! PersistentPodState: the controller records where pods run, and admission sends recreated pods back there.

mod admission;
mod controller;
mod custom_kinds;
mod feature;
mod generator;
mod metrics;
mod pin;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
