//! The controllers of ImageListPullJobs, ImagePullJobs, NodeImages and the copies of pull secrets.

pub(crate) mod job;
pub(crate) mod list_job;
pub(crate) mod node_image;
mod secrets;
