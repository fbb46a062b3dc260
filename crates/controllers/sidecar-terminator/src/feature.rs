//! Describes the sidecar terminator to the rest of Refit, and installs its controller.

use clap::Args;
use clap::builder::RangedU64ValueParser;
use refit_api::Gate;
use refit_feature::rights::{CORE, KRUISE, allow};
use refit_feature::{Feature, InstallOptions};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::controller;

/// The descriptor of this feature. Its gate needs that of the ContainerRecreateRequests, whose rights it uses too.
pub const FEATURE: Feature = Feature {
    after: &["container-restart"],
    honours: &[Gate::SidecarTerminator],
    rights: &[&[
        allow(KRUISE, "containerrecreaterequests", "create").with(Gate::SidecarTerminator),
        // A request is controlled by its pod.
        allow(CORE, "pods/finalizers", "update").with(Gate::SidecarTerminator),
    ]],
    flags: TerminatorFlags::augment_args,
    install_always: Some(install),
    ..Feature::named("sidecar-terminator")
};

#[derive(Args)]
struct TerminatorFlags {
    /// How many pods whose sidecars are to be stopped are planned at once
    #[arg(long, value_name = "COUNT", default_value_t = 3)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=10_000))]
    sidecarterminator_workers: usize,
}

fn install(context: &Context, _: &mut Webhooks, options: InstallOptions<'_>) {
    // Without the CRD of the requests, there is no store of them and no way to stop a sidecar.
    if context.gates.is_on(Gate::SidecarTerminator)
        && let Some(requests) = context.cache.started_store()
    {
        controller::spawn(context, requests, options.flags::<TerminatorFlags>().sidecarterminator_workers);
    }
}
