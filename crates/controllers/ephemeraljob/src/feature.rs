//! Describes EphemeralJob to the rest of Refit, and installs its admission rules and its controller.

use refit_api::Gate;
use refit_api::ephemeraljob::{EphemeralJob, INHERITED_FINALIZER};
use refit_feature::rights::{CORE, KRUISE, REVIEW_ACCESS, allow};
use refit_feature::{Feature, Finalizer, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::author_checked::<EphemeralJob>(
        Gate::EphemeralJobController,
        "ephemeraljob-workers",
        install,
    )
    .with_finalizers(&[Finalizer::Removed(INHERITED_FINALIZER)])],
    rights: &[
        REVIEW_ACCESS,
        &[allow(CORE, "pods/ephemeralcontainers", "patch"), allow(KRUISE, "ephemeraljobs", "delete")],
    ],
    ..Feature::named("ephemeraljob")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    webhooks.add_kind::<EphemeralJob>(admission::EphemeralJobChecks(context.clone()));
    controller::spawn(context, options.workers);
}
