//! What the workloads share: revisions, ownership, availability, update order, lifecycle hooks and conditions.
//!
//! A workload's planner decides which pods to create, update and delete. [`PodSteps`] then takes each pod one step
//! on that way, and [`ConditionReport`] says in conditions where the rollout stands.

pub mod barriers;
mod conditions;
pub mod current;
mod history;
mod hooks;
mod kinds;
pub mod native;
mod new_pod;
pub mod order;
mod ownership;
mod pods;
pub mod predownload;
pub mod waiting;
mod workload;

pub use conditions::{
    ConditionReport, Deadline, Reported, RolloutStage, invalid_spec, report_failed_recreations,
};
pub use current::is_steered_by_kruise_rollouts;
pub use history::{History, Labelling, Recorded, TemplateRevision};
pub use kinds::{WorkloadKind, invalid};
pub use new_pod::{NewClaim, NewPod};
pub use ownership::{members, wake_on_orphans};
pub use pods::{Method, PodSteps, PodUpdateStrategy};
pub use waiting::trouble;
pub use workload::Workload;
