//! The planner's input.

use std::sync::Arc;

use refit_api::Gates;
use refit_api::daemonset::DaemonSet;
use refit_cache::{Custom, Namespace, Node, Pod, Revision};
use refit_rollout::stages::StagingInputs;
use refit_rollout::{FollowedSources, predownload};
use refit_runtime::ReconcileContext;

use crate::Backoff;

/// Everything that the plan for one DaemonSet depends on. Pods and nodes are sorted by name.
pub struct Snapshot<'a> {
    pub set: &'a Custom<DaemonSet>,
    /// The pods that the set controls.
    pub pods: Vec<Arc<Pod>>,
    /// The pods in the set's namespace that have no controller.
    pub orphans: Vec<Arc<Pod>>,
    /// The pods of other owners whose names start like those of the set's pods, as a native DaemonSet's of the same
    /// name do.
    pub similarly_named: Vec<Arc<Pod>>,
    pub revisions: Vec<Arc<Revision>>,
    /// The ImagePullJobs that the set controls, or `None` while pre-download is turned off.
    pub pull_jobs: Option<Vec<Arc<predownload::Job>>>,
    pub followed: FollowedSources,
    pub staging: StagingInputs<'a>,
    pub nodes: Vec<Arc<Node>>,
    /// The set's namespace, if it is known.
    pub namespace: Option<Arc<Namespace>>,
    pub backoff: &'a Backoff,
    pub gates: Gates,
    /// The value of the manager's flag, which applies to every DaemonSet.
    pub assign_pods_by_scheduler: bool,
    pub reconcile: ReconcileContext<'a>,
}

impl Snapshot<'_> {
    /// Whether the namespace's node selector lets a new pod run on the node.
    pub(crate) fn admits(&self, node: &Node) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| namespace.admits(node))
    }
}
