//! How far the partition and the rollout's selector let a new template reach.

use refit_api::daemonset::DaemonSet;
use refit_api::{Gate, Gates};

use super::Limits;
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

pub(super) fn mark(sites: &mut [Site<'_>], spec: &DaemonSet, limits: Limits, gates: &Gates) {
    // With staged scaling, a place for an ineligible node would free a pod that may not be created again.
    let counts_ineligible = !gates.is_on(Gate::DaemonSetPruneIneligibleNodes) && !limits.scales_in_stages;
    let counts = |site: &&mut Site<'_>| site.is_eligible() || (counts_ineligible && site.kept().count() > 0);
    let mut ranked: Vec<_> =
        sites.iter_mut().rev().filter(counts).map(|site| (rank(site, spec), site)).collect();
    let mut places = ranked.len().saturating_sub(limits.partition);
    for turn in [Rank::Updated, Rank::Empty, Rank::Outdated] {
        for (_, site) in ranked.iter_mut().filter(|(rank, _)| *rank == turn).take(places) {
            site.is_in_window = true;
            places -= 1;
        }
    }
    if limits.scales_in_stages {
        hold_back(sites, limits);
    }
}

fn rank(site: &Site<'_>, spec: &DaemonSet) -> Rank {
    let is_selected = || site.node.meta.labels.matches(&spec.update.node_selector);
    let live = site.pods.iter().filter(|member| member.is_live()).count();
    match live {
        _ if live > 1 || site.kept().any(|member| member.is_new) => Rank::Updated,
        0 if !spec.create_from_previous_revision || is_selected() => Rank::Empty,
        1 if is_selected() => Rank::Outdated,
        _ => Rank::NotSelected,
    }
}

/// Leaves only as many vacancies, lowest names first, as the partition has room for new pods.
fn hold_back(sites: &mut [Site<'_>], limits: Limits) {
    let is_vacant = |site: &Site<'_>| site.is_vacant(limits.max_surge > 0);
    let is_updated = |site: &&Site<'_>| {
        site.is_eligible() && !is_vacant(site) && site.pods.iter().any(|member| member.is_new)
    };
    let room = limits.eligible.saturating_sub(sites.iter().filter(is_updated).count() + limits.partition);
    sites.iter_mut().filter(|site| is_vacant(site)).skip(room).for_each(|site| site.is_held_back = true);
}
