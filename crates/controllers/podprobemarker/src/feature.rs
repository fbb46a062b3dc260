//! Describes the two kinds for probes to the rest of Refit, and installs them.

use refit_api::Gate::{self, EnablePodProbeMarkerOnServerless, PodProbeMarkerGate};
use refit_api::podprobe::{FINALIZER, NodePodProbe, PodProbeMarker};
use refit_feature::rights::{CORE, EDIT, KRUISE, READ, REVIEW_ACCESS, allow, role};
use refit_feature::{Feature, Finalizer, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::{admission, controller};

const GATE: Gate = PodProbeMarkerGate;

const MARKERS: ServedKind = ServedKind {
    covers_pods: true,
    ..ServedKind::author_checked::<PodProbeMarker>(GATE, "podprobemarker-workers", install_markers)
};

/// NodePodProbes hold the commands and the output of every namespace.
const NODES: ServedKind = ServedKind {
    when_off: |_, _| {},
    ..ServedKind::of::<NodePodProbe>(GATE, "nodepodprobe-workers", install_nodes).confidential()
};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    kinds: &[MARKERS.with_finalizers(&[Finalizer::Removed(FINALIZER)]), NODES],
    honours: &[EnablePodProbeMarkerOnServerless],
    rights: &[
        REVIEW_ACCESS,
        &[
            allow(CORE, "nodes", READ),
            allow(CORE, "namespaces", READ).with(EnablePodProbeMarkerOnServerless),
            allow(KRUISE, "nodepodprobes", "create delete"),
            // While the gate is off, markers are still told so and released from the finalizer.
            allow(KRUISE, "podprobemarkers", EDIT).always(),
            allow(KRUISE, "podprobemarkers/status", "patch").always(),
            allow(KRUISE, "nodepodprobes", READ).to(role::DAEMON),
            allow(KRUISE, "nodepodprobes/status", "patch").to(role::DAEMON),
        ],
    ],
    install_always: Some(install_always),
    ..Feature::named("podprobemarker")
};

fn install_markers(context: &Context, webhooks: &mut Webhooks, options: InstallOptions<'_>) {
    admission::register_markers(context, webhooks);
    controller::marker::spawn(context, options.workers);
}

fn install_nodes(context: &Context, _: &mut Webhooks, options: InstallOptions<'_>) {
    controller::node::spawn(context, options.workers);
}

fn install_always(context: &Context, webhooks: &mut Webhooks, _: InstallOptions<'_>) {
    admission::guard_node_specs(context, webhooks);
    if !context.gates.is_on(GATE) {
        controller::turned_off::spawn(context);
    }
}
