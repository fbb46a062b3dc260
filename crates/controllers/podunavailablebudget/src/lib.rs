//! PodUnavailableBudget: one count of disruptions that deletions, evictions and updates all draw on.
//!
//! The count lives in the budget's status. Admission spends from it on any replica ([`spending`]), and the
//! leader works it out anew from the pods ([`plan`]). Both write conditionally, so neither undoes the other.

mod admission;
mod availability;
mod census;
mod controller;
mod guard;
mod plan;
mod pod_admission;
mod reports;
mod spending;
#[cfg(test)]
mod tests;
mod turned_off;

use refit_api::Gate;
use refit_api::podunavailablebudget::PodUnavailableBudget as Spec;
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::guard::Guard;
use crate::reports::Reports;

type Budget = refit_cache::Custom<Spec>;

/// Registers the admission of budgets and of their pods, and starts the controller.
pub fn install(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    if !Spec::is_enabled(&context.gates) {
        let reach = webhooks.add_kind_without_pods(context, (), Gate::PodUnavailableBudgetDeleteGate);
        return turned_off::spawn(context, reach);
    }
    let (workloads, reports) = (context.owners.clone(), Reports::start(context));
    let guard = Guard::new(context, &workloads, &reports);
    context.set_budget(guard.clone());
    pod_admission::mount(webhooks, &guard);
    let reach = admission::register(context, webhooks, &workloads);
    controller::spawn(context, reach, workers);
}
