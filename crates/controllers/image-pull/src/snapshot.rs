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
pub(crate) struct Snapshot<'a> {
    pub(crate) job: &'a PullJob,
    /// All NodeImages, in order of name.
    pub(crate) nodes: Vec<Arc<NodeTasks>>,
    /// The pods of the job's namespace, if the job selects nodes by their pods.
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) jobs: FindJob<'a>,
    pub(crate) secrets: JobSecrets,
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
