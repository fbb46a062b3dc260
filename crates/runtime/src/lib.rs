//! What all controllers share. A [`Controller`] only plans; the runtime queues its objects, carries out its
//! plans, retries, and reports through events and metrics.

mod action;
mod bucket;
pub mod budget;
pub mod client;
mod context;
mod controller;
mod events;
mod executor;
mod fence;
mod metrics;
mod plan;
pub mod process;
mod queue;
mod retries;
mod task;
mod wait;

use std::time::SystemTime;

pub use action::{Action, Event, Intent, Target, Verb, Write};
pub use context::{Context, Server, Settings, Shared};
pub use controller::{Controller, spawn};
pub use executor::Outcome;
pub use fence::Fence;
pub use plan::{Failure, Pass, Plan, Progress, StatusWrite};
pub use queue::Queue;
pub use task::{Task, is_stale, spawn_task};
pub use wait::{Wait, WaitReason};

/// The wall clock. Planners take the time from their [`Pass`] instead.
pub fn now() -> refit_api::Time {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    refit_api::Time::from_millis(since_epoch.as_millis().try_into().unwrap_or(i64::MAX))
}
