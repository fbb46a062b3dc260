//! Describes CloneSet to the rest of Refit, and installs its admission rules and its controller.

use clap::Args;
use refit_api::Gate;
use refit_api::cloneset::CloneSet;
use refit_feature::rights::{CORE, MANAGE, READ, WORKLOAD, allow};
use refit_feature::{Feature, InstallOptions, ServedKind, flags_of};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::workload::<CloneSet>(Gate::CloneSetController, "cloneset-workers", install)],
    after: &["rollout-policy"],
    honours: &[
        Gate::CloneSetPartitionRollback,
        Gate::CloneSetShortHash,
        Gate::PreDownloadImageForInPlaceUpdate,
        Gate::PreparingUpdateAsUpdate,
        Gate::RecreatePodWhenChangeVCTInCloneSetGate,
        Gate::RestartOnSecretChange,
    ],
    rights: &[WORKLOAD, &[allow(CORE, "persistentvolumeclaims", MANAGE), allow(CORE, "nodes", READ)]],
    flags: CloneSetFlags::augment_args,
    publish_flags: |matches, leader| {
        let flags: CloneSetFlags = flags_of(matches);
        leader.cloneset_exclude_preparing_delete = flags.cloneset_scaling_exclude_preparing_delete;
    },
    ..Feature::named("cloneset")
};

#[derive(Args)]
struct CloneSetFlags {
    /// Replace a CloneSet's pods as soon as they are preparing to be deleted
    #[arg(long, default_value_t = false)]
    cloneset_scaling_exclude_preparing_delete: bool,
}

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    let flags: CloneSetFlags = options.flags();
    admission::register(context, webhooks);
    controller::spawn(context, flags.cloneset_scaling_exclude_preparing_delete, options.workers);
}
