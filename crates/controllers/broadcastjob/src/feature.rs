//! Describes the BroadcastJob to the rest of Refit, and installs its admission rules and its controller.

use clap::Args;
use refit_api::Gate;
use refit_api::broadcastjob::BroadcastJob;
use refit_feature::rights::{CORE, KRUISE, READ, REVIEW_ACCESS, allow};
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind {
        owns_pods: true,
        ..ServedKind::author_checked::<BroadcastJob>(
            Gate::BroadcastJobController,
            "broadcastjob-workers",
            install,
        )
    }],
    rights: &[
        REVIEW_ACCESS,
        &[
            allow(CORE, "pods", "create delete"),
            allow(CORE, "nodes namespaces", READ),
            allow(KRUISE, "broadcastjobs", "delete"),
        ],
    ],
    flags: BroadcastJobFlags::augment_args,
    ..Feature::named("broadcastjob")
};

#[derive(Args)]
struct BroadcastJobFlags {
    /// Have the scheduler place a BroadcastJob's pods, instead of naming their node
    #[arg(long, default_value_t = true)]
    assign_bcj_pods_by_scheduler: bool,
}

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    let flags: BroadcastJobFlags = options.flags();
    admission::register(context, webhooks);
    controller::spawn(context, flags.assign_bcj_pods_by_scheduler, options.workers);
}
