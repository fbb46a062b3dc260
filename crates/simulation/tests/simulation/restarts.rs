//! Restarts in place.

use refit_simulation::SetKind::{CloneSet, DaemonSet, StatefulSet};
use refit_simulation::{
    ClusterHistory, Fault, HistoryStep, Promise, RestartCause, Sabotage, SetKind, kinds, run, shrink,
};
use serde_json::json;

use crate::script::{SETTLED, with_budget};

fn restarted(workload: SetKind, cause: RestartCause, fault: HistoryStep) -> ClusterHistory {
    let spec = match workload {
        CloneSet => json!({"replicas": 2, "updateStrategy": {"type": "InPlaceIfPossible"}}),
        StatefulSet => json!({"replicas": 2}),
        DaemonSet => json!({}),
    };
    let steps = vec![(SETTLED, fault), (0, HistoryStep::RestartAll(cause)), (90_000, HistoryStep::Nothing)];
    ClusterHistory { steps, ..ClusterHistory::without_steps(workload, &spec) }
}

fn broken(history: &ClusterHistory, sabotage: Option<Sabotage>) -> Option<Promise> {
    run(&ClusterHistory { sabotage, ..history.clone() }).violation.map(|violation| violation.promise)
}

#[test]
fn a_crash_at_any_write_neither_repeats_nor_loses_a_restart() {
    for (workload, cause) in [
        (CloneSet, RestartCause::Checksum),
        (StatefulSet, RestartCause::Request),
        (DaemonSet, RestartCause::Data),
    ] {
        let undisturbed = run(&restarted(workload, cause, HistoryStep::Nothing)).writes;
        let mut idle = restarted(workload, cause, HistoryStep::Nothing);
        idle.steps.clear();
        let writes = (undisturbed - run(&idle).writes) as u32;
        assert!(writes >= 8, "each of the two pods takes four writes");
        for (after, stored) in (0..writes).flat_map(|after| [(after, false), (after, true)]) {
            let crash = HistoryStep::Writes { after, times: 1, fault: Fault::Crash { stored } };
            let history = restarted(workload, cause, crash);
            if let Some(violation) = run(&history).violation {
                panic!("{violation}\n{history}");
            }
        }
    }
}

#[test]
fn seeded_histories_with_restarts_keep_the_promises() {
    let histories = (0..).map(ClusterHistory::from_seed).filter(|it| it.set["kind"] != "UnitedDeployment");
    for history in histories.take(30).map(ClusterHistory::with_restarts_in_place) {
        if let Some(violation) = run(&history).violation {
            panic!("{violation}\n{}", shrink(&history));
        }
    }
}

#[test]
fn a_manager_that_overlooks_what_a_pod_was_restarted_for_is_caught() {
    let history = restarted(CloneSet, RestartCause::Request, HistoryStep::Nothing);
    let verdicts = [None, Some(Sabotage::MisreadRestartRecords)].map(|sabotage| broken(&history, sabotage));
    assert_eq!(verdicts, [None, Some(Promise::SingleRestart)]);
}

#[test]
fn restarts_that_are_lost_or_exceed_a_limit_are_caught() {
    let history = restarted(CloneSet, RestartCause::Request, HistoryStep::Nothing);
    assert_eq!(broken(&history, Some(Sabotage::LostEdits)), Some(Promise::Convergence));
    let all_at_once = Sabotage::MisreadSpec(kinds::SET, r#"{"updateStrategy": {"maxUnavailable": 99}}"#);
    assert_eq!(broken(&history, Some(all_at_once)), Some(Promise::MaxUnavailable));

    let set = with_budget(json!({"replicas": 3, "updateStrategy": {"maxUnavailable": 3}}));
    let history = ClusterHistory { steps: history.steps, ..set };
    let generous = Sabotage::MisreadSpec(kinds::BUDGET, r#"{"maxUnavailable": 99}"#);
    assert_eq!([broken(&history, None), broken(&history, Some(generous))], [None, Some(Promise::Budget)]);
}
