//! Deletion costs, by which a workload scales down the surplus first, and then the subsets from last to first. With
//! percentages it instead gives up its pods in the reverse of the order in which a growing workload would get them.

use std::collections::{BTreeSet, HashMap};

use refit_api::workloadspread::WorkloadSpread;
use refit_rollout::order::by_age_and_health;

use super::{Member, MembershipState, Snapshot};
use crate::membership::{cost_beyond, cost_within};

/// With percentages, a workload's first pod costs this much, and each further pod one less.
const FIRST_POD_COST: i32 = 1_000_000;

/// Returns the deletion cost of each member, or `None` for a member whose subset is not known yet.
pub(super) fn assign(
    Snapshot { spread, target_state, .. }: &Snapshot<'_>,
    members: &[Member<'_>],
) -> Vec<Option<i32>> {
    let subsets = spread.subsets.len();
    let outside_cost =
        |member: &Member<'_>| (member.state != MembershipState::Unread).then(|| cost_beyond(subsets));
    let mut costs: Vec<_> = members.iter().map(outside_cost).collect();
    let mut groups: HashMap<(&str, usize), Vec<usize>> = HashMap::new();
    for (index, member) in members.iter().enumerate() {
        member.subset.inspect(|position| groups.entry((member.revision, *position)).or_default().push(index));
    }
    // A huge `replicas` must cost no more than the pods that exist.
    let size = (target_state.size as usize).min(members.len().saturating_mul(subsets)) as u32;
    let shares = spread.needs_size().then(|| costs_that_keep_shares(spread, size));
    for ((revision, position), mut group) in groups {
        // Old pods leave the first subset first, which is where new ones arrive first.
        let is_old = target_state.newest.as_ref().is_some_and(|newest| newest != revision);
        let rank = if is_old { subsets - 1 - position } else { position };
        let limit = spread.subsets[position].limit(target_state.size);
        let surplus = limit.map_or(0, |limit| group.len().saturating_sub(limit as usize));
        if surplus > 0 {
            group.sort_by_cached_key(|index| {
                let pod = members[*index].pod;
                // Of two otherwise equal pods, the pod that already has the lower cost keeps it.
                (pod.node.is_some(), pod.phase, pod.is_ready(), by_age_and_health(pod), pod.deletion_cost)
            });
        }
        for (nth, index) in group.iter().enumerate() {
            costs[*index] = Some(if nth < surplus { cost_beyond(rank) } else { cost_within(rank, subsets) });
        }
        if let Some(shares) = shares.as_ref().filter(|_| !is_old) {
            hand_out(&shares[position], &group[surplus..], members, &mut costs);
        }
    }
    costs
}

/// Returns for each subset the costs of its pods, highest first. A workload that grows one pod at a time puts each into
/// the first subset with room, and is within every limit at every size. Undoing that growth keeps it so.
fn costs_that_keep_shares(spread: &WorkloadSpread, size: u32) -> Vec<Vec<i32>> {
    let mut costs = vec![Vec::new(); spread.subsets.len()];
    for (size, cost) in (1..=size).zip((1..=FIRST_POD_COST).rev()) {
        let mut subsets = spread.subsets.iter().zip(&mut costs);
        let with_room =
            subsets.find(|(it, pods)| it.limit(size).is_none_or(|limit| pods.len() < limit as usize));
        with_room.into_iter().for_each(|(_, pods)| pods.push(cost));
    }
    costs
}

/// Gives the highest of a subset's costs to its pods. A pod that has one of them keeps it, which saves writes. Pods for
/// which none is left keep the plain cost, which is lower.
fn hand_out(wanted: &[i32], group: &[usize], members: &[Member<'_>], costs: &mut [Option<i32>]) {
    let mut free: BTreeSet<i32> = wanted.iter().take(group.len()).copied().collect();
    let mut by_name = group.to_vec();
    by_name.sort_by_key(|index| &members[*index].pod.meta.name);
    let (keeping, others): (Vec<_>, Vec<_>) =
        by_name.into_iter().partition(|index| free.remove(&members[*index].pod.deletion_cost));
    keeping.into_iter().for_each(|index| costs[index] = Some(members[index].pod.deletion_cost));
    others.into_iter().zip(free.into_iter().rev()).for_each(|(index, cost)| costs[index] = Some(cost));
}
