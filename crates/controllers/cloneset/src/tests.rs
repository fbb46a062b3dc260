//! The planner on a model cluster.

mod adoption;
mod claims;
mod finished;
mod fixture;
mod gate;
mod handover;
mod hooks;
mod in_place;
mod kruise_rollouts;
mod pre_download;
mod properties;
mod refusals;
mod restarts;
mod revisions;
mod rollback;
mod rollout;
mod scaling;
mod stages;
mod status;
