//! With `reserveUnschedulablePods`: which pods get stand-ins, and how far a rollout may lean on those.

use refit_api::uniteddeployment::{Adaptive, RESERVED, WorkloadKind};
use refit_api::{Amount, IntOrString};
use refit_cache::Pod;
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde::Deserialize;
use serde_json::json;

use super::{Part, Planner};

fn label(pod: &Pod) -> Option<bool> {
    pod.meta.labels.get(RESERVED).map(|value| value == "true")
}

impl Planner<'_> {
    /// Labels the subset's pods, and counts the reserved ones.
    pub(super) fn reserve(&self, part: &mut Part<'_>, adaptive: Adaptive, plan: &mut Plan) {
        let pods = part.pods.iter().map(|pod| &**pod);
        let (updated, mut outdated): (Vec<&Pod>, Vec<&Pod>) = pods.partition(|pod| part.is_updated(pod));
        // Where one replacement finds no node, the others would not either.
        let is_rollout_stuck = updated.iter().any(|pod| self.is_stuck(pod, adaptive, plan));
        outdated.sort_by_key(|pod| (label(pod) != Some(true), pod.is_ready()));
        let due = outdated.len().saturating_sub(part.partition as usize);

        for (at, pod) in outdated.into_iter().chain(updated).enumerate() {
            let awaits_update = at < due;
            let is_on_trial = label(pod).unwrap_or(part.standing.is_closed);
            let is_reserved = self.is_stuck(pod, adaptive, plan)
                || (awaits_update && (is_rollout_stuck || label(pod) == Some(true)))
                || (is_on_trial && !self.is_proven(pod, adaptive, plan));
            if is_reserved {
                part.standing.reserved += 1;
                part.standing.serving -= 1;
                part.dependable -= u32::from(pod.is_ready());
            }
            if label(pod) != Some(is_reserved) && !plan.is_full() {
                let patch = json!({"metadata": {"labels": {RESERVED: is_reserved.to_string()}}});
                let write = Write::patch(Target::any_state(pod), patch);
                plan.actions.push(Action::new(Intent::Maintain, &pod.meta.name, vec![write]));
            }
        }
    }

    fn is_proven(&self, pod: &Pod, adaptive: Adaptive, plan: &mut Plan) -> bool {
        let since = pod.ready_since.filter(|_| pod.is_ready());
        since.is_some_and(|since| self.has_lasted(since, adaptive.unschedulable_seconds, plan))
    }

    /// Reserved pods would use up a subset's `maxUnavailable` for good. So while it has pods to update, as many
    /// may be down as have a ready stand-in.
    pub(super) fn widen_rollouts(&self, parts: &mut [Part<'_>]) {
        let dependable = |part: &Part<'_>| u64::from(part.dependable.min(part.replicas));
        let in_all: u64 = parts.iter().map(dependable).sum();
        for part in parts.iter_mut().filter(|part| part.standing.reserved > 0) {
            let needed_here = u64::from(self.spec.replicas).saturating_sub(in_all - dependable(part)) as u32;
            let limit = part.replicas.saturating_sub(needed_here.max(part.standing.serving));
            let is_wider =
                self.own_max_unavailable().is_some_and(|own| limit >= own.round_up(part.replicas).max(1));
            let has_work = part.count(|pod| !part.is_updated(pod)) > part.partition;
            part.max_unavailable = (is_wider && has_work).then_some(limit);
        }
    }

    /// `None` if the template's strategy has none.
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
