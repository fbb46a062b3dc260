//! A schedule under crashes and jumps of the clock.

use refit_simulation::{ClusterHistory, Fault, HistoryStep, Promise, Sabotage, kinds, run, run_traced};
use serde_json::{Value, json};

use crate::script::{SETTLED, accompanied};

/// Returns the history of a schedule that is first due after a minute, and whose Jobs go as soon as they end.
fn every_minute(changes: Value, steps: Vec<(u64, HistoryStep)>) -> ClusterHistory {
    let pod =
        json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "task", "image": "task:1"}]}});
    let template = json!({"jobTemplate": {"spec": {"ttlSecondsAfterFinished": 0, "template": pod}}});
    let mut spec = json!({"schedule": "* * * * *", "successfulJobsHistoryLimit": 0, "template": template});
    json_patch::merge(&mut spec, &changes);
    let version = "apps.kruise.io/v1beta1";
    ClusterHistory {
        steps,
        ..accompanied(json!({"replicas": 1}), kinds::CRON_JOB, version, "AdvancedCronJob", spec)
    }
}

fn crash(after: u32, stored: bool) -> (u64, HistoryStep) {
    (SETTLED, HistoryStep::Writes { after, times: 1, fault: Fault::Crash { stored } })
}

/// Returns the minutes for which Jobs were created, in order.
fn started(history: &ClusterHistory) -> Vec<u64> {
    let report = run_traced(history);
    assert!(report.violation.is_none(), "{:?}\n{history}", report.violation);
    let second =
        |line: &String| line.split_once("Manager: Job web-")?.1.split_once(" is created")?.0.parse().ok();
    report.trace.iter().filter_map(second).map(|second: u64| (second - 1_800_000_000) / 60).collect()
}

fn broken(history: &ClusterHistory, sabotage: Option<Sabotage>) -> Option<Promise> {
    run(&ClusterHistory { sabotage, ..history.clone() }).violation.map(|violation| violation.promise)
}

#[test]
fn a_crash_at_any_write_of_a_run_neither_repeats_nor_loses_it() {
    for (after, stored) in (0..4).flat_map(|after| [(after, false), (after, true)]) {
        let history = every_minute(json!({}), vec![crash(after, stored), (40_000, HistoryStep::Nothing)]);
        assert_eq!(started(&history), [1, 2, 3], "{history}");
    }
}

#[test]
fn a_clock_that_jumps_back_repeats_no_run_and_one_that_jumps_ahead_starts_only_the_latest() {
    let steps = vec![
        (130_000, HistoryStep::ClockJumps(-120)),
        (0, HistoryStep::KillLeader),
        (60_000, HistoryStep::Nothing),
    ];
    assert_eq!(started(&every_minute(json!({}), steps)), [1, 2, 3, 4, 5]);
    let steps = vec![(70_000, HistoryStep::ClockJumps(12_000))];
    assert_eq!(started(&every_minute(json!({}), steps)), [1, 202, 203]);
}

#[test]
fn the_job_of_a_schedule_that_is_deleted_before_it_is_recorded_is_freed() {
    let steps = vec![crash(0, true), (32_000, HistoryStep::Resubmit(kinds::CRON_JOB))];
    assert_eq!(started(&every_minute(json!({}), steps)), [1, 2, 3]);
}

#[test]
fn an_unanswered_creation_is_not_sent_again_for_a_schedule_that_is_gone() {
    let hangs = HistoryStep::Writes { after: 0, times: 1, fault: Fault::Hang { stored: true } };
    let steps = vec![(SETTLED, hangs), (35_000, HistoryStep::Resubmit(kinds::CRON_JOB))];
    assert_eq!(started(&every_minute(json!({}), steps))[..2], [1, 2]);
}

#[test]
fn a_child_that_can_vanish_before_it_is_recorded_is_caught_starting_twice() {
    let steps = vec![crash(0, true), (31_000, HistoryStep::Outage(40)), (45_000, HistoryStep::Nothing)];
    let history = every_minute(json!({}), steps);
    let verdicts = [None, Some(Sabotage::NoFinalizers)].map(|sabotage| broken(&history, sabotage));
    assert_eq!(verdicts, [None, Some(Promise::Schedule)]);
}

#[test]
fn a_planner_that_ignores_forbid_is_caught() {
    let history = every_minute(json!({"schedule": "@every 2s", "concurrencyPolicy": "Forbid"}), Vec::new());
    let allows = Sabotage::MisreadSpec(kinds::CRON_JOB, r#"{"concurrencyPolicy": "Allow"}"#);
    assert_eq!(
        [None, Some(allows)].map(|sabotage| broken(&history, sabotage)),
        [None, Some(Promise::Schedule)]
    );
}
