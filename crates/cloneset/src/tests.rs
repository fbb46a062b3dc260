//! The planner on a model cluster.

mod claims;
mod fixture;
mod hooks;
mod in_place;
mod properties;
mod revisions;
mod rollout;
mod scaling;
mod status;
