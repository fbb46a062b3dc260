//! Runs the stages of a CloneSet, StatefulSet or DaemonSet for the frame, and tells the kind's planner what follows.

use std::collections::{BTreeSet, HashSet};

use refit_api::json::items;
use refit_api::names::revision_hash;
use refit_api::rolloutpolicy::{REACHED_PODS, RolloutPhase, StagedStatus, TRIAL};
use refit_api::{Template, go};
use refit_cache::{Name, Pod, Revision};
use refit_inplace_update::PodEdit;
use refit_runtime::{Action, Intent, Plan};

use super::{
    AppliedPolicy, Course, NodeLookup, StageInputs, Staged, StagedPod, decide, has_a_say, record_of,
};
use crate::{
    FrameInputs, History, PodSteps, Rollout, RolloutSettings, TemplateRevision, WorkloadSpec,
    is_steered_by_kruise_rollouts,
};

/// The list of reached pods must fit in an annotation.
const MAX_REACHED_PODS: usize = 10_000;

/// The part of a workload's snapshot that only staged rollouts need. The default has no policy.
pub struct StagingInputs<'a> {
    pub policy: Option<AppliedPolicy>,
    pub node: NodeLookup<'a>,
}

impl Default for StagingInputs<'_> {
    fn default() -> Self {
        StagingInputs { policy: None, node: &|_| None }
    }
}

/// The order in which pods take the places in a stage's window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TrialRank {
    /// The pod has the target.
    Trial,
    /// The pod is superseded, and is down or has a revision that failed. It is always in the window.
    Urgent,
    /// The pod has neither the target nor the good revision.
    Superseded,
    Good,
}

/// What the stages have decided for a workload.
pub(crate) struct WorkloadStages<'a> {
    /// This borrows nothing: the good revision and the notes have been moved to the fields below.
    pub(crate) staged: Staged<'static>,
    pub(crate) good: Option<&'a TemplateRevision>,
    ranks: PodRanks<'a>,
    /// The pods with claims whose volumes may have met a newer revision than the good one, by the end of their name.
    pub(crate) reached: BTreeSet<String>,
    note_writes: Vec<Action>,
}

struct PodRanks<'a> {
    history: &'a History,
    good: Option<&'a TemplateRevision>,
    failed: HashSet<&'a Name>,
}

impl<'a> PodRanks<'a> {
    fn new(history: &'a History, revisions: &[&'a Revision]) -> Self {
        let good = super::good(revisions.iter().copied()).and_then(|good| history.named(&good.meta.name));
        let failed = revisions.iter().filter(|it| phase_of(it).is_some_and(RolloutPhase::is_failure));
        PodRanks { history, good, failed: failed.map(|revision| &revision.meta.name).collect() }
    }

    fn of(&self, pod: &Pod) -> TrialRank {
        match self.history.of(pod) {
            Some(own) if own.is_equivalent_to(self.history.update()) => TrialRank::Trial,
            Some(own) if self.good.is_some_and(|good| good.is_equivalent_to(own)) => TrialRank::Good,
            own if !pod.is_ready() || own.is_some_and(|own| self.failed.contains(&own.name)) => {
                TrialRank::Urgent
            }
            _ => TrialRank::Superseded,
        }
    }

    /// The revision that stands for the pod's, since several revisions may give the same pods.
    fn revision_of(&self, pod: &Pod, rank: TrialRank) -> Option<&'a Revision> {
        let revision = match rank {
            TrialRank::Trial => Some(self.history.update()),
            TrialRank::Good => self.good,
            TrialRank::Urgent | TrialRank::Superseded => self.history.of(pod),
        };
        revision?.stored.as_deref()
    }
}

fn phase_of(revision: &Revision) -> Option<RolloutPhase> {
    Some(record_of(revision).ok()??.phase)
}

fn container_names(template: &Template) -> Vec<String> {
    let spec = &template.to_value()["spec"];
    let containers = items(&spec["containers"]).iter().chain(items(&spec["initContainers"]));
    containers.filter_map(|container| Some(container["name"].as_str()?.into())).collect()
}

impl<'a> WorkloadStages<'a> {
    /// Returns `None`, and plans nothing, unless a policy or a record has a say.
    pub(crate) fn decide<R: Rollout>(
        inputs: &FrameInputs<'_, R::Spec>,
        rollout: &R,
        settings: &RolloutSettings,
        history: &'a History,
        pods: &[&Pod],
        steps: &PodSteps<'_>,
        plan: &mut Plan,
    ) -> Option<Self> {
        let (owner, update, policy) = (&inputs.set.meta, history.update(), inputs.staging.policy.as_ref());
        let target = update.stored.as_deref().filter(|_| history.is_update_newest());
        if !has_a_say(policy, target) {
            return None;
        }
        let distinct =
            history.revisions().iter().filter(|it| it.name == update.name || !it.is_equivalent_to(update));
        let revisions: Vec<_> = distinct.filter_map(|revision| revision.stored.as_deref()).collect();
        let ranks = PodRanks::new(history, &revisions);
        let ranked: Vec<_> = pods.iter().map(|&pod| (pod, ranks.of(pod))).collect();
        let staged_pod = |at: usize| {
            let (pod, rank) = ranked[at];
            let (revision, is_available) = (ranks.revision_of(pod, rank), steps.is_available(pod));
            StagedPod { pod, revision, is_available, note: pod.trial.as_deref() }
        };
        let staged_pods: Vec<_> = (0..ranked.len()).map(staged_pod).collect();
        let steered = is_steered_by_kruise_rollouts(owner).then_some("Kruise Rollouts steers the workload");
        let stage_inputs = StageInputs {
            owner,
            policy,
            target,
            hash: revision_hash(&update.name),
            revisions: &revisions,
            pods: &staged_pods,
            containers: &|| container_names(&update.template),
            node: inputs.staging.node,
            window: &|stages, began| rollout.stage_window(stages, began, &ranked),
            skip: steered.or(settings.is_on_delete.then_some("the strategy is OnDelete")),
            is_paused: settings.is_paused,
            has_claims: settings.has_claims,
            waited: R::Spec::waiting(&inputs.set.status),
            reconcile: inputs.reconcile,
        };
        let mut decided = decide(&stage_inputs, plan)?;
        let (good, notes) = (decided.good, std::mem::take(&mut decided.notes));
        let note_writes = notes.into_iter().take(Plan::MAX_ACTIONS).map(|(pod, note)| {
            let mut edit = PodEdit::default();
            edit.annotate(TRIAL, Some(go::json(&note)));
            Action::new(Intent::Maintain, &pod.meta.name, vec![edit.into_write(pod, inputs.reconcile.now)])
        });
        let note_writes = note_writes.collect();
        let good = good.and_then(|good| history.named(&good.meta.name));
        let staged = decided.detached();
        let mut stages = WorkloadStages { staged, good, ranks, reached: BTreeSet::new(), note_writes };
        if settings.has_claims && matches!(stages.staged.course, Course::Within(_) | Course::Held(_)) {
            stages.remember_reached(&format!("{}-", owner.name), &ranked, plan);
        }
        if let Course::Within(window) = &mut stages.staged.course {
            let count = |rank| ranked.iter().filter(|it| it.1 == rank && it.0.is_active()).count() as u32;
            window.urgent = count(TrialRank::Urgent);
            if window.urgent > 0 {
                window.for_urgent = (count(TrialRank::Trial) + window.urgent).saturating_sub(window.pods);
                window.pods += window.for_urgent;
            }
        }
        Some(stages)
    }

    /// Stores which pods have left the good revision, so that a pod that is lost comes back with the target and its
    /// volumes never meet older code.
    fn remember_reached(&mut self, name_prefix: &str, pods: &[(&Pod, TrialRank)], plan: &mut Plan) {
        let (history, good_number) = (self.ranks.history, self.good.map_or(0, TemplateRevision::number));
        let listed = |revision: &'a TemplateRevision| {
            revision.note(REACHED_PODS).unwrap_or_default().split(',').filter(|end| !end.is_empty())
        };
        let newer = history.revisions().iter().filter(|revision| revision.number() > good_number);
        let kept =
            newer.filter(|it| it.stored.as_deref().and_then(phase_of) != Some(RolloutPhase::RolledBack));
        let mut reached: BTreeSet<&str> = kept.flat_map(listed).collect();
        let stored: HashSet<_> = listed(history.update()).collect();
        let mut is_superseded_unlisted = false;
        for (pod, rank) in pods {
            let Some(end) = pod.meta.name.strip_prefix(name_prefix) else { continue };
            if *rank == TrialRank::Good {
                reached.remove(end);
            } else if history.of(pod).is_some_and(|own| own.number() > good_number) {
                reached.insert(end);
                is_superseded_unlisted |= *rank != TrialRank::Trial && !stored.contains(end);
            }
        }
        let list: Vec<_> = reached.iter().copied().take(MAX_REACHED_PODS).collect();
        if !list.is_empty() || !stored.is_empty() {
            history.update().set_note(REACHED_PODS, &list.join(","), plan);
        }
        // An update may delete a superseded pod, after which only the list knows of it.
        if is_superseded_unlisted
            && list.len() == reached.len()
            && matches!(self.staged.course, Course::Within(_))
        {
            self.staged.course =
                Course::Held(pods.iter().filter(|it| it.1 == TrialRank::Trial).count() as u32);
        }
        self.reached = reached.into_iter().map(Into::into).collect();
    }

    pub(crate) fn status(&self) -> Option<&StagedStatus> {
        self.staged.status.as_ref()
    }

    /// During a rollback, the pods that are down are urgent.
    pub(crate) fn rank_of(&self, pod: &Pod) -> TrialRank {
        match self.staged.course {
            Course::Within(_) | Course::Held(_) => self.ranks.of(pod),
            Course::Back if !pod.is_ready() => TrialRank::Urgent,
            Course::Back | Course::Free => TrialRank::Good,
        }
    }

    /// Plans to store the notes of the pods that the plan does not write to otherwise.
    pub(crate) fn store_notes(&self, plan: &mut Plan) {
        if !self.note_writes.is_empty() {
            let busy: HashSet<_> = plan.actions.iter().map(|action| action.subject.clone()).collect();
            plan.actions.extend(self.note_writes.iter().filter(|it| !busy.contains(&it.subject)).cloned());
        }
    }
}
