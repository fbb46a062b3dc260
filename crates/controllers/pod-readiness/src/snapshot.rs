//! What the planner knows about one pod.

use refit_api::Time;
use refit_cache::Pod;

pub(crate) struct Snapshot<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) now: Time,
}
