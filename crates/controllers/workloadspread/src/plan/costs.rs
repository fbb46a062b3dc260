//! Deletion costs, by which a workload scales down the surplus first, and then the subsets from last to first.

use std::collections::HashMap;

use refit_rollout::order::by_age_and_health;

use super::{Member, Snapshot, Standing};
use crate::membership::{cost_beyond, cost_within};

/// The cost of each member; `None` while its subset is not known.
pub(super) fn assign(
    Snapshot { spread, survey, .. }: &Snapshot<'_>,
    members: &[Member<'_>],
) -> Vec<Option<i32>> {
    let subsets = spread.subsets.len();
    let stray = |member: &Member<'_>| (member.standing != Standing::Unread).then(|| cost_beyond(subsets));
    let mut costs: Vec<_> = members.iter().map(stray).collect();
    let mut groups: HashMap<(&str, usize), Vec<usize>> = HashMap::new();
    for (index, member) in members.iter().enumerate() {
        member.subset.inspect(|position| groups.entry((member.version, *position)).or_default().push(index));
    }
    for ((version, position), mut group) in groups {
        // Old pods leave the first subset first, which is where new ones arrive first.
        let is_old = survey.newest.as_ref().is_some_and(|newest| newest != version);
        let rank = if is_old { subsets - 1 - position } else { position };
        let limit = spread.subsets[position].limit(survey.size);
        let surplus = limit.map_or(0, |limit| group.len().saturating_sub(limit as usize));
        if surplus > 0 {
            group.sort_by_cached_key(|index| {
                let pod = members[*index].pod;
                // Of two equal pods, the one that has the lower cost keeps it.
                (pod.node.is_some(), pod.phase, pod.is_ready(), by_age_and_health(pod), pod.deletion_cost)
            });
        }
        for (nth, index) in group.into_iter().enumerate() {
            costs[index] = Some(if nth < surplus { cost_beyond(rank) } else { cost_within(rank, subsets) });
        }
    }
    costs
}
