//! Describes the policies to the rest of Refit, and installs their admission rules and their caches.

use clap::Args;
use refit_api::rolloutpolicy::{ClusterRolloutPolicy, RolloutPolicy};
use refit_api::{Gate, Kind};
use refit_cache::Custom;
use refit_feature::rights::{CORE, READ, allow};
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::admission::CheckAdmission;
use crate::prometheus::{CheckFlags, Prometheus};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[
        ServedKind::settings::<RolloutPolicy>(Gate::StagedRollouts, install::<RolloutPolicy>),
        ServedKind::settings::<ClusterRolloutPolicy>(Gate::StagedRollouts, install::<ClusterRolloutPolicy>),
    ],
    rights: &[&[allow(CORE, "namespaces nodes", READ)]],
    flags: CheckFlags::augment_args,
    ..Feature::named("rollout-policy")
};

fn install<K: Kind + PartialEq>(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    let flags: CheckFlags = options.flags();
    webhooks.add_kind::<K>(CheckAdmission { obstacle: flags.obstacle(K::NAMESPACED) });
    if let Some(prometheus) = Prometheus::new(flags) {
        context.set_metric_source(prometheus);
    }
    // The workloads' controllers use this store only if it has been started.
    context.cache.store::<Custom<K>>();
}
