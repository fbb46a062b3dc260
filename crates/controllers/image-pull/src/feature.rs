//! Describes the three kinds that pull images to the rest of Refit, and installs them.

use std::time::Duration;

use clap::Args;
use refit_api::Gate;
use refit_api::images::{ImageListPullJob, ImagePullJob, NodeImage};
use refit_feature::rights::{CORE, KRUISE, READ, allow, role};
use refit_feature::{Feature, Finalizer, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_runtime::process::parse_duration;
use refit_webhook::Webhooks;

use crate::{admission, controller, plan};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[
        ServedKind::of::<NodeImage>(Gate::ImagePullJobGate, "nodeimage-workers", install_node_images),
        ServedKind::one_off::<ImagePullJob>(Gate::ImagePullJobGate, "imagepulljob-workers", install_jobs)
            .with_finalizers(&[Finalizer::Removed(plan::job::FINALIZER)]),
        ServedKind::one_off::<ImageListPullJob>(
            Gate::ImagePullJobGate,
            "imagelistpulljob-workers",
            install_list_jobs,
        ),
    ],
    rights: &[&[
        allow(KRUISE, "nodeimages imagepulljobs", "create delete"),
        allow(KRUISE, "imagelistpulljobs", "delete"),
        allow(CORE, "secrets", "get"),
        allow(CORE, "secrets", "get list create patch delete").to(role::SECRET_COPIES),
        allow(CORE, "secrets", "get").to(role::DAEMON_SECRETS),
        allow(KRUISE, "nodeimages", READ).to(role::DAEMON).with(Gate::KruiseDaemon),
        allow(KRUISE, "nodeimages/status", "patch").to(role::DAEMON).with(Gate::KruiseDaemon),
    ]],
    flags: ImagePullFlags::augment_args,
    ..Feature::named("image-pull")
};

#[derive(Args)]
struct ImagePullFlags {
    /// How long a node is ready before images can be pulled onto it
    #[arg(long, default_value = "30s", value_parser = parse_duration)]
    nodeimage_creation_delay: Duration,
    /// How many seconds longer than its job needs it a finished pull stays in a NodeImage
    #[arg(long, default_value_t = 300)]
    default_ttlseconds_for_always_nodeimage: u32,
}

fn install_node_images(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    let delay = options.flags::<ImagePullFlags>().nodeimage_creation_delay;
    webhooks.add_kind::<NodeImage>(admission::StampTags);
    controller::node_image::spawn(context, delay, options.workers);
}

fn install_jobs(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    let ttl_margin_seconds = options.flags::<ImagePullFlags>().default_ttlseconds_for_always_nodeimage;
    webhooks.add_kind::<ImagePullJob>(());
    controller::job::spawn(context, ttl_margin_seconds, options.workers);
}

fn install_list_jobs(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    webhooks.add_kind::<ImageListPullJob>(());
    controller::list_job::spawn(context, options.workers);
}
