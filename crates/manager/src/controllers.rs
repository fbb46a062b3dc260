//! The controllers that the manager runs.

use refit_api::cloneset::CloneSet;
use refit_api::containerrecreaterequest::ContainerRecreateRequest;
use refit_api::daemonset::DaemonSet;
use refit_api::images::{ImageListPullJob, ImagePullJob, NodeImage};
use refit_api::podunavailablebudget::PodUnavailableBudget;
use refit_api::sidecarset::SidecarSet;
use refit_api::statefulset::StatefulSet;
use refit_api::uniteddeployment::UnitedDeployment;
use refit_api::volumeresize::VolumeResize;
use refit_api::workloadspread::WorkloadSpread;
use refit_api::{Gate, Kind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::crds;
use crate::flags::Flags;

pub(crate) const CONTROLLERS: &[Controller] = &[
    Controller::of::<CloneSet>(Gate::CloneSetController, "cloneset-workers", refit_cloneset::install),
    Controller::of::<StatefulSet>(
        Gate::StatefulSetController,
        "statefulset-workers",
        refit_statefulset::install,
    ),
    Controller::of::<DaemonSet>(Gate::DaemonSetController, "daemonset-workers", refit_daemonset::install),
    // After the kinds that its subsets can be.
    Controller::of::<UnitedDeployment>(
        Gate::UnitedDeploymentController,
        "uniteddeployment-workers",
        refit_uniteddeployment::install,
    ),
    Controller::of::<SidecarSet>(Gate::SidecarSetController, "sidecarset-workers", refit_sidecarset::install),
    Controller::of::<NodeImage>(
        Gate::ImagePullJobGate,
        "nodeimage-workers",
        refit_image_pull::install_node_images,
    ),
    Controller::of_task::<ImagePullJob>(
        Gate::ImagePullJobGate,
        "imagepulljob-workers",
        refit_image_pull::install_jobs,
    ),
    Controller::of_task::<ImageListPullJob>(
        Gate::ImagePullJobGate,
        "imagelistpulljob-workers",
        refit_image_pull::install_list_jobs,
    ),
    Controller::of::<WorkloadSpread>(
        Gate::WorkloadSpreadController,
        "workloadspread-workers",
        refit_workloadspread::install,
    ),
    Controller::of::<PodUnavailableBudget>(
        Gate::PodUnavailableBudgetController,
        "podunavailablebudget-workers",
        refit_podunavailablebudget::install,
    ),
    Controller::of_task::<ContainerRecreateRequest>(
        Gate::KruiseDaemon,
        "crr-workers",
        refit_node_tasks::install_recreate_requests,
    ),
    Controller::of_task::<VolumeResize>(
        Gate::VolumeResize,
        "volumeresize-workers",
        refit_volume_resize::install,
    ),
];

type Install = fn(&Context, &mut Webhooks, usize);

pub(crate) struct Controller {
    pub(crate) gate: Gate,
    pub(crate) workers_flag: &'static str,
    kind: &'static str,
    pub(crate) group: &'static str,
    pub(crate) plural: &'static str,
    version: &'static str,
    add_conversion: fn(&mut Webhooks),
    when_off: fn(&mut Webhooks, Gate),
    install: Install,
}

impl Controller {
    const fn of<K: Kind>(gate: Gate, workers_flag: &'static str, install: Install) -> Self {
        let add_conversion = Webhooks::add_conversion::<K>;
        Self {
            gate,
            workers_flag,
            kind: K::KIND,
            group: K::GROUP,
            plural: K::PLURAL,
            version: K::STORED_VERSION,
            add_conversion,
            when_off: Webhooks::warn_of_creation::<K>,
            install,
        }
    }

    /// A request for one-off work, which is refused while the gate is off instead of waiting for ever.
    const fn of_task<K: Kind>(gate: Gate, workers_flag: &'static str, install: Install) -> Self {
        Self { when_off: Webhooks::refuse_creation::<K>, ..Self::of::<K>(gate, workers_flag, install) }
    }
}

/// Starts every controller that can run, and returns the webhooks that they need.
pub(crate) async fn install(context: &Context, flags: &Flags) -> anyhow::Result<Webhooks> {
    let mut webhooks = Webhooks::new(context.gates);
    for controller in CONTROLLERS {
        let Controller { kind, gate, plural, group, version, .. } = controller;
        let served =
            crds::served_versions(&context.client, &format!("{plural}.{group}"), flags.serve_all_versions)
                .await?;
        // Stored objects must stay readable in every version, even with their controller off.
        (controller.add_conversion)(&mut webhooks);
        if !context.gates.is_on(*gate) {
            tracing::info!("skipping the {kind} controller: {gate} is off");
            (controller.when_off)(&mut webhooks, *gate);
        } else if served.iter().all(|served| served != version) {
            tracing::warn!("skipping the {kind} controller: no CRD serves it as {version}");
        } else {
            (controller.install)(context, &mut webhooks, flags.workers(controller));
        }
    }
    refit_node_tasks::install_for_pods(context, &mut webhooks);
    if context.gates.is_on(Gate::StatefulSetController) {
        refit_volume_resize::warn_of_idle_size_edits(context, &mut webhooks);
    }
    refit_deletion_protection::install(context, &mut webhooks);
    Ok(webhooks)
}
