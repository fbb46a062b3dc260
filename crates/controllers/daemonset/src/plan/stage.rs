//! Chooses the nodes that the stages of a staged rollout let the target reach.

use std::collections::{HashMap, HashSet};

use refit_api::Time;
use refit_api::rolloutpolicy::PolicyStage;
use refit_cache::pod::LifecycleState;
use refit_cache::{Name, Node, Pod};
use refit_pods::per_node::node_of;
use refit_rollout::stages::{Course, StageWindow, TrialRank};
use refit_scheduling::Fit;

use super::{DaemonSetRollout, NodeState, Planner, is_down};

/// The order in which nodes take the places in a stage's window.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NodeTurn {
    Trial,
    /// The node has no pod, or its pod is on the way out. It may have been chosen already, so it keeps its place.
    Changing,
    /// Among pods of one rank, those that are down go first. They use up the budget, and the target may repair them.
    Waiting {
        rank: TrialRank,
        is_ready: bool,
    },
}

impl NodeTurn {
    fn of(pod: &Pod, rank: TrialRank) -> Self {
        let is_at_hook =
            matches!(pod.state, Some(LifecycleState::PreparingUpdate | LifecycleState::PreparingDelete));
        match rank {
            TrialRank::Trial => Self::Trial,
            _ if is_at_hook || !pod.is_active() => Self::Changing,
            rank => Self::Waiting { rank, is_ready: pod.is_ready() },
        }
    }
}

impl DaemonSetRollout<'_> {
    /// Each stage adds the nodes that it lacks to those of the earlier stages.
    pub(super) fn window_of_nodes(
        &self,
        stages: &[PolicyStage],
        began: Time,
        pods: &[(&Pod, TrialRank)],
    ) -> StageWindow {
        let mut turns: HashMap<&str, NodeTurn> = HashMap::with_capacity(pods.len());
        for &(pod, rank) in pods {
            if let Some(node) = node_of(pod) {
                let turn = NodeTurn::of(pod, rank);
                turns.entry(node).and_modify(|best| *best = turn.min(*best)).or_insert(turn);
            }
        }
        let turn_of = |node: &Node| turns.get(node.meta.name.as_str()).copied().unwrap_or(NodeTurn::Changing);
        let is_allowed = |node: &Node| {
            turn_of(node) == NodeTurn::Trial || node.meta.labels.matches(&self.spec.update.node_selector)
        };
        let mut nodes: Vec<&Node> = self.snapshot.nodes.iter().rev().map(|node| &**node).collect();
        nodes.retain(|node| self.takes_part(node, turn_of(node) == NodeTurn::Trial, began));
        nodes.sort_by_cached_key(|node| (!is_allowed(node), turn_of(node)));

        let mut chosen: HashSet<Name> = HashSet::new();
        for stage in stages {
            let among: Vec<_> = nodes.iter().filter(|node| node.meta.labels.matches(&stage.nodes)).collect();
            let wanted = stage.pods.round_up(among.len() as u32) as usize;
            let (inside, outside): (Vec<&&Node>, Vec<_>) =
                among.into_iter().partition(|it| chosen.contains(&it.meta.name));
            let added = outside.iter().take(wanted.saturating_sub(inside.len()));
            chosen.extend(added.map(|node| node.meta.name.clone()));
        }
        let (size, pods) = (nodes.len() as u32, chosen.len() as u32);
        let selected =
            nodes.iter().filter(|node| chosen.contains(&node.meta.name) && is_allowed(node)).count();
        let allowed = size.saturating_sub(self.spec.update.partition.round_down(size)).min(selected as u32);
        StageWindow { pods, allowed, nodes: chosen, ..StageWindow::default() }
    }

    /// A node that is down is left out, unless it has failed with the target during this stage. It then keeps its
    /// place and holds the stage, so that a revision that breaks nodes cannot spread.
    fn takes_part(&self, node: &Node, has_target: bool, began: Time) -> bool {
        let was_down =
            is_down(node) && !node.is_ready && node.ready_changed.is_some_and(|since| since < began);
        match self.placement.fit(node) {
            Fit::Unfit => false,
            _ if has_target => !was_down,
            fit => fit == Fit::Eligible && !is_down(node) && self.snapshot.admits(node),
        }
    }
}

impl Planner<'_> {
    /// Says for each node whether a staged rollout keeps the target away from it.
    pub(super) fn outside_stage(&self) -> Vec<bool> {
        let has_target = |node: &NodeState<'_>| node.pods.iter().any(|member| member.is_new);
        match self.frame.course() {
            Course::Free | Course::Back => vec![false; self.nodes.len()],
            Course::Within(window) => {
                let is_urgent = |node: &NodeState<'_>| {
                    node.kept().any(|member| self.frame.trial_rank(member.pod) == TrialRank::Urgent)
                };
                let is_inside = |node: &NodeState<'_>| {
                    has_target(node) || is_urgent(node) || window.nodes.contains(&node.view.meta.name)
                };
                self.nodes.iter().map(|node| !is_inside(node)).collect()
            }
            Course::Held(pods) => {
                let mut lost =
                    (*pods as usize).saturating_sub(self.nodes.iter().filter(|it| has_target(it)).count());
                let mut takes_a_place = |node: &NodeState<'_>| {
                    let takes = lost > 0 && node.is_eligible() && !node.is_spared && node.pods.is_empty();
                    lost -= usize::from(takes);
                    takes
                };
                self.nodes.iter().map(|node| !has_target(node) && !takes_a_place(node)).collect()
            }
        }
    }
}
