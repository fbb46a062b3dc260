//! The fixed set of histories, and their replay.

use std::collections::BTreeMap;
use std::ops::Range;

use refit_simulation::{ClusterHistory, Promise, Sabotage, kinds, run, run_traced, shrink};

/// These seeds take under a minute in a debug build.
const SEEDS: Range<u64> = 0..270;

fn histories(kind: &str) -> impl Iterator<Item = ClusterHistory> {
    SEEDS.map(ClusterHistory::from_seed).filter(move |history| history.set["kind"] == kind)
}

fn assert_promises_kept(kind: &str) {
    assert!(histories(kind).count() >= 10);
    assert_all_kept(histories(kind));
}

fn assert_all_kept(histories: impl Iterator<Item = ClusterHistory>) {
    for history in histories {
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
    assert_promises_kept("CloneSet");
}

/// The fixed set has only a few such CloneSets.
#[test]
fn clone_sets_that_surge_and_hand_their_claims_on_keep_the_promises() {
    let is_such = |history: &ClusterHistory| {
        let (spec, strategy) = (&history.set["spec"], &history.set["spec"]["updateStrategy"]);
        spec["volumeClaimTemplates"].is_array()
            && strategy["type"] == "InPlaceIfPossible"
            && !(strategy["maxSurge"].is_null() || strategy["maxSurge"] == 0)
    };
    let later = (SEEDS.end..50_000).map(ClusterHistory::from_seed).filter(is_such).take(40);
    let later: Vec<_> = later.collect();
    assert_eq!(later.len(), 40);
    assert_all_kept(later.into_iter());
}

#[test]
fn ephemeral_jobs_keep_their_limits_and_a_job_that_ignores_them_is_caught() {
    let has_job = |history: &ClusterHistory| history.companions.contains_key(&kinds::EPHEMERAL_JOB);
    let later: Vec<_> = (SEEDS.end..50_000).map(ClusterHistory::from_seed).filter(has_job).take(12).collect();
    assert_all_kept(later.iter().cloned());
    let sabotage = Some(Sabotage::MisreadSpec(kinds::EPHEMERAL_JOB, r#"{"parallelism": 99}"#));
    let mut violations =
        later.into_iter().filter_map(|history| run(&ClusterHistory { sabotage, ..history }).violation);
    assert!(violations.any(|violation| violation.message.contains("started pods are busy")));
}

/// The fixed set has only a few schedules.
#[test]
fn schedules_keep_the_promises() {
    let later = (SEEDS.end..).map(ClusterHistory::from_seed).filter(|history| history.has(kinds::CRON_JOB));
    assert_all_kept(later.take(20));
}

/// The fixed set has only a few markers.
#[test]
fn markers_end_with_the_marks_of_their_results_and_one_that_misreads_its_probes_is_caught() {
    let later = (SEEDS.end..).map(ClusterHistory::from_seed).filter(|history| history.has(kinds::MARKER));
    assert_all_kept(later.clone().take(20));
    let sabotage =
        Some(Sabotage::MisreadSpec(kinds::MARKER, r#"{"selector": {"matchLabels": {"app": "other"}}}"#));
    let mut violations =
        later.take(5).filter_map(|history| run(&ClusterHistory { sabotage, ..history }).violation);
    assert!(violations.any(|violation| violation.message.contains("the marks of")));
}

#[test]
fn stateful_sets_keep_the_promises() {
    assert_promises_kept("StatefulSet");
}

/// The fixed set has only a few PersistentPodStates.
#[test]
fn persistent_pod_states_keep_the_records_of_wanted_pods() {
    let later = (SEEDS.end..).map(ClusterHistory::from_seed);
    assert_all_kept(later.filter(|history| history.companions.contains_key(&kinds::POD_STATE)).take(20));
}

#[test]
fn daemon_sets_keep_the_promises() {
    assert_promises_kept("DaemonSet");
}

#[test]
fn united_deployments_keep_the_promises() {
    assert_promises_kept("UnitedDeployment");
}

#[test]
fn a_seed_gives_the_same_writes_at_the_same_times() {
    let mut seen = BTreeMap::new();
    for history in SEEDS.map(ClusterHistory::from_seed) {
        let mut is_among_first = false;
        for kind in history.kinds() {
            let count = seen.entry(kind.to_owned()).and_modify(|count| *count += 1).or_insert(1);
            is_among_first |= *count <= 2;
        }
        if is_among_first {
            assert_eq!(run(&history).digest, run_traced(&history).digest, "{history}");
        }
    }
}

#[test]
fn every_kind_is_simulated_or_says_why_not() {
    for resource in refit_suite::kinds().map(|kind| &kind.resource) {
        let mut using_it =
            SEEDS.map(ClusterHistory::from_seed).filter(|history| history.runs_controller_of(resource));
        let kind = resource.kind;
        match kinds::NOT_SIMULATED.iter().find(|(listed, _)| listed == resource) {
            Some((_, reason)) => {
                assert!(!reason.is_empty(), "NOT_SIMULATED gives no reason for {kind}");
                assert!(using_it.next().is_none(), "{kind} is simulated, so remove it from NOT_SIMULATED");
            }
            None => assert!(
                using_it.any(|history| run(&history).written.contains(resource)),
                "no manager writes a {kind} in the fixed set: \
                 add it to COMPANIONS or NOT_SIMULATED in crates/simulation/src/kinds.rs"
            ),
        }
    }
}

#[test]
fn a_failure_is_found_and_shrinks_to_a_few_steps_that_fail_alike() {
    let sabotage = Some(Sabotage::MisreadSpec(kinds::SET, r#"{"updateStrategy": {"maxUnavailable": 99}}"#));
    let fails = |history: &ClusterHistory| {
        run(history).violation.is_some_and(|it| it.promise == Promise::MaxUnavailable)
    };
    let long = histories("CloneSet").filter(|history| history.steps.len() > 8);
    let small = shrink(&long.map(|history| ClusterHistory { sabotage, ..history }).find(fails).unwrap());
    assert!(small.steps.len() <= 4 && fails(&small), "{small}");
}
