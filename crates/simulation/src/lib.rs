//! A deterministic simulator. Whole managers (informers, queues, planners, executor and pod admission) run on one
//! thread in virtual time, against a model API server, while a [`ClusterHistory`] edits the spec and breaks things.
//! Refit's promises are checked after every write. See `docs/safety.md`.

mod api_server;
mod clock;
mod cluster;
mod companions;
mod daemons;
mod edits;
mod history;
pub mod kinds;
mod manager;
mod pod;
mod promises;
mod refusals;
mod restart;
mod restart_causes;
mod run;
mod shrink;
mod staged;
mod steps;
mod store;
mod united;
mod workload;
mod world;

pub use edits::SpecEdit;
pub use history::{ClusterHistory, Fault, HistoryStep, NodeEvent, PodEvent, Revisions, Sabotage, WatchFault};
pub use kinds::ObjectKind;
pub use promises::{Promise, Violation};
pub use refusals::RefusedStep;
pub use restart_causes::RestartCause;
pub use run::{RunReport, run, run_traced};
pub use shrink::shrink;
pub use staged::StagedStep;
pub use workload::SetKind;
