//! The planners of the four controllers.

pub(crate) mod job;
pub(crate) mod list_job;
pub(crate) mod node_image;
pub(crate) mod secrets;

use refit_api::Time;
use refit_api::images::Completion;
use refit_cache::{Meta, View};
use refit_runtime::Plan;

/// Whether a job that has ended was edited since. A status without a generation, as OpenKruise writes it, is left alone.
fn is_behind(observed_generation: i64, job: &Meta) -> bool {
    observed_generation != 0 && observed_generation != job.generation && !job.terminating
}

/// Plans to delete a job that ended at `completed` once its `ttlSecondsAfterFinished` is over.
fn expire(job: &impl View, completion: Completion, completed: Time, now: Time, plan: &mut Plan) {
    if let Completion::Always { ttl_seconds: Some(ttl), .. } = completion {
        plan.delete_when_expired(job, completed, ttl, now);
    }
}
