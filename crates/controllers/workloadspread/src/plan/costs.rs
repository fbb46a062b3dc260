//! Deletion costs, by which a workload scales down the surplus first, and then the subsets from last to first.

use std::collections::HashMap;

use refit_rollout::order::by_age_and_health;

use super::{Member, MembershipState, Snapshot};
use crate::membership::{cost_beyond, cost_within};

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
        for (nth, index) in group.into_iter().enumerate() {
            costs[index] = Some(if nth < surplus { cost_beyond(rank) } else { cost_within(rank, subsets) });
        }
    }
    costs
}
