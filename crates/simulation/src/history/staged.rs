//! Makes a history with a rollout policy from a seed.

use fastrand::Rng;
use serde_json::json;

use super::{ClusterHistory, HistoryStep, NodeEvent, PodEvent, WatchFault};
use crate::SetKind;
use crate::companions::Companion;
use crate::edits::{self, IMAGE, SpecEdit, pick};
use crate::kinds::{self, ObjectKind};
use crate::staged::{BAD_IMAGES, StagedStep};

/// The revisions that a staged history rolls out.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Revisions {
    /// Every revision works, and no step harms a pod beyond what the policy allows, so no rollout may fail.
    Sound,
    /// Some revisions are broken, pods fail by themselves, and the clock jumps.
    Mixed,
}

impl ClusterHistory {
    /// Returns the history with a policy that belongs to this seed.
    pub fn staged(seed: u64, revisions: Revisions) -> Self {
        let rng = &mut Rng::with_seed(Rng::with_seed(seed).u64(..));
        let mut history = ClusterHistory::without_companions(seed, rng);
        let workload = history.workload;
        // Sound histories are run in large numbers, so most have only a trial pod and a good one, and few steps.
        let is_small = revisions == Revisions::Sound && rng.u8(..10) > 0;
        if !is_small {
            (history.has_standby, history.nodes) = (rng.u8(..3) == 0, 3);
        } else if workload != SetKind::DaemonSet {
            history.set["spec"]["replicas"] = 2.into();
        }
        let policy = pick(rng, &[kinds::POLICY, kinds::POLICY, kinds::CLUSTER_POLICY]);
        let budget = Companion::of(kinds::BUDGET);
        let budget = ((budget.suits)(workload, &history.set) && rng.u8(..6) == 0).then_some(budget);
        let companions = [Companion::of(policy)].into_iter().chain(budget);
        history.companions = companions.map(|it| (it.kind, it.first(workload, rng))).collect();

        let image = match revisions {
            Revisions::Mixed if rng.bool() => pick(rng, &BAD_IMAGES),
            _ => "web:2",
        };
        history.steps.push((rng.u64(4000..15_000), history.staged_fault(revisions, rng)));
        history
            .steps
            .push((rng.u64(..300), HistoryStep::Edit(kinds::SET, SpecEdit::of(IMAGE, json!(image)))));
        for _ in 0..rng.usize(if is_small { 1..=2 } else { 2..=10 }) {
            let step = match rng.u8(..4) {
                0 => history.staged_fault(revisions, rng),
                _ => history.staged_change(policy, revisions, rng),
            };
            let longest = pick(rng, &[20, 300, 2000, 8000, 8000, 40_000]);
            history.steps.push((rng.u64(..=longest), step));
        }
        // A fault must be able to outlast `readySeconds`.
        history.steps.push((pick(rng, &[0, 40_000]), HistoryStep::Nothing));
        history
    }

    /// The kind of the history's policy, if it has one.
    pub(crate) fn policy_kind(&self) -> Option<ObjectKind> {
        [kinds::POLICY, kinds::CLUSTER_POLICY].into_iter().find(|kind| self.has(*kind))
    }

    /// How often steps crash a pod.
    fn crashes(&self) -> u64 {
        self.steps.iter().filter(|(_, step)| matches!(step, HistoryStep::Pod(_, PodEvent::Crashes))).count()
            as u64
    }

    fn max_restarts(&self) -> u64 {
        self.policy_kind()
            .and_then(|kind| self.companions[&kind]["spec"]["maxRestarts"].as_u64())
            .unwrap_or(2)
    }

    /// Whether a step may give a policy cause to fail a revision that works.
    pub(crate) fn may_frame_a_revision(&self) -> bool {
        let frames = |step: &HistoryStep| {
            matches!(step, HistoryStep::Pod(_, PodEvent::Unready) | HistoryStep::ClockJumps(_))
        };
        self.crashes() > self.max_restarts() || self.steps.iter().any(|(_, step)| frames(step))
    }

    fn staged_fault(&self, revisions: Revisions, rng: &mut Rng) -> HistoryStep {
        match (rng.u8(..8), self.fault(rng)) {
            (0, _) => HistoryStep::Staged(StagedStep::PrometheusFallsSilent(rng.u64(..90))),
            (1, _) => HistoryStep::Watch {
                of_standby: false,
                kind: kinds::NODE,
                fault: WatchFault::Stalls(rng.u64(..80)),
            },
            (_, HistoryStep::ClockJumps(_)) if revisions == Revisions::Sound => HistoryStep::KillLeader,
            (_, fault) => fault,
        }
    }

    fn staged_change(&self, policy: ObjectKind, revisions: Revisions, rng: &mut Rng) -> HistoryStep {
        use PodEvent::*;
        let (is_mixed, pod, node) = (revisions == Revisions::Mixed, rng.usize(..60), rng.usize(..self.nodes));
        let edit = |edit| HistoryStep::Edit(kinds::SET, edit);
        let request = |verb| HistoryStep::Staged(StagedStep::Request(verb));
        match rng.u8(..if is_mixed { 28 } else { 20 }) {
            0..5 => HistoryStep::Node(node, NodeEvent::FailsOrRecovers),
            5 => HistoryStep::Node(node, super::seeded::node_event(rng)),
            6 if self.crashes() < self.max_restarts() => HistoryStep::Pod(pod, Crashes),
            6..10 => HistoryStep::Pod(
                pod,
                pick(rng, &[Deleted, Evicted, Vanishes, Fails, MarkedForDeletion, Relabelled]),
            ),
            10 | 11 => edit(edits::size(self.workload, rng)),
            12 | 13 => edit(edits::strategy(self.workload, rng)),
            14..17 => edit(sound_template(rng)),
            17 => request(pick(rng, &["promote", "promote", "skip", "retry"])),
            18 => HistoryStep::Edit(policy, (Companion::of(policy).random_edit)(self.workload, rng)),
            19 => HistoryStep::Staged(StagedStep::PolicyGoesOrReturns),
            20 | 21 => edit(SpecEdit::of(IMAGE, json!(pick(rng, &BAD_IMAGES)))),
            22..25 => request(pick(rng, &["abort", "retry", "retry"])),
            _ => HistoryStep::Pod(pod, pick(rng, &[Unready, Unready, Crashes, Recovers])),
        }
    }
}

fn sound_template(rng: &mut Rng) -> SpecEdit {
    let is_sound =
        |edit: &SpecEdit| edit.0.iter().all(|(_, value)| BAD_IMAGES.iter().all(|image| value != image));
    std::iter::repeat_with(|| edits::template(rng)).find(is_sound).unwrap_or_default()
}
