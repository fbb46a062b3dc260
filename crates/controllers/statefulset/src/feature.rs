//! Describes the Advanced StatefulSet to the rest of Refit, and installs its admission rules and its controller.

use refit_api::Gate;
use refit_api::statefulset::StatefulSet;
use refit_feature::rights::{CORE, MANAGE, READ, WORKLOAD, allow};
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::workload::<StatefulSet>(
        Gate::StatefulSetController,
        "statefulset-workers",
        install,
    )],
    after: &["rollout-policy"],
    honours: &[
        Gate::PodIndexLabel,
        Gate::PreDownloadImageForInPlaceUpdate,
        Gate::PreparingUpdateAsUpdate,
        Gate::RestartOnSecretChange,
        Gate::StatefulSetAutoDeletePVC,
        Gate::StatefulSetAutoResizePVCGate,
        Gate::StatefulSetStartOrdinal,
    ],
    rights: &[
        WORKLOAD,
        &[
            allow("apps", "statefulsets daemonsets", "get"),
            allow(CORE, "persistentvolumeclaims", MANAGE),
            allow("storage.k8s.io", "storageclasses", READ).with(Gate::StatefulSetAutoResizePVCGate),
        ],
    ],
    ..Feature::named("statefulset")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    admission::register(context, webhooks);
    controller::spawn(context, options.workers);
}
