//! Each check can fail: a history that keeps the promises breaks one when a safeguard is taken away.

use refit_simulation::Workload::{CloneSet, DaemonSet, StatefulSet};
use refit_simulation::{Edit, History, Kind, Mishap, Promise, Sabotage, Step, run};
use serde_json::json;

use crate::script::{SETTLED, accompanied, edit, image, stall, with_budget, with_pull_job, with_spread};

/// The steps follow each other at once, after the set has settled.
fn assert_caught(history: History, steps: &[Step], sabotage: Sabotage, promise: Promise) {
    let pauses = [SETTLED].into_iter().chain(std::iter::repeat(0));
    let history = History { steps: pauses.zip(steps.iter().cloned()).collect(), ..history };
    let broken = |sabotage| run(&History { sabotage, ..history.clone() }).violation.map(|it| it.promise);
    assert_eq!([broken(None), broken(Some(sabotage))], [None, Some(promise)], "{history}");
}

fn misread(patch: &'static str) -> Sabotage {
    Sabotage::MisreadSpec(Kind::Set, patch)
}

const ALL_AT_ONCE: &str =
    r#"{"updateStrategy": {"maxUnavailable": 99, "rollingUpdate": {"maxUnavailable": 99}}}"#;

#[test]
fn a_planner_that_ignores_max_unavailable_is_caught() {
    for workload in [CloneSet, StatefulSet, DaemonSet] {
        let spec = if workload == DaemonSet { json!({}) } else { json!({"replicas": 3}) };
        assert_caught(
            History::calm(workload, &spec),
            &[image("web:2")],
            misread(ALL_AT_ONCE),
            Promise::MaxUnavailable,
        );
    }
}

#[test]
fn a_planner_that_ignores_min_ready_seconds_is_caught() {
    let set = History::calm(CloneSet, &json!({"replicas": 3, "minReadySeconds": 10}));
    assert_caught(set, &[image("web:2")], misread(r#"{"minReadySeconds": 0}"#), Promise::MaxUnavailable);
}

#[test]
fn a_sidecar_set_that_ignores_max_unavailable_is_caught() {
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "containers": [{"name": "agent", "image": "agent:1"}]});
    let set =
        accompanied(json!({"replicas": 3}), Kind::Sidecars, "apps.kruise.io/v1beta1", "SidecarSet", spec);
    let upgrade = Step::Edit(Kind::Sidecars, Edit::of("containers/0/image", json!("agent:broken")));
    assert_caught(
        set,
        &[upgrade],
        Sabotage::MisreadSpec(Kind::Sidecars, ALL_AT_ONCE),
        Promise::MaxUnavailable,
    );
}

#[test]
fn a_planner_that_ignores_max_surge_is_caught() {
    let set = History::calm(CloneSet, &json!({"replicas": 3, "updateStrategy": {"maxSurge": 1}}));
    assert_caught(
        set,
        &[image("web:2")],
        misread(r#"{"updateStrategy": {"maxSurge": 99}}"#),
        Promise::MaxPods,
    );
    let set = History::calm(DaemonSet, &json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}}));
    let unlimited = misread(r#"{"updateStrategy": {"rollingUpdate": {"maxSurge": 99}}}"#);
    assert_caught(set, &[image("web:2")], unlimited, Promise::MaxPods);
}

#[test]
fn a_planner_that_ignores_the_policy_for_claims_is_caught() {
    let spec = json!({"replicas": 2, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}]});
    let no_reuse = misread(r#"{"scaleStrategy": {"disablePVCReuse": true}}"#);
    assert_caught(
        History::calm(CloneSet, &spec),
        &[Step::Pod(0, Mishap::Vanishes)],
        no_reuse,
        Promise::KeptClaims,
    );
    let deletes = misread(r#"{"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}"#);
    assert_caught(
        History::calm(StatefulSet, &spec),
        &[edit("replicas", json!(1))],
        deletes,
        Promise::KeptClaims,
    );
}

#[test]
fn a_rollout_that_gives_up_the_claims_that_it_should_keep_is_caught() {
    for (max_surge, promise) in [(0, Promise::KeptClaims), (1, Promise::MaxPods)] {
        let spec = json!({
            "replicas": 2,
            "updateStrategy": {"type": "InPlaceIfPossible", "maxSurge": max_surge},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}],
        });
        let new_args = edit("template/spec/containers/0/args", json!(["a"]));
        let recreates = misread(r#"{"updateStrategy": {"type": "ReCreate"}}"#);
        assert_caught(History::calm(CloneSet, &spec), &[new_args], recreates, promise);
    }
}

#[test]
fn a_planner_that_takes_a_strangers_pod_is_caught() {
    assert_caught(History::calm(StatefulSet, &json!({})), &[], Sabotage::MisreadOwners, Promise::Ownership);
}

#[test]
fn a_write_without_preconditions_is_caught() {
    let steps = [stall(false, Kind::Pod), Step::Pod(0, Mishap::Supplanted), image("web:2")];
    assert_caught(
        History::calm(StatefulSet, &json!({})),
        &steps,
        Sabotage::NoPreconditions,
        Promise::Ownership,
    );
}

#[test]
fn an_eviction_that_skips_the_budget_is_caught() {
    let drain = [0, 1].map(|pod| Step::Pod(pod, Mishap::Evicted));
    assert_caught(with_budget(json!({"replicas": 3})), &drain, Sabotage::NoAdmission, Promise::Budget);
}

#[test]
fn restarts_that_overdraw_a_budget_are_caught() {
    let restarts = [0, 1, 2].map(|pod| Step::Restart(pod, Edit::default()));
    let generous = Sabotage::MisreadSpec(Kind::Budget, r#"{"maxUnavailable": 99}"#);
    assert_caught(with_budget(json!({"replicas": 3})), &restarts, generous, Promise::Budget);
}

#[test]
fn a_spread_that_ignores_its_limit_is_caught() {
    let set = with_spread(json!({"replicas": 3}));
    let unlimited = Sabotage::MisreadSpec(Kind::Spread, r#"{"subsets": [{"name": "a"}]}"#);
    assert_caught(set, &[], unlimited, Promise::SubsetLimit);
}

#[test]
fn a_united_deployment_that_drops_a_subset_or_exceeds_its_total_is_caught() {
    let united = || History::calm(CloneSet, &json!({"replicas": 2})).united();
    let subsets = |names: &[&str]| {
        let subsets = names.iter().map(|name| json!({"name": name})).collect();
        Step::Edit(Kind::United, Edit::of("topology/subsets", subsets))
    };
    // With no total, nothing seems to be lost with the old workloads.
    let nothing = Sabotage::MisreadLaterSpec(Kind::United, r#"{"replicas": 0}"#);
    assert_caught(united(), &[subsets(&["c"])], nothing, Promise::MaxUnavailable);
    assert_caught(united(), &[], Sabotage::MisreadSpec(Kind::United, r#"{"replicas": 9}"#), Promise::MaxPods);
}

#[test]
fn a_pull_job_that_skips_a_node_or_deletes_itself_is_caught() {
    let job = || with_pull_job(json!({"image": "web:2"}));
    let resubmit = [Step::Resubmit(Kind::PullJob)];
    let one_node = Sabotage::MisreadSpec(Kind::PullJob, r#"{"selector": {"names": ["n0"]}}"#);
    assert_caught(job(), &resubmit, one_node, Promise::Convergence);
    let expiring =
        Sabotage::MisreadSpec(Kind::PullJob, r#"{"completionPolicy": {"ttlSecondsAfterFinished": 1}}"#);
    assert_caught(job(), &resubmit, expiring, Promise::Ownership);
}

#[test]
fn a_restart_that_is_not_cleared_away_is_caught() {
    let restart = Step::Restart(0, Edit::of("ttlSecondsAfterFinished", json!(0)));
    let kept = Sabotage::MisreadSpec(Kind::Restart, r#"{"ttlSecondsAfterFinished": null}"#);
    assert_caught(History::calm(CloneSet, &json!({})), &[restart], kept, Promise::Convergence);
}

#[test]
fn a_manager_that_misses_an_edit_is_caught() {
    assert_caught(
        History::calm(DaemonSet, &json!({})),
        &[image("web:2")],
        Sabotage::LostEdits,
        Promise::Convergence,
    );
}
