//! Describes ResourceDistribution to the rest of Refit, and installs its admission rules and its controller.

use refit_api::Gate;
use refit_api::resourcedistribution::ResourceDistribution;
use refit_feature::rights::{CORE, READ, REVIEW_ACCESS, allow};
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::author_checked::<ResourceDistribution>(
        Gate::ResourceDistributionGate,
        "resourcedistribution-workers",
        install,
    )
    // A distribution holds its Secret in plain text.
    .confidential()],
    rights: &[
        REVIEW_ACCESS,
        &[allow(CORE, "namespaces", READ), allow(CORE, "secrets configmaps", "get create patch delete")],
    ],
    ..Feature::named("resourcedistribution")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    admission::register(context, webhooks);
    controller::spawn(context, options.workers);
}
