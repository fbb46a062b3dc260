//! Holding back the replacements of finished pods, and limiting how many of those pods are left to be inspected.

use std::cmp::Reverse;
use std::collections::HashSet;

use refit_cache::Pod;
use refit_runtime::{Action, Intent, Plan, Target, Write};

use super::Planner;

const MOST_FINISHED_PODS: usize = 5;

impl Planner<'_> {
    /// Reports the delayed replacements, and counts those that would get a new name. A replacement that reuses claims
    /// waits for its predecessor's deletion instead.
    pub(super) fn delay_replacements(&self, plan: &mut Plan) -> usize {
        let delayed: Vec<_> = self.frame.pods.iter().filter(|pod| self.snapshot.delays.holds(pod)).collect();
        if delayed.is_empty() {
            return 0;
        }
        delayed.iter().for_each(|pod| self.snapshot.delays.report(pod, plan));
        let kept = self.claims.kept();
        let succeeded: HashSet<_> = kept.iter().filter_map(|it| Some(&it.last_pod?.meta.name)).collect();
        delayed.iter().filter(|pod| !succeeded.contains(&pod.meta.name)).count()
    }

    /// Deletes all but the newest finished pods. A pod stays if a volume that may hold data could go with it.
    pub(super) fn prune_finished(&self, plan: &mut Plan) {
        let has_own_claims = |pod: &Pod| {
            self.claims.id_in(&pod.meta.name).is_some_and(|id| !self.claims.with_id(id).is_empty())
        };
        let mut finished = self.frame.pods.clone();
        finished.retain(|pod| {
            pod.is_finished()
                && !pod.meta.terminating
                && !self.snapshot.delays.holds(pod)
                && (pod.claims.is_empty() || has_never_started(pod))
                && !has_own_claims(pod)
        });
        finished.sort_by_key(|pod| Reverse(pod.meta.created));
        for pod in finished.into_iter().skip(MOST_FINISHED_PODS).take(Plan::MAX_ACTIONS) {
            let deletion =
                Action::new(Intent::Delete, &pod.meta.name, vec![Write::delete(Target::unchanged(pod))]);
            let deletion = deletion.because("it has ended, and newer such pods are left to be inspected");
            plan.actions.push(deletion.announced("SuccessfulDelete", "Deleted finished pod"));
        }
    }
}

fn has_never_started(pod: &Pod) -> bool {
    !pod.is_initialized && pod.statuses.iter().all(|status| status.instance.is_none() && status.restarts == 0)
}
