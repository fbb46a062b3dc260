//! Describes pod readiness to the rest of Refit, and installs its admission rule and its controller.

use refit_api::Gate;
use refit_feature::{Feature, InstallOptions};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller, release};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    // The gate is added in the pod hook that launch-priority mounts.
    after: &["launch-priority"],
    honours: &[Gate::KruisePodReadinessGate],
    install_always: Some(install),
    release: Some(|_| Box::new(release::OpenGates)),
    ..Feature::named("pod-readiness")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    admission::register(context, webhooks);
    let workloads = options.kinds().filter(|kind| kind.opens_readiness_gates).map(|kind| kind.resource);
    controller::spawn(context, workloads.collect(), options.workers);
}
