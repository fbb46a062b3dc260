//! Describes the Advanced DaemonSet to the rest of Refit, and installs its admission rules and its controller.

use clap::Args;
use refit_api::Gate;
use refit_api::daemonset::DaemonSet;
use refit_feature::rights::{CORE, READ, WORKLOAD, allow};
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::workload::<DaemonSet>(Gate::DaemonSetController, "daemonset-workers", install)],
    after: &["rollout-policy"],
    honours: &[
        Gate::DaemonSetPruneIneligibleNodes,
        Gate::PreDownloadImageForDaemonSetUpdate,
        Gate::RestartOnSecretChange,
    ],
    rights: &[
        WORKLOAD,
        &[allow("apps", "statefulsets daemonsets", "get"), allow(CORE, "nodes namespaces", READ)],
    ],
    flags: DaemonSetFlags::augment_args,
    ..Feature::named("daemonset")
};

#[derive(Args)]
struct DaemonSetFlags {
    /// Have the scheduler place a DaemonSet's pods, instead of naming their node
    #[arg(long, default_value_t = true)]
    assign_pods_by_scheduler: bool,
}

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    let flags: DaemonSetFlags = options.flags();
    admission::register(context, webhooks);
    controller::spawn(context, flags.assign_pods_by_scheduler, options.workers);
}
