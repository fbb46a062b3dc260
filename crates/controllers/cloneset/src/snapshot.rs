//! The planner's input.

use std::sync::Arc;

use refit_api::Gates;
use refit_api::cloneset::CloneSet;
use refit_cache::{Custom, Pod, Pvc, Revision, Text};
use refit_rollout::stages::StagingInputs;
use refit_rollout::{FollowedSources, ReplacementDelays, predownload};
use refit_runtime::ReconcileContext;

/// Looks up a label of the named node.
pub(crate) type NodeLabel<'a> = &'a dyn Fn(&str, &str) -> Option<Text>;

/// Everything that the plan for one CloneSet depends on.
pub struct Snapshot<'a> {
    pub set: &'a Custom<CloneSet>,
    /// The pods that the set controls, sorted by name.
    pub pods: Vec<Arc<Pod>>,
    /// The claims that the set controls.
    pub claims: Vec<Arc<Pvc>>,
    /// The pods of other owners that mount one of those claims, or that have the name of a claim's pod.
    pub other_claim_users: Vec<Arc<Pod>>,
    /// Pods of the namespace that the set does not control. They include all that have no controller, and those of a
    /// Deployment that is being migrated.
    pub other_pods: Vec<Arc<Pod>>,
    /// The claims that await an adoption. They are needed only while the set is new or has `other_pods`.
    pub other_claims: Vec<Arc<Pvc>>,
    pub revisions: Vec<Arc<Revision>>,
    /// The ImagePullJobs that the set controls, or `None` while pre-download is turned off.
    pub pull_jobs: Option<Vec<Arc<predownload::Job>>>,
    pub followed: FollowedSources,
    pub staging: StagingInputs<'a>,
    pub node_label: NodeLabel<'a>,
    pub delays: ReplacementDelays,
    pub gates: Gates,
    /// The value of the manager's flag, which applies to every CloneSet.
    pub exclude_preparing_delete: bool,
    pub reconcile: ReconcileContext<'a>,
}
