//! Staged rollouts keep their promises, and each of those checks can fail.

use refit_simulation::SetKind::{CloneSet, DaemonSet, StatefulSet};
use refit_simulation::{
    ClusterHistory, Fault, HistoryStep, NodeEvent, PodEvent, Promise, Revisions, Sabotage, SetKind,
    StagedStep, kinds, run, shrink,
};
use serde_json::{Value, json};

use crate::script::{SETTLED, image};

fn assert_promises_kept(revisions: Revisions, seeds: std::ops::Range<u64>) -> Vec<String> {
    let mut outcomes = Vec::new();
    for history in seeds.map(|seed| ClusterHistory::staged(seed, revisions)) {
        let report = run(&history);
        if let Some(violation) = report.violation {
            let replay = format!("--staged {revisions:?} --replay {}", history.seed).to_lowercase();
            panic!("{violation}\n{}See every write with: hack/simulate {replay}", shrink(&history));
        }
        outcomes.extend(report.rollouts);
    }
    outcomes
}

#[test]
fn sound_revisions_pass_and_none_fails() {
    let outcomes = assert_promises_kept(Revisions::Sound, 0..40);
    assert!(outcomes.len() >= 25 && outcomes.iter().all(|phase| phase == "Passed"), "{outcomes:?}");
}

#[test]
fn mixed_revisions_pass_are_rolled_back_or_halt() {
    let outcomes = assert_promises_kept(Revisions::Mixed, 0..30);
    for phase in ["Passed", "RolledBack", "Halted"] {
        assert!(outcomes.iter().any(|outcome| outcome == phase), "{outcomes:?}");
    }
}

/// A set of three pods that has settled under a policy, and then takes these steps, each after its pause in seconds.
fn staged(workload: SetKind, policy: Value, steps: &[(u64, HistoryStep)]) -> ClusterHistory {
    let mut spec = json!({"selector": {}, "stages": [{"pods": 1}], "bakeSeconds": 20, "readySeconds": 10});
    json_patch::merge(&mut spec, &policy);
    let policy = json!({"apiVersion": "refit.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": "web"}, "spec": spec});
    let set = if workload == DaemonSet { json!({}) } else { json!({"replicas": 3}) };
    let steps = steps.iter().map(|(seconds, step)| (seconds * 1000, step.clone()));
    ClusterHistory {
        nodes: 3,
        companions: [(kinds::POLICY, policy)].into(),
        steps: [(SETTLED, HistoryStep::Nothing)].into_iter().chain(steps).collect(),
        ..ClusterHistory::without_steps(workload, &set)
    }
}

fn assert_caught(history: &ClusterHistory, sabotage: Sabotage, promise: Promise, words: &str) {
    let violation = |sabotage| run(&ClusterHistory { sabotage, ..history.clone() }).violation;
    assert_eq!(violation(None).map(|it| it.to_string()), None, "{history}");
    let caught = violation(Some(sabotage));
    assert!(
        caught.as_ref().is_some_and(|it| it.promise == promise && it.message.contains(words)),
        "{caught:?}\n{history}"
    );
}

fn misread(patch: &'static str) -> Sabotage {
    Sabotage::MisreadSpec(kinds::POLICY, patch)
}

fn checks() -> Value {
    json!({"checks": [{"name": "errors", "query": "$newPods", "max": 0, "delaySeconds": 0}]})
}

fn request(verb: &'static str) -> HistoryStep {
    HistoryStep::Staged(StagedStep::Request(verb))
}

#[test]
fn stages_for_a_set_that_no_policy_selects_are_caught() {
    let history =
        staged(CloneSet, json!({"selector": {"matchLabels": {"tier": "db"}}}), &[(0, image("web:2"))]);
    assert_caught(&history, misread(r#"{"selector": {"matchLabels": null}}"#), Promise::Window, "is staged");
}

#[test]
fn a_pod_outside_the_window_is_caught() {
    for workload in [CloneSet, StatefulSet, DaemonSet] {
        let history = staged(workload, json!({}), &[(0, image("web:2"))]);
        assert_caught(&history, misread(r#"{"stages": [{"pods": 2}]}"#), Promise::Window, "its window is 1");
    }
}

#[test]
fn an_update_after_a_failure_is_caught() {
    let history = staged(CloneSet, json!({}), &[(0, image("web:2")), (10, request("abort"))]);
    let sabotage = Sabotage::MisreadText(kinds::REVISION, "RolledBack", "Skipped");
    assert_caught(&history, sabotage, Promise::Window, "is RolledBack");
}

#[test]
fn a_stage_that_passes_short_of_its_bake_checks_or_approval_is_caught() {
    let rollout = [(0, image("web:2")), (60, HistoryStep::Nothing)];
    assert_caught(
        &staged(CloneSet, json!({}), &rollout),
        misread(r#"{"bakeSeconds": 5}"#),
        Promise::StageGates,
        "have baked",
    );
    assert_caught(
        &staged(CloneSet, checks(), &rollout),
        misread(r#"{"checks": null}"#),
        Promise::StageGates,
        "lack answers",
    );
    let approved = staged(CloneSet, json!({"stages": [{"pods": 1, "approval": true}]}), &rollout);
    assert_caught(&approved, misread(r#"{"stages": [{"pods": 1}]}"#), Promise::StageGates, "approval");
}

#[test]
fn a_sound_revision_that_fails_through_a_dead_node_is_caught() {
    let fails = HistoryStep::Node(2, NodeEvent::FailsOrRecovers);
    let history =
        staged(DaemonSet, json!({}), &[(0, image("web:2")), (15, fails), (60, HistoryStep::Nothing)]);
    let sabotage = Sabotage::MisreadText(kinds::NODE, "False", "True");
    assert_caught(&history, sabotage, Promise::Verdicts, "a sound revision has failed");
}

#[test]
fn a_broken_revision_that_passes_or_is_not_undone_is_caught() {
    let history = staged(CloneSet, checks(), &[(0, image("web:faulty")), (60, HistoryStep::Nothing)]);
    assert_caught(&history, misread(r#"{"checks": null}"#), Promise::Verdicts, "has passed stage 1");
    assert_caught(
        &history,
        Sabotage::MisreadText(kinds::REVISION, "web:1", "web:3"),
        Promise::Convergence,
        "web:3",
    );
}

#[test]
fn a_request_that_acts_twice_is_caught() {
    let history = staged(
        CloneSet,
        json!({}),
        &[(0, image("web:broken")), (40, request("retry")), (40, HistoryStep::Nothing)],
    );
    let sabotage =
        Sabotage::MisreadText(kinds::REVISION, r#"RolledBack\",\"request"#, r#"RolledBack\",\"other"#);
    assert_caught(&history, sabotage, Promise::StoredProgress, "without a new request");
}

#[test]
fn a_verdict_that_is_lost_is_caught() {
    let [fails, recovers] = [PodEvent::Unready, PodEvent::Recovers].map(|event| HistoryStep::Pod(2, event));
    let steps = [(0, image("web:2")), (15, fails), (30, recovers), (60, HistoryStep::Nothing)];
    let history = staged(StatefulSet, json!({"onFailure": "Halt"}), &steps);
    let sabotage = Sabotage::MisreadText(kinds::REVISION, "Halted", "Running");
    assert_caught(&history, sabotage, Promise::StoredProgress, "without a new request");
}

#[test]
fn a_crash_at_any_write_loses_no_verdict_and_repeats_no_request() {
    let steps = [(0, image("web:broken")), (70, request("retry")), (70, HistoryStep::Nothing)];
    let history = staged(CloneSet, json!({}), &steps);
    let before_the_edit = run(&staged(CloneSet, json!({}), &[])).writes;
    let writes = (run(&history).writes - before_the_edit) as u32;
    assert!(writes >= 10);
    for after in 0..writes {
        let mut history = history.clone();
        history.steps[0].1 =
            HistoryStep::Writes { after, times: 1, fault: Fault::Crash { stored: after % 3 > 0 } };
        let report = run(&history);
        assert_eq!(report.violation.map(|it| it.to_string()), None, "{history}");
        assert_eq!(report.rollouts, ["RolledBack"; 2], "{history}");
    }
}

#[test]
fn united_deployments_and_sidecar_sets_keep_the_promises() {
    for kind in ["SidecarSet", "UnitedDeployment"] {
        let mut outcomes = Vec::new();
        for seed in 0..24 {
            let revisions = if seed % 3 == 0 { Revisions::Sound } else { Revisions::Mixed };
            let history = ClusterHistory::staged(seed, revisions).with_policy_for(kind);
            let Some(report) = history.kinds().any(|it| it == kind).then(|| run(&history)) else { continue };
            assert!(report.violation.is_none(), "{:?}\n{}", report.violation, shrink(&history));
            outcomes.extend(report.rollouts);
        }
        let passes = outcomes.iter().filter(|phase| *phase == "Passed").count();
        assert!((1..outcomes.len()).contains(&passes), "some must pass and some fail: {outcomes:?}");
    }
}

#[test]
fn a_subset_out_of_turn_a_sidecar_outside_the_window_and_their_wrong_verdicts_are_caught() {
    let of = |kind, policy, tag| {
        staged(CloneSet, policy, &[(0, image(tag)), (120, HistoryStep::Nothing)]).with_policy_for(kind)
    };
    let united = of("UnitedDeployment", json!({}), "web:2");
    let sabotage = Sabotage::MisreadText(kinds::SET, r#""phase":"Running""#, r#""phase":"Passed""#);
    assert_caught(&united, sabotage, Promise::Window, "has passed");
    let faulty = of("UnitedDeployment", checks(), "web:faulty");
    assert_caught(&faulty, misread(r#"{"checks": null}"#), Promise::Verdicts, "has passed");

    let sidecars = of("SidecarSet", json!({}), "web:2");
    let sabotage = Sabotage::MisreadSpec(kinds::CLUSTER_POLICY, r#"{"stages": [{"pods": 2}]}"#);
    assert_caught(&sidecars, sabotage, Promise::Window, "its window is 1");
    let sabotage = Sabotage::MisreadSpec(kinds::CLUSTER_POLICY, r#"{"checks": null}"#);
    assert_caught(&of("SidecarSet", checks(), "web:faulty"), sabotage, Promise::Verdicts, "has passed");
}
