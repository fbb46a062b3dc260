//! A set that is deleted with `--cascade=orphan` and applied again.

use refit_simulation::{ClusterHistory, Fault, HistoryStep, SetKind, kinds, run, run_traced, shrink};
use serde_json::json;

use crate::script::{SETTLED, stall};

#[test]
fn no_stale_cache_or_crash_makes_the_new_set_create_or_lose_a_pod_or_claim() {
    let spec = json!({"replicas": 3, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}]});
    let stalls = [kinds::POD, kinds::PVC, kinds::REVISION].map(|kind| stall(false, kind));
    let crashes = (0..8).map(|after| HistoryStep::Writes {
        after,
        times: 1,
        fault: Fault::Crash { stored: after % 2 == 0 },
    });
    for fault in stalls.into_iter().chain(crashes) {
        let steps = vec![
            (SETTLED, fault),
            (0, HistoryStep::Recreate { orphans: true }),
            (20_000, HistoryStep::Nothing),
        ];
        let history = ClusterHistory { steps, ..ClusterHistory::without_steps(SetKind::CloneSet, &spec) };
        let report = run_traced(&history);
        assert!(report.violation.is_none(), "{:?}\n{history}", report.violation);
        let is_creation = |line: &&String| line.contains("Manager: ") && line.contains(" is created");
        let created = report.trace.iter().filter(is_creation).filter(|line| line.contains("web-"));
        // These are the first set's revision, claims and pods.
        assert_eq!(created.count(), 7, "{history}{}", report.trace.join("\n"));
    }
}

#[test]
fn a_set_that_is_orphaned_while_it_adopts_takes_nothing_with_it() {
    let claims = json!([{"metadata": {"name": "data"}, "spec": {}}]);
    let spec = json!({"replicas": 2, "volumeClaimTemplates": claims});
    let mut deleting = spec.clone();
    deleting["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
    for set in [
        ClusterHistory::without_steps(SetKind::CloneSet, &spec),
        ClusterHistory::without_steps(SetKind::CloneSet, &spec).united(),
        ClusterHistory::without_steps(SetKind::StatefulSet, &deleting),
        ClusterHistory::without_steps(SetKind::DaemonSet, &json!({})),
    ] {
        for after in 0..12 {
            let steps = vec![
                (SETTLED, HistoryStep::Writes { after, times: 1, fault: Fault::SlowRequest(3000) }),
                (0, HistoryStep::Recreate { orphans: true }),
                (2000, HistoryStep::Recreate { orphans: true }),
                (20_000, HistoryStep::Nothing),
            ];
            let history = ClusterHistory { steps, ..set.clone() };
            let report = run_traced(&history);
            assert!(report.violation.is_none(), "{:?}\n{history}", report.violation);
            let is_deletion = |line: &&String| {
                !line.contains("Outside: ")
                    && (line.contains("deletionTimestamp") || line.ends_with("is gone"))
            };
            assert_eq!(report.trace.iter().find(is_deletion), None, "{history}{}", report.trace.join("\n"));
        }
    }
}

/// The fixed set has only a few such histories.
#[test]
fn the_promises_hold_whatever_else_happens() {
    let is_such = |history: &ClusterHistory| {
        history.set["kind"] == "CloneSet"
            && history.steps.iter().any(|(_, step)| matches!(step, HistoryStep::Recreate { orphans: true }))
    };
    for history in (1000..50_000).map(ClusterHistory::from_seed).filter(is_such).take(15) {
        if let Some(violation) = run(&history).violation {
            panic!("{violation}\n{}", shrink(&history));
        }
    }
}
