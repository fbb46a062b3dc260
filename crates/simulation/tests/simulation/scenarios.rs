//! Histories written by hand, for faults that must coincide too exactly for a few hundred seeds to find them.

use refit_simulation::{
    ClusterHistory, Fault, HistoryStep, NodeEvent, PodEvent, SetKind, SpecEdit, kinds, run,
};
use serde_json::{Value, json};

use crate::script::{
    SETTLED, edit, image, stall, standby_with_old_spec_and_separate_etcd, with_budget, with_pull_job,
    with_spread,
};

/// The seed decides how long requests and kubelets take.
pub(crate) fn assert_promises_kept(history: ClusterHistory, steps: Vec<(u64, HistoryStep)>) {
    for seed in 0..4 {
        let history = ClusterHistory { seed, steps: steps.clone(), ..history.clone() };
        if let Some(violation) = run(&history).violation {
            panic!("{violation}\n{history}");
        }
    }
}

fn with_standby(workload: SetKind, spec: Value) -> ClusterHistory {
    ClusterHistory { has_standby: true, ..ClusterHistory::without_steps(workload, &spec) }
}

#[test]
fn a_new_leader_does_not_act_on_an_old_spec() {
    let steps = vec![
        (SETTLED, stall(true, kinds::SET)),
        (0, edit("replicas", json!(4))),
        (20_000, HistoryStep::KillLeader),
        // The last change is a pod's, so the standby's pods are up to date.
        (1000, HistoryStep::Pod(0, PodEvent::Crashes)),
    ];
    assert_promises_kept(with_standby(SetKind::CloneSet, json!({"replicas": 1})), steps);
}

#[test]
fn a_new_leader_does_not_act_on_an_old_spec_when_pods_have_their_own_etcd() {
    let history = standby_with_old_spec_and_separate_etcd();
    let steps = history.steps.clone();
    assert_promises_kept(history, steps);
}

#[test]
fn a_new_leader_does_not_reuse_a_claim_that_is_gone() {
    let spec = json!({"replicas": 2, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}]});
    let steps = vec![
        (SETTLED, stall(true, kinds::PVC)),
        (0, edit("replicas", json!(1))),
        (10_000, HistoryStep::KillLeader),
        (1000, edit("replicas", json!(2))),
        (20_000, HistoryStep::Nothing),
    ];
    assert_promises_kept(with_standby(SetKind::CloneSet, spec), steps);
}

#[test]
fn a_new_leader_does_not_take_the_claim_of_a_relabelled_pod_for_unused() {
    let spec = json!({
        "replicas": 0,
        "scaleStrategy": {"disablePVCReuse": true},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}],
    });
    let steps = vec![
        (SETTLED, stall(true, kinds::POD)),
        (0, edit("replicas", json!(1))),
        (10_000, HistoryStep::KillLeader),
        (1000, HistoryStep::Pod(0, PodEvent::Relabelled)),
        (20_000, HistoryStep::Nothing),
    ];
    assert_promises_kept(with_standby(SetKind::CloneSet, spec), steps);
}

#[test]
fn a_new_leader_does_not_clear_a_node_by_its_old_labels() {
    let spec = json!({"template": {"spec": {"nodeSelector": {"pool": "a"}}}, "updateStrategy": {
        "rollingUpdate": {"maxSurge": 1},
    }});
    let steps = vec![
        (SETTLED, stall(true, kinds::NODE)),
        (0, HistoryStep::Node(1, NodeEvent::ChangesPool)),
        (20_000, HistoryStep::KillLeader),
    ];
    assert_promises_kept(with_standby(SetKind::DaemonSet, spec), steps);
}

#[test]
fn a_new_leader_does_not_size_a_budget_by_an_old_spec() {
    let mut steps = vec![
        (SETTLED, stall(true, kinds::SET)),
        (0, edit("replicas", json!(4))),
        (10_000, HistoryStep::KillLeader),
        (1000, image("web:broken")),
    ];
    steps.extend([
        (20_000, HistoryStep::Pod(0, PodEvent::Evicted)),
        (100, HistoryStep::Pod(1, PodEvent::Evicted)),
    ]);
    assert_promises_kept(ClusterHistory { has_standby: true, ..with_budget(json!({"replicas": 2})) }, steps);
}

#[test]
fn a_new_leader_counts_the_subsets_of_pods_that_its_watch_has_not_shown() {
    let spread = with_spread(json!({"replicas": 0}));
    for pause in [1000, 15_100] {
        let steps = vec![
            (SETTLED, stall(true, kinds::POD)),
            (0, edit("replicas", json!(1))),
            (10_000, HistoryStep::KillLeader),
            (pause, edit("replicas", json!(2))),
            (20_000, HistoryStep::Nothing),
        ];
        assert_promises_kept(ClusterHistory { has_standby: true, ..spread.clone() }, steps);
    }
}

#[test]
fn an_orphan_keeps_its_place_in_a_subset_while_a_new_set_adopts_it() {
    for (pod, after) in (0..2).flat_map(|pod| (0..6).map(move |after| (pod, after))) {
        let steps = vec![
            (SETTLED, HistoryStep::Writes { after, times: 2, fault: Fault::ServerError { stored: false } }),
            (0, HistoryStep::Recreate { orphans: true }),
            (2, HistoryStep::Pod(pod, PodEvent::Vanishes)),
        ];
        assert_promises_kept(with_spread(json!({"replicas": 2})), steps);
    }
}

#[test]
fn evicting_an_orphan_frees_no_place_although_a_standby_knows_it_as_owned() {
    for pod in 0..2 {
        let steps = vec![
            (SETTLED, stall(true, kinds::POD)),
            (0, HistoryStep::Recreate { orphans: true }),
            (5000, stall(false, kinds::SPREAD)),
            (0, HistoryStep::Pod(pod, PodEvent::Evicted)),
            (1000, edit("replicas", json!(2))),
        ];
        assert_promises_kept(
            ClusterHistory { has_standby: true, ..with_spread(json!({"replicas": 1})) },
            steps,
        );
    }
}

#[test]
fn a_refused_eviction_frees_no_place_although_a_standby_has_never_seen_the_pod() {
    let mut history = ClusterHistory { has_standby: true, ..with_spread(json!({"replicas": 0})) };
    let mut budget = with_budget(json!({})).companions;
    budget.values_mut().for_each(|budget| budget["spec"]["maxUnavailable"] = json!(0));
    history.companions.extend(budget);
    let mut steps = vec![(SETTLED, stall(true, kinds::POD)), (0, edit("replicas", json!(1)))];
    steps.push((10_000, HistoryStep::Pod(0, PodEvent::Evicted)));
    steps.extend((2..5).map(|replicas| (1000, edit("replicas", json!(replicas)))));
    assert_promises_kept(history, steps);
}

#[test]
fn a_budget_does_not_forget_an_eviction_that_its_watch_has_not_shown() {
    let steps = vec![
        (SETTLED, stall(false, kinds::POD)),
        (0, image("web:broken")),
        (1000, HistoryStep::Pod(0, PodEvent::Evicted)),
        (30_000, HistoryStep::Pod(0, PodEvent::Evicted)),
    ];
    assert_promises_kept(with_budget(json!({"replicas": 3, "updateStrategy": {"paused": true}})), steps);
}

#[test]
fn a_budget_that_has_just_been_edited_is_not_counted_from_an_old_cache() {
    let mut steps = vec![
        (SETTLED, stall(true, kinds::POD)),
        (0, image("web:broken")),
        (5000, HistoryStep::KillLeader),
        (0, HistoryStep::Edit(kinds::BUDGET, SpecEdit::of("maxUnavailable", json!("10%")))),
    ];
    steps.extend((0..3).map(|pod| (1000, HistoryStep::Pod(pod, PodEvent::Evicted))));
    assert_promises_kept(ClusterHistory { has_standby: true, ..with_budget(json!({"replicas": 3})) }, steps);
}

#[test]
fn a_budget_that_has_just_been_edited_is_not_sized_by_a_standbys_old_workload() {
    let mut steps = vec![
        (SETTLED, stall(true, kinds::SET)),
        (0, edit("replicas", json!(5))),
        (10_000, HistoryStep::KillLeader),
        (0, HistoryStep::Edit(kinds::BUDGET, SpecEdit::of("maxUnavailable", json!(2)))),
    ];
    steps.extend((0..3).map(|pod| (1000, HistoryStep::Pod(pod, PodEvent::Evicted))));
    assert_promises_kept(ClusterHistory { has_standby: true, ..with_budget(json!({"replicas": 4})) }, steps);
}

#[test]
fn a_standby_does_not_take_a_pod_for_unguarded_by_its_earlier_owner() {
    for stale in [kinds::POD, kinds::SET] {
        let mut steps = vec![
            (SETTLED, stall(true, stale)),
            (0, HistoryStep::Recreate { orphans: true }),
            (10_000, HistoryStep::KillLeader),
        ];
        steps.extend((0..2).map(|pod| (100, HistoryStep::Pod(pod, PodEvent::Evicted))));
        let stateful = with_standby(SetKind::StatefulSet, json!({"replicas": 3}));
        assert_promises_kept(
            ClusterHistory { companions: with_budget(json!({})).companions, ..stateful },
            steps,
        );
    }
}

#[test]
fn an_edit_makes_no_second_pod_while_a_creation_whose_resend_was_refused_may_still_land() {
    for (after, pause) in (0..2).flat_map(|after| [80, 100, 120].map(|pause| (after, pause))) {
        let steps = vec![
            (SETTLED, HistoryStep::Writes { after, times: 1, fault: Fault::Late(190) }),
            (0, HistoryStep::Writes { after: 2, times: 1, fault: Fault::Forbidden }),
            (0, HistoryStep::Pod(0, PodEvent::Vanishes)),
            (pause, image("web:2")),
        ];
        assert_promises_kept(ClusterHistory::without_steps(SetKind::DaemonSet, &json!({})), steps);
    }
}

#[test]
fn a_creation_that_lands_after_its_resend_was_refused_makes_no_pod_too_many() {
    for after in 0..2 {
        let steps = vec![
            (SETTLED, HistoryStep::Writes { after, times: 1, fault: Fault::Late(190) }),
            (0, HistoryStep::Writes { after: 2, times: 1, fault: Fault::Forbidden }),
            (0, edit("replicas", json!(2))),
        ];
        assert_promises_kept(
            ClusterHistory::without_steps(SetKind::CloneSet, &json!({"replicas": 1})),
            steps,
        );
    }
}

#[test]
fn a_pod_that_went_before_its_deletion_could_succeed_leaves_its_claim_for_reuse() {
    let spec = json!({"replicas": 1, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}]});
    let steps = vec![
        (SETTLED, stall(false, kinds::POD)),
        (0, HistoryStep::Pod(0, PodEvent::Relabelled)),
        (0, HistoryStep::Writes { after: 0, times: 2, fault: Fault::SlowReply(5000) }),
        (0, edit("replicas", json!(0))),
    ];
    assert_promises_kept(ClusterHistory::without_steps(SetKind::CloneSet, &spec), steps);
}

#[test]
fn a_surge_pods_claim_goes_once_another_pod_of_its_name_has_gone() {
    let spec = json!({
        "replicas": 1, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}],
        "updateStrategy": {"type": "InPlaceIfPossible", "maxSurge": 1, "maxUnavailable": 0},
    });
    for pod in 0..2 {
        let steps = vec![
            (SETTLED, image("web:broken")),
            (5000, stall(false, kinds::POD)),
            (0, HistoryStep::Pod(pod, PodEvent::NameTaken)),
            (0, image("web:1")),
        ];
        assert_promises_kept(ClusterHistory::without_steps(SetKind::CloneSet, &spec), steps);
    }
}

#[test]
fn an_update_that_is_sent_again_asks_its_budget_again() {
    let spec = json!({"replicas": 3, "updateStrategy": {"type": "InPlaceIfPossible", "paused": true}});
    // The loop tries each write after the resumption, because any of them may be what takes the first pod down.
    for after in 0..4 {
        let steps = vec![
            (SETTLED, image("web:broken")),
            (5000, HistoryStep::Writes { after, times: 1, fault: Fault::Hang { stored: false } }),
            (0, edit("updateStrategy/paused", json!(false))),
            (30_000, HistoryStep::Pod(1, PodEvent::Evicted)),
            (40_000, HistoryStep::Nothing),
        ];
        assert_promises_kept(with_budget(spec.clone()), steps);
    }
}

#[test]
fn a_new_leader_that_has_missed_an_adoption_creates_no_second_workload() {
    let steps = vec![
        (SETTLED, stall(true, kinds::SET)),
        (0, HistoryStep::Recreate { orphans: true }),
        (5000, HistoryStep::KillLeader),
        (30_000, HistoryStep::Nothing),
    ];
    assert_promises_kept(with_standby(SetKind::CloneSet, json!({"replicas": 2})).united(), steps);
}

#[test]
fn a_new_leader_ends_no_pull_job_for_want_of_node_images_that_it_has_not_seen() {
    // The job is made before the takeover, or after it.
    for pause in [1000, 20_000] {
        let steps = vec![
            (500, stall(true, kinds::NODE_IMAGE)),
            (10_000, HistoryStep::KillLeader),
            (pause, HistoryStep::Resubmit(kinds::PULL_JOB)),
        ];
        assert_promises_kept(
            ClusterHistory { has_standby: true, ..with_pull_job(json!({"image": "web:2"})) },
            steps,
        );
    }
}

#[test]
fn a_new_leader_keeps_the_node_image_of_a_node_that_it_has_not_seen() {
    let steps = vec![
        (SETTLED, stall(true, kinds::NODE)),
        (0, HistoryStep::Node(2, NodeEvent::LeavesOrJoins)),
        (10_000, HistoryStep::KillLeader),
    ];
    assert_promises_kept(
        ClusterHistory { has_standby: true, ..with_pull_job(json!({"image": "web:2"})) },
        steps,
    );
}

#[test]
fn a_restart_gives_its_pod_back_whichever_write_the_leader_dies_at() {
    let restart = HistoryStep::Restart(0, SpecEdit::of("strategy/unreadyGracePeriodSeconds", json!(3)));
    for after in 0..6 {
        let steps = vec![
            (SETTLED, HistoryStep::Writes { after, times: 1, fault: Fault::Crash { stored: true } }),
            (0, restart.clone()),
            (5000, HistoryStep::RestartCancelled(0)),
        ];
        assert_promises_kept(ClusterHistory::without_steps(SetKind::CloneSet, &json!({})), steps);
    }
}

#[test]
fn restarts_share_a_budget_with_a_rollout_and_a_drain_whichever_write_the_leader_dies_at() {
    for after in 0..8 {
        let mut steps =
            vec![(SETTLED, HistoryStep::Writes { after, times: 1, fault: Fault::Crash { stored: true } })];
        steps.extend([0, 1, 2].map(|pod| (0, HistoryStep::Restart(pod, SpecEdit::default()))));
        steps.extend([(2000, HistoryStep::Pod(3, PodEvent::Evicted)), (0, image("web:2"))]);
        assert_promises_kept(with_budget(json!({"replicas": 4})), steps);
    }
}
