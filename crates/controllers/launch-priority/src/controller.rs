//! Plans a pod's barrier whenever the pod changes, so that ConfigMaps need not be watched.

use refit_cache::Pod;
use refit_runtime::{
    Action, Basis, Context, Controller, Event, Intent, Plan, Reads, ReconcileContext, StatusRole,
};

use crate::plan::{needs_barrier, plan};
use crate::snapshot::{Snapshot, barrier_key};

const FAILED: &str = "FailedLaunchBarrier";
/// No watch tells when a user's ConfigMap with the barrier's name has been deleted.
const FOREIGN_BARRIER_RETRY_SECONDS: i64 = 5;

struct Barriers;

pub(crate) fn spawn(context: &Context, workers: usize) {
    refit_runtime::spawn(context, workers, |_| Barriers);
}

impl Controller for Barriers {
    type Object = Pod;

    const NAME: &'static str = "container-launch-priority-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn concerns(&self, pod: &Pod) -> bool {
        needs_barrier(pod)
    }

    fn plan(&self, pod: &Pod, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let key = barrier_key(pod);
        match Snapshot::read(pod, reads).and_then(|snapshot| plan(&snapshot)) {
            Ok(writes) => {
                let failure_event = Some((FAILED, "Containers wait, since Refit cannot write the ConfigMap"));
                Action { failure_event, ..Action::new(Intent::Maintain, &key.name, writes) }.into()
            }
            Err(error) => {
                let text =
                    format!("Containers wait, since the ConfigMap {} cannot be written: {error:#}", key.name);
                let look_again = Some(reconcile.now.plus_seconds(FOREIGN_BARRIER_RETRY_SECONDS));
                Plan { events: vec![Event::warning(FAILED, text)], look_again, ..Plan::default() }
            }
        }
    }

    fn rests_on(&self, _: &Pod) -> Vec<Basis> {
        Vec::new()
    }
}
