//! Everything that the plan for one budget depends on.

pub(crate) use refit_api::podunavailablebudget::PodUnavailableBudget as Spec;
use refit_api::{Gates, Time};
use refit_cache::Custom;
use refit_webhook::pods::Bypass;

use crate::coverage::CoveredPods;

/// A PodUnavailableBudget with its metadata and status.
pub(crate) type BudgetObject = Custom<Spec>;

pub(crate) struct Snapshot<'a> {
    pub(crate) budget: &'a BudgetObject,
    pub(crate) spec: &'a Spec,
    pub(crate) covered: CoveredPods,
    /// The reason why the pods do not reach the webhook, if there is one.
    pub(crate) bypass: Option<Bypass>,
    pub(crate) gates: Gates,
    pub(crate) now: Time,
}
