//! Runs the stages of a policy over the pods that can take the latest sidecars, and fills each stage's window.

use std::collections::HashMap;

use refit_api::names::revision_hash;
use refit_api::rolloutpolicy::TrialNote;
use refit_api::sidecarset::Sidecar;
use refit_cache::{Revision, Uid};
use refit_rollout::stages::{self, StageInputs, StageWindow, Staged, StagedPod, TrialRank};
use refit_runtime::Plan;

use super::member::Member;
use super::{Draft, Planner};

/// What the stages have decided for a set.
pub(super) struct SetStages {
    pub(super) staged: Staged<'static>,
    /// The notes to store, by the UID of their pod.
    notes: HashMap<Uid, TrialNote>,
}

impl<'a> Planner<'a> {
    /// Returns `None`, and plans nothing, unless a policy or a record has a say.
    pub(super) fn decide_stages(&self, plan: &mut Plan) -> Option<SetStages> {
        let (snapshot, target) = (self.snapshot, self.history.target());
        let policy = snapshot.staging.policy.as_ref();
        if !stages::has_a_say(policy, target) {
            return None;
        }
        // A pod that only recreation updates would keep the last stage from ever passing.
        let upgradable = self.members.iter().filter(|member| member.is_upgradable);
        let revision_of = self.revision_lookup();
        let pods: Vec<_> = upgradable
            .map(|member| StagedPod {
                pod: member.pod,
                revision: revision_of(member),
                is_available: member.is_available(),
                note: member.notes.trial.as_ref(),
            })
            .collect();
        let due = self.due().min(self.eligible().iter().filter(|member| member.is_upgradable).count());
        let partition = (pods.len() - self.updated() - due) as u32;
        let running = || self.spec.content.sidecars().filter(|sidecar| sidecar.keeps_running);
        let inputs = StageInputs {
            owner: &snapshot.set.meta,
            policy,
            target,
            hash: revision_hash(self.wanted.name),
            revisions: self.history.all(),
            pods: &pods,
            containers: &|| running().flat_map(Sidecar::slots).collect(),
            node: snapshot.staging.node,
            window: &|stages, _| StageWindow::of(stages, pods.len() as u32, partition),
            skip: self.history.reason_to_skip(),
            is_paused: self.spec.update.is_paused,
            has_claims: false,
            waited: &snapshot.set.status.waiting,
            reconcile: &snapshot.reconcile,
        };
        let mut staged = stages::decide(&inputs, plan)?;
        let notes = staged.notes.drain(..).map(|(pod, note)| (pod.meta.uid.clone(), note)).collect();
        Some(SetStages { staged: staged.detached(), notes })
    }

    fn updated(&self) -> usize {
        self.members.iter().filter(|member| member.is_updated).count()
    }

    /// Finds the revision that stands for a pod's, since revisions with the same images give the same sidecars.
    ///
    /// The target stands for others only once it has a record. Otherwise a new annotation would make a revision that is
    /// on most pods look like one that was rolled out before the policy applied, and it would pass unjudged.
    fn revision_lookup(&self) -> impl Fn(&Member<'_>) -> Option<&'a Revision> + use<'a> {
        let by_name: HashMap<_, _> =
            self.history.all().iter().map(|it| (it.meta.name.as_str(), *it)).collect();
        let target = self.history.target().filter(|target| matches!(stages::record_of(target), Ok(Some(_))));
        let good = self.history.good();
        move |member| match (target, good) {
            (Some(target), _) if member.is_updated => Some(target),
            (_, Some(good)) if good.content.hash == member.hash => by_name.get(good.name).copied(),
            _ => by_name.get(member.revision.as_str()).copied(),
        }
    }

    /// Keeps those of the old pods that the window has a place for, and puts the most urgent first.
    pub(super) fn fill_window(&self, window: &StageWindow, old: &mut Vec<&Member<'a>>) {
        let (good, revision_of) = (self.history.good(), self.revision_lookup());
        let has_failed = |member: &Member<'_>| {
            let record = revision_of(member).and_then(|revision| stages::record_of(revision).ok()?);
            record.is_some_and(|record| record.phase.is_failure())
        };
        let rank = |member: &Member<'_>| match good {
            Some(good) if good.content.hash == member.hash => TrialRank::Good,
            _ if !self.are_sidecars_ready(member) || has_failed(member) => TrialRank::Urgent,
            _ => TrialRank::Superseded,
        };
        // A pod that is unready for reasons of its own could neither fail the stage nor pass it.
        old.sort_by_cached_key(|member| (rank(member), !member.pod.is_ready()));
        let urgent = old.iter().take_while(|member| rank(member) == TrialRank::Urgent).count();
        old.truncate(urgent.max((window.pods as usize).saturating_sub(self.updated())));
    }

    fn are_sidecars_ready(&self, member: &Member<'_>) -> bool {
        let running = self.spec.content.sidecars().filter(|sidecar| sidecar.keeps_running);
        running.flat_map(Sidecar::slots).all(|slot| member.is_container_ready(&slot))
    }

    pub(super) fn store_trial_notes(&self, stages: &SetStages, draft: &mut Draft) {
        for member in &self.members {
            if let Some(note) = stages.notes.get(&member.pod.meta.uid).filter(|_| !draft.plan.is_full()) {
                let mut edit = self.edit(member);
                edit.notes.trial = Some(note.clone());
                draft.act(member, edit.into_record());
            }
        }
    }
}
