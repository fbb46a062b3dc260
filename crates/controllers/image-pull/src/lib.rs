//! The controllers that have images pulled onto nodes ahead of time.
//!
//! An ImageListPullJob makes ImagePullJobs, an ImagePullJob writes its image into NodeImages, and each node's
//! daemon pulls what its NodeImage lists and reports there.

mod admission;
mod controller;
mod feature;
mod plan;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
