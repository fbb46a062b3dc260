//! WorkloadSpread: admission gives each new pod a subset, and the controller keeps the counts and deletion costs.

mod admission;
mod allow_list;
mod controller;
mod inject;
mod membership;
mod places;
mod plan;
mod pod_admission;
mod survey;
#[cfg(test)]
mod tests;
mod turned_off;
mod workloads;

use std::sync::Arc;

use refit_api::Gate;
use refit_api::workloadspread::WorkloadSpread;
use refit_runtime::Context;
use refit_webhook::Webhooks;

/// Registers WorkloadSpread's admission rules, for itself and for pods, and starts its controller.
pub fn install(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    if !context.gates.is_on(Gate::WorkloadSpread) {
        let reach = webhooks.add_kind_without_pods(context, (), Gate::WorkloadSpread);
        return turned_off::spawn(context, reach);
    }
    let allow_lists = Arc::new(allow_list::AllowLists::new(context));
    let hooks = pod_admission::mount(context, &allow_lists, webhooks);
    let checks = admission::SpreadChecks { context: context.clone(), allow_lists: allow_lists.clone() };
    let reach = webhooks.add_kind_with_pods::<WorkloadSpread>(context, checks, hooks, pod_admission::covers);
    controller::spawn(context, allow_lists, reach, workers);
}
