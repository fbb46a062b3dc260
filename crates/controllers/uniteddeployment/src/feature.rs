//! Describes UnitedDeployment to the rest of Refit, and installs its admission rules and its controller.

use refit_api::Gate;
use refit_api::uniteddeployment::UnitedDeployment;
use refit_feature::rights::{CORE, KRUISE, MANAGE, allow};
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::of::<UnitedDeployment>(
        Gate::UnitedDeploymentController,
        "uniteddeployment-workers",
        install,
    )],
    // A kind can be a subset only if its controller has started its cache.
    after: &["cloneset", "rollout-policy", "statefulset"],
    rights: &[&[
        allow("apps", "controllerrevisions deployments statefulsets", MANAGE),
        allow(KRUISE, "clonesets statefulsets", MANAGE),
        allow(CORE, "pods", "delete"),
    ]],
    ..Feature::named("uniteddeployment")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    admission::register(context, webhooks);
    controller::spawn(context, options.workers);
}
