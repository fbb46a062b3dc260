//! Everything that the planner may know of one distribution.

use std::sync::Arc;

use refit_api::Time;
use refit_api::resourcedistribution::ResourceDistribution;
use refit_cache::{Custom, Key, Namespace, Resource};
use refit_runtime::Unread;
use serde_json::Value;

pub(crate) type DistributionObject = Custom<ResourceDistribution>;

/// Returns an object as it is now, or `None` if it does not exist.
type ReadByName<'a> = &'a dyn Fn(Resource, &Key) -> Result<Option<Value>, Unread>;

pub(crate) struct Snapshot<'a> {
    pub(crate) distribution: &'a DistributionObject,
    /// All namespaces that the manager acts in.
    pub(crate) namespaces: Vec<Arc<Namespace>>,
    pub(crate) read: ReadByName<'a>,
    /// How many copies all distributions together are looking after.
    pub(crate) copies: usize,
    pub(crate) now: Time,
}
