//! Describes ContainerRecreateRequest to the rest of Refit, and installs its admission rules and its controller.

use refit_api::Gate;
use refit_api::containerrecreaterequest::{ContainerRecreateRequest, UNREADY_ACQUIRED};
use refit_feature::rights::{CORE, KRUISE, READ, allow, role};
use refit_feature::{Feature, Finalizer, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller, release};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::one_off::<ContainerRecreateRequest>(Gate::KruiseDaemon, "crr-workers", install)
        .with_finalizers(&[Finalizer::Removed(UNREADY_ACQUIRED)])],
    rights: &[&[
        allow(CORE, "nodes", READ),
        allow(KRUISE, "containerrecreaterequests", "delete"),
        allow(KRUISE, "containerrecreaterequests", READ).to(role::DAEMON),
        allow(KRUISE, "containerrecreaterequests/status", "patch").to(role::DAEMON),
        allow(KRUISE, "containerrecreaterequests", "get watch").to(role::CLEAN_UP).always(),
    ]],
    release: Some(release::start),
    ..Feature::named("container-restart")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    webhooks.add_kind::<ContainerRecreateRequest>(admission::AgainstPod(context.clone()));
    controller::spawn(context, options.workers);
}
