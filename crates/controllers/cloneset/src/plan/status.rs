//! The status that describes the snapshot.

use refit_api::WaitReason;
use refit_api::cloneset::Status;
use refit_rollout::{ConditionReport, Deadline, RolloutStage, current};
use refit_runtime::{Intent, Plan, Progress};

use super::{Member, Planner};

impl Planner<'_> {
    pub(super) fn report(&self, plan: &mut Plan) {
        let (set, reconcile) = (self.snapshot.set, &self.snapshot.reconcile);
        let before = &set.status;
        let status = self.counts(plan);
        let stage = self.stage(&status);
        let mut report = ConditionReport::new(&before.conditions, stage, reconcile, plan);
        report.failures("FailedScale", &[Intent::Create, Intent::Delete], reconcile);
        report.failures(
            "FailedUpdate",
            &[Intent::UpdateInPlace, Intent::Recreate, Intent::Maintain],
            reconcile,
        );
        if let Some(stuck) = plan.waits.iter().find(|wait| wait.reason == WaitReason::InPlaceNotPossible) {
            report.set("FailedUpdate", true, "", &stuck.to_string());
        }
        if let Some(seconds) = self.spec.progress_deadline_seconds {
            let was_complete = before.current_revision == before.update_revision;
            let old = |status: &Status| status.replicas.saturating_sub(status.updated_replicas);
            let deadline = Deadline {
                kind: "CloneSet",
                seconds,
                revision: &status.update_revision,
                is_paused: self.spec.update.paused,
                has_new_target: status.update_revision != before.update_revision
                    || (!was_complete && status.expected_updated_replicas > before.expected_updated_replicas),
                has_progressed: status.updated_replicas > before.updated_replicas
                    || status.updated_available_replicas > before.updated_available_replicas
                    || old(&status) < old(before),
            };
            report.progress(&deadline, stage, plan);
        }
        plan.progress = Some(Progress {
            desired: self.spec.replicas,
            current: status.replicas,
            available: status.available_replicas,
            updated: status.updated_replicas,
        });
        let has_finished = status.current_revision != before.current_revision;
        report.write(set, status, has_finished, plan);
    }

    fn counts(&self, plan: &mut Plan) -> Status {
        let count = |matches: fn(&Member<'_>) -> bool| super::numbers::count(&self.members, matches) as u32;
        let (replicas, updated_replicas) = (count(|_| true), count(|member| member.is_new));
        let update = self.history.update();
        let updated_available_replicas = count(|member| member.is_new && member.is_available);
        let has_worked = !self.workload.meta.terminating
            && updated_replicas == replicas
            && self.has_its_size()
            && current::has_worked(replicas, updated_available_replicas);
        let recorded = &self.snapshot.set.status.current_revision;
        let limits = &self.numbers.limits;
        Status {
            observed_generation: self.workload.meta.generation,
            replicas,
            ready_replicas: count(|member| member.pod.is_ready()),
            available_replicas: count(|member| member.is_available),
            updated_replicas,
            updated_ready_replicas: count(|member| member.is_new && member.pod.is_ready()),
            updated_available_replicas,
            expected_updated_replicas: (limits.replicas - limits.partition) as u32,
            current_revision: self.history.current_name(recorded, self.current, has_worked, plan),
            update_revision: update.name.to_string(),
            label_selector: self.spec.selector.to_string(),
            collision_count: self.history.collision_count,
            ..Status::default()
        }
    }

    /// A temporary pod does not make up for a permanent one that is missing.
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
