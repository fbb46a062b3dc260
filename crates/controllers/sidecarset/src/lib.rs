//! SidecarSet: admission puts sidecars into new pods, and the controller upgrades their images in place.

mod admission;
mod annotations;
mod controller;
mod feature;
mod history;
mod index;
mod inject;
mod namespace;
mod plan;
mod snapshot;
mod stores;
#[cfg(test)]
mod tests;
mod volumes;

pub use feature::FEATURE;
pub use plan::plan;
pub use snapshot::Snapshot;
