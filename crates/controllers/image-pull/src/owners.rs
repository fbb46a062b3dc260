//! The jobs that own a NodeImage's tags.

use std::sync::Arc;

use refit_api::Kind;
use refit_api::images::{ImagePullJob, TagOwner};
use refit_cache::{Custom, Key, Meta, Store, Uid};

pub(crate) type Job = Custom<ImagePullJob>;

/// Looks up a job by its key.
pub(crate) type Jobs<'a> = &'a dyn Fn(&Key) -> Option<Arc<Job>>;

pub(crate) enum Owner {
    Running(Arc<Job>),
    Completed,
    Gone,
    /// Of some other kind, whose fate is not known here.
    Foreign,
}

pub(crate) fn lookup(jobs: &Store<Job>) -> impl Fn(&Key) -> Option<Arc<Job>> {
    |key| jobs.get(&key.namespace, &key.name)
}

pub(crate) fn key_of(owner: &TagOwner) -> Key {
    Key { namespace: (*owner.namespace).into(), name: (*owner.name).into() }
}

/// Jobs are told apart by UID, whatever version the reference names.
pub(crate) fn find(owner: &TagOwner, jobs: Jobs<'_>) -> Owner {
    if owner.kind != ImagePullJob::KIND {
        return Owner::Foreign;
    }
    match jobs(&key_of(owner)).filter(|job| is(owner, &job.meta) && !job.meta.terminating) {
        None => Owner::Gone,
        Some(job) if is_running(&job) => Owner::Running(job),
        Some(_) => Owner::Completed,
    }
}

pub(crate) fn is(owner: &TagOwner, job: &Meta) -> bool {
    Uid::from(&*owner.uid) == job.uid
}

pub(crate) fn is_running(job: &Job) -> bool {
    job.status.completion_time.is_none() && !job.meta.terminating
}

pub(crate) fn reference_to(job: &Meta) -> TagOwner {
    TagOwner {
        api_version: ImagePullJob::api_version(),
        kind: ImagePullJob::KIND.into(),
        namespace: job.namespace.to_string(),
        name: job.name.to_string(),
        uid: job.uid.to_string(),
        ..TagOwner::default()
    }
}
