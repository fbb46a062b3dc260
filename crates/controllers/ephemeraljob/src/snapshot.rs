//! What the planner knows about one job.

use std::sync::Arc;

use refit_api::ephemeraljob::EphemeralJob;
use refit_cache::pod::EphemeralContainer;
use refit_cache::{Custom, Pod};
use refit_runtime::ReconcileContext;

/// An EphemeralJob as the cache holds it.
pub(crate) type EphemeralJobObject = Custom<EphemeralJob>;

pub(crate) struct Snapshot<'a> {
    pub(crate) job: &'a EphemeralJobObject,
    /// The pods of the job's namespace. A finished job needs none.
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) reconcile: ReconcileContext<'a>,
}

/// Returns the ephemeral containers that the job has added to the pod.
pub(crate) fn containers_of<'a>(
    job: &'a EphemeralJobObject,
    pod: &'a Pod,
) -> impl Iterator<Item = &'a EphemeralContainer> {
    pod.spec.ephemeral_containers.iter().filter(|container| container.job.as_ref() == Some(&job.meta.uid))
}

pub(crate) fn is_started_in(job: &EphemeralJobObject, pod: &Pod) -> bool {
    containers_of(job, pod).next().is_some()
}
