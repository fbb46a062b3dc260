//! The status that describes the snapshot.

use refit_api::cloneset::{CloneSet, Status};
use refit_rollout::{RolloutStage, StatusSummary, current};
use refit_runtime::{Plan, Progress};

use super::{Member, Planner};

impl Planner<'_> {
    pub(super) fn status_summary(&self, plan: &mut Plan) -> StatusSummary<CloneSet> {
        let status = self.counts(plan);
        let progress = Progress {
            desired: self.spec.replicas,
            current: status.replicas,
            available: status.available_replicas,
            updated: status.updated_replicas,
        };
        StatusSummary { stage: self.stage(&status), status, progress }
    }

    fn counts(&self, plan: &mut Plan) -> Status {
        let count = |matches: fn(&Member<'_>) -> bool| super::numbers::count(&self.members, matches) as u32;
        let (replicas, updated_replicas) = (count(|_| true), count(|member| member.is_new));
        let update = self.frame.history.update();
        let updated_available_replicas = count(|member| member.is_new && member.is_available);
        let has_worked = !self.frame.workload.meta.terminating
            && updated_replicas == replicas
            && self.has_its_size()
            && current::has_worked(replicas, updated_available_replicas);
        let limits = &self.numbers.limits;
        Status {
            replicas,
            ready_replicas: count(|member| member.pod.is_ready()),
            available_replicas: count(|member| member.is_available),
            updated_replicas,
            updated_ready_replicas: count(|member| member.is_new && member.pod.is_ready()),
            updated_available_replicas,
            expected_updated_replicas: (limits.replicas - limits.partition) as u32,
            current_revision: self.frame.advance_current(has_worked, plan),
            update_revision: update.name.to_string(),
            label_selector: self.spec.selector.to_string(),
            collision_count: self.frame.history.collision_count,
            ..Status::default()
        }
    }

    /// A temporary pod does not make up for a missing permanent pod.
    fn has_its_size(&self) -> bool {
        self.members.len() == self.spec.replicas as usize
            && self.members.iter().all(|member| !member.is_temporary)
    }

    fn stage(&self, status: &Status) -> RolloutStage {
        let is_steady = self.has_its_size()
            && self.members.iter().all(|member| member.is_available && !member.is_marked)
            && self.numbers.to_update == 0;
        match is_steady {
            true if status.updated_replicas == status.replicas => RolloutStage::Complete,
            true => RolloutStage::AtPartition,
            false => RolloutStage::Underway,
        }
    }
}
