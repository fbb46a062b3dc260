//! Describes VolumeResize to the rest of Refit, and installs its admission rules and its controller.

use refit_api::Gate;
use refit_api::volumeresize::VolumeResize;
use refit_feature::rights::{CORE, EDIT, MANAGE, READ, allow, role};
use refit_feature::{Feature, Finalizer, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller, plan, stores};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[ServedKind::one_off::<VolumeResize>(Gate::VolumeResize, "volumeresize-workers", install)
        // Only a manager can bring back a StatefulSet that it has deleted in order to create it again.
        .with_finalizers(&[Finalizer::Awaited {
            name: plan::FINALIZER,
            work: "recreating its StatefulSet",
        }])],
    // Advanced StatefulSets and CloneSets are resized only if their controllers have started their caches.
    after: &["statefulset", "cloneset"],
    rights: &[&[
        allow("refit.dev", "volumeresizes", "create delete"),
        allow("apps", "statefulsets", MANAGE),
        allow(CORE, "persistentvolumeclaims", EDIT),
        allow(CORE, "pods/eviction", "create"),
        allow(CORE, "nodes", READ),
        allow(CORE, "namespaces", "get"),
        allow(CORE, "resourcequotas", "list"),
        allow("storage.k8s.io", "storageclasses", READ),
        // These Secrets are the journals of the StatefulSets that are being recreated.
        allow(CORE, "secrets", "get create delete").to(role::OWN_NAMESPACE),
    ]],
    install_always: Some(|context, webhooks, _| {
        if context.gates.is_on(Gate::StatefulSetController) {
            admission::warn_of_idle_size_edits(context, webhooks);
        }
    }),
    ..Feature::named("volume-resize")
};

fn install(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    let stores = stores::ResizeStores::new(context);
    admission::register(&stores, webhooks);
    controller::spawn(&stores, options.workers);
}
