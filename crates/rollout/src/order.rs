//! The order in which pods are updated.

use std::cmp::Reverse;

use refit_api::{Priority, ScatterTerm};
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;

/// Sorts the pods whose loss matters least to the front: unscheduled, not running, unready, ready for less time,
/// restarted more often, newer.
pub fn least_valuable_first(pods: &mut [&Pod]) {
    pods.sort_by_key(|pod| (pod.node.is_some(), pod.phase, pod.is_ready(), by_age_and_health(pod)));
}

/// The last tie-breakers of every order. A pod sorts first if it has been ready for less time, has restarted more
/// often, or is newer.
pub fn by_age_and_health(pod: &Pod) -> impl Ord + use<> {
    let restarts = pod.statuses.iter().map(|status| status.restarts).max().unwrap_or(0);
    (Reverse(pod.ready_since), Reverse(restarts), Reverse(pod.meta.created))
}

/// Sorts by priority, and keeps the order of pods with equal priority.
pub fn by_priority(pods: &mut [&Pod], priority: &Priority) {
    if !priority.weight_priority.is_empty() {
        pods.sort_by_cached_key(|pod| {
            let matching =
                priority.weight_priority.iter().filter(|term| pod.meta.labels.matches(&term.match_selector));
            Reverse(matching.map(|term| i64::from(term.weight)).sum::<i64>())
        });
    } else if !priority.order_priority.is_empty() {
        // A pod with none of the keys sorts as `None`, which is first.
        pods.sort_by_cached_key(|pod| {
            let mut terms = priority.order_priority.iter().enumerate();
            terms.find_map(|(at, term)| {
                Some((at, Reverse(trailing_number(pod.meta.labels.get(&term.ordered_key)?))))
            })
        });
    }
}

fn trailing_number(value: &str) -> u64 {
    value[value.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse().unwrap_or(0)
}

/// Spreads the pods that match each term evenly over `waiting`. `all` includes the pods that are already updated, so
/// that the pattern holds from one reconcile to the next.
pub fn scatter<'a>(waiting: &mut Vec<&'a Pod>, all: &[&'a Pod], terms: &[ScatterTerm]) {
    let matches = |term: &ScatterTerm, pod: &Pod| pod.meta.labels.get(&term.key) == Some(&term.value);
    let count = |term: &ScatterTerm, pods: &[&Pod]| pods.iter().filter(|pod| matches(term, pod)).count();
    let mut terms: Vec<_> = terms.iter().collect();
    terms.sort_by_cached_key(|term| Reverse(count(term, waiting)));
    for term in terms {
        let (matching, others): (Vec<_>, Vec<_>) = waiting.iter().partition(|pod| matches(term, pod));
        if matching.len() >= 2 && others.len() >= 2 {
            let all_matching = count(term, all);
            *waiting = interleave(matching, others, all_matching, all.len() - all_matching);
        }
    }
}

/// Orders the items in groups of matches followed by others, and keeps one match for the very end.
///
/// Take 3 matches (`x`) and 6 others (`.`). One match is set aside, which leaves 2 groups of 1 match and 3 others:
/// `x...x...x`. Once the first two pods are updated, 2 matches and 5 others are left. The matches are then ahead of
/// their share, so the 2 others that fit in no group go first: `..x...x`.
fn interleave<T>(mut matching: Vec<T>, others: Vec<T>, all_matching: usize, all_others: usize) -> Vec<T> {
    let last = matching.pop();
    let (m, u) = (matching.len(), others.len());
    let (all_m, all_u) = (all_matching.saturating_sub(1).max(m), all_others.max(u));
    let group_sizes = |m: usize, u: usize| {
        let groups = m.min(u);
        let rounded_share = |count: usize| (2 * count + groups) / (2 * groups);
        (groups, rounded_share(m), rounded_share(u))
    };
    let (groups, matches_each, others_each, lead) = if all_u * m >= u * all_m {
        let (groups, matches_each, others_each) = group_sizes(m, u);
        (groups, matches_each, others_each, 0)
    } else {
        // The matches are ahead of their share, so the others catch up first.
        let (_, matches_each, others_each) = group_sizes(all_m, all_u);
        let groups = (m / matches_each).min(u / others_each);
        (groups, matches_each, others_each, u - groups * others_each)
    };
    let (mut matching, mut others) = (matching.into_iter(), others.into_iter());
    let mut order: Vec<T> = others.by_ref().take(lead).collect();
    for _ in 0..groups {
        order.extend(matching.by_ref().take(matches_each));
        order.extend(others.by_ref().take(others_each));
    }
    order.extend(matching.chain(others).chain(last));
    order
}

/// Sorts the pods at the inPlaceUpdate hook to the front, and then those whose gate has been closed for an update, so
/// that a pod that was chosen stays chosen.
pub fn chosen_first(pods: &mut [&Pod]) {
    pods.sort_by_key(|pod| chosen_rank(pod));
}

/// The key of [`chosen_first`].
pub fn chosen_rank(pod: &Pod) -> impl Ord + use<> {
    (pod.state != Some(LifecycleState::PreparingUpdate), !refit_inplace_update::is_closed_ahead(pod))
}

#[cfg(test)]
mod tests {
    use refit_cache::View;
    use serde_json::{Value, json};

    use super::*;

    fn sorted(priority: Value, labels: &[Value]) -> Vec<usize> {
        let pod = |(at, labels)| json!({"metadata": {"name": format!("{at}"), "labels": labels}}).to_string();
        let pods: Vec<_> = labels.iter().enumerate().map(|entry| Pod::decode(&pod(entry)).unwrap()).collect();
        let mut pods: Vec<_> = pods.iter().collect();
        by_priority(&mut pods, &serde_json::from_value(priority).unwrap());
        pods.iter().map(|pod| pod.meta.name.parse().unwrap()).collect()
    }

    #[test]
    fn the_higher_sum_of_weights_goes_first() {
        let term =
            |weight, key: &str| json!({"weight": weight, "matchSelector": {"matchLabels": {key: "y"}}});
        let priority = json!({"weightPriority": [term(50, "a"), term(30, "b"), term(30, "c")]});
        assert_eq!(sorted(priority, &[json!({}), json!({"a": "y"}), json!({"b": "y", "c": "y"})]), [2, 1, 0]);
    }

    #[test]
    fn ordered_keys_put_unlabelled_pods_first_then_larger_numbers() {
        let priority = json!({"orderPriority": [{"orderedKey": "a"}, {"orderedKey": "b"}]});
        let labels =
            [json!({"b": "99"}), json!({"a": "z-9"}), json!({"a": "z-10"}), json!({}), json!({"a": "z"})];
        assert_eq!(sorted(priority, &labels), [3, 2, 1, 4, 0]);
    }

    #[test]
    fn scatter_keeps_its_pattern_as_the_rollout_goes_on() {
        let pattern = |m, u| interleave(vec!['x'; m], vec!['.'; u], 3, 6).into_iter().collect::<String>();
        assert_eq!(pattern(3, 6), "x...x...x");
        assert_eq!(pattern(2, 5), "..x...x");
    }
}
