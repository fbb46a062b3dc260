//! The controllers that have images pulled onto nodes ahead of time.
//!
//! An ImageListPullJob makes ImagePullJobs, an ImagePullJob writes its image into NodeImages, and each node's
//! daemon pulls what its NodeImage lists and reports there.

mod expiry;
mod job;
mod list_job;
mod node_image;
mod owners;
mod secrets;
#[cfg(test)]
mod tests;
mod view;

pub use job::install_jobs;
pub use list_job::install_list_jobs;
pub use node_image::install_node_images;
