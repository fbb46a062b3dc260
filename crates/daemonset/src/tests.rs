//! The planner on a model cluster.

mod fixture;
mod hooks;
mod in_place;
mod nodes;
mod pre_download;
mod properties;
mod rollout;
mod status;
mod surge;
mod takeover;
mod upkeep;
