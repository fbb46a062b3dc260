//! Each check can fail: a history that keeps the promises breaks one when a safeguard is taken away.

use refit_simulation::SetKind::{CloneSet, DaemonSet, StatefulSet};
use refit_simulation::{ClusterHistory, HistoryStep, PodEvent, Promise, Sabotage, SpecEdit, kinds, run};
use serde_json::json;

use crate::script::{
    SETTLED, accompanied, edit, image, stall, standby_with_old_spec_and_separate_etcd, with_budget,
    with_pull_job, with_spread,
};

/// The steps follow each other at once, after the set has settled.
fn assert_caught(history: ClusterHistory, steps: &[HistoryStep], sabotage: Sabotage, promise: Promise) {
    let pauses = [SETTLED].into_iter().chain(std::iter::repeat(0));
    let history = ClusterHistory { steps: pauses.zip(steps.iter().cloned()).collect(), ..history };
    let broken =
        |sabotage| run(&ClusterHistory { sabotage, ..history.clone() }).violation.map(|it| it.promise);
    assert_eq!([broken(None), broken(Some(sabotage))], [None, Some(promise)], "{history}");
}

fn misread(patch: &'static str) -> Sabotage {
    Sabotage::MisreadSpec(kinds::SET, patch)
}

const ALL_AT_ONCE: &str =
    r#"{"updateStrategy": {"maxUnavailable": 99, "rollingUpdate": {"maxUnavailable": 99}}}"#;

#[test]
fn a_planner_that_ignores_max_unavailable_is_caught() {
    for workload in [CloneSet, StatefulSet, DaemonSet] {
        let spec = if workload == DaemonSet { json!({}) } else { json!({"replicas": 3}) };
        assert_caught(
            ClusterHistory::without_steps(workload, &spec),
            &[image("web:2")],
            misread(ALL_AT_ONCE),
            Promise::MaxUnavailable,
        );
    }
}

#[test]
fn a_planner_that_ignores_min_ready_seconds_is_caught() {
    let set = ClusterHistory::without_steps(CloneSet, &json!({"replicas": 3, "minReadySeconds": 10}));
    assert_caught(set, &[image("web:2")], misread(r#"{"minReadySeconds": 0}"#), Promise::MaxUnavailable);
}

#[test]
fn a_sidecar_set_that_ignores_max_unavailable_is_caught() {
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "containers": [{"name": "agent", "image": "agent:1"}]});
    let set =
        accompanied(json!({"replicas": 3}), kinds::SIDECAR_SET, "apps.kruise.io/v1beta1", "SidecarSet", spec);
    let upgrade =
        HistoryStep::Edit(kinds::SIDECAR_SET, SpecEdit::of("containers/0/image", json!("agent:broken")));
    assert_caught(
        set,
        &[upgrade],
        Sabotage::MisreadSpec(kinds::SIDECAR_SET, ALL_AT_ONCE),
        Promise::MaxUnavailable,
    );
}

#[test]
fn a_persistent_pod_state_that_drops_a_record_too_soon_is_caught() {
    let mut set = ClusterHistory::without_steps(StatefulSet, &json!({"replicas": 3}));
    let spec = json!({
        "targetRef": {"apiVersion": "apps.kruise.io/v1beta1", "kind": "StatefulSet", "name": "web"},
        "requiredPersistentTopology": {"nodeTopologyKeys": ["pool"]},
        "persistentPodStateRetentionPolicy": "WhenDeleted",
    });
    let state = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "PersistentPodState", "metadata": {"name": "web"}, "spec": spec});
    set.companions.insert(kinds::POD_STATE, state);
    assert_caught(
        set,
        &[HistoryStep::Edit(kinds::SET, SpecEdit::of("replicas", json!(1)))],
        Sabotage::MisreadSpec(kinds::POD_STATE, r#"{"persistentPodStateRetentionPolicy": "WhenScaled"}"#),
        Promise::KeptRecords,
    );
}

#[test]
fn a_planner_that_ignores_max_surge_is_caught() {
    let set =
        ClusterHistory::without_steps(CloneSet, &json!({"replicas": 3, "updateStrategy": {"maxSurge": 1}}));
    assert_caught(
        set,
        &[image("web:2")],
        misread(r#"{"updateStrategy": {"maxSurge": 99}}"#),
        Promise::MaxPods,
    );
    let set = ClusterHistory::without_steps(
        DaemonSet,
        &json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}}),
    );
    let unlimited = misread(r#"{"updateStrategy": {"rollingUpdate": {"maxSurge": 99}}}"#);
    assert_caught(set, &[image("web:2")], unlimited, Promise::MaxPods);
}

#[test]
fn a_planner_that_ignores_the_policy_for_claims_is_caught() {
    let spec = json!({"replicas": 2, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}]});
    let no_reuse = misread(r#"{"scaleStrategy": {"disablePVCReuse": true}}"#);
    assert_caught(
        ClusterHistory::without_steps(CloneSet, &spec),
        &[HistoryStep::Pod(0, PodEvent::Vanishes)],
        no_reuse,
        Promise::KeptClaims,
    );
    let deletes = misread(r#"{"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}"#);
    assert_caught(
        ClusterHistory::without_steps(StatefulSet, &spec),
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
        assert_caught(ClusterHistory::without_steps(CloneSet, &spec), &[new_args], recreates, promise);
    }
}

#[test]
fn a_planner_that_takes_an_unrelated_pod_is_caught() {
    assert_caught(
        ClusterHistory::without_steps(StatefulSet, &json!({})),
        &[],
        Sabotage::MisreadOwners,
        Promise::Ownership,
    );
}

#[test]
fn a_write_without_preconditions_is_caught() {
    let steps = [stall(false, kinds::POD), HistoryStep::Pod(0, PodEvent::NameTaken), image("web:2")];
    assert_caught(
        ClusterHistory::without_steps(StatefulSet, &json!({})),
        &steps,
        Sabotage::NoPreconditions,
        Promise::Ownership,
    );
}

#[test]
fn an_eviction_that_skips_the_budget_is_caught() {
    let drain = [0, 1].map(|pod| HistoryStep::Pod(pod, PodEvent::Evicted));
    assert_caught(with_budget(json!({"replicas": 3})), &drain, Sabotage::NoAdmission, Promise::Budget);
}

#[test]
fn restarts_that_overdraw_a_budget_are_caught() {
    let restarts = [0, 1, 2].map(|pod| HistoryStep::Restart(pod, SpecEdit::default()));
    let generous = Sabotage::MisreadSpec(kinds::BUDGET, r#"{"maxUnavailable": 99}"#);
    assert_caught(with_budget(json!({"replicas": 3})), &restarts, generous, Promise::Budget);
}

#[test]
fn a_spread_that_ignores_its_limit_is_caught() {
    let set = with_spread(json!({"replicas": 3}));
    let unlimited = Sabotage::MisreadSpec(kinds::SPREAD, r#"{"subsets": [{"name": "a"}]}"#);
    assert_caught(set, &[], unlimited, Promise::SubsetLimit);
}

#[test]
fn a_united_deployment_that_drops_a_subset_or_exceeds_its_total_is_caught() {
    let united = || ClusterHistory::without_steps(CloneSet, &json!({"replicas": 2})).united();
    let subsets = |names: &[&str]| {
        let subsets = names.iter().map(|name| json!({"name": name})).collect();
        HistoryStep::Edit(kinds::UNITED, SpecEdit::of("topology/subsets", subsets))
    };
    // With no total, nothing seems to be lost with the old workloads.
    let nothing = Sabotage::MisreadLaterSpec(kinds::UNITED, r#"{"replicas": 0}"#);
    assert_caught(united(), &[subsets(&["c"])], nothing, Promise::MaxUnavailable);
    assert_caught(
        united(),
        &[],
        Sabotage::MisreadSpec(kinds::UNITED, r#"{"replicas": 9}"#),
        Promise::MaxPods,
    );
}

#[test]
fn a_pull_job_that_skips_a_node_or_deletes_itself_is_caught() {
    let job = || with_pull_job(json!({"image": "web:2"}));
    let resubmit = [HistoryStep::Resubmit(kinds::PULL_JOB)];
    let one_node = Sabotage::MisreadSpec(kinds::PULL_JOB, r#"{"selector": {"names": ["n0"]}}"#);
    assert_caught(job(), &resubmit, one_node, Promise::Convergence);
    let expiring =
        Sabotage::MisreadSpec(kinds::PULL_JOB, r#"{"completionPolicy": {"ttlSecondsAfterFinished": 1}}"#);
    assert_caught(job(), &resubmit, expiring, Promise::Ownership);
}

#[test]
fn a_restart_that_is_not_cleared_away_is_caught() {
    let restart = HistoryStep::Restart(0, SpecEdit::of("ttlSecondsAfterFinished", json!(0)));
    let kept = Sabotage::MisreadSpec(kinds::RECREATE_REQUEST, r#"{"ttlSecondsAfterFinished": null}"#);
    assert_caught(
        ClusterHistory::without_steps(CloneSet, &json!({})),
        &[restart],
        kept,
        Promise::Convergence,
    );
}

#[test]
fn a_new_leader_that_compares_other_kinds_with_the_resource_version_of_pods_is_caught() {
    let history = standby_with_old_spec_and_separate_etcd();
    let sabotage = Some(Sabotage::PodsResourceVersionForAllKinds);
    let broken = |pods_have_own_etcd| {
        run(&ClusterHistory { sabotage, pods_have_own_etcd, ..history.clone() })
            .violation
            .map(|it| it.promise)
    };
    // With one etcd for all kinds, the comparison does no harm.
    assert_eq!([broken(false), broken(true)], [None, Some(Promise::MaxUnavailable)]);
}

#[test]
fn a_manager_that_misses_an_edit_is_caught() {
    assert_caught(
        ClusterHistory::without_steps(DaemonSet, &json!({})),
        &[image("web:2")],
        Sabotage::LostEdits,
        Promise::Convergence,
    );
}
