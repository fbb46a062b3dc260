use std::sync::Arc;

use refit_api::Gates;
use refit_api::cloneset::CloneSet;
use refit_cache::{Custom, Pod, Pvc, Revision, Text};
use refit_rollout::predownload;
use refit_runtime::ReconcileContext;

/// Looks up a label of the named node.
pub(crate) type NodeLabel<'a> = &'a dyn Fn(&str, &str) -> Option<Text>;

/// Everything that the plan for one CloneSet depends on.
pub struct Snapshot<'a> {
    pub set: &'a Custom<CloneSet>,
    /// The pods that it controls.
    pub pods: Vec<Arc<Pod>>,
    /// The claims that it controls.
    pub claims: Vec<Arc<Pvc>>,
    /// Pods of others that mount one of those claims, or have the name that goes with one.
    pub other_claim_users: Vec<Arc<Pod>>,
    pub revisions: Vec<Arc<Revision>>,
    /// The ImagePullJobs that it controls; `None` with pre-download off.
    pub pull_jobs: Option<Vec<Arc<predownload::Job>>>,
    pub node_label: NodeLabel<'a>,
    pub gates: Gates,
    /// The manager's flag, which holds for every CloneSet.
    pub exclude_preparing_delete: bool,
    pub reconcile: ReconcileContext<'a>,
}
