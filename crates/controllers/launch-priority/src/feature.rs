//! Describes launch priorities to the rest of Refit, and installs their pod hook and their controller.

use refit_api::Gate;
use refit_feature::rights::{CORE, allow, role};
use refit_feature::{Feature, InstallOptions};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller, release};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    honours: &[Gate::PodWebhook],
    rights: &[&[
        allow(CORE, "configmaps", "get create patch delete"),
        // A barrier is owned by its pod.
        allow(CORE, "pods/finalizers", "update"),
        allow(CORE, "configmaps", "get create patch delete").to(role::CLEAN_UP),
    ]],
    install_always: Some(install),
    release: Some(|_| Box::new(release::OpenBarriers)),
    ..Feature::named("launch-priority")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    admission::register(context, webhooks);
    controller::spawn(context, options.workers);
}
