//! What the workloads share: revisions, ownership, availability, update order, lifecycle hooks and conditions.
//!
//! [`plan`] is the frame of every workload's plan. It resolves the revisions, adopts the pods and decides the
//! [`Pace`], which a policy's [`stages`] may slow down.
//! The kind's [`PodPlanner`] then chooses which pods to create, update and delete, and [`PodSteps`]
//! takes each of those pods one step further. Last, the frame writes the status and its conditions.

mod checks;
mod conditions;
pub mod current;
mod deadline;
mod frame;
mod history;
mod hooks;
mod kinds;
pub mod native;
pub mod order;
mod ownership;
mod pace;
mod pod_steps;
pub mod predownload;
mod replacement;
mod restarts;
pub mod revisions;
pub mod stages;
pub mod waiting;
mod workload;

pub use checks::{CheckedTrial, ChecksVerdict, QueryTemplate, judge_checks};
pub use conditions::{ConditionReport, Reported, RolloutStage, invalid_spec, report_failed_recreations};
pub use current::is_steered_by_kruise_rollouts;
pub use deadline::{DeadlineCounts, ProgressState};
pub use frame::{Frame, FrameInputs, PodPlanner, Rollout, StatusSummary, plan};
pub use history::{History, HistorySource, Labelling, Recorded, TemplateRevision};
pub use kinds::{RolloutSettings, TargetCounts, WorkloadSpec};
pub use ownership::{adopt, wake_on_orphans};
pub use pace::Pace;
pub use pod_steps::{Method, PodSteps, PodUpdateStrategy};
pub use replacement::{ReplacementBackoff, ReplacementDelays};
pub use restarts::{FollowedSources, RestartCauses, RestartScope, SourceFollower};
pub use waiting::trouble;
pub use workload::Workload;
