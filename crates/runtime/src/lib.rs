//! What all controllers share. A [`Controller`] only plans; the runtime queues its objects, carries out its
//! plans, retries, and reports through events and metrics.

mod action;
mod bucket;
pub mod budget;
pub mod client;
mod clock;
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

pub use action::{Action, Event, Intent, Target, Verb, Write};
pub use clock::{now, set_clock};
pub use context::{Context, Server, Settings, Shared};
pub use controller::{Controller, spawn};
pub use executor::Outcome;
pub use fence::Fence;
pub use plan::{Failure, Pass, Plan, Progress, StatusWrite};
pub use queue::Queue;
pub use task::{Task, is_stale, spawn_task};
pub use wait::{Wait, WaitReason};
