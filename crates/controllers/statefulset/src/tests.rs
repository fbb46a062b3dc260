//! The planner, run against a model cluster.

mod fixture;
mod growth;
mod hooks;
mod pre_download;
mod properties;
mod retention;
mod rollback;
mod rollout;
mod scaling;
mod stages;
mod takeover;
