//! Implements `reserveUnschedulablePods`. A reserved pod stays in its subset while another subset runs a stand-in
//! for it. This file decides which pods are reserved, and how far a rollout may rely on the stand-ins.

use refit_api::uniteddeployment::{Adaptive, RESERVED, WorkloadKind};
use refit_api::{Amount, IntOrString};
use refit_cache::Pod;
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde::Deserialize;
use serde_json::json;

use super::{Planner, SubsetPlan};

fn label(pod: &Pod) -> Option<bool> {
    pod.meta.labels.get(RESERVED).map(|value| value == "true")
}

impl Planner<'_> {
    /// Labels the subset's pods, and counts the reserved ones.
    pub(super) fn reserve(&self, planned: &mut SubsetPlan<'_>, adaptive: Adaptive, plan: &mut Plan) {
        let pods = planned.pods.iter().map(|pod| &**pod);
        let (updated, mut outdated): (Vec<&Pod>, Vec<&Pod>) = pods.partition(|pod| planned.is_updated(pod));
        // If one updated pod finds no node, the replacements of the other pods would find none either.
        let is_rollout_stuck = updated.iter().any(|pod| self.is_stuck(pod, adaptive, plan));
        outdated.sort_by_key(|pod| (label(pod) != Some(true), pod.is_ready()));
        let due = outdated.len().saturating_sub(planned.partition as usize);

        for (at, pod) in outdated.into_iter().chain(updated).enumerate() {
            let awaits_update = at < due;
            let must_stay_ready = label(pod).unwrap_or(planned.observed.is_unschedulable);
            let is_reserved = self.is_stuck(pod, adaptive, plan)
                || (awaits_update && (is_rollout_stuck || label(pod) == Some(true)))
                || (must_stay_ready && !self.has_stayed_ready(pod, adaptive, plan));
            if is_reserved {
                planned.observed.reserved += 1;
                planned.observed.serving -= 1;
                planned.dependable -= u32::from(pod.is_ready());
            }
            if label(pod) != Some(is_reserved) && !plan.is_full() {
                let patch = json!({"metadata": {"labels": {RESERVED: is_reserved.to_string()}}});
                let write = Write::patch(Target::any_state(pod), patch);
                plan.actions.push(Action::new(Intent::Maintain, &pod.meta.name, vec![write]));
            }
        }
    }

    fn has_stayed_ready(&self, pod: &Pod, adaptive: Adaptive, plan: &mut Plan) -> bool {
        let since = pod.ready_since.filter(|_| pod.is_ready());
        since.is_some_and(|since| self.has_lasted(since, adaptive.unschedulable_seconds, plan))
    }

    /// Raises a subset's `maxUnavailable` while it has pods to update, since reserved pods would use it up for
    /// good. As many pods may be down as have a ready stand-in.
    ///
    /// For example, the total is 10, and a subset has 6 replicas, of which 4 are reserved and 2 serve. If the other
    /// subsets have 8 dependable pods, only 2 are needed here, so 4 may be unavailable.
    pub(super) fn widen_rollouts(&self, subset_plans: &mut [SubsetPlan<'_>]) {
        let dependable = |planned: &SubsetPlan<'_>| u64::from(planned.dependable.min(planned.replicas));
        let in_all: u64 = subset_plans.iter().map(dependable).sum();
        for planned in subset_plans.iter_mut().filter(|planned| planned.observed.reserved > 0) {
            let needed_here =
                u64::from(self.spec.replicas).saturating_sub(in_all - dependable(planned)) as u32;
            let limit = planned.replicas.saturating_sub(needed_here.max(planned.observed.serving));
            let is_wider =
                self.own_max_unavailable().is_some_and(|own| limit >= own.round_up(planned.replicas).max(1));
            let has_work = planned.count(|pod| !planned.is_updated(pod)) > planned.partition;
            planned.max_unavailable = (is_wider && has_work).then_some(limit);
        }
    }

    /// Returns the template's `maxUnavailable`, or `None` if its strategy has no such limit.
    fn own_max_unavailable(&self) -> Option<Amount> {
        let (kind, spec) = (self.spec.kind, &self.template["spec"]);
        if spec["strategy"]["type"] == "Recreate" || spec["updateStrategy"]["type"] == "OnDelete" {
            return None;
        }
        match spec.pointer(kind.max_unavailable_pointer()) {
            Some(given) => Amount::try_from(&IntOrString::deserialize(given).ok()?).ok(),
            None => Some(Amount::percent(if kind == WorkloadKind::Deployment { 25 } else { 20 })),
        }
    }
}
