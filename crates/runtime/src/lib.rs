//! What all controllers share. A [`Controller`] only plans; the runtime queues its objects, carries out its
//! plans, retries, and reports through events and metrics.

mod action;
mod adoption;
mod apply;
mod basis;
mod bucket;
pub mod budget;
pub mod client;
mod clock;
mod context;
mod controller;
mod events;
mod executor;
mod failure;
mod leadership;
mod metrics;
mod plan;
pub mod process;
mod queue;
mod reads;
mod request;
mod retries;
mod retry_turns;
mod sampling;
mod singleton;
mod term;
#[cfg(test)]
mod tests;
mod watches;

pub use action::{Action, Event, Intent, RolloutEnd, Target, Verb, Write};
pub use apply::is_stale;
pub use basis::Basis;
pub use clock::{now, set_clock};
pub use context::{Context, Settings, SharedContext};
pub use controller::{Controller, StatusRole, spawn};
pub use executor::Outcome;
pub use failure::{Cause, Failure, WriteError};
pub use leadership::Leadership;
pub use metrics::{ReconcileMetrics, ReconcileResult};
pub use plan::{IntoSubject, JobCounts, Plan, Progress, ReconcileContext, StatusWrite};
pub use queue::Queue;
pub use reads::{Reads, Unread};
pub use retries::backoff;
pub use sampling::{CheckQuery, CheckReading, CheckReadings, MetricSource};
pub use singleton::Singleton;
pub use term::ApiServerFeatures;
pub use watches::Watches;
