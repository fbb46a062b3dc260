//! Adds the job's containers to as many further pods as `parallelism` allows.

use std::collections::HashMap;

use refit_api::WaitReason;
use refit_api::ephemeraljob::{EphemeralJob, JOB_ID_ENV};
use refit_api::json::{items, set};
use refit_cache::{Pod, Uid};
use refit_runtime::{Action, Cause, Failure, Intent, Plan, Target, Write};
use serde_json::{Value, json};

use super::targets::JobTargets;
use crate::snapshot::Snapshot;

pub(super) fn in_next_pods(
    snapshot: &Snapshot<'_>,
    spec: &EphemeralJob,
    targets: &JobTargets<'_>,
    plan: &mut Plan,
) {
    let busy = targets.started.iter().filter(|started| started.is_busy()).count();
    let (room, mut starts) = ((spec.parallelism as usize).saturating_sub(busy), 0);
    let failures = snapshot.reconcile.failures.iter().filter(|failure| failure.intent == Intent::Create);
    let failures: HashMap<&str, &Failure> = failures.map(|failure| (&*failure.subject, failure)).collect();
    let patch = containers_patch(spec, &snapshot.job.meta.uid);
    for pod in &targets.unstarted {
        let failure = failures.get(&*pod.meta.name);
        if let Some(failure) = failure {
            plan.wait_for_retry(failure);
        }
        if failure.is_some_and(|failure| failure.error.cause == Cause::Refused) {
            // A pod that refuses the containers must not hold up the others. It is asked with dry runs, which take
            // no place, and is in line again once one of them passes.
            plan.actions.push(action(pod, write(pod, &patch).dry_run()));
        } else if starts == room {
            plan.wait(WaitReason::Parallelism, &pod.meta.name, "");
        } else if starts < Plan::MAX_ACTIONS {
            starts += 1;
            // An ephemeral container cannot be taken back, so a pause or a deletion must not be missed.
            let start = Action { needs_live_owner: true, ..action(pod, write(pod, &patch)) };
            plan.actions.push(start.announced("SuccessfulCreate", "Added the ephemeral containers to"));
        }
    }
}

fn action(pod: &Pod, write: Write) -> Action {
    let failure_event = Some(("CreateFailed", "Cannot add the ephemeral containers to"));
    Action { failure_event, ..Action::new(Intent::Create, &pod.meta.name, vec![write]) }
}

/// The write is conditional, because the pod may since have left the selector or got a container of the same name.
fn write(pod: &Pod, patch: &Value) -> Write {
    Write::patch_subresource(Target::unchanged(pod), "ephemeralcontainers", patch.clone())
}

fn containers_patch(spec: &EphemeralJob, job: &Uid) -> Value {
    let mut containers = spec.containers.clone();
    for container in &mut containers {
        let own = items(&container["env"]).iter().filter(|variable| variable["name"] != JOB_ID_ENV).cloned();
        let env: Value = own.chain([json!({"name": JOB_ID_ENV, "value": job.to_string()})]).collect();
        set(container, "env", env);
    }
    json!({"spec": {"ephemeralContainers": containers}})
}
