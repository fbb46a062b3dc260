//! The jobs that own a NodeImage's tags.

use std::sync::Arc;

use refit_api::Kind;
use refit_api::images::{ImageListPullJob, ImagePullJob, TagOwner};
use refit_cache::{Custom, Key, Meta, Owner, Resource, Store, Uid};

pub(crate) type PullJob = Custom<ImagePullJob>;

/// Looks up a job by its key.
pub(crate) type FindJob<'a> = &'a dyn Fn(&Key) -> Option<Arc<PullJob>>;

pub(crate) enum TagOwnerState {
    Running(Arc<PullJob>),
    Completed,
    Gone,
    /// The owner is of some other kind, so it is not known whether it still exists.
    Foreign,
}

pub(crate) fn lookup(jobs: &Store<PullJob>) -> impl Fn(&Key) -> Option<Arc<PullJob>> {
    |key| jobs.get(&key.namespace, &key.name)
}

pub(crate) fn key_of(owner: &TagOwner) -> Key {
    Key { namespace: (*owner.namespace).into(), name: (*owner.name).into() }
}

/// Looks up the owner of a tag. Jobs are told apart by UID, whatever API version the reference names.
pub(crate) fn find(owner: &TagOwner, jobs: FindJob<'_>) -> TagOwnerState {
    if owner.kind != ImagePullJob::KIND {
        return TagOwnerState::Foreign;
    }
    match jobs(&key_of(owner)).filter(|job| is(owner, &job.meta) && !job.meta.terminating) {
        None => TagOwnerState::Gone,
        Some(job) if is_running(&job) => TagOwnerState::Running(job),
        Some(_) => TagOwnerState::Completed,
    }
}

pub(crate) fn is(owner: &TagOwner, job: &Meta) -> bool {
    Uid::from(&*owner.uid) == job.uid
}

pub(crate) fn is_running(job: &PullJob) -> bool {
    job.status.completion_time.is_none() && !job.meta.terminating
}

/// Returns the ImageListPullJob that the job belongs to.
pub(crate) fn list_of(job: &PullJob) -> Option<&Owner> {
    job.meta.controller().filter(|owner| owner.is(&Resource::of::<ImageListPullJob>()))
}

pub(crate) fn reference_to(job: &Meta) -> TagOwner {
    TagOwner {
        api_version: Resource::of::<ImagePullJob>().api_version(),
        kind: ImagePullJob::KIND.into(),
        namespace: job.namespace.to_string(),
        name: job.name.to_string(),
        uid: job.uid.to_string(),
        ..TagOwner::default()
    }
}
