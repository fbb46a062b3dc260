use refit_api::{Gate, WaitReason};
use refit_cache::{Pvc, StorageClass};
use refit_runtime::Intent;
use serde_json::json;

use super::fixture::*;

/// Four pods with bound claims of 10Gi, which follow their template.
fn growing(strategy: &str) -> World {
    let mut world =
        World::new(4, &[DATA, "volumeClaimUpdateStrategy: {type: OnPodRollingUpdate}", &rolling(strategy)]);
    world.enable(Gate::StatefulSetAutoResizePVCGate);
    world.cluster.insert::<StorageClass>(yaml("metadata: {name: fast}, allowVolumeExpansion: true"));
    for ordinal in 0..4 {
        world.edit_claim(
            ordinal,
            "spec: {storageClassName: fast}, status: {phase: Bound, capacity: {storage: 10Gi}}",
        );
    }
    world.cluster.wait(1);
    world
}

impl World {
    fn size(&mut self, size: &str) {
        self.spec(&DATA.replace("10Gi", size));
    }

    fn edit_claim(&mut self, ordinal: u32, fields: &str) {
        self.cluster.patch::<Pvc>(&format!("data-web-{ordinal}"), yaml(fields));
    }

    fn claim_condition(&mut self, ordinal: u32, kind: &str) {
        let condition = json!({"type": kind, "status": "True", "message": "too large", "lastTransitionTime": self.cluster.now});
        self.edit_claim(ordinal, &format!("status: {{conditions: [{condition}]}}"));
    }

    fn finish_growth(&mut self, ordinal: u32) {
        self.edit_claim(ordinal, "status: {capacity: {storage: 20Gi}, conditions: null}");
        self.settle();
    }

    fn requests(&self) -> Vec<String> {
        (0..4).map(|ordinal| self.claim(ordinal).unwrap().spec.request.to_string()).collect()
    }

    fn claim_counts(&self) -> (u32, u32) {
        let counts = &self.status().volume_claims[0];
        (counts.compatible_replicas, counts.compatible_ready_replicas)
    }
}

#[test]
fn claims_grow_within_the_budget_and_the_partition_and_restart_nothing() {
    let mut world = growing("maxUnavailable: 2, partition: 1");
    let pod = world.pod(3);
    world.size("20Gi");
    world.settle();
    assert_eq!(world.requests(), ["10Gi", "10Gi", "20Gi", "20Gi"]);
    assert_eq!(world.claim_counts(), (2, 0));
    assert_eq!(world.claim(3).unwrap().meta.annotations.get("apps.kruise.io/owned-by-asts"), Some("web"));
    [3, 2, 1].into_iter().for_each(|ordinal| world.finish_growth(ordinal));
    assert_eq!(world.requests(), ["10Gi", "20Gi", "20Gi", "20Gi"]);
    assert_eq!((world.claim_counts(), world.pod(3), world.is_ready()), ((3, 3), pod, true));
}

#[test]
fn claims_stay_as_they_are_when_paused_without_the_gate_or_for_a_smaller_size() {
    let (mut paused, mut gated, mut smaller) = (growing("paused: true"), growing(""), growing(""));
    gated.gates = gated.gates.with(Gate::StatefulSetAutoResizePVCGate, false);
    for (world, size) in [(&mut paused, "20Gi"), (&mut gated, "20Gi"), (&mut smaller, "5Gi")] {
        world.size(size);
        assert!(world.plan().actions.is_empty());
    }
}

#[test]
fn a_pod_is_updated_once_the_backend_of_its_claim_has_grown() {
    let mut world = growing("");
    world.size("20Gi");
    world.image("2");
    world.settle();
    assert!(world.tags() == "1 1 1 1" && world.waits_for(WaitReason::ClaimGrowing));
    world.claim_condition(3, "FileSystemResizePending");
    assert_eq!(world.planned(Intent::Recreate), [3]);
}

#[test]
fn claims_grown_by_hand_do_not_make_all_pods_free_to_take() {
    let mut world = growing("");
    for ordinal in 0..4 {
        world.edit_claim(ordinal, "spec: {resources: {requests: {storage: 20Gi}}}");
        world.claim_condition(ordinal, "FileSystemResizePending");
    }
    world.image("2");
    assert_eq!(world.planned(Intent::Recreate), [3]);
}

#[test]
fn a_claim_that_waits_for_a_mount_gets_one_new_pod_after_five_minutes() {
    let mut world = growing("podUpdatePolicy: InPlaceIfPossible");
    world.size("20Gi");
    world.settle();
    world.claim_condition(3, "FileSystemResizePending");
    assert!(world.plan().actions.is_empty());
    assert_eq!(world.plan().look_again, Some(world.cluster.now.plus_seconds(300)));
    world.cluster.wait(300);
    assert_eq!(world.planned(Intent::Recreate), [3]);
    world.settle();
    world.cluster.wait(3000);
    assert!(world.plan().actions.is_empty());
}

#[test]
fn a_claim_that_cannot_grow_is_reported_and_pod_updates_go_on() {
    let obstacles: [fn(&mut World); 4] = [
        |world| world.edit_claim(3, "spec: {storageClassName: fixed}"),
        |world| world.edit_claim(3, "spec: {accessModes: [ReadWriteMany]}"),
        |world| world.edit_claim(3, "status: {phase: Pending}"),
        |world| {
            world.edit_claim(3, "spec: {resources: {requests: {storage: 20Gi}}}");
            world.claim_condition(3, "ControllerResizeError");
        },
    ];
    for (case, obstacle) in obstacles.into_iter().enumerate() {
        let mut world = growing("partition: 3");
        obstacle(&mut world);
        world.size("20Gi");
        world.image("2");
        world.settle();
        assert_eq!(world.tags(), "1 1 1 2");
        let is_unbound = case == 2;
        assert_eq!(world.condition("Ready").unwrap().message.contains("data-web-3"), !is_unbound);
    }
}

#[test]
fn a_refused_resize_is_tried_again_and_holds_up_no_update() {
    let mut world = growing("");
    world.size("20Gi");
    world.image("2");
    world.refuse(Intent::Maintain, "data-web-3");
    let plan = world.plan();
    assert_eq!((&*plan.actions[0].subject, plan.events[0].reason), ("data-web-3", "FailedResize"));
    assert_eq!(world.planned(Intent::Recreate), [3]);
}

#[test]
fn a_mistyped_size_stops_at_the_first_failure_and_is_taken_back() {
    let mut world = growing("");
    world.size("20Ti");
    world.settle();
    world.edit_claim(3, "status: {allocatedResourceStatuses: {storage: ControllerResizeInfeasible}}");
    world.settle();
    assert_eq!(world.requests(), ["10Gi", "10Gi", "10Gi", "20Ti"]);
    world.size("20Gi");
    world.settle();
    assert_eq!(world.requests()[3], "20Gi");
}

#[test]
fn a_file_system_that_never_grows_blocks_no_later_rollout() {
    for policy in ["ReCreate", "InPlaceOnly"] {
        let mut world = growing(&format!("podUpdatePolicy: {policy}"));
        world.edit_claim(1, "spec: {resources: {requests: {storage: 20Gi}}}");
        world.claim_condition(1, "FileSystemResizePending");
        world.cluster.wait(300);
        world.settle();
        world.image("2");
        world.settle();
        assert!(world.tags() == "2 2 2 2" && world.waits_for(WaitReason::ClaimGrowing), "{policy}");
    }
}

#[test]
fn a_pod_is_recreated_for_a_mount_only_if_the_set_raised_its_claim() {
    for (annotations, template, recreated) in [
        ("refit.dev/resize-request: 20Gi", "10Gi", &[][..]),
        ("refit.dev/resize-request: 20Gi", "20Gi", &[]),
        (
            "refit.dev/resize-request: 20Gi, refit.dev/requested: 10Gi, apps.kruise.io/owned-by-asts: web",
            "10Gi",
            &[],
        ),
        ("apps.kruise.io/owned-by-asts: web", "20Gi", &[3]),
    ] {
        let mut world = growing("");
        world.size(template);
        let raised = "spec: {resources: {requests: {storage: 20Gi}}}";
        world.edit_claim(3, &format!("metadata: {{annotations: {{{annotations}}}}}, {raised}"));
        world.claim_condition(3, "FileSystemResizePending");
        world.cluster.wait(300);
        assert_eq!(world.planned(Intent::Recreate), recreated, "{annotations}");
    }
}
