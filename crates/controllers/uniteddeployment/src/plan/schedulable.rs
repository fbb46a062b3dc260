//! Decides when the Adaptive strategy takes a subset for unschedulable, and writes its condition `Schedulable`.

use refit_api::uniteddeployment::Adaptive;
use refit_api::{Condition, Time};
use refit_cache::Pod;
use refit_cache::pod::PodPhase;
use refit_runtime::Plan;

use super::{Planner, SubsetPlan};

const SCHEDULABLE: &str = "Schedulable";

fn stored<'a>(planned: &SubsetPlan<'a>) -> Option<&'a Condition> {
    planned.before?.conditions.iter().find(|condition| condition.kind == SCHEDULABLE)
}

impl Planner<'_> {
    /// Whether `seconds` have passed since then. If not, the plan looks again when they have.
    pub(super) fn has_lasted(&self, since: Time, seconds: u32, plan: &mut Plan) -> bool {
        plan.has_passed(since.plus_seconds(seconds.into()), self.now)
    }

    pub(super) fn is_stuck(&self, pod: &Pod, adaptive: Adaptive, plan: &mut Plan) -> bool {
        pod.phase == PodPhase::Pending
            && pod.node.is_none()
            && pod.fits_no_node
            && self.has_lasted(pod.meta.created, adaptive.critical_seconds, plan)
    }

    fn has_stuck_pod(&self, planned: &SubsetPlan<'_>, adaptive: Adaptive, plan: &mut Plan) -> bool {
        planned.pods.iter().any(|pod| self.is_stuck(pod, adaptive, plan))
    }

    /// Returns whether the subset gets no further pods. Only the stored condition decides, because scaling the
    /// subset down removes the stuck pods, and with them any other evidence.
    pub(super) fn is_unschedulable(
        &self,
        planned: &SubsetPlan<'_>,
        adaptive: Adaptive,
        plan: &mut Plan,
    ) -> bool {
        let marked = stored(planned).filter(|condition| condition.status == "False");
        if adaptive.reserves_pods {
            return marked.is_some() || self.is_added_later(planned);
        }
        marked.is_some_and(|condition| {
            let since = condition.last_transition_time.unwrap_or_default();
            !self.has_lasted(since, adaptive.unschedulable_seconds, plan)
                || self.has_stuck_pod(planned, adaptive, plan)
        })
    }

    fn is_added_later(&self, planned: &SubsetPlan<'_>) -> bool {
        planned.before.is_none() && !self.snapshot.united.status.subset_statuses.is_empty()
    }

    pub(super) fn schedulable(&self, planned: &SubsetPlan<'_>, plan: &mut Plan) -> Option<Condition> {
        let (adaptive, observed, before) = (self.spec.adaptive?, planned.observed, stored(planned));
        let (is_schedulable, reason) = if adaptive.reserves_pods {
            // An unschedulable subset stays so until the pods that it has yet to get have stayed ready too.
            let lacks_ready_pods = observed.is_unschedulable && planned.replicas > observed.serving;
            (
                observed.reserved == 0 && !lacks_ready_pods,
                if self.is_added_later(planned) { "created" } else { "reschedule" },
            )
        } else if observed.is_unschedulable || self.has_stuck_pod(planned, adaptive, plan) {
            (false, "reschedule")
        } else {
            before?;
            (true, "recover")
        };
        let status = if is_schedulable { "True" } else { "False" };
        Some(before.filter(|before| before.status == status).cloned().unwrap_or_else(|| Condition {
            kind: SCHEDULABLE.into(),
            status: status.into(),
            reason: reason.into(),
            last_transition_time: Some(self.now.whole_second()),
            ..Condition::default()
        }))
    }
}
