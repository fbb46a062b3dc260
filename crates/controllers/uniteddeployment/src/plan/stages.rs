//! Under a policy, gives the target to one subset at a time.
//!
//! Each subset's workload inherits the policy, and stages and judges its own pods. The UnitedDeployment's record only
//! follows those workloads. Its stages are numbered on through the subsets, so that one number says where it stands.

mod requests;
mod turns;

use refit_api::WaitReason;
use refit_api::json::items;
use refit_api::names::revision_hash;
use refit_api::rolloutpolicy::{INHERITED_POLICY, RolloutPhase, RolloutRecord, StagedStatus};
use refit_api::uniteddeployment::{REVISION, UnitedDeployment, WorkloadKind};
use refit_rollout::stages::transitions::{self, store_record};
use refit_rollout::stages::{self, AppliedPolicy};
use refit_rollout::{RolloutStage, TemplateRevision, is_steered_by_kruise_rollouts};
use refit_runtime::Plan;

use self::turns::SubsetTurns;
use super::revisions::Revisions;
use crate::snapshot::{Member, Snapshot};
use crate::workload::SubsetWorkload;

/// A workload that inherits this has no policy, not even one that selects the workload itself.
const NO_POLICY: &str = "None";

/// What a subset's workload is to have.
pub(super) struct SubsetOrder<'a> {
    pub(super) revision: &'a TemplateRevision,
    /// The value of the annotation [`INHERITED_POLICY`].
    pub(super) policy: Option<String>,
}

/// The staged rollout of one UnitedDeployment.
pub(super) struct UnitedStages<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a UnitedDeployment,
    revisions: &'a Revisions<'a>,
    turns: SubsetTurns<'a>,
    /// The record that the subsets go by. It is `None` if the stored one cannot be read.
    record: Option<RolloutRecord>,
    /// The position of the subset that may be given the target now.
    admitted: Option<usize>,
}

impl<'a> UnitedStages<'a> {
    /// Plans the record's next step. Returns `None`, and plans nothing, unless a policy or a record has a say.
    pub(super) fn decide(
        snapshot: &'a Snapshot<'a>,
        spec: &'a UnitedDeployment,
        revisions: &'a Revisions<'a>,
        members: &[Option<&'a Member>],
        plan: &mut Plan,
    ) -> Option<Self> {
        let target = revisions.target();
        if !stages::has_a_say(snapshot.policy.as_ref(), target) {
            return None;
        }
        let stages_each = snapshot.policy.as_ref().map_or(1, |policy| policy.rules().stages.len() as u32);
        let turns = SubsetTurns::new(&spec.subsets, members, revisions.update(), stages_each);
        let mut this = UnitedStages { snapshot, spec, revisions, turns, record: None, admitted: None };
        this.record = match target.map(|target| (target, stages::record_of(target))) {
            Some((target, Err(_))) => {
                plan.wait(WaitReason::UnreadableRecord, &target.meta.name, "");
                None
            }
            Some((target, Ok(Some(stored)))) if stored.number == target.number => {
                Some(this.go_on(stored, plan))
            }
            Some((target, Ok(earlier))) if stages::passed(target) == Some(target.number) => {
                // The target worked before a policy applied, which needs no record.
                let mut record = this.fresh_record(earlier);
                transitions::pass(&mut record);
                Some(this.go_on(record, plan))
            }
            Some((_, Ok(earlier))) => Some(this.begin(earlier, plan)),
            None => Some(this.begin(None, plan)),
        };
        let shown = this.record.as_ref().filter(|record| record.phase != RolloutPhase::Passed);
        plan.rollout_stage = shown.map(|record| (record.phase, record.stage));
        Some(this)
    }

    fn hash(&self) -> &'a str {
        revision_hash(&self.revisions.update().name)
    }

    fn phase(&self) -> Option<RolloutPhase> {
        self.record.as_ref().map(|record| record.phase)
    }

    fn usable_policy(&self) -> Option<&'a AppliedPolicy> {
        self.snapshot.policy.as_ref().filter(|policy| policy.rules().fault.is_none())
    }

    /// The revision that the subsets could return to.
    fn fallback(&self) -> Option<&'a TemplateRevision> {
        let revisions = self.revisions;
        revisions.good().filter(|good| good.name != revisions.update().name && revisions.fits(good))
    }

    fn has_native_subsets(&self) -> bool {
        matches!(self.spec.kind, WorkloadKind::Deployment | WorkloadKind::StatefulSet)
    }

    fn fresh_record(&self, earlier: Option<RolloutRecord>) -> RolloutRecord {
        let (earlier, now) = (earlier.unwrap_or_default(), self.snapshot.reconcile.now.whole_second());
        let outdated =
            stages::outdated_request(&self.snapshot.united.meta, self.hash(), &self.revisions.stored());
        RolloutRecord {
            number: self.revisions.target().map_or(0, |target| target.number),
            stage: self.turns.stage(),
            passed: earlier.passed,
            started_at: now,
            stage_started_at: now,
            request: outdated.unwrap_or(earlier.request),
            ..RolloutRecord::default()
        }
    }

    /// Stores the first record. Unless the rollout is skipped, no subset is given the target before that is done.
    fn begin(&self, earlier: Option<RolloutRecord>, plan: &mut Plan) -> RolloutRecord {
        let mut record = self.fresh_record(earlier);
        if let Some(reason) = self.reason_to_skip() {
            transitions::skip(&mut record, reason);
        }
        if let Some(target) = self.revisions.target() {
            store_record(target, None, &record, Vec::new(), self.snapshot.reconcile.now, plan);
        }
        record
    }

    fn reason_to_skip(&self) -> Option<&'static str> {
        let is_on_delete = || self.spec.workload_template()["spec"]["updateStrategy"]["type"] == "OnDelete";
        Some(if self.has_native_subsets() {
            "the subsets' workloads are of a native kind"
        } else if self.revisions.good().is_none() {
            stages::NO_GOOD
        } else if stages::has_passed_lately(self.hash(), &self.revisions.stored()) {
            stages::PASSED_LATELY
        } else if self.fallback().is_none() {
            "the kind of workload has changed"
        } else if self.spec.replicas == 0 {
            stages::NO_PODS
        } else if is_steered_by_kruise_rollouts(&self.snapshot.united.meta) {
            "Kruise Rollouts steers the workload"
        } else if is_on_delete() {
            "the strategy is OnDelete"
        } else {
            return None;
        })
    }

    /// Makes the next step from the stored record, which it returns.
    fn go_on(&mut self, stored: RolloutRecord, plan: &mut Plan) -> RolloutRecord {
        let Some(target) = self.revisions.target() else { return stored };
        let (mut next, mut effects) = (stored.clone(), requests::RequestEffects::default());
        if let Some(request) = self.due_request(&stored) {
            effects = self.act_on_request(request, &mut next);
        } else if stored.phase == RolloutPhase::Running {
            self.follow_subsets(&mut next, plan);
        } else if stored.phase == RolloutPhase::Skipped && stages::passed(target) == Some(target.number) {
            transitions::pass(&mut next);
        }
        if next != stored {
            let first = plan.actions.len();
            store_record(target, Some(&stored), &next, effects.events, self.snapshot.reconcile.now, plan);
            if let Some(action) = plan.actions.get_mut(first) {
                // A request counts as handled only once the subsets have it.
                action.writes.splice(..0, effects.forwards);
            }
            // The step rests on no subset having failed, and on none having been given another template.
            plan.needs_live_state = true;
        } else if stored.phase == RolloutPhase::Running && self.usable_policy().is_some() {
            self.admitted = self.turns.ready_for_target(stored.started_at);
        }
        match stored.phase {
            RolloutPhase::RolledBack => plan.wait(WaitReason::RolledBack, "", &stored.message),
            RolloutPhase::Halted => plan.wait(WaitReason::Halted, "", &stored.message),
            _ => {}
        }
        stored
    }

    fn follow_subsets(&self, record: &mut RolloutRecord, plan: &mut Plan) {
        if let Some((subset, failed)) = self.turns.failure() {
            let phase = if self.fallback().is_some() { failed.phase } else { RolloutPhase::Halted };
            transitions::end(record, phase, failed.cause, &format!("subset {subset}: {}", failed.message));
        } else if self.usable_policy().is_none() {
            let fault = |it: &AppliedPolicy| Some(format!("{it}: {}", it.rules().fault.as_ref()?));
            let fault = self.snapshot.policy.as_ref().and_then(fault);
            plan.wait(WaitReason::PolicyMissing, "", &fault.unwrap_or_default());
        } else if self.spec.replicas == 0 {
            transitions::skip(record, stages::NO_PODS);
        } else if self.turns.have_all_passed() {
            transitions::pass(record);
        } else if self.turns.current().is_some() && self.turns.stage() != record.stage {
            (record.stage, record.stage_started_at) =
                (self.turns.stage(), self.snapshot.reconcile.now.whole_second());
        }
    }

    pub(super) fn order_for(&self, position: usize, member: Option<&Member>) -> SubsetOrder<'a> {
        let (revisions, target) = (self.revisions, self.revisions.update());
        let present = || revisions.of(&member?.workload).filter(|present| revisions.fits(present));
        let revision = match self.phase() {
            Some(RolloutPhase::Skipped | RolloutPhase::Passed) => target,
            Some(RolloutPhase::RolledBack) => self.fallback().or_else(present).unwrap_or(target),
            _ if self.admitted == Some(position) => target,
            _ if member.is_none() && self.may_have_newer_volumes(position) => target,
            _ => present().or_else(|| self.fallback()).unwrap_or(target),
        };
        let inherited = member.and_then(|member| member.workload.meta.annotations.get(INHERITED_POLICY));
        let policy = if self.has_native_subsets() {
            None
        } else if member.is_some_and(|member| self.goes_unjudged(member, revision)) {
            Some(NO_POLICY.into())
        } else {
            // A subset keeps the name of a policy that has gone, so that it holds instead of finding another.
            self.snapshot.policy.as_ref().map(ToString::to_string).or_else(|| inherited.map(Into::into))
        };
        SubsetOrder { revision, policy }
    }

    /// Whether the subset has had its turn and has claims. A lost workload's volumes may then have met the target.
    fn may_have_newer_volumes(&self, position: usize) -> bool {
        self.record.as_ref().is_some_and(|record| self.turns.first_stage_of(position) <= record.stage)
            && !items(&self.spec.workload_template()["spec"]["volumeClaimTemplates"]).is_empty()
    }

    /// Whether the workload is to take `revision` without stages, or has yet to finish doing so.
    ///
    /// A workload that is on trial or has failed keeps its policy, unless the user has asked for a skip. The fault may
    /// lie in its subset's patch, which a rollback does not undo. Otherwise it goes back without stages anyway.
    fn goes_unjudged(&self, member: &Member, revision: &TemplateRevision) -> bool {
        let Member { workload, pods } = member;
        if workload.meta.labels.get(REVISION) == Some(&revision.label) {
            let is_done = workload.status.is_current
                && workload.status.unready_message.is_none()
                && pods.iter().all(|pod| pod.meta.labels.get(REVISION) == workload.pod_revision.as_deref());
            return workload.meta.annotations.get(INHERITED_POLICY) == Some(NO_POLICY) && !is_done;
        }
        let is_held = workload.rollout().map_or(!workload.status.is_current, |it| it.phase.holds_pods());
        match self.phase() {
            Some(RolloutPhase::Skipped) => !is_held || self.was_skipped_on_request(),
            Some(RolloutPhase::RolledBack) => !is_held,
            _ => false,
        }
    }

    pub(super) fn is_rolled_back(&self) -> bool {
        self.phase() == Some(RolloutPhase::RolledBack)
    }

    /// Whether the target spreads as it would without a policy.
    pub(super) fn is_free(&self) -> bool {
        self.phase().is_some_and(|phase| !phase.holds_pods())
    }

    /// Corrects how far the subsets say that the rollout has come. A rollout is not complete before it has passed.
    pub(super) fn progress(&self, of_subsets: RolloutStage) -> RolloutStage {
        let rests = self.phase() == Some(RolloutPhase::Running) && self.turns.rests_at_a_partition();
        match of_subsets {
            _ if self.is_free() => of_subsets,
            RolloutStage::Complete | RolloutStage::AtPartition if rests => RolloutStage::AtPartition,
            _ => RolloutStage::Underway,
        }
    }

    pub(super) fn status(&self) -> Option<StagedStatus> {
        let (record, policy) = (self.record.as_ref()?, self.snapshot.policy.as_ref());
        let is_staged = record.phase.holds_pods();
        let good = if is_staged { self.fallback() } else { self.revisions.good() };
        let is_spreading = matches!(record.phase, RolloutPhase::Running | RolloutPhase::Halted);
        Some(StagedStatus {
            policy: policy.map(ToString::to_string).unwrap_or_default(),
            revision: self.hash().into(),
            phase: record.phase,
            stage: if is_staged { record.stage } else { 0 },
            stages: if is_staged && policy.is_some() { self.turns.stages().max(record.stage) } else { 0 },
            window: if is_spreading { self.turns.window() } else { 0 },
            bake_ends: self.turns.running().filter(|_| is_spreading).and_then(|(_, own)| own.bake_ends),
            good_revision: good.map(|good| good.name.to_string()).unwrap_or_default(),
            cause: record.cause,
            message: record.message.clone(),
            request: record.request.clone(),
        })
    }
}

/// Repeats what the stage of a subset's workload waits for, since that is what users and deploy tools act on.
pub(super) fn repeat_stage_waits(subset: &str, workload: &SubsetWorkload, plan: &mut Plan) {
    let reasons = [WaitReason::Inconclusive, WaitReason::NoData, WaitReason::Approval, WaitReason::Baking];
    let waits = workload.status.waiting.iter().filter(|_| workload.status.is_current);
    for wait in waits.filter(|wait| reasons.contains(&wait.reason)) {
        let cause = wait.subjects.first().map(|first| format!("{} {}", first.name, first.detail));
        plan.wait(wait.reason, "", format!("subset {subset} {}", cause.unwrap_or_default().trim()).trim());
    }
}
