//! The status that describes the snapshot.

use refit_api::statefulset::{StatefulSet, Status, VolumeClaimStatus};
use refit_rollout::{RolloutStage, StatusSummary, current};
use refit_runtime::{Plan, Progress};

use super::claims::ClaimTemplate;
use super::{Member, Planner};

impl<'a> Planner<'a> {
    pub(super) fn status_summary(&self, plan: &mut Plan) -> StatusSummary<StatefulSet> {
        let mut status = self.counts();
        // The stage is judged first, so that the write that records the current revision does not delay `Ready`.
        let stage = self.stage(&status, plan);
        self.advance_current(&mut status, plan);
        let progress = Progress {
            desired: self.spec.replicas,
            current: status.replicas,
            available: status.available_replicas,
            updated: status.updated_replicas,
        };
        StatusSummary { status, stage, progress }
    }

    fn counts(&self) -> Status {
        let count = |matches: &dyn Fn(&Member<'_>) -> bool| {
            self.members.values().filter(|m| matches(m)).count() as u32
        };
        let is_updated = |member: &Member<'_>| member.is_new && !member.pod.meta.terminating;
        let update = self.frame.history.update();
        Status {
            replicas: count(&|_| true),
            ready_replicas: count(&|member| member.pod.is_ready()),
            available_replicas: count(&|member| member.is_available),
            current_replicas: count(&|member| {
                !member.pod.meta.terminating
                    && self.frame.history.is_at(member.pod, self.frame.current_or_update())
            }),
            updated_replicas: count(&is_updated),
            updated_ready_replicas: count(&|member| is_updated(member) && member.pod.is_ready()),
            updated_available_replicas: count(&|member| member.is_new && member.is_available),
            current_revision: self.snapshot.set.status.current_revision.clone(),
            update_revision: update.name.to_string(),
            label_selector: self.spec.selector.to_string(),
            collision_count: self.frame.history.collision_count,
            volume_claims: self.claims.templates.iter().map(|template| self.claim_counts(template)).collect(),
            ..Status::default()
        }
    }

    fn advance_current(&self, status: &mut Status, plan: &mut Plan) {
        // No pod may be missing. Otherwise, if all old pods were lost together, the canaries alone would prove the
        // revision.
        let has_worked = !self.frame.workload.meta.terminating
            && self.frame.pace.window.is_none()
            && status.updated_replicas == status.replicas
            && !self.wanted.is_empty()
            && self.count_down(|_| true) == 0
            && current::has_worked(status.replicas, status.updated_available_replicas);
        let name = self.frame.advance_current(has_worked, plan);
        if !self.spec.update.on_delete || status.current_revision.is_empty() {
            status.current_revision = name;
            if has_worked {
                status.current_replicas = status.updated_replicas;
            }
        }
    }

    fn claim_counts(&self, template: &ClaimTemplate<'a>) -> VolumeClaimStatus {
        let mut counts = VolumeClaimStatus { volume_claim_name: template.name.into(), ..Default::default() };
        for claim in
            self.claims.made_from(template).filter(|(at, _)| self.wanted.contains(*at)).map(|(_, it)| it)
        {
            if claim.spec.has_shape_of(&template.spec) && claim.spec.request >= template.spec.request {
                counts.compatible_replicas += 1;
                counts.compatible_ready_replicas += u32::from(claim.capacity >= Some(claim.spec.request));
            }
        }
        counts
    }

    /// Any planned action keeps the stage at `Underway`, so that `Ready` also means that the claims have the right
    /// owners.
    fn stage(&self, status: &Status, plan: &Plan) -> RolloutStage {
        let is_steady = plan.actions.is_empty()
            && plan.waits.is_empty()
            && status.replicas == self.wanted.len()
            && self.count_down(|member| member.is_available) == 0;
        match is_steady {
            true if status.updated_replicas == status.replicas => RolloutStage::Complete,
            true => RolloutStage::AtPartition,
            false => RolloutStage::Underway,
        }
    }
}
