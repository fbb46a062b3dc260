//! A native StatefulSet waits for an unready pod before it updates any, so a broken revision blocks its own fix.

use refit_api::keys;
use refit_api::uniteddeployment::WorkloadKind;
use refit_cache::Pod;
use refit_runtime::budget::Disruption;
use refit_runtime::{Action, Intent, Plan, Target, Write};

use super::SubsetPlan;
use crate::workload::SubsetWorkload;

/// Deletes the unready pods that the rollout is going to replace anyway.
pub(super) fn delete_stuck_pods(planned: &SubsetPlan<'_>, set: &SubsetWorkload, plan: &mut Plan) {
    let update = &set.status.update_revision;
    if set.kind != WorkloadKind::StatefulSet || set.on_delete || !set.status.is_current || update.is_empty() {
        return;
    }
    let is_updated = |pod: &Pod| pod.meta.labels.get(keys::REVISION) == Some(update);
    let unready = || planned.pods.iter().map(|pod| &**pod).filter(|pod| pod.ready_since.is_none());
    // The new revision may be the broken one, and must not spread to pods that are only down for a moment.
    if unready().any(is_updated) {
        return;
    }
    let first_to_update = set.first_ordinal.saturating_add(planned.partition);
    let ordinal = |pod: &Pod| pod.meta.name.rsplit('-').next()?.parse::<u32>().ok();
    for pod in unready().filter(|pod| ordinal(pod).is_some_and(|ordinal| ordinal >= first_to_update)) {
        let action =
            Action::new(Intent::Recreate, &pod.meta.name, vec![Write::delete(Target::unchanged(pod))]);
        let action = action.because("it is outdated and unready, and so blocks its StatefulSet's rollout");
        let action = action.announced("SuccessfulDelete", "Deleted the outdated, unready pod");
        plan.actions.push(Action { disruption: Some(Disruption::Recreate), ..action });
    }
}
