//! A deterministic simulator. Whole managers (informers, queues, planners, executor and pod admission) run on one
//! thread in virtual time, against a model API server, while a [`History`] edits the spec and breaks things.
//! Refit's promises are checked after every write. See `docs/safety.md`.

mod api_server;
mod clock;
mod cluster;
mod companions;
mod daemons;
mod edits;
mod history;
mod manager;
mod pod;
mod promises;
mod restart;
mod run;
mod shrink;
mod steps;
mod store;
mod united;
mod workload;
mod world;

pub use edits::Edit;
pub use history::{Fault, History, Mishap, NodeEvent, Sabotage, Step, WatchFault};
pub use promises::{Promise, Violation};
pub use run::{Report, run, run_traced};
pub use shrink::shrink;
pub use store::Kind;
pub use workload::Workload;
