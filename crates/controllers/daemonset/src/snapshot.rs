use std::sync::Arc;

use refit_api::Gates;
use refit_api::daemonset::DaemonSet;
use refit_cache::{Custom, Node, Pod, Revision};
use refit_rollout::predownload;
use refit_runtime::ReconcileContext;

use crate::Backoff;

/// Everything that the plan for one DaemonSet depends on. Pods and nodes are sorted by name.
pub struct Snapshot<'a> {
    pub set: &'a Custom<DaemonSet>,
    /// The pods that it controls.
    pub pods: Vec<Arc<Pod>>,
    /// The pods in its namespace that have no controller.
    pub orphans: Vec<Arc<Pod>>,
    /// Pods of others that are named like its own, as those of a native DaemonSet of the same name are.
    pub similarly_named: Vec<Arc<Pod>>,
    pub revisions: Vec<Arc<Revision>>,
    /// The ImagePullJobs that it controls; `None` with pre-download off.
    pub pull_jobs: Option<Vec<Arc<predownload::Job>>>,
    pub nodes: Vec<Arc<Node>>,
    pub backoff: &'a Backoff,
    pub gates: Gates,
    /// The manager's flag, which holds for every DaemonSet.
    pub assign_pods_by_scheduler: bool,
    pub reconcile: ReconcileContext<'a>,
}
