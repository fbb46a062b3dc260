//! Gathers the pods of each job for the planner, and says what wakes a job.

use refit_cache::{Key, Pod, Store};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};

use crate::plan::plan;
use crate::snapshot::{EphemeralJobObject, Snapshot, is_started_in};

struct EphemeralJobs {
    pods: Store<Pod>,
}

pub(crate) fn spawn(context: &Context, workers: usize) {
    refit_runtime::spawn(context, workers, |watches| {
        let jobs: Store<EphemeralJobObject> = context.cache.store();
        EphemeralJobs { pods: watches.mapped(move |old, new| woken(&jobs, old, new)) }
    });
}

/// Returns the unfinished jobs that match the pod or have started in it, before or after its change.
fn woken(jobs: &Store<EphemeralJobObject>, old: Option<&Pod>, new: Option<&Pod>) -> Vec<Key> {
    let Some(namespace) = new.or(old).map(|pod| &pod.meta.namespace) else { return Vec::new() };
    let is_concerned = |job: &EphemeralJobObject| {
        let Ok(spec) = &job.spec else { return false };
        old.into_iter()
            .chain(new)
            .any(|pod| pod.meta.labels.matches(&spec.selector) || is_started_in(job, pod))
    };
    let jobs = jobs.in_namespace(namespace);
    jobs.iter()
        .filter(|job| !job.status.is_finished() && is_concerned(job))
        .map(|job| job.meta.key())
        .collect()
}

impl Controller for EphemeralJobs {
    type Object = EphemeralJobObject;

    const NAME: &'static str = "ephemeraljob-controller";
    const STATUS: StatusRole = StatusRole::Decision;

    fn plan(&self, job: &EphemeralJobObject, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        let pods =
            if job.status.is_finished() { Vec::new() } else { self.pods.in_namespace(&job.meta.namespace) };
        plan(&Snapshot { job, pods, reconcile })
    }

    fn rests_on(&self, job: &EphemeralJobObject) -> Vec<Basis> {
        let spec = job.spec.iter().filter(|_| !job.status.is_finished());
        spec.map(|spec| Basis::selected(&self.pods, &job.meta, &spec.selector)).collect()
    }
}
