//! Judges a running rollout as a whole: whether the revision has failed, and whether its stage has passed.

use refit_api::WaitReason;
use refit_api::rolloutpolicy::{FailureCause, PolicyStage, RolloutRecord, StagingRules};
use refit_api::text::listed;
use refit_runtime::Plan;

use super::trial::{JudgedPod, PodFault, after};
use super::{AppliedPolicy, StageMachine, StageWindow, StagedPod};
use crate::{CheckedTrial, ChecksVerdict, judge_checks};

/// A failure's message names this many pods.
const NAMED_PODS: usize = 3;

/// The trial pods of one stage, sorted by what they say about the revision.
struct StageEvidence<'a> {
    /// How many pods have the target, including those that cannot be judged.
    trial_pods: u32,
    tolerated: u32,
    blameless: Vec<JudgedPod<'a>>,
    blamed: Vec<(JudgedPod<'a>, PodFault)>,
}

impl<'a> StageMachine<'_, 'a> {
    pub(super) fn judge(
        &mut self,
        policy: &AppliedPolicy,
        window: &StageWindow,
        record: &mut RolloutRecord,
        plan: &mut Plan,
    ) {
        let (rules, stored) = (policy.rules(), record.clone());
        let evidence = self.evidence(rules, window, record, plan);
        // The stage may have begun without a policy, or without any pod in its window.
        let needs = if record.needs == 0 { window.allowed } else { record.needs.min(window.allowed) };
        let required = needs.saturating_sub(evidence.tolerated).max(needs.min(1)) as usize;
        let checks = self.checks(policy, &evidence, required, record, plan);

        let is_failing = evidence.blamed.len() as u32 > evidence.tolerated
            || self.is_blocked(&evidence, rules, window, record, plan);
        if is_failing && self.are_good_pods_failing_too(&evidence) {
            record.inconclusive = true;
            plan.wait(WaitReason::Inconclusive, "", "");
        } else if record.inconclusive {
            (record.inconclusive, record.cleared_at) = (false, Some(self.now.whole_second()));
        } else if let Some((_, first)) = evidence.blamed.first().filter(|_| is_failing) {
            let pods = listed(evidence.blamed.iter().map(|(_, fault)| &fault.text), NAMED_PODS);
            self.fail(record, rules.on_failure, first.cause, &pods);
        } else if let ChecksVerdict::Failed { check, detail } = &checks {
            self.fail(record, rules.on_failure, FailureCause::Check, &format!("{check}: {detail}"));
        } else {
            let at = (record.stage as usize).clamp(1, rules.stages.len());
            let (stage, name) = (&rules.stages[at - 1], format!("stage {at} of {}", rules.stages.len()));
            let has_baked = self.has_baked(&evidence, stage, required, &name, plan);
            let is_done = are_checks_done(&checks, has_baked, &name, plan) && has_baked;
            if window.allowed < window.pods {
                self.has_baked_at_partition = is_done;
            } else if window.pods == 0 && at == rules.stages.len() {
                plan.wait(WaitReason::Baking, "", &format!("{name}: no pod can get the revision"));
            } else if is_done && stage.needs_approval {
                plan.wait(WaitReason::Approval, "", &name);
            } else if is_done && self.inputs.is_paused {
                plan.wait(WaitReason::Paused, "", &format!("{name} has baked"));
            } else if is_done {
                self.pass_stage(record, rules.stages.len());
            }
        }
        // A pass rests on no pod having failed, and a failure on no pod having recovered.
        plan.needs_live_state |= *record != stored;
    }

    fn evidence(
        &mut self,
        rules: &StagingRules,
        window: &StageWindow,
        record: &RolloutRecord,
        plan: &mut Plan,
    ) -> StageEvidence<'a> {
        let trial_pods = self.trial_pods().count() as u32;
        // A tolerance that covered the whole window would hold a broken revision for ever.
        let tolerated =
            rules.tolerance.round_down(trial_pods).min(window.allowed.max(trial_pods).saturating_sub(1));
        let mut evidence = StageEvidence { trial_pods, tolerated, blameless: Vec::new(), blamed: Vec::new() };
        for judged in self.judged_pods(record) {
            match judged.fault(rules, self.now, plan) {
                Some(fault) => evidence.blamed.push((judged, fault)),
                None => evidence.blameless.push(judged),
            }
        }
        evidence.blamed.sort_by_key(|(_, fault)| fault.cause);
        evidence
    }

    /// The pods of the good revision whose nodes are up.
    fn good_pods(&self) -> impl Iterator<Item = &'a StagedPod<'a>> {
        let good = self.fallback().map(|good| &good.meta.name);
        self.pods().filter(move |member| {
            member.revision.is_some_and(|revision| Some(&revision.meta.name) == good)
                && self.node_up_since(member.pod).is_some()
        })
    }

    /// Whether the good pods are unready at half the share of the trial pods that are blamed, or more.
    fn are_good_pods_failing_too(&self, evidence: &StageEvidence<'_>) -> bool {
        let good = self.good_pods().count() as u64;
        let unready = self.good_pods().filter(|member| !member.pod.containers_ready).count() as u64;
        unready > 0 && 2 * unready * u64::from(evidence.trial_pods) >= evidence.blamed.len() as u64 * good
    }

    /// Whether blamed pods alone have used up the rollout's budget for `readySeconds`.
    fn is_blocked(
        &self,
        evidence: &StageEvidence<'_>,
        rules: &StagingRules,
        window: &StageWindow,
        record: &RolloutRecord,
        plan: &mut Plan,
    ) -> bool {
        let budgets = [WaitReason::MaxUnavailable, WaitReason::MaxSurge, WaitReason::OrderedReady];
        let blamed_and_down = evidence.blamed.iter().filter(|(judged, _)| !judged.is_available).count();
        let all = evidence.blameless.iter().chain(evidence.blamed.iter().map(|(judged, _)| judged));
        let last_moved = all.map(|judged| judged.note.since).fold(record.stage_started_at, Ord::max);
        blamed_and_down > 0
            && evidence.trial_pods < window.allowed
            && !self.inputs.is_paused
            && self.inputs.waited.iter().any(|wait| budgets.contains(&wait.reason))
            && self.pods().filter(|member| !member.is_available).count() == blamed_and_down
            && plan.has_passed(after(last_moved, rules.ready_seconds), self.now)
    }

    fn checks(
        &self,
        policy: &AppliedPolicy,
        evidence: &StageEvidence<'a>,
        required: usize,
        record: &RolloutRecord,
        plan: &mut Plan,
    ) -> ChecksVerdict {
        let checks = &policy.rules().checks;
        if checks.is_empty() || (required == 0 && evidence.trial_pods == 0) {
            return ChecksVerdict::Passed;
        }
        let all = evidence.blameless.iter().chain(evidence.blamed.iter().map(|(judged, _)| judged));
        let trial = CheckedTrial {
            workload: self.inputs.owner,
            round: (record.number, record.stage),
            new_pods: all.filter_map(|judged| Some((judged.pod, judged.running_since()?))).collect(),
            old_pods: self.good_pods().map(|member| member.pod).collect(),
            needed: required,
            is_cluster_policy: matches!(policy, AppliedPolicy::ClusterWide(_)),
        };
        judge_checks(checks, &trial, self.inputs.reconcile, plan)
    }

    /// Whether `required` pods have baked. If not, reports the wait and asks for a reconcile at its end.
    fn has_baked(
        &mut self,
        evidence: &StageEvidence<'_>,
        stage: &PolicyStage,
        required: usize,
        name: &str,
        plan: &mut Plan,
    ) -> bool {
        let mut ends: Vec<_> =
            evidence.blameless.iter().filter_map(|it| it.baked_at(stage.bake_seconds)).collect();
        ends.sort_unstable();
        self.is_resting = ends.len() >= required;
        if !self.is_resting {
            plan.wait(
                WaitReason::Baking,
                "",
                &format!("{name}: {} of {required} pods are available", ends.len()),
            );
            return false;
        }
        self.bake_ends = ends[..required].last().copied().filter(|end| !plan.has_passed(*end, self.now));
        if let Some(end) = self.bake_ends {
            plan.wait(WaitReason::Baking, "", &format!("{name} bakes until {end}"));
        }
        self.bake_ends.is_none()
    }
}

/// Whether the checks let the stage pass. If not, reports the wait, unless the bake already explains it.
fn are_checks_done(checks: &ChecksVerdict, has_baked: bool, stage: &str, plan: &mut Plan) -> bool {
    match checks {
        ChecksVerdict::NoData { check, detail } => plan.wait(WaitReason::NoData, check, detail),
        ChecksVerdict::Pending if has_baked => {
            plan.wait(WaitReason::Baking, "", &format!("{stage} waits for the results of its checks"));
        }
        _ => {}
    }
    *checks == ChecksVerdict::Passed
}
