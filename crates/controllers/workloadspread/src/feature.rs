//! Describes WorkloadSpread to the rest of Refit, and installs its admission rules and its controller.

use std::sync::Arc;

use clap::Args;
use refit_api::Gate;
use refit_api::workloadspread::WorkloadSpread;
use refit_feature::rights::{CORE, POD_POLICY, READ, allow};
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, allow_list, controller};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::pod_policy::<WorkloadSpread>(
        Gate::WorkloadSpreadController,
        "workloadspread-workers",
        install,
    )],
    honours: &[Gate::WorkloadSpread],
    rights: &[POD_POLICY, &[allow(CORE, "nodes", READ), allow(CORE, "pods", "delete")]],
    flags: SpreadFlags::augment_args,
    ..Feature::named("workloadspread")
};

/// The default of `--ws-enabled-versioned-status`.
pub(crate) const VERSIONED_KINDS: &str = "deployment,replicaset";

#[derive(Args)]
struct SpreadFlags {
    /// The workload kinds each of whose revisions gets a WorkloadSpread's full limits
    #[arg(long, default_value = VERSIONED_KINDS, value_delimiter = ',')]
    ws_enabled_versioned_status: Vec<String>,
}

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    if !context.gates.is_on(Gate::WorkloadSpread) {
        let reach = webhooks.add_kind_without_pods(context, (), Gate::WorkloadSpread);
        return controller::spawn_turned_off(context, reach);
    }
    let allow_lists = Arc::new(allow_list::AllowListCache::new(context));
    let versioned_kinds = options.flags::<SpreadFlags>().ws_enabled_versioned_status;
    let hooks = admission::pods::mount(context, &allow_lists, versioned_kinds.clone(), webhooks);
    let checks = admission::SpreadChecks { context: context.clone(), allow_lists: allow_lists.clone() };
    let reach =
        webhooks.add_kind_with_pods::<WorkloadSpread>(context, checks, hooks, admission::pods::covers);
    controller::spawn(context, allow_lists, reach, versioned_kinds, options.workers);
}
