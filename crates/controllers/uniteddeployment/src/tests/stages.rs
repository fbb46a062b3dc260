//! Rollouts under a policy. The tests play the part of the subsets' own stages, by writing their statuses.

use refit_api::WaitReason;
use refit_api::rolloutpolicy::RolloutPhase::{Halted, Passed, RolledBack, Running, Skipped};
use refit_api::rolloutpolicy::{INHERITED_POLICY, REQUEST, RolloutPhase, RolloutPolicy, StagedStatus};
use refit_api::uniteddeployment::WorkloadKind;
use refit_cache::Custom;
use serde_json::{Value, json};

use super::fixture::{World, named};
use crate::snapshot::United;
use crate::workload::{CloneSetKind, SubsetWorkload, Watched};

type Policy = Custom<RolloutPolicy>;
const CAREFUL: &str = "RolloutPolicy/careful";

/// Three subsets of two pods each, under a policy with two stages.
fn staged(kind: WorkloadKind) -> World {
    let mut world = World::settled(kind, 6, named("a b c"));
    let spec = json!({"selector": {}, "stages": [{"pods": 1}]});
    world.cluster.insert::<Policy>(json!({"metadata": {"name": "careful"}, "spec": spec}));
    let pods = world.uids();
    world.settle_after(1);
    assert_eq!((world.rollout().phase, world.uids()), (Passed, pods));
    world
}

/// Subset `a` has passed the image 2, and `b` is at its first stage.
fn in_second_subset() -> World {
    let mut world = staged(WorkloadKind::CloneSet);
    world.image("2");
    world.settle();
    assert_eq!(world.state(), (Running, 1, "211".into()));
    world.report("a", json!({"phase": "Passed"}));
    world.report("b", json!({"phase": "Running", "stage": 1}));
    assert_eq!(world.state(), (Running, 3, "221".into()));
    world
}

impl World {
    fn rollout(&self) -> StagedStatus {
        *self.status().rollout.unwrap()
    }

    /// The phase, the stage, and the tag in each workload's template.
    fn state(&self) -> (RolloutPhase, u32, String) {
        let tag = |it: &SubsetWorkload| {
            self.json(it)["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap()[4..]
                .to_owned()
        };
        (self.rollout().phase, self.rollout().stage, self.workloads().iter().map(tag).collect())
    }

    fn report(&mut self, subset: &str, mut rollout: Value) {
        rollout["revision"] = "own".into();
        self.patch(&self.workload(subset), json!({"status": {"rollout": rollout}}));
        self.settle();
    }

    fn request(&mut self, verb: &str, rest: &str) {
        let value = format!("{verb}:{}:{rest}", self.rollout().revision);
        self.cluster.patch::<United>("web", json!({"metadata": {"annotations": {REQUEST: value}}}));
        self.reconciles();
    }

    fn annotation(&self, subset: &str, key: &str) -> String {
        self.workload(subset).meta.annotations.get(key).unwrap_or_default().into()
    }
}

#[test]
fn each_subset_gets_the_target_once_the_one_before_has_passed() {
    let mut world = in_second_subset();
    let before = world.status().current_revision;
    assert_eq!((world.rollout().stages, &*world.annotation("c", INHERITED_POLICY)), (6, CAREFUL));
    world.report("b", json!({"phase": "Running", "stage": 2}));
    assert_eq!((world.state(), world.status().updated_replicas), ((Running, 4, "221".into()), 4));
    world.report("b", json!({"phase": "Passed"}));
    assert_eq!(world.state(), (Running, 5, "222".into()));
    assert_eq!((&*world.condition("Ready").status, &world.status().current_revision), ("False", &before));
    world.report("c", json!({"phase": "Passed"}));
    assert_eq!((world.rollout().phase, &*world.condition("Ready").status), (Passed, "True"));
    assert_ne!(world.status().current_revision, before);
}

#[test]
fn a_failure_in_one_subset_returns_all_whatever_their_partitions() {
    let mut world = in_second_subset();
    world.spec(
        json!({"revisionHistoryLimit": 0, "updateStrategy": {"manualUpdate": {"partitions": {"a": 1}}}}),
    );
    world.settle();
    let failed = json!({"rollout": {"phase": "RolledBack", "cause": "Crashing", "message": "it crashes"}});
    world.patch(&world.workload("b"), json!({"status": failed}));
    world.reconciles();
    assert_eq!(world.state(), (RolledBack, 3, "111".into()));
    // The subset that had passed goes back without stages. In the one that failed, the patch may be at fault.
    assert_eq!(["a", "b"].map(|subset| world.annotation(subset, INHERITED_POLICY)), ["None", CAREFUL]);
    world.settle();
    assert!(world.pods().iter().all(|pod| &*pod.spec.containers[0].image == "web:1"));
    assert_eq!((&*world.annotation("a", INHERITED_POLICY), world.status().updated_replicas), (CAREFUL, 0));
    let stalled = world.condition("Stalled");
    assert!(
        stalled.reason == "RolledBack" && stalled.message.ends_with("subset b: it crashes"),
        "{stalled:?}"
    );
}

#[test]
fn a_halt_keeps_every_subset_where_it_is_and_a_retry_reaches_the_one_that_failed() {
    let mut world = in_second_subset();
    world.report("b", json!({"phase": "Halted"}));
    world.spec(json!({"replicas": 9}));
    world.settle();
    assert_eq!((world.state(), &*world.sizes()), ((Halted, 3, "221".into()), "a=3 b=3 c=3"));

    world.request("retry", "again");
    let forwarded = world.annotation("b", REQUEST);
    assert!(forwarded.starts_with("retry:own:") && world.rollout().phase == Running);
    world.report("b", json!({"phase": "Halted", "request": forwarded}));
    assert_eq!(world.rollout().phase, Halted);
    world.request("abort", "");
    assert_eq!(world.state().2, "111");
}

#[test]
fn a_promotion_reaches_only_the_stage_that_it_names() {
    let mut world = in_second_subset();
    let approval = json!([{"reason": "Approval", "count": 1}]);
    world.patch(&world.workload("b"), json!({"status": {"waiting": approval, "updatedReplicas": 1}}));
    assert!(world.plan().waits.iter().any(|wait| wait.reason == WaitReason::Approval));
    world.request("promote", "1");
    assert_eq!(world.annotation("b", REQUEST), "");
    world.request("promote", "3");
    assert!(world.annotation("b", REQUEST).starts_with("promote:own:1:"));
    assert_eq!(world.state(), (Running, 3, "221".into()));
}

#[test]
fn a_skip_gives_all_subsets_the_target_without_stages() {
    let mut world = in_second_subset();
    world.request("skip", "");
    assert_eq!(
        (world.state(), &*world.annotation("c", INHERITED_POLICY)),
        ((Skipped, 0, "222".into()), "None")
    );
    assert!(world.annotation("b", REQUEST).starts_with("skip:own:"));
    world.settle();
    assert_eq!((world.rollout().phase, &*world.annotation("c", INHERITED_POLICY)), (Passed, CAREFUL));
}

#[test]
fn a_new_template_begins_at_the_first_subset_and_moves_no_other_back() {
    let mut world = in_second_subset();
    world.report("a", json!({"phase": "Running"}));
    world.image("3");
    world.settle();
    assert_eq!(world.state(), (Running, 1, "321".into()));
    world.image("1");
    world.settle();
    assert_eq!(world.state(), (Passed, 0, "111".into()));
}

#[test]
fn a_workload_without_the_policy_gets_its_turn_although_the_clock_makes_it_look_new() {
    let mut world = in_second_subset();
    world.request("skip", "");
    let later = json!({"creationTimestamp": world.cluster.now.plus_seconds(60), "annotations": {INHERITED_POLICY: "None"}});
    world.patch(
        &world.workload("a"),
        json!({"metadata": later, "status": {"rollout": null, "observedGeneration": 0}}),
    );
    world.image("3");
    world.reconciles();
    assert_eq!(world.state(), (Running, 1, "322".into()));
}

#[test]
fn a_workload_that_is_made_during_the_rollout_begins_with_the_good_revision() {
    let mut world = in_second_subset();
    world.cluster.wait(5);
    world.subsets(named("a b d c"));
    world.spec(json!({"replicas": 8}));
    world.settle();
    world.report("b", json!({"phase": "Passed"}));
    assert_eq!(world.state(), (Running, 5, "2211".into()));
    world.report("d", json!({"phase": "Running", "goodRevision": "own"}));
    assert_eq!(world.state().2, "2212");
}

#[test]
fn subsets_that_are_empty_or_held_by_their_partition_let_the_next_go_first() {
    let mut world = staged(WorkloadKind::CloneSet);
    world.subsets(json!([{"name": "a", "replicas": 0}, {"name": "b"}, {"name": "c"}]));
    world.spec(json!({"updateStrategy": {"manualUpdate": {"partitions": {"b": 3}}}}));
    world.settle();
    world.image("2");
    world.settle();
    world.report("c", json!({"phase": "Passed"}));
    assert_eq!((world.state().2, world.condition("Ready").reason), ("112".into(), "PartitionReached".into()));
    world.spec(json!({"updateStrategy": null}));
    world.settle();
    world.report("b", json!({"phase": "Passed"}));
    assert_eq!(world.state(), (Passed, 0, "222".into()));
}

#[test]
fn without_its_policy_a_rollout_holds_and_a_settled_workload_forgets_the_policy() {
    let mut world = in_second_subset();
    world.cluster.delete::<Policy>("careful");
    world.report("b", json!({"phase": "Passed"}));
    assert_eq!((world.state().2, world.plan().waits[0].reason), ("221".into(), WaitReason::PolicyMissing));

    let mut world = staged(WorkloadKind::CloneSet);
    world.cluster.delete::<Policy>("careful");
    world.settle();
    assert_eq!((world.status().rollout, &*world.annotation("a", INHERITED_POLICY)), (None, ""));
}

#[test]
fn native_subsets_are_skipped() {
    let mut world = staged(WorkloadKind::Deployment);
    world.image("2");
    world.reconciles();
    assert_eq!((world.state(), &*world.annotation("a", INHERITED_POLICY)), ((Skipped, 0, "222".into()), ""));
}

#[test]
fn a_lost_workload_comes_back_with_the_target_only_if_its_volumes_may_have_met_that() {
    for (claims, tags) in [(json!([{"metadata": {"name": "data"}}]), "211"), (Value::Null, "111")] {
        let mut world = staged(WorkloadKind::CloneSet);
        world.template(json!({"volumeClaimTemplates": claims}));
        world.image("2");
        world.settle();
        world.report("a", json!({"phase": "Halted"}));
        for subset in ["a", "b"] {
            world.cluster.delete::<Watched<CloneSetKind>>(&world.workload(subset).meta.name);
        }
        world.settle();
        assert_eq!(world.state(), (Halted, 1, tags.into()));
    }
}

#[test]
fn a_rollback_keeps_the_present_update_strategy() {
    let mut world = staged(WorkloadKind::CloneSet);
    world.template(json!({"updateStrategy": {"maxUnavailable": 2}}));
    world.image("2");
    world.settle();
    world.report("a", json!({"phase": "RolledBack"}));
    assert_eq!(world.state().2, "111");
    assert_eq!(world.json(&world.workload("a"))["spec"]["updateStrategy"]["maxUnavailable"], 2);
}
