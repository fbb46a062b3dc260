use refit_api::{Gate, WaitReason, keys};
use refit_cache::{Pod, Pvc};
use refit_runtime::{Intent, Plan};
use serde_json::json;

use super::fixture::*;

#[test]
fn a_pod_has_its_name_its_labels_and_its_claims() {
    let volumes = "template: {spec: {volumes: [{name: data, emptyDir: {}}, {name: tmp, emptyDir: {}}]}}";
    let world = World::new(2, &[DATA, volumes]);
    let pod = world.cluster.json::<Pod>("web-1");
    let labels = json!({
        "app": "web",
        keys::POD_NAME: "web-1",
        keys::POD_INDEX: "1",
        keys::REVISION: world.status().update_revision,
        keys::LIFECYCLE_STATE: "Normal",
    });
    assert_eq!(pod["metadata"]["labels"], labels);
    assert_eq!([&pod["spec"]["hostname"], &pod["spec"]["subdomain"]], ["web-1", "web"]);
    assert_eq!(
        pod["spec"]["volumes"],
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data-web-1"}}, {"name": "tmp", "emptyDir": {}}])
    );
    assert_eq!(world.claim(1).unwrap().meta.labels.get("app"), Some("web"));
    assert!(world.is_ready());
    assert_eq!(world.plan(), Plan { progress: world.plan().progress, ..Plan::default() });
}

#[test]
fn a_wrong_name_label_is_repaired_but_a_missing_index_alone_is_left() {
    let mut world = World::new(2, &[]);
    world.label(0, keys::POD_INDEX, None);
    world.label(1, keys::POD_INDEX, None);
    world.label(1, keys::POD_NAME, Some("other"));
    world.reconcile();
    assert!(!world.pod(0).meta.labels.has(keys::POD_INDEX));
    let labels = &world.pod(1).meta.labels;
    assert_eq!([labels.get(keys::POD_NAME), labels.get(keys::POD_INDEX)], [Some("web-1"), Some("1")]);
}

#[test]
fn pods_begin_at_the_start_ordinal_and_skip_reserved_ones() {
    let mut world = World::new(4, &["ordinals: {start: 2}, reserveOrdinals: [0, '3-4', 7]"]);
    assert_eq!(world.ordinals(), [1, 2, 5, 6]);
    world.enable(Gate::StatefulSetStartOrdinal);
    world.settle();
    assert_eq!(world.ordinals(), [2, 5, 6, 8]);
}

#[test]
fn a_million_replicas_beyond_a_huge_range_make_a_small_plan() {
    let mut world = World::new(0, &["reserveOrdinals: ['0-2000000000']"]);
    world.spec("replicas: 1000000");
    let created = world.planned(Intent::Create);
    assert_eq!((created.len(), created[0]), (Plan::MAX_ACTIONS, 2_000_000_001));
}

#[test]
fn ordered_ready_creates_a_pod_once_all_below_it_are_available() {
    let mut world = World::unsettled(3, &[ORDERED, "minReadySeconds: 10"]);
    world.settle();
    assert_eq!(world.ordinals(), [0]);
    assert!(world.waits_for(WaitReason::MinReadySeconds) && world.waits_for(WaitReason::OrderedReady));
    world.cluster.wait(10);
    assert_eq!(world.planned(Intent::Create), [1]);
}

#[test]
fn ordered_ready_scales_down_from_the_top_once_the_wanted_pods_are_available() {
    let mut world = World::new(5, &[ORDERED]);
    world.probe(0, false);
    world.spec("replicas: 2");
    assert!(world.planned(Intent::Delete).is_empty());
    world.probe(0, true);
    for left in [4, 3, 2] {
        world.reconcile();
        assert_eq!(world.ordinals(), Vec::from_iter(0..left));
        world.cluster.step();
    }
}

#[test]
fn an_unready_surplus_pod_waits_for_lower_ones_unless_its_template_was_abandoned() {
    let mut world = World::new(3, &[ORDERED]);
    world.probe(1, false);
    world.probe(2, false);
    world.spec("replicas: 1");
    assert!(world.planned(Intent::Delete).is_empty());
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), "2");
}

#[test]
fn parallel_creates_and_deletes_without_waiting() {
    let mut world = World::new(4, &[]);
    world.probe(0, false);
    world.spec("reserveOrdinals: [1, 2]");
    assert_eq!((world.planned(Intent::Create), world.planned(Intent::Delete)), (vec![4, 5], vec![2, 1]));
}

#[test]
fn the_scale_limit_admits_a_pod_for_each_that_becomes_available() {
    let mut world = World::unsettled(20, &["scaleStrategy: {maxUnavailable: 15%}"]);
    world.reconcile();
    assert_eq!(world.ordinals(), [0, 1, 2]);
    world.settle_pod(1);
    assert_eq!(world.ordinals(), [0, 1, 2, 3]);
    assert!(world.waits_for(WaitReason::ScaleLimit));
}

#[test]
fn a_broken_image_gets_no_more_pods_than_the_scale_limit() {
    let mut world = World::unsettled(100, &["scaleStrategy: {maxUnavailable: 10%}"]);
    world.image("broken");
    world.settle();
    assert_eq!(world.ordinals().len(), 10);
}

#[test]
fn unavailable_pods_above_hold_back_a_new_ordinal_but_no_replacement() {
    let mut world = World::new(3, &[DATA, "reserveOrdinals: [1], scaleStrategy: {maxUnavailable: 1}"]);
    world.probe(3, false);
    world.spec("replicas: 4, reserveOrdinals: []");
    assert!(world.planned(Intent::Create).is_empty());
    world.lose(0);
    assert_eq!(world.planned(Intent::Create), [0]);
}

#[test]
fn a_finished_pod_is_replaced_whatever_the_limit_and_keeps_its_claim() {
    let mut world =
        World::new(3, &[DATA, &retention("Delete", "Delete"), "scaleStrategy: {maxUnavailable: 1}"]);
    let (pod, claim) = (world.pod(2), world.claim(2));
    world.probe(0, false);
    world.fail_pod(2);
    assert_eq!(world.planned(Intent::Delete), [2]);
    world.probe(0, true);
    world.settle();
    assert_ne!(world.pod(2).meta.uid, pod.meta.uid);
    assert_eq!(world.claim(2), claim);
}

#[test]
fn a_refused_creation_is_reported_and_holds_up_no_other() {
    let mut world = World::new(0, &[]);
    world.spec("replicas: 3");
    world.refuse(Intent::Create, "web-0");
    let plan = world.plan();
    assert!(plan.actions.iter().all(|action| !action.fails_together));
    assert_eq!(world.planned(Intent::Create), [0, 1, 2]);
    world.cluster.write_status(&plan);
    assert_eq!(world.condition("FailedCreatePod").unwrap().message, "web-0: over quota");
}

#[test]
fn a_pod_waits_for_its_terminating_claim_to_go() {
    let mut world = World::new(1, &[DATA]);
    world.lose(0);
    world.cluster.delete::<Pvc>("data-web-0");
    assert!(world.waits_for(WaitReason::ClaimLeaving) && world.planned(Intent::Create).is_empty());
    world.settle();
    assert!(world.is_ready() && !world.claim(0).unwrap().meta.terminating);
}

#[test]
fn a_pending_pod_gets_its_missing_claim_back() {
    let mut world = World::unsettled(1, &[DATA]);
    world.reconcile();
    let pod = world.cluster.json::<Pod>("web-0").clone();
    world.lose(0);
    world.cluster.delete::<Pvc>("data-web-0");
    world.cluster.collect_garbage();
    world.cluster.insert::<Pod>(pod);
    world.reconcile();
    assert!(world.claim(0).is_some());
}

#[test]
fn a_relabelled_pod_is_released_and_its_name_reported_as_taken() {
    let mut world = World::new(2, &[]);
    world.label(1, "app", Some("debug"));
    world.settle();
    assert!(world.pod(1).meta.owners.is_empty() && world.waits_for(WaitReason::NameTaken));
    world.label(1, "app", Some("web"));
    world.settle();
    assert!(world.is_ready() && world.pod(1).meta.is_controlled_by(&world.set().meta));
}

#[test]
fn a_terminating_or_invalid_set_gets_only_a_status() {
    let mut world = World::new(2, &[]);
    world.lose(1);
    world.cluster.patch::<Set>("web", yaml("metadata: {deletionTimestamp: '2030-01-01T00:00:00Z'}"));
    assert!(world.plan().actions.is_empty() && world.plan().status.is_some());

    let mut world = World::new(2, &[]);
    world.spec("reserveOrdinals: [-1]");
    world.settle();
    assert_eq!((world.ordinals(), &*world.condition("Ready").unwrap().reason), (vec![0, 1], "InvalidSpec"));
}

#[test]
fn under_a_quota_the_lowest_ordinals_go_first_and_only_a_few_claims_are_made_ahead() {
    let mut world = World::unsettled(40, &[DATA]);
    for _ in 0..10 {
        for action in &world.plan().actions {
            let is_refused = action.intent == Intent::Create && world.ordinals().len() == 3;
            world.cluster.run(action, action.writes.len() - usize::from(is_refused));
        }
    }
    assert_eq!((world.ordinals(), world.cluster.views::<Pvc>().len()), (vec![0, 1, 2], 7));
    world.settle();
    assert!(world.is_ready());
    (10..20).for_each(|ordinal| world.lose(ordinal));
    assert_eq!(world.planned(Intent::Create), Vec::from_iter(10..20), "pods that have claims do not queue");
}

#[test]
fn a_pod_that_fails_at_once_is_replaced_ever_more_slowly() {
    let mut world = World { backoff: Some(Default::default()), ..World::unsettled(1, &[DATA]) };
    let mut created = Vec::new();
    for second in 0..20 {
        for _ in 0..4 {
            world.reconcile();
            if world.ordinals() == [0] {
                created.push(second);
                world.fail_pod(0);
            }
            world.cluster.step();
        }
        world.cluster.wait(1);
    }
    assert_eq!(created, [0, 0, 1, 3, 7, 15]);
    assert!(world.waits_for(WaitReason::FailedPodBackoff));
    world.cluster.wait(11);
    world.settle();
    assert!(world.is_ready());
}
