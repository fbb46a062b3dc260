//! Describes AdvancedCronJob to the rest of Refit, and installs its admission rules and its controller.

use refit_api::Gate;
use refit_api::advancedcronjob::AdvancedCronJob;
use refit_feature::rights::{KRUISE, MANAGE, REVIEW_ACCESS, allow, role};
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller, release};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::author_checked::<AdvancedCronJob>(
        Gate::AdvancedCronJobController,
        "advancedcronjob-workers",
        install,
    )],
    // One of Refit's kinds can be a child only if its controller has started its cache.
    after: &["broadcastjob", "image-pull"],
    rights: &[
        REVIEW_ACCESS,
        &[
            allow("batch", "jobs", MANAGE),
            allow(KRUISE, "broadcastjobs", "create delete"),
            allow(KRUISE, "imagelistpulljobs", "create").with(Gate::ImagePullJobGate),
            allow("batch", "jobs", "get list patch").to(role::CLEAN_UP),
        ],
    ],
    // The finalizer `UNRECORDED` is on the children, so it is not among the kind's own.
    release: Some(|_| Box::new(release::ReleaseRuns)),
    ..Feature::named("advancedcronjob")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    admission::register(context, webhooks);
    controller::spawn(context, options.workers);
}
