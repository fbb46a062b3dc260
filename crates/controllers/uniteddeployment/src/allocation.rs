//! How many replicas each subset gets. Every total is distributed, since `/scale` bypasses admission.

use std::cmp::Reverse;

use refit_api::Amount;
use refit_api::uniteddeployment::{Subset, UnitedDeployment, share};

/// What the allocation needs to know of a subset's present state.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Standing {
    /// Its workload's `replicas`.
    pub(crate) size: u32,
    pub(crate) ready: u32,
    pub(crate) reserved: u32,
    /// Pods that are not reserved.
    pub(crate) serving: u32,
    /// It is marked as unschedulable.
    pub(crate) is_closed: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Allocation {
    /// In the order of the subsets.
    pub(crate) replicas: Vec<u32>,
    /// Why the spec could not be followed to the letter.
    pub(crate) adjustment: Option<String>,
}

pub(crate) fn allocate(spec: &UnitedDeployment, standings: &[Standing]) -> Allocation {
    if spec.adaptive.is_some() || spec.subsets.iter().any(Subset::has_bounds) {
        in_list_order(spec, standings)
    } else {
        by_shares(spec, standings)
    }
}

fn by_shares(spec: &UnitedDeployment, standings: &[Standing]) -> Allocation {
    let (subsets, total) = (&spec.subsets, spec.replicas);
    let weights = |weight: &dyn Fn(Option<Amount>) -> u64| -> Vec<u64> {
        subsets.iter().map(|subset| weight(subset.replicas)).collect()
    };
    let divided = |amount, weights: Vec<u64>| divide(amount, &weights, subsets, standings);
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

/// By largest remainder. Ties go to the workload that has more pods to lose, and then to the last name.
fn divide(amount: u32, weights: &[u64], subsets: &[Subset], standings: &[Standing]) -> Vec<u32> {
    let whole = weights.iter().copied().map(u128::from).sum::<u128>().max(1);
    let exact = |at: usize| u128::from(amount) * u128::from(weights[at]);
    let mut parts: Vec<_> = (0..weights.len()).map(|at| (exact(at) / whole) as u32).collect();
    let mut order: Vec<_> = (0..weights.len()).filter(|at| weights[*at] > 0).collect();
    let excess = |at: usize| i64::from(standings[at].size) - i64::from(parts[at]);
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

fn in_list_order(spec: &UnitedDeployment, standings: &[Standing]) -> Allocation {
    let mut adjustment = None;
    let mut bounds = Vec::new();
    for (subset, standing) in spec.subsets.iter().zip(standings) {
        let min = subset.min_replicas.map_or(0, |min| share(min, spec.replicas));
        let max = subset.max_replicas.map_or(u32::MAX, |max| share(max, spec.replicas));
        if min > max {
            adjustment =
                Some(format!("subset {} is held at its maximum of {max}, below its minimum", subset.name));
        }
        bounds.push(adapted(Bounds { min: min.min(max), max, counted: u32::MAX }, spec, standing));
    }
    let mut replicas = fill(spec.replicas, &bounds);
    // With every subset full or closed, the rest waits as pending pods, which a node autoscaler can see.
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

fn adapted(bounds: Bounds, spec: &UnitedDeployment, standing: &Standing) -> Bounds {
    let Some(adaptive) = spec.adaptive else { return bounds };
    let within = |count: u32| count.clamp(bounds.min, bounds.max);
    match (adaptive.reserves_pods, standing.is_closed) {
        (true, _) if standing.reserved > 0 => {
            Bounds { max: within(standing.size), counted: standing.serving, ..bounds }
        }
        (true, true) => Bounds { counted: standing.serving, ..bounds },
        (true, false) => bounds,
        (false, true) => Bounds { min: within(standing.ready), max: within(standing.ready), ..bounds },
        (false, false) => Bounds { min: within(standing.ready), ..bounds },
    }
}

/// First the minimums, then up to the maximums, while replicas last.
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
