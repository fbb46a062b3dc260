//! BroadcastJobs under crashes, old caches and clock jumps, and the proof that their checks can fail.

use refit_simulation::kinds::{self, BROADCAST_JOB};
use refit_simulation::{ClusterHistory, Fault, HistoryStep, NodeEvent, Promise, Sabotage, run, shrink};
use serde_json::{Value, json};

use crate::script::{SETTLED, accompanied, stall};

/// Returns the history of a job on three nodes, beside a set without pods.
fn with_job(mut spec: Value, steps: Vec<(u64, HistoryStep)>) -> ClusterHistory {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": "sweep:1"}]});
    spec["template"] = json!({"metadata": {"labels": {"app": "sweep"}}, "spec": pod});
    let history =
        accompanied(json!({"replicas": 0}), BROADCAST_JOB, "apps.kruise.io/v1beta1", "BroadcastJob", spec);
    ClusterHistory { nodes: 3, steps, ..history }
}

fn assert_kept(history: &ClusterHistory) {
    if let Some(violation) = run(history).violation {
        panic!("{violation}\n{}", shrink(history));
    }
}

#[test]
fn seeded_histories_with_a_broadcast_job_keep_the_promises() {
    let histories = (1000..).map(ClusterHistory::from_seed).filter(|history| history.has(BROADCAST_JOB));
    histories.take(40).for_each(|history| assert_kept(&history));
}

#[test]
fn a_crash_at_any_write_gives_no_node_a_second_pod_although_the_next_leader_lags_and_the_clock_jumps() {
    for (after, stored) in (0..8).flat_map(|after| [(after, true), (after, false)]) {
        let steps = vec![
            (SETTLED, stall(true, kinds::POD)),
            (0, HistoryStep::Writes { after, times: 1, fault: Fault::Crash { stored } }),
            (0, HistoryStep::Resubmit(BROADCAST_JOB)),
            (5000, HistoryStep::ClockJumps(if after % 2 == 0 { 3600 } else { -60 })),
        ];
        let spec = json!({"parallelism": 2, "completionPolicy": {"activeDeadlineSeconds": 600}});
        assert_kept(&ClusterHistory { has_standby: true, ..with_job(spec, steps) });
    }
}

#[test]
fn a_broadcast_job_that_loses_a_safeguard_is_caught() {
    let on_job = |patch| Sabotage::MisreadSpec(BROADCAST_JOB, patch);
    let taint = (0..3).map(|node| (1500, HistoryStep::Node(node, NodeEvent::Tainted(Some("NoSchedule")))));
    for (steps, sabotage, promise) in [
        (Vec::new(), Sabotage::MisreadPodLabels, Promise::MaxPods),
        (
            vec![(SETTLED, HistoryStep::Resubmit(BROADCAST_JOB))],
            on_job(r#"{"parallelism": 3}"#),
            Promise::MaxPods,
        ),
        (taint.collect(), Sabotage::MisreadSpec(kinds::POD, r#"{"nodeName": null}"#), Promise::Ownership),
        (
            Vec::new(),
            on_job(r#"{"template": {"spec": {"nodeSelector": {"pool": "b"}}}}"#),
            Promise::Convergence,
        ),
    ] {
        let parallelism = if sabotage == on_job(r#"{"parallelism": 3}"#) { 1 } else { 100 };
        let history = with_job(json!({"parallelism": parallelism}), steps);
        assert_kept(&history);
        let violation = run(&ClusterHistory { sabotage: Some(sabotage), ..history }).violation;
        assert_eq!(violation.map(|it| it.promise), Some(promise), "{sabotage:?}");
    }
}
