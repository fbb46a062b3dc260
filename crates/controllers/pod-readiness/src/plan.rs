//! Decides whether a pod's `KruisePodReady` condition is set here, and sets it.

use refit_cache::{Pod, Resource};
use refit_inplace_update::PodEdit;
use refit_runtime::{Action, Intent, Plan};

use crate::snapshot::Snapshot;

/// `workloads` are the kinds whose controllers open the gates of their own pods.
pub(crate) fn needs_opening(pod: &Pod, workloads: &[Resource]) -> bool {
    pod.spec.has_kruise_gate
        && pod.kruise_ready.is_none()
        && pod.is_active()
        && !pod.meta.controller().is_some_and(|owner| workloads.iter().any(|workload| owner.is(workload)))
}

pub(crate) fn plan(&Snapshot { pod, now }: &Snapshot<'_>) -> Plan {
    let mut edit = PodEdit::default();
    edit.open_unset_kruise_gate(pod);
    Action::new(Intent::Maintain, &pod.meta.name, vec![edit.into_write(pod, now)]).into()
}
