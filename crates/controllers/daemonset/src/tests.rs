//! The planner on a model cluster.

mod failures;
mod fixture;
mod held;
mod hooks;
mod in_place;
mod nodes;
mod pre_download;
mod properties;
mod rollback;
mod rollout;
mod stages;
mod status;
mod surge;
mod takeover;
mod upkeep;
