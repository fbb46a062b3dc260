//! The inputs of the planners.

pub(crate) mod node_image;
pub(crate) mod owners;

use std::sync::Arc;

use refit_api::images::{ImageListPullJob, SecretReference};
use refit_cache::{Custom, Pod};
use refit_runtime::ReconcileContext;

use self::node_image::NodeTasks;
use self::owners::{FindJob, PullJob};

/// An ImageListPullJob with its metadata and status.
pub(crate) type ListJob = Custom<ImageListPullJob>;

/// Everything that the plan for one job depends on.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot<'a> {
    pub(crate) job: &'a PullJob,
    /// The running jobs of the same ImageListPullJob, with this one, in order of name. This is empty if the job
    /// belongs to no list, or has ended.
    pub(crate) siblings: &'a [Arc<PullJob>],
    /// All NodeImages, in order of name.
    pub(crate) nodes: &'a [Arc<NodeTasks>],
    /// The pods of the job's namespace, if the job or a sibling selects nodes by their pods.
    pub(crate) pods: &'a [Arc<Pod>],
    pub(crate) jobs: FindJob<'a>,
    pub(crate) secrets_of: &'a dyn Fn(&PullJob) -> JobSecrets,
    /// A copy of a secret may still name the job.
    pub(crate) has_copies: bool,
    pub(crate) ttl_margin_seconds: u32,
    pub(crate) reconcile: ReconcileContext<'a>,
}

/// What became of one job's pull secrets.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct JobSecrets {
    pub(crate) references: Vec<SecretReference>,
    /// The reasons why some secrets are left out.
    pub(crate) skipped: Vec<String>,
    /// The reason why no node may be asked yet.
    pub(crate) awaited: Option<String>,
}
