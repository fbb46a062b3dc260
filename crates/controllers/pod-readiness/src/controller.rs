//! Reconciles the pods whose `KruisePodReady` condition nothing else would set.

use refit_cache::{Pod, Resource};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};

use crate::plan::{needs_opening, plan};
use crate::snapshot::Snapshot;

struct ReadinessGates {
    /// The kinds whose controllers open the gates of their own pods.
    workloads: Vec<Resource>,
}

pub(crate) fn spawn(context: &Context, workloads: Vec<Resource>, workers: usize) {
    refit_runtime::spawn(context, workers, |_| ReadinessGates { workloads });
}

impl Controller for ReadinessGates {
    type Object = Pod;

    const NAME: &'static str = "pod-readiness-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn concerns(&self, pod: &Pod) -> bool {
        needs_opening(pod, &self.workloads)
    }

    fn plan(&self, pod: &Pod, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        plan(&Snapshot { pod, now: reconcile.now })
    }

    fn rests_on(&self, _: &Pod) -> Vec<Basis> {
        Vec::new()
    }
}
