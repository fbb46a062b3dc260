//! SidecarSet: admission puts sidecars into new pods, and the controller upgrades their images in place.

mod admission;
mod annotations;
mod catalog;
mod controller;
mod directory;
mod history;
mod inject;
mod namespace;
mod plan;
mod pod_admission;
mod preview;
#[cfg(test)]
mod tests;

#[doc(hidden)]
pub use preview::preview;
use refit_api::Gate;
use refit_api::sidecarset::SidecarSet;
use refit_runtime::Context;
use refit_webhook::Webhooks;
use serde_json::Value;

type Set = refit_cache::Custom<SidecarSet>;

/// Registers SidecarSet's admission rules, for itself and for pods, and starts its controller.
pub fn install(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    let directory = directory::Directory::watch(context);
    let checks = admission::SetChecks { context: context.clone(), directory: directory.clone() };
    let reach = if context.gates.is_on(Gate::PodWebhook) {
        let hook = pod_admission::mount(context, &directory, webhooks);
        webhooks.add_kind_with_pods(context, checks, vec![hook], |_, set, _| pod_admission::covers(set))
    } else {
        webhooks.add_kind_without_pods(context, checks, Gate::PodWebhook)
    };
    controller::spawn(context, directory, reach, workers);
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
