//! The fixed set of histories, and the proof that the checks would notice a fault.

use std::ops::Range;

use refit_simulation::{History, Promise, Sabotage, Workload, run, run_traced, shrink};

/// About a minute of one core in a debug build.
const SEEDS: Range<u64> = 0..400;

fn histories(workload: Workload) -> impl Iterator<Item = History> {
    SEEDS.map(History::from_seed).filter(move |history| history.workload == workload)
}

fn assert_promises_kept(workload: Workload) {
    for history in histories(workload) {
        if let Some(violation) = run(&history).violation {
            panic!(
                "{violation}\n{}See every write with: hack/simulate --replay {}",
                shrink(&history),
                history.seed
            );
        }
    }
}

#[test]
fn clone_sets_keep_the_promises() {
    assert_promises_kept(Workload::CloneSet);
}

#[test]
fn stateful_sets_keep_the_promises() {
    assert_promises_kept(Workload::StatefulSet);
}

#[test]
fn daemon_sets_keep_the_promises() {
    assert_promises_kept(Workload::DaemonSet);
}

#[test]
fn a_seed_gives_the_same_writes_at_the_same_times() {
    let has_everything = |history: &History| history.has_budget() && history.has_spread();
    let busy = (0..).map(History::from_seed).filter(has_everything).take(3);
    for history in (0..6).map(History::from_seed).chain(busy) {
        assert_eq!(run(&history).digest, run_traced(&history).digest, "{history}");
    }
}

/// The first history in which the sabotage breaks this promise.
fn caught(mut histories: impl Iterator<Item = History>, sabotage: Sabotage, promise: Promise) -> History {
    let found = histories.find_map(|mut history| {
        history.sabotage = Some(sabotage);
        run(&history).violation.is_some_and(|violation| violation.promise == promise).then_some(history)
    });
    found.unwrap_or_else(|| panic!("{sabotage:?} never breaks {promise:?}"))
}

const NO_LIMIT: Sabotage = Sabotage::MisreadSpec(r#"{"updateStrategy": {"maxUnavailable": 99}}"#);

#[test]
fn a_planner_that_ignores_max_unavailable_is_caught() {
    caught(histories(Workload::CloneSet), NO_LIMIT, Promise::MaxUnavailable);
    let rolling = r#"{"updateStrategy": {"rollingUpdate": {"maxUnavailable": 99, "maxSurge": null}}}"#;
    for workload in [Workload::StatefulSet, Workload::DaemonSet] {
        caught(histories(workload), Sabotage::MisreadSpec(rolling), Promise::MaxUnavailable);
    }
}

#[test]
fn a_planner_that_ignores_max_surge_is_caught() {
    let surge = r#"{"updateStrategy": {"maxSurge": 99}}"#;
    caught(histories(Workload::CloneSet), Sabotage::MisreadSpec(surge), Promise::MaxPods);
    let surge = r#"{"updateStrategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 99}}}"#;
    caught(histories(Workload::DaemonSet), Sabotage::MisreadSpec(surge), Promise::MaxPods);
}

#[test]
fn a_planner_that_ignores_the_policy_for_claims_is_caught() {
    let no_reuse = r#"{"scaleStrategy": {"disablePVCReuse": true}}"#;
    caught(histories(Workload::CloneSet), Sabotage::MisreadSpec(no_reuse), Promise::KeptClaims);
    let deletes = r#"{"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}"#;
    caught(histories(Workload::StatefulSet), Sabotage::MisreadSpec(deletes), Promise::KeptClaims);
}

#[test]
fn a_planner_that_takes_a_strangers_pod_is_caught() {
    caught(histories(Workload::StatefulSet), Sabotage::MisreadOwners, Promise::Ownership);
}

#[test]
fn writes_without_preconditions_are_caught() {
    caught(histories(Workload::StatefulSet), Sabotage::NoPreconditions, Promise::Ownership);
}

#[test]
fn disruptions_and_creations_that_skip_admission_are_caught() {
    let all = || histories(Workload::CloneSet);
    caught(all().filter(History::has_budget), Sabotage::NoAdmission, Promise::Budget);
    caught(all().filter(History::has_spread), Sabotage::NoAdmission, Promise::SubsetLimit);
}

#[test]
fn a_manager_that_misses_edits_is_caught() {
    caught(histories(Workload::DaemonSet), Sabotage::LostEdits, Promise::Convergence);
}

#[test]
fn a_failure_shrinks_to_a_few_steps_that_fail_alike() {
    let long = histories(Workload::CloneSet).filter(|history| history.steps.len() > 8);
    let small = shrink(&caught(long, NO_LIMIT, Promise::MaxUnavailable));
    assert!(small.steps.len() <= 3, "{small}");
    assert_eq!(run(&small).violation.map(|violation| violation.promise), Some(Promise::MaxUnavailable));
}
