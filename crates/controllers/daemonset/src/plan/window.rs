//! How far the partition and the rollout's selector let a new template reach.

use refit_api::{Gate, keys};
use refit_rollout::is_steered_by_kruise_rollouts;
use refit_runtime::Plan;

use super::Planner;
use super::sites::Site;

/// The order in which nodes take their places in the window. Within a rank, the highest name goes first.
#[derive(Clone, Copy, PartialEq)]
enum Rank {
    Updated,
    /// Its next pod will be a new one, whatever the rollout does.
    Empty,
    Outdated,
    NotSelected,
}

impl Planner<'_> {
    pub(super) fn mark_window(&mut self) {
        let mut room = self.room_for_first_pods();
        if self.frame.pace.is_rolling_back {
            self.sites.iter_mut().for_each(|site| site.is_in_window = true);
            if self.limits.scales_in_stages {
                // The nodes that lose their pod to the rollback get one again, and no others do.
                let occupied = self.eligible().filter(|site| !self.is_vacant(site)).count();
                room = room.max(self.fix_node_count("rollback", occupied).saturating_sub(occupied));
            }
        } else {
            self.fill_window();
        }
        if self.limits.scales_in_stages {
            let surges = self.limits.max_surge > 0;
            let vacant = self.sites.iter_mut().filter(|site| site.is_vacant(surges));
            vacant.skip(room).for_each(|site| site.is_held_back = true);
        }
    }

    fn fill_window(&mut self) {
        let (pace, limits) = (self.frame.pace, self.limits);
        // With staged scaling, a place for an ineligible node would free a pod that may not be created again.
        let counts_ineligible =
            !self.snapshot.gates.is_on(Gate::DaemonSetPruneIneligibleNodes) && !limits.scales_in_stages;
        let counts = |site: &Site<'_>| site.is_eligible() || (counts_ineligible && site.kept().count() > 0);
        let sites = self.sites.iter().enumerate().rev().filter(|(_, site)| counts(site));
        let ranked: Vec<_> = sites.map(|(at, site)| (at, self.rank(site))).collect();
        let mut places = ranked.len().saturating_sub(limits.partition);
        // Nodes that join later must not become canaries. Kruise Rollouts counts on them to do so.
        if limits.partition > 0
            && self.held.is_some()
            && !is_steered_by_kruise_rollouts(self.frame.workload.meta)
        {
            places = places.min(self.fix_node_count(&format!("partition={}", pace.partition), places));
        }
        let in_turn = [Rank::Updated, Rank::Empty, Rank::Outdated]
            .into_iter()
            .flat_map(|turn| ranked.iter().filter(move |(_, rank)| *rank == turn));
        for (at, _) in in_turn.take(places) {
            self.sites[*at].is_in_window = true;
        }
    }

    fn rank(&self, site: &Site<'_>) -> Rank {
        let is_selected = || site.node.meta.labels.matches(&self.spec.update.node_selector);
        let live = site.pods.iter().filter(|member| member.is_live()).count();
        match live {
            _ if live > 1 || site.kept().any(|member| member.is_new) => Rank::Updated,
            0 if self.held.is_none() || is_selected() => Rank::Empty,
            1 if is_selected() => Rank::Outdated,
            _ => Rank::NotSelected,
        }
    }

    /// How many vacancies, lowest names first, the partition lets `partitionedScaling` fill.
    fn room_for_first_pods(&self) -> usize {
        let is_updated = |site: &&Site<'_>| !self.is_vacant(site) && site.pods.iter().any(|it| it.is_new);
        self.limits
            .eligible
            .saturating_sub(self.eligible().filter(is_updated).count() + self.limits.partition)
    }

    fn is_vacant(&self, site: &Site<'_>) -> bool {
        site.is_vacant(self.limits.max_surge > 0)
    }

    /// The count that this rollout first had for `purpose`. It is `present` if none is stored yet.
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
