//! Reads from the subsets' workloads which of them have passed the target, and whose turn it is.

use refit_api::Time;
use refit_api::rolloutpolicy::{
    INHERITED_POLICY, REQUEST, RequestVerb, RolloutPhase, RolloutRequest, StagedStatus,
};
use refit_api::uniteddeployment::{REVISION, Subset};
use refit_rollout::TemplateRevision;

use super::NO_POLICY;
use crate::snapshot::Member;
use crate::workload::SubsetWorkload;

pub(super) struct SubsetTurns<'a> {
    /// The subsets in list order.
    turns: Vec<SubsetTurn<'a>>,
    /// The number of the policy's stages.
    stages_each: u32,
}

struct SubsetTurn<'a> {
    subset: &'a Subset,
    workload: Option<&'a SubsetWorkload>,
    has_target: bool,
}

impl<'a> SubsetTurn<'a> {
    /// The workload's own rollout of the target.
    fn rollout(&self) -> Option<&'a StagedStatus> {
        self.workload.filter(|_| self.has_target)?.rollout()
    }

    fn has_passed(&self) -> bool {
        self.rollout().is_some_and(|rollout| rollout.phase == RolloutPhase::Passed)
    }

    /// A subset without pods can prove nothing. It gets the target once the others have passed.
    fn is_empty(&self) -> bool {
        self.workload.is_some_and(|workload| workload.replicas == 0)
    }

    /// Whether the subset is still to pass, and its partition lets it try.
    fn is_due(&self) -> bool {
        !self.has_passed() && self.workload.is_none_or(|workload| workload.replicas > self.subset.partition)
    }
}

impl<'a> SubsetTurns<'a> {
    pub(super) fn new(
        subsets: &'a [Subset],
        members: &[Option<&'a Member>],
        target: &TemplateRevision,
        stages_each: u32,
    ) -> Self {
        let turn = |(subset, member): (&'a Subset, &Option<&'a Member>)| {
            let workload = member.map(|member| &member.workload);
            let has_target = workload.is_some_and(|it| it.meta.labels.get(REVISION) == Some(&target.label));
            SubsetTurn { subset, workload, has_target }
        };
        SubsetTurns { turns: subsets.iter().zip(members).map(turn).collect(), stages_each }
    }

    /// The position of the subset whose turn it is. A subset that is on trial keeps its turn if the list changes.
    pub(super) fn current(&self) -> Option<usize> {
        let on_trial = self.turns.iter().position(|turn| turn.has_target && turn.is_due());
        on_trial.or_else(|| self.turns.iter().position(SubsetTurn::is_due))
    }

    /// Returns [`Self::current`], unless its workload was made during the rollout and has not worked yet. Without a
    /// good revision of its own, that workload would give the target to all its pods.
    pub(super) fn ready_for_target(&self, rollout_began: Time) -> Option<usize> {
        let has_a_past = |workload: &SubsetWorkload| {
            // Only an earlier rollout takes the policy away. The clocks may differ, and such a workload reports no rollout.
            workload.meta.created < rollout_began
                || workload.meta.annotations.get(INHERITED_POLICY) == Some(NO_POLICY)
                || workload.rollout().is_some_and(|it| !it.good_revision.is_empty())
        };
        self.current().filter(|at| self.turns[*at].workload.is_some_and(has_a_past))
    }

    /// The workload whose turn it is, while its stages run.
    pub(super) fn running(&self) -> Option<(&'a SubsetWorkload, &'a StagedStatus)> {
        let turn = &self.turns[self.current()?];
        turn.workload.zip(turn.rollout().filter(|rollout| rollout.phase == RolloutPhase::Running))
    }

    /// The workloads that hold pods back, whichever revision they have.
    pub(super) fn holding(&self) -> impl Iterator<Item = (&'a SubsetWorkload, &'a StagedStatus)> {
        let all = self.turns.iter().filter_map(|turn| turn.workload.zip(turn.workload?.rollout()));
        all.filter(|(_, rollout)| rollout.phase.holds_pods())
    }

    /// The workloads in which the target has failed, each with its subset's name.
    pub(super) fn failed(&self) -> impl Iterator<Item = (&'a str, &'a SubsetWorkload, &'a StagedStatus)> {
        let all =
            self.turns.iter().filter_map(|turn| Some((&*turn.subset.name, turn.workload?, turn.rollout()?)));
        all.filter(|(_, _, rollout)| rollout.phase.is_failure())
    }

    /// The first subset in which the target has failed, and that has not been asked to try again.
    pub(super) fn failure(&self) -> Option<(&'a str, &'a StagedStatus)> {
        let awaits_retry = |workload: &SubsetWorkload, rollout: &StagedStatus| {
            let value = workload.meta.annotations.get(REQUEST).filter(|value| *value != rollout.request);
            let request = value.and_then(RolloutRequest::parse);
            request.is_some_and(|it| it.verb == RequestVerb::Retry && it.hash == rollout.revision)
        };
        let found = self.failed().find(|(_, workload, rollout)| !awaits_retry(workload, rollout));
        found.map(|(subset, _, rollout)| (subset, rollout))
    }

    pub(super) fn have_all_passed(&self) -> bool {
        self.turns.iter().any(SubsetTurn::has_passed)
            && self.turns.iter().all(|it| it.has_passed() || it.is_empty())
    }

    /// Whether only partitions keep the rollout from going on.
    pub(super) fn rests_at_a_partition(&self) -> bool {
        match self.current() {
            Some(at) => self.turns[at].subset.partition > 0 && self.running().is_some(),
            None => self.turns.iter().any(|turn| !turn.has_passed() && !turn.is_empty()),
        }
    }

    pub(super) fn stage(&self) -> u32 {
        let Some(at) = self.current() else { return 1 };
        let own = self.turns[at].rollout().map_or(1, |rollout| rollout.stage);
        self.first_stage_of(at) + own.clamp(1, self.stages_each) - 1
    }

    pub(super) fn first_stage_of(&self, position: usize) -> u32 {
        position as u32 * self.stages_each + 1
    }

    pub(super) fn stages(&self) -> u32 {
        self.turns.len() as u32 * self.stages_each
    }

    /// How many pods may have the target.
    pub(super) fn window(&self) -> u32 {
        let own = |turn: &SubsetTurn<'_>| match turn.rollout()? {
            rollout if rollout.phase.holds_pods() => Some(rollout.window),
            _ => Some(turn.workload?.replicas),
        };
        self.turns.iter().filter_map(own).fold(0, u32::saturating_add)
    }
}
