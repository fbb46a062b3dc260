//! Chooses the update window: the nodes that the partition and the rollout's selector let a new template reach.

use refit_api::{Gate, keys};
use refit_pods::per_node;
use refit_rollout::is_steered_by_kruise_rollouts;
use refit_runtime::Plan;
use refit_scheduling::Fit;

use super::Planner;
use super::nodes::NodeState;

/// The order in which nodes enter the window. Within a rank, the highest name goes first.
#[derive(Clone, Copy, PartialEq)]
enum Rank {
    Updated,
    /// The node has no live pod. Its next pod will be new, whatever the rollout does.
    Empty,
    Outdated,
    NotSelected,
}

impl Planner<'_> {
    pub(super) fn mark_window(&mut self) {
        let mut first_pods = self.allowed_first_pods();
        if self.frame.pace.is_rolling_back {
            self.nodes.iter_mut().for_each(|node| node.is_in_window = true);
            if self.limits.scales_in_stages {
                // The nodes that lose their pod to the rollback get a pod again, and no other nodes do.
                let occupied = self.eligible().filter(|node| !self.is_vacant(node)).count();
                first_pods =
                    first_pods.max(self.fix_node_count("rollback", occupied).saturating_sub(occupied));
            }
        } else {
            self.fill_window();
        }
        if self.limits.scales_in_stages {
            let surges = self.limits.max_surge > 0;
            let vacant = self.nodes.iter_mut().filter(|node| node.is_vacant(surges));
            vacant.skip(first_pods).for_each(|node| node.is_held_back = true);
        }
    }

    fn fill_window(&mut self) {
        let (pace, limits) = (self.frame.pace, self.limits);
        // With staged scaling, counting an ineligible node would let the rollout delete a pod that may not be created
        // again.
        let counts_ineligible =
            !self.snapshot.gates.is_on(Gate::DaemonSetPruneIneligibleNodes) && !limits.scales_in_stages;
        let counts =
            |node: &NodeState<'_>| node.is_eligible() || (counts_ineligible && node.kept().count() > 0);
        let nodes = self.nodes.iter().enumerate().rev().filter(|(_, node)| counts(node));
        let outside_stage = self.outside_stage();
        let rank = |at: usize, node| if outside_stage[at] { Rank::NotSelected } else { self.rank(node) };
        let ranked: Vec<_> = nodes.map(|(at, node)| (at, rank(at, node))).collect();
        let mut size = ranked.len().saturating_sub(limits.partition);
        // Nodes that join later must not become canaries, except under Kruise Rollouts, which expects them to.
        if limits.partition > 0
            && self.held.is_some()
            && !is_steered_by_kruise_rollouts(self.frame.workload.meta)
        {
            size = size.min(self.fix_node_count(&format!("partition={}", pace.partition), size));
        }
        let in_turn = [Rank::Updated, Rank::Empty, Rank::Outdated]
            .into_iter()
            .flat_map(|turn| ranked.iter().filter(move |(_, rank)| *rank == turn));
        for (at, _) in in_turn.take(size) {
            self.nodes[*at].is_in_window = true;
        }
        if pace.window.is_some() {
            self.hold_back_new_nodes();
        }
    }

    /// A node that only the target fits gets its first pod once the window reaches it.
    fn hold_back_new_nodes(&mut self) {
        let Some(good) = self.held.and_then(|good| per_node::placement(&good.template).ok()) else { return };
        let (surges, is_paused) = (self.limits.max_surge > 0, self.frame.pace.is_paused);
        for node in
            self.nodes.iter_mut().filter(|node| (is_paused || !node.is_in_window) && node.is_vacant(surges))
        {
            node.is_held_back = good.fit(node.view) != Fit::Eligible;
        }
    }

    fn rank(&self, node: &NodeState<'_>) -> Rank {
        let is_selected = || node.view.meta.labels.matches(&self.spec.update.node_selector);
        let live = node.pods.iter().filter(|member| member.is_live()).count();
        match live {
            _ if live > 1 || node.kept().any(|member| member.is_new) => Rank::Updated,
            0 if self.held.is_none() || is_selected() => Rank::Empty,
            1 if is_selected() => Rank::Outdated,
            _ => Rank::NotSelected,
        }
    }

    /// How many vacancies, lowest names first, the partition lets `partitionedScaling` fill.
    fn allowed_first_pods(&self) -> usize {
        let is_updated =
            |node: &&NodeState<'_>| !self.is_vacant(node) && node.pods.iter().any(|it| it.is_new);
        self.limits
            .eligible
            .saturating_sub(self.eligible().filter(is_updated).count() + self.limits.partition)
    }

    fn is_vacant(&self, node: &NodeState<'_>) -> bool {
        node.is_vacant(self.limits.max_surge > 0)
    }

    /// Returns the count that this rollout first stored for `purpose`, or `present` if none is stored yet.
    fn fix_node_count(&mut self, purpose: &str, present: usize) -> usize {
        let stored = self.frame.history.update().note(keys::ROLLOUT_NODES);
        let stored = stored.and_then(|note| note.strip_prefix(purpose)?.strip_prefix(':')?.parse().ok());
        let count = stored.unwrap_or(present);
        self.node_count = Some(format!("{purpose}:{count}"));
        count
    }

    pub(super) fn record_node_count(&self, plan: &mut Plan) {
        if let Some(note) = &self.node_count {
            self.frame.history.update().set_note(keys::ROLLOUT_NODES, note, plan);
        }
    }
}
