//! The planners on a model cluster.

mod edits;
mod fixture;
mod jobs;
mod list_jobs;
mod node_images;
mod room;
mod secrets;
