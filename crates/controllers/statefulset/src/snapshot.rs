//! The planner's input.

use std::sync::Arc;

use refit_api::Gates;
use refit_api::statefulset::StatefulSet;
use refit_cache::{Custom, Pod, Pvc, Revision, StorageClass};
use refit_rollout::stages::StagingInputs;
use refit_rollout::{FollowedSources, ReplacementDelays, predownload};
use refit_runtime::ReconcileContext;

/// Everything that the plan for one StatefulSet depends on. The lists may hold more than is said here.
pub struct Snapshot<'a> {
    pub set: &'a Custom<StatefulSet>,
    /// The pods that the set controls, and all pods that have the name of one of its ordinals.
    pub pods: Vec<Arc<Pod>>,
    /// The claims that are named after the set's templates, and those that the set or one of its pods owns.
    pub claims: Vec<Arc<Pvc>>,
    /// The storage classes are needed only while claims grow with their template.
    pub classes: Vec<Arc<StorageClass>>,
    pub revisions: Vec<Arc<Revision>>,
    /// The ImagePullJobs that the set controls, or `None` while pre-download is turned off.
    pub pull_jobs: Option<Vec<Arc<predownload::Job>>>,
    pub followed: FollowedSources,
    pub staging: StagingInputs<'a>,
    pub delays: ReplacementDelays,
    pub gates: Gates,
    pub reconcile: ReconcileContext<'a>,
}
