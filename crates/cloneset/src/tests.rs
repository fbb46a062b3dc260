//! The planner on a model cluster.

mod claims;
mod fixture;
mod hooks;
mod in_place;
mod pre_download;
mod properties;
mod revisions;
mod rollout;
mod scaling;
mod status;
