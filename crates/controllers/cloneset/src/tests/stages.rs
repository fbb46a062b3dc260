//! Staged rollouts. The rules that all kinds share are tested here, on a CloneSet.

use refit_api::WaitReason;
use refit_api::rolloutpolicy::{
    ClusterRolloutPolicy, FailureCause, RECORD, REQUEST, RolloutPhase, RolloutPolicy, StagedStatus, TRIAL,
};
use refit_cache::{Custom, Node, Pod, Revision};
use refit_rollout::stages::AppliedPolicy;
use refit_runtime::Plan;
use serde_json::{Value, json};

use super::fixture::{Set, World, claim_template};

type Policy = Custom<RolloutPolicy>;

/// The default bake, and the second that makes up for the rounding of times.
const BAKE: i64 = 61;
const READY: i64 = 601;

/// A settled set under a policy with this spec.
fn staged(replicas: u32, set: Value, policy: Value) -> World {
    let mut world = World::new(replicas, set);
    (0..3).for_each(|at| world.cluster.insert::<Node>(json!({"metadata": {"name": format!("node-{at}")}})));
    world.add_policy(policy);
    world.wait(1);
    world
}

impl World {
    fn add_policy(&mut self, spec: Value) {
        self.cluster.insert::<Policy>(json!({"metadata": {"name": "careful"}, "spec": {"selector": {}}}));
        self.cluster.patch::<Policy>("careful", json!({"spec": spec}));
    }

    fn wait(&mut self, seconds: i64) {
        self.cluster.wait(seconds);
        self.settle();
    }

    fn deploy(&mut self, tag: &str) {
        self.image(tag);
        self.settle();
    }

    fn staged_status(&self) -> StagedStatus {
        *self.status().rollout.unwrap()
    }

    fn phase(&self) -> RolloutPhase {
        self.staged_status().phase
    }

    fn with_tag(&self, tag: &str) -> Vec<String> {
        let pods = self.pods().into_iter().filter(|pod| pod.spec.containers[0].image[4..] == *tag);
        pods.map(|pod| pod.meta.name.to_string()).collect()
    }

    /// Sends a request in which `HASH` stands for the target, and returns the reasons of the events that follow.
    fn request(&mut self, value: &str) -> Vec<&'static str> {
        let value = value.replace("HASH", &self.staged_status().revision);
        self.cluster.patch::<Set>("web", json!({"metadata": {"annotations": {REQUEST: value}}}));
        let plan = self.plan();
        self.settle();
        plan.actions.iter().flat_map(|action| &action.events).map(|event| event.reason).collect()
    }

    fn crash(&mut self, pod: &str, times: i64, reason: &str) {
        self.cluster.edit::<Pod>(pod, |pod| {
            let status = &mut pod["status"]["containerStatuses"][0];
            status["restartCount"] = (status["restartCount"].as_i64().unwrap() + times).into();
            status["lastState"] = json!({"terminated": {"reason": reason}});
        });
        self.settle();
    }

    fn set_node_ready(&mut self, pod: &str, status: &str) {
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": self.cluster.now});
        let node = self.pod(pod).node.clone().unwrap();
        self.cluster.patch::<Node>(&node, json!({"status": {"conditions": [ready]}}));
    }

    fn recover(&mut self, pod: &str) {
        self.cluster.edit::<Pod>(pod, |pod| pod["status"]["containerStatuses"][0]["ready"] = true.into());
    }
}

#[test]
fn a_sound_revision_passes_stage_by_stage_and_costs_nothing_while_it_bakes() {
    let mut world = staged(8, json!({}), json!({}));
    let good = world.status().current_revision;
    assert_eq!(world.phase(), RolloutPhase::Passed);
    world.deploy("2");
    for (stage, pods) in [(1, 1), (2, 2), (3, 8)] {
        let (status, plan) = (world.staged_status(), world.plan());
        assert_eq!((status.stage, status.stages, status.window), (stage, 3, pods));
        assert_eq!((world.with_tag("2").len(), world.waits_for()), (pods as usize, Some(WaitReason::Baking)));
        let end = Some(world.cluster.now.plus_seconds(BAKE));
        assert_eq!((plan.look_again, status.bake_ends, plan.actions.len(), plan.status), (end, end, 0, None));
        assert_eq!((world.is_ready(), &world.status().current_revision), (false, &good));
        world.wait(BAKE - 1);
        assert_eq!(world.staged_status().stage, stage);
        world.wait(1);
    }
    assert_eq!((world.phase(), world.is_ready()), (RolloutPhase::Passed, true));
    assert_eq!(world.status().current_revision, world.status().update_revision);
}

#[test]
fn each_fault_rolls_one_pod_back_in_place_and_leaves_the_spec_alone() {
    type Fault = fn(&mut World, &str);
    let cases: [(&str, Fault, Fault, FailureCause); 4] = [
        (
            "2",
            |it, pod| it.crash(pod, 2, "Error"),
            |it, pod| it.crash(pod, 1, "Error"),
            FailureCause::Crashing,
        ),
        ("2", |_, _| {}, |it, pod| it.crash(pod, 3, "OOMKilled"), FailureCause::OutOfMemory),
        ("missing", |it, _| it.wait(120), |it, _| it.wait(1), FailureCause::ImagePull),
        ("broken", |it, _| it.wait(READY - 1), |it, _| it.wait(1), FailureCause::NotReady),
    ];
    for (tag, almost, fault, cause) in cases {
        let mut world = staged(8, json!({"progressDeadlineSeconds": 3000}), json!({}));
        let names = world.names();
        world.deploy(tag);
        let (pod, before) = (world.with_tag(tag).remove(0), world.status());
        almost(&mut world, &pod);
        assert_eq!((world.phase(), world.with_tag(tag).len()), (RolloutPhase::Running, 1), "{cause:?}");
        fault(&mut world, &pod);
        world.wait(60);

        let (status, stalled) = (world.status(), world.condition("Stalled").unwrap());
        assert_eq!((world.staged_status().cause, world.with_tag("1")), (Some(cause), names));
        assert!(stalled.reason == "RolledBack" && stalled.message.contains(&pod), "{stalled:?}");
        assert_eq!((status.updated_replicas, status.available_replicas, world.is_ready()), (0, 8, false));
        assert_eq!(
            (status.update_revision, status.current_revision),
            (before.update_revision, before.current_revision)
        );
        assert_eq!(world.condition("Progressing").unwrap().status, "False");
        assert!(world.cluster.json::<Pod>(&pod)["metadata"]["annotations"][TRIAL].is_null());
        world.spec(json!({"replicas": 9, "revisionHistoryLimit": 0}));
        world.settle();
        assert_eq!((world.with_tag("1").len(), world.cluster.views::<Revision>().len()), (9, 2));
    }
}

#[test]
fn a_pod_that_was_unready_before_its_update_holds_the_stage_without_blame() {
    let mut world = staged(4, json!({}), json!({}));
    let pod = world.names().remove(0);
    world.make_unready(&pod);
    world.deploy("broken");
    world.wait(10 * READY);
    assert_eq!((world.phase(), world.with_tag("broken")), (RolloutPhase::Running, vec![pod]));
}

#[test]
fn a_dead_node_holds_the_stage_and_its_reboot_is_forgiven() {
    let mut world = staged(4, json!({}), json!({"maxRestarts": 0}));
    world.deploy("2");
    let pod = world.with_tag("2").remove(0);
    world.set_node_ready(&pod, "Unknown");
    world.make_unready(&pod);
    world.wait(10 * READY);
    assert_eq!((world.phase(), world.staged_status().stage), (RolloutPhase::Running, 1));
    world.set_node_ready(&pod, "True");
    world.wait(1);
    world.crash(&pod, 1, "Unknown");
    world.wait(READY - 2);
    assert_eq!(world.phase(), RolloutPhase::Running);
    world.wait(2);
    assert_eq!(world.staged_status().cause, Some(FailureCause::NotReady));
}

#[test]
fn a_reboot_within_the_second_of_the_update_is_forgiven() {
    let mut world = staged(4, json!({}), json!({"maxRestarts": 0}));
    world.deploy("2");
    let pod = world.with_tag("2").remove(0);
    world.set_node_ready(&pod, "True");
    world.crash(&pod, 1, "Unknown");
    world.wait(1);
    assert_eq!(world.phase(), RolloutPhase::Running);
}

#[test]
fn a_fault_that_the_good_pods_share_is_inconclusive_and_is_forgotten_afterwards() {
    let mut world = staged(5, json!({}), json!({}));
    world.deploy("2");
    let (pod, good) = (world.with_tag("2").remove(0), world.with_tag("1"));
    good[..2].iter().for_each(|pod| world.make_unready(pod));
    world.crash(&pod, 5, "Error");
    world.wait(BAKE);
    assert_eq!((world.waits_for(), world.staged_status().stage), (Some(WaitReason::Inconclusive), 1));
    world.recover(&good[0]);
    world.wait(1);
    assert_eq!(world.phase(), RolloutPhase::Running);
    world.crash(&pod, 4, "Error");
    assert_eq!(world.phase(), RolloutPhase::RolledBack);
}

#[test]
fn blamed_pods_within_the_tolerance_fail_the_revision_only_if_they_block_it() {
    for (max_unavailable, phase) in [(2, RolloutPhase::Passed), (1, RolloutPhase::RolledBack)] {
        let strategy = json!({"updateStrategy": {"maxUnavailable": max_unavailable}});
        let mut world = staged(6, strategy, json!({"stages": [{"pods": 3}], "tolerance": 1}));
        world.deploy("2");
        let pod = world.with_tag("2").remove(0);
        world.make_unready(&pod);
        world.crash(&pod, 3, "Error");
        world.wait(BAKE);
        assert_eq!((world.phase(), world.staged_status().stage), (RolloutPhase::Running, 2));
        world.wait(READY);
        assert_eq!(world.phase(), phase);
    }
}

#[test]
fn each_request_acts_once_and_only_on_its_own_revision_and_stage() {
    let mut world = staged(4, json!({}), json!({"stages": [{"pods": 1, "approval": true}, {"pods": 2}]}));
    world.deploy("2");
    world.wait(10 * BAKE);
    assert_eq!(world.waits_for(), Some(WaitReason::Approval));
    for ignored in ["promote:HASH:2", "promote:other:1", "retry:HASH:a", "hurry"] {
        assert_eq!((world.request(ignored), world.with_tag("2").len()), (vec!["RequestIgnored"], 1));
    }
    assert_eq!((world.request("promote:HASH:1"), world.with_tag("2").len()), (vec!["StageStarted"], 2));
    assert_eq!((world.request("abort:HASH"), world.with_tag("2").len()), (vec!["RolloutFailed"], 0));
    assert_eq!((world.request("retry:HASH:b"), world.with_tag("2").len()), (vec!["StageStarted"], 1));
    world.request("abort:HASH:again");

    // The request stays on the workload, and must not end the next rollout of the same revision.
    world.deploy("3");
    world.deploy("2");
    assert_eq!((world.phase(), world.with_tag("2").len()), (RolloutPhase::Running, 1));
    assert_eq!(world.request("skip:HASH"), ["RolloutSkipped"]);
    assert_eq!((world.phase(), world.with_tag("2").len(), world.is_ready()), (RolloutPhase::Passed, 4, true));
    assert_eq!(world.request("abort:HASH:late"), ["RequestIgnored"]);
}

#[test]
fn a_request_does_not_act_again_although_no_history_is_kept() {
    let mut world = staged(2, json!({"revisionHistoryLimit": 0}), json!({}));
    world.deploy("2");
    world.request("abort:HASH");
    world.spec(json!({"replicas": 0}));
    world.deploy("3");
    world.deploy("4");
    world.deploy("2");
    assert!(!world.phase().is_failure(), "{:?}", world.staged_status());
}

#[test]
fn the_last_two_good_revisions_and_a_first_one_have_no_stages() {
    let mut world = World::unsettled(4, json!({}));
    world.add_policy(json!({}));
    world.settle();
    assert_eq!((world.phase(), world.is_ready()), (RolloutPhase::Passed, true));
    for tag in ["2", "3"] {
        world.deploy(tag);
        world.request("skip:HASH");
    }
    for (tag, pods) in [("1", 1), ("3", 4), ("2", 4)] {
        world.deploy(tag);
        assert_eq!(world.with_tag(tag).len(), pods, "{tag}");
    }
}

#[test]
fn the_revision_that_most_pods_had_before_the_policy_is_the_good_one() {
    let mut world = World::new(4, json!({"updateStrategy": {"partition": 1}}));
    world.deploy("2");
    world.add_policy(json!({}));
    world.strategy(json!({"partition": 0}));
    world.deploy("3");
    world.request("abort:HASH");
    assert_eq!(world.tags(), ["2"; 4]);
}

#[test]
fn a_partition_or_a_pause_stops_the_stages_but_not_the_verdicts() {
    let mut world = staged(4, json!({"updateStrategy": {"partition": 2}}), json!({"stages": [{"pods": 3}]}));
    world.deploy("2");
    assert_eq!((world.with_tag("2").len(), world.is_ready()), (2, false));
    world.wait(BAKE);
    assert_eq!(
        (world.phase(), world.staged_status().stage, world.is_ready()),
        (RolloutPhase::Running, 1, true)
    );

    world.strategy(json!({"paused": true}));
    let pod = world.with_tag("2").remove(0);
    world.crash(&pod, 3, "Error");
    assert_eq!((world.phase(), world.with_tag("2").len()), (RolloutPhase::RolledBack, 2));
    world.strategy(json!({"paused": false}));
    world.settle();
    assert_eq!(world.tags(), ["1"; 4]);
}

#[test]
fn scaling_neither_spreads_the_target_nor_stalls_the_stage() {
    let mut world = staged(4, json!({"progressDeadlineSeconds": 20}), json!({"stages": [{"pods": "50%"}]}));
    world.deploy("2");
    world.wait(BAKE - 1);
    assert_eq!(world.condition("Stalled"), None);
    world.spec(json!({"replicas": 8}));
    world.settle();
    assert_eq!(world.with_tag("2").len(), 4);
    world.wait(1);
    assert_eq!(world.staged_status().stage, 2);
}

#[test]
fn a_fix_reaches_the_broken_pod_that_keeps_the_others_from_being_created() {
    for policy in ["InPlaceIfPossible", "ReCreate"] {
        let set = json!({"scaleStrategy": {"maxUnavailable": 1}, "updateStrategy": {"type": policy}});
        let mut world = staged(1, set, json!({"stages": [{"pods": 1}]}));
        world.deploy("broken");
        world.request("promote:HASH:1");
        world.request("promote:HASH:2");
        world.spec(json!({"replicas": 3}));
        world.deploy("2");
        assert_eq!((world.with_tag("2").len(), world.staged_status().stage), (1, 1), "{policy}");
        world.wait(BAKE);
        assert_eq!(world.tags(), ["2"; 3], "{policy}");
    }
}

#[test]
fn new_pods_do_not_take_the_place_of_an_urgent_pod() {
    for limit in [json!(null), json!(3)] {
        let set = json!({"scaleStrategy": {"maxUnavailable": limit}});
        let mut world = staged(2, set, json!({"stages": [{"pods": 1}]}));
        world.deploy("broken");
        world.spec(json!({"replicas": 9}));
        world.deploy("2");
        let counts = ["1", "broken", "2"].map(|tag| world.with_tag(tag).len());
        assert_eq!((counts, world.staged_status().stage), ([8, 0, 1], 1), "{limit}");
    }
}

#[test]
fn a_fix_reaches_the_broken_pod_that_keeps_a_marked_pod_from_being_deleted() {
    let mut world = staged(3, json!({}), json!({"stages": [{"pods": 1}]}));
    world.deploy("broken");
    world.mark(&world.with_tag("1")[0]);
    world.deploy("2");
    assert_eq!((world.with_tag("broken").len(), world.with_tag("2").len()), (0, 1));
    world.wait(BAKE);
    assert_eq!(world.tags(), ["2"; 3]);
}

#[test]
fn a_set_with_claims_halts_and_a_lost_pod_comes_back_with_the_revision_that_its_volume_has_met() {
    let mut world =
        staged(4, json!({"volumeClaimTemplates": [claim_template()]}), json!({"stages": [{"pods": 2}]}));
    world.deploy("2");
    let trial = world.with_tag("2");
    world.crash(&trial[0], 3, "Error");
    assert_eq!(world.condition("Stalled").unwrap().reason, "Halted");
    world.names().iter().for_each(|pod| world.cluster.remove::<Pod>(pod));
    world.wait(READY);
    assert_eq!((world.with_tag("2"), world.with_tag("1").len()), (trial.clone(), 2));

    // The pods of the failed revision are in the next window, however small that is.
    world.cluster.patch::<Policy>("careful", json!({"spec": {"stages": [{"pods": 1}]}}));
    world.deploy("3");
    assert_eq!(world.with_tag("3"), trial);
}

#[test]
fn without_a_usable_policy_or_record_a_rollout_holds_and_a_failure_stays() {
    let mut world = staged(4, json!({}), json!({}));
    world.deploy("2");
    world.cluster.patch::<Policy>("careful", json!({"spec": {"onFailure": "Panic"}}));
    world.wait(BAKE);
    assert!(world.condition("Waiting").unwrap().message.contains("RolloutPolicy/careful: spec.onFailure"));
    world.cluster.remove::<Policy>("careful");
    world.wait(BAKE);
    assert_eq!((world.waits_for(), world.with_tag("2").len()), (Some(WaitReason::PolicyMissing), 1));
    world.request("abort:HASH");
    assert_eq!((world.phase(), world.with_tag("2").len()), (RolloutPhase::RolledBack, 0));

    let target = world.status().update_revision;
    world.cluster.patch::<Revision>(&target, json!({"metadata": {"annotations": {RECORD: "{"}}}));
    world.settle();
    assert_eq!((world.waits_for(), world.with_tag("2").len()), (Some(WaitReason::UnreadableRecord), 0));
    world.deploy("3");
    assert_eq!((world.with_tag("3").len(), world.status().rollout), (4, None));
}

#[test]
fn only_the_write_that_ends_a_rollout_counts_it_and_that_write_needs_the_live_state() {
    let mut world = staged(2, json!({}), json!({"stages": []}));
    world.deploy("2");
    let ends =
        |plan: &Plan| -> Vec<_> { plan.actions.iter().filter_map(|action| action.ends_rollout).collect() };
    assert_eq!((ends(&world.plan()), world.plan().rollout_stage), (vec![], Some((RolloutPhase::Running, 1))));
    world.cluster.wait(BAKE);
    let plan = world.plan();
    assert_eq!(
        (ends(&plan)[0].outcome, ends(&plan)[0].seconds, plan.needs_live_state),
        (RolloutPhase::Passed, 61, true)
    );
    world.settle();
    assert_eq!((ends(&world.plan()), world.plan().rollout_stage), (vec![], None));
}

#[test]
fn a_namespaced_policy_comes_before_a_cluster_wide_one_and_then_the_first_by_name() {
    let mut world = World::new(1, json!({}));
    let policy = |name: &str, spec: Value| json!({"metadata": {"name": name}, "spec": spec});
    let applied = |world: &World| {
        let (set, cluster) = (world.cluster.view::<Set>("web").unwrap(), &world.cluster);
        AppliedPolicy::find("CloneSet", &set.meta, &cluster.views(), &cluster.views(), None)
            .map(|it| it.to_string())
    };
    let elsewhere = json!({"selector": {}, "namespaceSelector": {"matchLabels": {"team": "a"}}});
    world.cluster.insert::<Custom<ClusterRolloutPolicy>>(policy("a", elsewhere));
    world.cluster.insert::<Policy>(policy("b", json!({"selector": {}, "kinds": ["DaemonSet"]})));
    world.cluster.insert::<Policy>(policy("c", json!({"selector": {"matchLabels": {"app": "web"}}})));
    assert_eq!(applied(&world), None);
    world.cluster.insert::<Custom<ClusterRolloutPolicy>>(policy("d", json!({"selector": {}})));
    assert_eq!(applied(&world).unwrap(), "ClusterRolloutPolicy/d");
    ["f", "e"]
        .into_iter()
        .for_each(|name| world.cluster.insert::<Policy>(policy(name, json!({"selector": {}}))));
    assert_eq!(applied(&world).unwrap(), "RolloutPolicy/e");
}
