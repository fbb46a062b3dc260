//! The planner's input.

use std::sync::Arc;

use refit_api::broadcastjob::BroadcastJob;
use refit_cache::{Custom, Namespace, Node, Pod};
use refit_runtime::ReconcileContext;

/// Everything that the plan for one BroadcastJob depends on. Pods and nodes are sorted by name.
pub struct Snapshot<'a> {
    pub job: &'a Custom<BroadcastJob>,
    /// The pods that the job controls.
    pub pods: Vec<Arc<Pod>>,
    /// Finds a pod of any owner in the job's namespace.
    pub pod_named: &'a dyn Fn(&str) -> Option<Arc<Pod>>,
    /// A job that has ended needs no nodes.
    pub nodes: Vec<Arc<Node>>,
    /// The job's namespace, if it is known.
    pub namespace: Option<Arc<Namespace>>,
    /// The value of the manager's flag, which applies to every job.
    pub assign_pods_by_scheduler: bool,
    pub reconcile: ReconcileContext<'a>,
}
