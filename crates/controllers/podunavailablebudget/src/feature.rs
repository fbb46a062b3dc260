//! Describes PodUnavailableBudget to the rest of Refit, and installs its admission rules and its controller.

use refit_api::Gate;
use refit_api::podunavailablebudget::PodUnavailableBudget as Spec;
use refit_feature::rights::POD_POLICY;
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::guard::Guard;

use crate::{admission, controller};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::pod_policy::<Spec>(
        Gate::PodUnavailableBudgetController,
        "podunavailablebudget-workers",
        install,
    )],
    honours: &[
        Gate::InPlacePodVerticalScaling,
        Gate::PodUnavailableBudgetDeleteGate,
        Gate::PodUnavailableBudgetUpdateGate,
    ],
    rights: &[POD_POLICY],
    ..Feature::named("podunavailablebudget")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    if !Spec::is_enabled(&context.gates) {
        let reach = webhooks.add_kind_without_pods(context, (), Gate::PodUnavailableBudgetDeleteGate);
        return controller::spawn_turned_off(context, reach);
    }

    let guard = Guard::new(context);
    context.set_budget(guard.clone());
    admission::pods::mount(webhooks, &guard);
    let reach = admission::register(context, webhooks);
    controller::spawn(context, reach, options.workers);
}
