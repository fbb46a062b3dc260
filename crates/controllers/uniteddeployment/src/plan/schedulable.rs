//! Under Adaptive: when a subset is closed to further pods, and its condition `Schedulable`.

use refit_api::uniteddeployment::Adaptive;
use refit_api::{Condition, Time};
use refit_cache::Pod;
use refit_cache::pod::Phase;
use refit_runtime::Plan;

use super::{Part, Planner};

const SCHEDULABLE: &str = "Schedulable";

fn stored<'a>(part: &Part<'a>) -> Option<&'a Condition> {
    part.before?.conditions.iter().find(|condition| condition.kind == SCHEDULABLE)
}

impl Planner<'_> {
    /// Whether `seconds` have passed since then. If not, the plan looks again when they have.
    pub(super) fn has_lasted(&self, since: Time, seconds: u32, plan: &mut Plan) -> bool {
        let due = since.plus_seconds(seconds.into());
        if due > self.now {
            plan.look_again_at(due);
        }
        due <= self.now
    }

    pub(super) fn is_stuck(&self, pod: &Pod, adaptive: Adaptive, plan: &mut Plan) -> bool {
        pod.phase == Phase::Pending
            && pod.node.is_none()
            && pod.fits_no_node
            && self.has_lasted(pod.meta.created, adaptive.critical_seconds, plan)
    }

    fn has_stuck_pod(&self, part: &Part<'_>, adaptive: Adaptive, plan: &mut Plan) -> bool {
        part.pods.iter().any(|pod| self.is_stuck(pod, adaptive, plan))
    }

    /// Only the stored condition closes a subset: scaling it down removes the stuck pods, and with them any
    /// other evidence.
    pub(super) fn is_closed(&self, part: &Part<'_>, adaptive: Adaptive, plan: &mut Plan) -> bool {
        let marked = stored(part).filter(|condition| condition.status == "False");
        if adaptive.reserves_pods {
            return marked.is_some() || self.is_added_later(part);
        }
        marked.is_some_and(|condition| {
            let since = condition.last_transition_time.unwrap_or_default();
            !self.has_lasted(since, adaptive.unschedulable_seconds, plan)
                || self.has_stuck_pod(part, adaptive, plan)
        })
    }

    fn is_added_later(&self, part: &Part<'_>) -> bool {
        part.before.is_none() && !self.snapshot.united.status.subset_statuses.is_empty()
    }

    pub(super) fn schedulable(&self, part: &Part<'_>, plan: &mut Plan) -> Option<Condition> {
        let (adaptive, standing, before) = (self.spec.adaptive?, part.standing, stored(part));
        let (is_schedulable, reason) = if adaptive.reserves_pods {
            // The pods that a closed subset has yet to get must prove themselves too.
            let is_unproven = standing.is_closed && part.replicas > standing.serving;
            (
                standing.reserved == 0 && !is_unproven,
                if self.is_added_later(part) { "created" } else { "reschedule" },
            )
        } else if standing.is_closed || self.has_stuck_pod(part, adaptive, plan) {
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
