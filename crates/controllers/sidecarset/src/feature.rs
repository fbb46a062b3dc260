//! Describes SidecarSet to the rest of Refit, and installs its admission rules and its controller.

use refit_api::Gate;
use refit_api::sidecarset::SidecarSet;
use refit_feature::rights::{CORE, MANAGE, READ, allow};
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller, stores};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::pod_policy::<SidecarSet>(Gate::SidecarSetController, "sidecarset-workers", install)],
    after: &["rollout-policy"],
    honours: &[
        Gate::EnableSortSidecarContainerByName,
        Gate::PodWebhook,
        Gate::SidecarSetPatchPodMetadataDefaultsAllowed,
    ],
    rights: &[&[allow("apps", "controllerrevisions", MANAGE), allow(CORE, "namespaces nodes", READ)]],
    ..Feature::named("sidecarset")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    let stores = stores::SidecarStores::watch(context);
    let checks = admission::SetChecks { context: context.clone(), stores: stores.clone() };
    let reach = if context.gates.is_on(Gate::PodWebhook) {
        let hook = admission::pods::mount(context, &stores, webhooks);
        webhooks.add_kind_with_pods(context, checks, vec![hook], |_, set, _| admission::pods::covers(set))
    } else {
        webhooks.add_kind_without_pods(context, checks, Gate::PodWebhook)
    };
    controller::spawn(context, stores, reach, options.workers);
}
