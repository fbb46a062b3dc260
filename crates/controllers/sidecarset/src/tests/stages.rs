//! Upgrades under a ClusterRolloutPolicy.

use refit_api::WaitReason;
use refit_api::rolloutpolicy::RolloutPhase::{Halted, Passed, RolledBack, Running, Skipped};
use refit_api::rolloutpolicy::{ClusterRolloutPolicy, FailureCause, REQUEST, RolloutPhase, StagedStatus};
use refit_cache::{Custom, Pod};
use refit_runtime::{CheckReading, CheckReadings};
use serde_json::json;

use super::fixture::{World, pod, yaml};
use crate::snapshot::SidecarSetObject;

type Policy = Custom<ClusterRolloutPolicy>;

impl World {
    /// Adds a policy with the stages 1, 50% and 100%, which bake for a minute. A pod may be unready for 100 seconds.
    fn under_policy(mut self, more: &str) -> Self {
        let mut spec = yaml("selector: {}, stages: [{pods: 1}, {pods: 50%}], readySeconds: 100");
        json_patch::merge(&mut spec, &yaml(more));
        self.cluster.insert::<Policy>(json!({"metadata": {"name": "careful"}, "spec": spec}));
        self.settle();
        assert_eq!(self.rollout().phase, Passed);
        self
    }

    fn rollout(&self) -> StagedStatus {
        *self.status().rollout.unwrap()
    }

    /// Lets time pass, and returns the phase and the sorted tags.
    fn after(&mut self, seconds: i64) -> (RolloutPhase, String) {
        self.cluster.wait(seconds);
        self.settle();
        let mut tags = self.tags();
        tags.sort();
        (self.rollout().phase, tags.join(" "))
    }

    fn request(&mut self, verb: &str, rest: &str) {
        let value = format!("{verb}:{}:{rest}", self.rollout().revision);
        self.cluster
            .patch::<SidecarSetObject>("mesh", json!({"metadata": {"annotations": {REQUEST: value}}}));
    }

    /// The tag that a new pod would get.
    fn injects(&mut self) -> String {
        self.admit(pod("zz"));
        let tag = self.tags().pop().unwrap();
        self.cluster.force_delete(
            <Pod as refit_cache::View>::RESOURCE,
            &self.cluster.view::<Pod>("zz").unwrap().meta.key(),
        );
        tag
    }
}

fn staged(more: &str) -> World {
    World::new(4, "updateStrategy: {maxUnavailable: 100%}").under_policy(more)
}

#[test]
fn a_sound_image_bakes_at_each_stage_and_reaches_new_pods_only_once_it_has_passed() {
    let mut world = staged("");
    world.image("2");
    assert_eq!(world.injects(), "1");
    assert_eq!(world.after(0), (Running, "1 1 1 2".into()));
    assert_eq!(world.after(59), (Running, "1 1 1 2".into()));
    assert_eq!((world.waits_for(), &*world.condition("Ready").status), (Some(WaitReason::Baking), "False"));
    assert_eq!(world.after(2), (Running, "1 1 2 2".into()));
    assert_eq!(world.after(61), (Running, "2 2 2 2".into()));
    assert_eq!(world.injects(), "1");
    assert_eq!(world.after(61).0, Passed);
    assert_eq!((&*world.injects(), &*world.condition("Ready").status), ("2", "True"));
}

#[test]
fn a_bad_image_reaches_one_pod_and_is_undone_whatever_the_partition() {
    for (tag, cause) in [("broken", FailureCause::NotReady), ("missing", FailureCause::ImagePull)] {
        let mut world = staged("");
        world.spec("revisionHistoryLimit: 0, updateStrategy: {partition: 2}");
        world.image(tag);
        assert_eq!(world.after(0), (Running, format!("1 1 1 {tag}")));
        assert_eq!(world.after(102), (RolledBack, "1 1 1 1".into()));
        let (status, stalled) = (world.status(), world.condition("Stalled"));
        assert_eq!((world.rollout().cause, &*stalled.reason), (Some(cause), "RolledBack"));
        assert_eq!((status.updated_pods, status.ready_pods, &*world.injects()), (0, 4, "1"));

        world.request("retry", "again");
        assert_eq!(world.after(0), (Running, format!("1 1 1 {tag}")));
    }
}

#[test]
fn only_the_sidecars_are_judged_and_a_pod_whose_app_is_down_is_not_the_canary() {
    let mut world = staged("");
    world.set_app_ready("web-0", false);
    world.image("2");
    world.settle();
    let canary = format!("web-{}", world.tags().iter().position(|tag| tag == "2").unwrap());
    assert_ne!(canary, "web-0");
    world.set_app_ready("web-0", true);
    world.set_app_ready(&canary, false);
    assert_eq!(world.after(1000), (Running, "1 1 1 2".into()));
}

#[test]
fn a_halted_rollout_stays_until_it_is_aborted_or_superseded() {
    let halted = || {
        let mut world = staged("onFailure: Halt");
        world.image("broken");
        world.settle();
        assert_eq!(world.after(102), (Halted, "1 1 1 broken".into()));
        world.cluster.delete::<Policy>("careful");
        assert_eq!((world.after(1000), &*world.injects()), ((Halted, "1 1 1 broken".into()), "1"));
        world
    };
    let mut world = halted();
    world.request("abort", "");
    assert_eq!(world.after(0), (RolledBack, "1 1 1 1".into()));

    let mut world = staged("onFailure: Halt");
    world.image("broken");
    world.settle();
    world.after(102);
    world.image("3");
    assert_eq!(world.after(0), (Running, "1 1 1 3".into()));
}

#[test]
fn a_stage_waits_for_its_approval_and_a_skip_ends_the_stages() {
    let mut world = staged("stages: [{pods: 1, approval: true}, {pods: 2}]");
    world.image("2");
    world.settle();
    assert_eq!((world.after(1000).1, world.waits_for()), ("1 1 1 2".into(), Some(WaitReason::Approval)));
    world.request("promote", "1");
    assert_eq!(world.after(0), (Running, "1 1 2 2".into()));
    world.request("skip", "");
    assert_eq!(world.after(0), (Passed, "2 2 2 2".into()));
}

#[test]
fn a_check_that_is_out_of_bounds_rolls_ready_pods_back() {
    let mut world = staged("checks: [{name: errors, query: 'f($newPods)', max: '1'}]");
    world.image("2");
    world.settle();
    assert_eq!(world.after(1000), (Running, "1 1 1 2".into()));
    let id = world.plan().queries.remove(0).id;
    world.readings = vec![CheckReadings { id, latest: vec![CheckReading::Outside(5.0); 3] }];
    assert_eq!(world.after(0), (RolledBack, "1 1 1 1".into()));
}

#[test]
fn the_restarts_of_a_hot_upgrade_are_no_crashes_and_a_failed_one_is_undone() {
    let mut world = World::hot(1).under_policy("maxRestarts: 0, stages: [{pods: 1}]");
    world.image("2");
    world.settle();
    (0..2).for_each(|_| drop(world.after(61)));
    assert_eq!(world.after(0), (Passed, "empty+2".into()));
    world.image("broken");
    world.settle();
    let (phase, tags) = world.after(102);
    assert!(phase == RolledBack && tags.contains('2') && tags.contains("empty"), "{phase:?} {tags}");
}

#[test]
fn what_running_pods_cannot_take_is_skipped_and_reaches_new_pods_at_once() {
    let args = "containers: [{name: proxy, image: 'proxy:2', args: [a]}]";
    let not_update = "containers: [{name: proxy, image: 'proxy:2'}], updateStrategy: {type: NotUpdate}";
    for edit in [args, not_update] {
        let mut world = staged("");
        world.spec(edit);
        assert_eq!(world.injects(), "2");
        assert_eq!((world.after(0), &*world.injects()), ((Skipped, "1 1 1 1".into()), "2"));
    }
}

#[test]
fn a_new_annotation_does_not_pass_an_image_that_is_on_trial() {
    let mut world = staged("stages: [{pods: 3}]");
    world.image("2");
    world.settle();
    world.spec("patchPodMetadata: [{patchPolicy: Overwrite, annotations: {note: a}}]");
    assert_eq!(world.after(1), (Running, "1 2 2 2".into()));
}

#[test]
fn a_partition_cuts_a_stage_short_and_a_return_to_the_good_revision_never_waits() {
    let mut world = staged("stages: [{pods: 3}]");
    world.strategy("partition: 3");
    world.image("2");
    world.settle();
    assert_eq!(world.after(1000), (Running, "1 1 1 2".into()));
    assert_eq!(world.condition("Ready").reason, "PartitionReached");
    world.image("1");
    assert_eq!(world.after(0), (Passed, "1 1 1 1".into()));
}
