use refit_api::Kind;
use refit_api::uniteddeployment::{UnitedDeployment, WorkloadKind};
use serde_json::{Value, json};

use super::fixture::{named, united};
use crate::allocation::{Allocation, ObservedSubset, allocate};

pub(super) fn spec(total: u32, subsets: &Value, more: Value) -> UnitedDeployment {
    UnitedDeployment::resolve(&united(WorkloadKind::CloneSet, total, subsets.clone(), more)).unwrap()
}

fn allocated(total: u32, subsets: &Value, sizes: &[u32]) -> Allocation {
    let spec = spec(total, subsets, json!({}));
    let observed =
        |at| ObservedSubset { size: sizes.get(at).copied().unwrap_or(0), ..ObservedSubset::default() };
    allocate(&spec, &(0..spec.subsets.len()).map(observed).collect::<Vec<_>>())
}

fn shares(replicas: Value) -> Value {
    let subset = |(replicas, name)| json!({"name": name, "replicas": replicas});
    replicas.as_array().unwrap().iter().zip(["a", "b", "c"]).map(subset).collect()
}

#[test]
fn the_remainder_goes_to_the_largest_workloads_and_then_to_the_last_name() {
    assert_eq!(allocated(10, &named("a b c"), &[]).replicas, [3, 3, 4]);
    assert_eq!(allocated(10, &named("c b a"), &[]).replicas, [4, 3, 3]);
    assert_eq!(allocated(11, &named("a b c"), &[3, 3, 4]).replicas, [3, 4, 4]);
    assert_eq!(allocated(7, &named("a b c"), &[4, 3, 3]).replicas, [3, 2, 2]);
}

#[test]
fn counts_and_percentages_are_exact_and_halves_round_up() {
    let allocation = allocated(10, &shares(json!([2, "25%", null])), &[]);
    assert_eq!(allocation, Allocation { replicas: vec![2, 3, 5], adjustment: None });
}

#[test]
fn a_total_that_the_shares_do_not_fit_is_divided_in_their_proportions() {
    for (total, replicas, expected) in [
        (5, json!(["50%", "50%", null]), &[2, 3, 0][..]),
        (12, json!([1, 3]), &[3, 9]),
        (3, json!([2, 4, null]), &[1, 2, 0]),
        (1, json!(["33%", "34%", "33%"]), &[0, 1, 0]),
        (4, json!([0, 0]), &[2, 2]),
        (0, json!([2, 3]), &[0, 0]),
    ] {
        let allocation = allocated(total, &shares(replicas.clone()), &[]);
        assert_eq!(allocation.replicas, expected, "{total} over {replicas}");
        assert!(allocation.adjustment.is_some());
    }
}

#[test]
fn bounds_give_all_minimums_first_and_then_fill_in_order() {
    let subsets = json!([
        {"name": "a", "minReplicas": 1, "maxReplicas": 4},
        {"name": "b", "minReplicas": 2, "maxReplicas": "50%"},
        {"name": "c"},
    ]);
    for (total, expected) in [(4, [2, 2, 0]), (8, [4, 4, 0]), (13, [4, 7, 2])] {
        assert_eq!(
            allocated(total, &subsets, &[0, 0, 9]),
            Allocation { replicas: expected.into(), adjustment: None }
        );
    }
    let squeezed = allocated(2, &subsets, &[]);
    assert_eq!(squeezed.replicas, [1, 1, 0]);
    assert!(squeezed.adjustment.unwrap().contains("subset b"));
}
