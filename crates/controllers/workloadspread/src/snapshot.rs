//! Everything that the plan for one WorkloadSpread depends on.

mod target;

use std::sync::Arc;

use refit_api::workloadspread::WorkloadSpread;
use refit_cache::{Node, Pod};
use refit_runtime::ReconcileContext;
use refit_webhook::pods::Bypass;

pub(crate) use self::target::{Adoptable, TargetReader, TargetState, read_adoptable};
use crate::membership::Spread;

pub(crate) struct Snapshot<'a> {
    pub(crate) object: &'a Spread,
    pub(crate) spread: &'a WorkloadSpread,
    pub(crate) target_state: &'a TargetState,
    /// All pods of the target.
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) node: &'a dyn Fn(&str) -> Option<Arc<Node>>,
    pub(crate) versioned_kinds: &'a [String],
    /// The reason why new pods would not reach the webhook, if there is one.
    pub(crate) bypass: Option<Bypass>,
    pub(crate) reconcile: ReconcileContext<'a>,
}
