//! Describes PersistentPodState to the rest of Refit, and installs its admission rules and its controllers.

use std::sync::Arc;

use refit_api::Gate;
use refit_api::persistentpodstate::PersistentPodState;
use refit_feature::rights::{CORE, KRUISE, READ, allow, role};
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::admission::{self, PodStateChecks};
use crate::custom_kinds::CustomKindsCache;
use crate::{controller, generator, metrics};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::pod_policy::<PersistentPodState>(
        Gate::PersistentPodStateController,
        "persistentpodstate-workers",
        install,
    )],
    honours: &[Gate::PodWebhook],
    rights: &[&[
        allow(KRUISE, "persistentpodstates", "create delete"),
        allow(CORE, "namespaces nodes", READ),
        allow("apps apps.kruise.io", "statefulsets", READ),
        // This is for the list of custom kinds.
        allow(CORE, "configmaps", "get").to(role::OWN_NAMESPACE),
    ]],
    ..Feature::named("persistentpodstate")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    let custom_kinds = Arc::new(CustomKindsCache::new(&context.settings.namespace));
    let checks = PodStateChecks { context: context.clone(), custom_kinds: custom_kinds.clone() };
    let reach = if context.gates.is_on(Gate::PodWebhook) {
        let hooks = admission::pods::mount(context, webhooks);
        webhooks.add_kind_with_pods_by_hook(context, checks, hooks, admission::pods::covers)
    } else {
        webhooks.add_kind_without_pods(context, checks, Gate::PodWebhook)
    };
    metrics::follow(&context.cache.store());
    controller::spawn(context, custom_kinds.clone(), reach, options.workers);
    generator::spawn(context, custom_kinds);
}
