//! Divides the replicas among the subsets. Any total must work, since `/scale` bypasses admission.

use std::cmp::Reverse;

use refit_api::Amount;
use refit_api::uniteddeployment::{Subset, UnitedDeployment, share};

/// What the allocation needs to know of a subset's present state.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ObservedSubset {
    /// The `replicas` of the subset's workload.
    pub(crate) size: u32,
    pub(crate) ready: u32,
    pub(crate) reserved: u32,
    /// The number of pods that are not reserved.
    pub(crate) serving: u32,
    /// The subset's condition `Schedulable` is false.
    pub(crate) is_unschedulable: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Allocation {
    /// The replicas of each subset, in the order of the spec.
    pub(crate) replicas: Vec<u32>,
    /// Why the spec could not be followed to the letter.
    pub(crate) adjustment: Option<String>,
}

pub(crate) fn allocate(spec: &UnitedDeployment, observations: &[ObservedSubset]) -> Allocation {
    if spec.adaptive.is_some() || spec.subsets.iter().any(Subset::has_bounds) {
        in_list_order(spec, observations)
    } else {
        by_shares(spec, observations)
    }
}

fn by_shares(spec: &UnitedDeployment, observations: &[ObservedSubset]) -> Allocation {
    let (subsets, total) = (&spec.subsets, spec.replicas);
    let weights = |weight: &dyn Fn(Option<Amount>) -> u64| -> Vec<u64> {
        subsets.iter().map(|subset| weight(subset.replicas)).collect()
    };
    let divided = |amount, weights: Vec<u64>| divide(amount, &weights, subsets, observations);
    let given: Vec<_> = subsets.iter().map(|it| it.replicas.map_or(0, |it| share(it, total))).collect();
    let sum: u64 = given.iter().copied().map(u64::from).sum();
    let takes_rest = subsets.iter().any(|subset| subset.replicas.is_none());
    let rest = u32::try_from(sum).ok().and_then(|sum| total.checked_sub(sum));
    if let Some(rest) = rest.filter(|rest| takes_rest || *rest == 0 || subsets.is_empty()) {
        let even = divided(rest, weights(&|amount| amount.is_none().into()));
        return Allocation {
            replicas: given.iter().zip(even).map(|(a, b)| a + b).collect(),
            adjustment: None,
        };
    }
    let mut hundredths = weights(&|amount| match amount {
        Some(Amount::Count(count)) => u64::from(count) * 100,
        Some(percent) => u64::from(percent.round_down(100)) * u64::from(total),
        None => 0,
    });
    if hundredths.iter().all(|weight| *weight == 0) {
        hundredths.fill(1);
    }
    let adjustment =
        format!("the subsets' replicas add up to {sum}, so {total} are divided in their proportions");
    Allocation { replicas: divided(total, hundredths), adjustment: Some(adjustment) }
}

/// Divides `amount` in proportion to `weights`, by largest remainder. Ties go to the workload that has more pods to
/// lose, and then to the last name.
///
/// For example, 10 at the weights 1, 2 and 4 is 1.43, 2.86 and 5.71. The whole parts 1, 2 and 5 leave 2 over, which
/// go to the two largest fractions, so the result is 1, 3 and 6.
fn divide(amount: u32, weights: &[u64], subsets: &[Subset], observations: &[ObservedSubset]) -> Vec<u32> {
    let whole = weights.iter().copied().map(u128::from).sum::<u128>().max(1);
    let exact = |at: usize| u128::from(amount) * u128::from(weights[at]);
    let mut parts: Vec<_> = (0..weights.len()).map(|at| (exact(at) / whole) as u32).collect();
    let mut order: Vec<_> = (0..weights.len()).filter(|at| weights[*at] > 0).collect();
    let excess = |at: usize| i64::from(observations[at].size) - i64::from(parts[at]);
    order.sort_by_key(|&at| Reverse((exact(at) % whole, excess(at), &subsets[at].name)));
    let left = amount - parts.iter().sum::<u32>();
    order.into_iter().take(left as usize).for_each(|at| parts[at] += 1);
    parts
}

struct Bounds {
    min: u32,
    max: u32,
    /// Replicas beyond these do not count against the total, so later subsets stand in for them.
    counted: u32,
}

fn in_list_order(spec: &UnitedDeployment, observations: &[ObservedSubset]) -> Allocation {
    let mut adjustment = None;
    let mut bounds = Vec::new();
    for (subset, observed) in spec.subsets.iter().zip(observations) {
        let min = subset.min_replicas.map_or(0, |min| share(min, spec.replicas));
        let max = subset.max_replicas.map_or(u32::MAX, |max| share(max, spec.replicas));
        if min > max {
            adjustment =
                Some(format!("subset {} is held at its maximum of {max}, below its minimum", subset.name));
        }
        bounds.push(adapted(Bounds { min: min.min(max), max, counted: u32::MAX }, spec, observed));
    }
    let mut replicas = fill(spec.replicas, &bounds);
    // If every subset is full or unschedulable, the rest waits as pending pods, which a node autoscaler can see.
    let rest = replicas.iter().fold(spec.replicas, |rest, given| rest.saturating_sub(*given));
    let unbounded = spec.subsets.iter().rposition(|subset| subset.max_replicas.is_none());
    if let Some(last) = unbounded.or(replicas.len().checked_sub(1)).filter(|_| rest > 0) {
        replicas[last] += rest;
        if unbounded.is_none() {
            adjustment = Some(format!("all subsets are at their maximum, so the last gets {rest} more"));
        }
    }
    Allocation { replicas, adjustment }
}

fn adapted(bounds: Bounds, spec: &UnitedDeployment, observed: &ObservedSubset) -> Bounds {
    let Some(adaptive) = spec.adaptive else { return bounds };
    let within = |count: u32| count.clamp(bounds.min, bounds.max);
    match (adaptive.reserves_pods, observed.is_unschedulable) {
        (true, _) if observed.reserved > 0 => {
            Bounds { max: within(observed.size), counted: observed.serving, ..bounds }
        }
        (true, true) => Bounds { counted: observed.serving, ..bounds },
        (true, false) => bounds,
        (false, true) => Bounds { min: within(observed.ready), max: within(observed.ready), ..bounds },
        (false, false) => Bounds { min: within(observed.ready), ..bounds },
    }
}

/// Gives each subset its minimum, and then raises the subsets in order to their maximums, while replicas last.
///
/// For example, a total of 10 with the bounds 2 to 4 and 1 to 20 gives 2 and 1 in the first round, and 4 and 6 in
/// the second. If only 3 of the first subset's replicas are `counted`, the result is 4 and 7.
fn fill(total: u32, bounds: &[Bounds]) -> Vec<u32> {
    let (mut replicas, mut left) = (vec![0; bounds.len()], total);
    for is_first_round in [true, false] {
        for (given, bounds) in replicas.iter_mut().zip(bounds) {
            let counted = bounds.counted.min(*given);
            let limit = if is_first_round { bounds.min } else { bounds.max };
            *given = limit.min(counted + left).max(*given);
            left -= bounds.counted.min(*given) - counted;
        }
    }
    replicas
}
