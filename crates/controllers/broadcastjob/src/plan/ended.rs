//! What is left to do for a job that has completed or failed: stopping its pods, and deleting it after its TTL.

use refit_runtime::{Plan, StatusWrite, Target, Write};
use serde_json::json;

use super::survey::membership;
use super::{deletion, status};
use crate::Snapshot;

pub(super) fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let (job, reconcile) = (snapshot.job, &snapshot.reconcile);
    let mut plan = Plan { job_counts: Some(status::counts(&job.status)), ..Plan::default() };
    // Only Refit writes this condition. The pods of a job that OpenKruise ended stay as OpenKruise left them.
    if job.status.conditions.iter().any(|condition| condition.kind == "Waiting") {
        let is_member = membership(&job.meta);
        let running = snapshot.pods.iter().filter(|pod| pod.is_active() && is_member(pod));
        let stop = running.map(|pod| deletion(pod, "its job has ended"));
        plan.actions.extend(stop.take(2 * Plan::MAX_ACTIONS));
    }
    for failure in reconcile.failures {
        plan.wait_for_retry(failure);
    }
    let ttl_seconds = job.spec.as_ref().ok().and_then(|spec| spec.ttl_seconds);
    if let Some((completed, ttl_seconds)) = job.status.completion_time.zip(ttl_seconds) {
        plan.delete_when_expired(job, completed, ttl_seconds, reconcile.now);
    }
    // Tools take a job for unfinished while this field is behind. A patch leaves the rest of the status as it is.
    if job.status.observed_generation != job.meta.generation {
        let patch = json!({"status": {"observedGeneration": job.meta.generation}});
        let write = Write::patch_subresource(Target::unchanged(job), "status", patch);
        plan.status = Some(StatusWrite { write, is_urgent: true });
    }
    plan
}
