use std::sync::Arc;

use refit_api::Gates;
use refit_api::statefulset::StatefulSet;
use refit_cache::{Custom, Pod, Pvc, Revision, StorageClass};
use refit_rollout::predownload;
use refit_runtime::ReconcileContext;

/// Everything that the plan for one StatefulSet depends on. The lists may hold more than is said here.
pub struct Snapshot<'a> {
    pub set: &'a Custom<StatefulSet>,
    /// The pods that it controls, and all that have the name of one of its ordinals.
    pub pods: Vec<Arc<Pod>>,
    /// The claims that are named after its templates, and those that it or one of its pods owns.
    pub claims: Vec<Arc<Pvc>>,
    /// Needed only while claims grow with their template.
    pub classes: Vec<Arc<StorageClass>>,
    pub revisions: Vec<Arc<Revision>>,
    /// The ImagePullJobs that it controls; `None` with pre-download off.
    pub pull_jobs: Option<Vec<Arc<predownload::Job>>>,
    pub gates: Gates,
    pub reconcile: ReconcileContext<'a>,
}
