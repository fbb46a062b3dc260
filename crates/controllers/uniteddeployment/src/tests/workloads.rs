use refit_api::WaitReason;
use refit_api::uniteddeployment::WorkloadKind::{self, *};
use refit_cache::Pod;
use refit_runtime::{Failure, Intent, ReconcileContext};
use serde_json::json;

use super::fixture::{World, named, united};
use crate::snapshot::United;

#[test]
fn each_subset_gets_one_workload_and_the_status_sums_them_up() {
    for kind in WorkloadKind::ALL {
        let world = World::settled(kind, 5, named("a b"));
        let status = world.status();
        assert_eq!(world.sizes(), "a=2 b=3");
        assert_eq!([status.replicas, status.ready_replicas, status.updated_ready_replicas], [5; 3]);
        assert_eq!(status.current_revision, status.update_status.unwrap().updated_revision);
        for condition in ["Ready", "SubsetProvisioned", "SubsetUpdated", "UnitedDeploymentUpdated"] {
            assert_eq!(world.condition(condition).status, "True", "{condition}");
        }
    }
}

#[test]
fn a_creation_planned_again_from_a_stale_cache_makes_no_twin() {
    let mut world = World::of(united(CloneSet, 2, named("a"), json!({})));
    world.reconcile();
    let (first, second) =
        (world.plan(), world.plan_in(ReconcileContext { seed: 7, ..world.cluster.reconcile_context() }));
    world.cluster.carry_out(&first);
    world.cluster.carry_out(&second);
    assert_eq!(world.sizes(), "a=2");
}

#[test]
fn long_and_dotted_names_still_give_distinct_workloads_that_can_label_their_pods() {
    let mut object = united(StatefulSet, 0, named("zone-a zone-b"), json!({}));
    object["metadata"]["name"] = format!("{}.web", "x".repeat(44)).into();
    let mut world = World::of(object);
    world.reconcile();
    let [a, b] = &world.plan().actions[..] else { panic!("two creations are expected") };
    assert!(a.subject != b.subject && a.subject.len() == 52 && !a.subject.contains('.'), "{}", a.subject);
}

#[test]
fn a_removed_subset_goes_only_once_the_others_have_its_pods_ready() {
    let mut world = World::settled(Deployment, 6, named("a b c"));
    world.subsets(named("a b"));
    world.reconciles();
    assert_eq!(world.sizes(), "a=3 b=3 c=2");
    assert!(world.condition("Waiting").message.contains("4 of 6 pods are available"));
    world.settle_checking(|world| assert!(world.ready() >= 6));
    assert_eq!(world.sizes(), "a=3 b=3");
    assert_eq!(world.status().subset_statuses.len(), 2);
}

#[test]
fn another_kind_takes_over_only_once_it_is_ready() {
    let mut world = World::settled(Deployment, 4, named("a b"));
    world.change_kind(CloneSet);
    world.image("broken");
    world.settle();
    assert_eq!((world.workloads().len(), world.ready()), (4, 4));
    world.image("2");
    world.settle_checking(|world| assert!(world.ready() >= 4));
    assert!(world.workloads().iter().all(|workload| workload.kind == CloneSet));
}

#[test]
fn a_subset_that_comes_back_on_other_nodes_has_its_workload_rewritten() {
    let mut world = World::settled(CloneSet, 2, named("a"));
    world.subsets(json!([{"name": "a", "tolerations": [{"key": "spot"}]}]));
    world.reconcile();
    assert_eq!(world.json(&world.workload("a"))["spec"]["template"]["spec"]["tolerations"][0]["key"], "spot");
}

#[test]
fn of_two_workloads_for_a_subset_the_older_stays() {
    let mut world = World::settled(CloneSet, 2, named("a"));
    let older = world.workload("a");
    world.cluster.wait(1);
    world.copy(&older, json!({"name": "a-twin"}));
    world.settle();
    assert_eq!(world.workloads(), [older]);
}

#[test]
fn an_ownerless_workload_is_adopted_only_by_a_subset_that_has_none() {
    let mut world = World::settled(CloneSet, 2, named("a"));
    let (own, pods) = (world.workload("a"), world.uids());
    world.patch(&own, json!({"metadata": {"ownerReferences": null}}));
    world.cluster.wait(1);
    world.copy(&own, json!({"name": "spare"}));
    for is_ready in ["False", "False", "True"] {
        world.reconcile();
        assert_eq!(world.condition("Ready").status, is_ready);
    }
    world.reconciles();
    let owned: Vec<_> =
        world.workloads().iter().map(|it| (it.meta.name.clone(), it.meta.controller().is_some())).collect();
    assert_eq!(owned, [("spare".into(), false), (own.meta.name, true)]);
    assert_eq!(world.uids(), pods);
}

#[test]
fn a_label_or_annotation_that_leaves_the_template_leaves_the_workloads() {
    for kind in WorkloadKind::ALL {
        let mut world = World::settled(kind, 2, named("a"));
        let with = |metadata| json!({"template": {kind.field(): {"metadata": metadata}}});
        world.spec(with(json!({"labels": {"tier": "x"}, "annotations": {"a/b": "x", "gone": "x"}})));
        world.settle();
        world.patch(
            &world.workload("a"),
            json!({"metadata": {"annotations": {"gone": null, "foreign": "x"}}}),
        );
        assert_eq!(world.json(&world.workload("a"))["metadata"]["annotations"]["a/b"], "x");
        world.spec(with(json!({"labels": {"tier": null}, "annotations": null})));
        world.settle();
        let metadata = &world.json(&world.workload("a"))["metadata"];
        let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
        let found = [&labels["tier"], &annotations["a/b"], &annotations["gone"], &annotations["foreign"]];
        assert_eq!(found.map(|value| value.as_str()), [None, None, None, Some("x")]);
    }
}

#[test]
fn an_edit_by_hand_lasts_until_the_next_rewrite_and_foreign_keys_last_for_good() {
    let mut world = World::settled(CloneSet, 2, named("a"));
    world.patch(
        &world.workload("a"),
        json!({"metadata": {"labels": {"team": "x"}}, "spec": {"minReadySeconds": 9}}),
    );
    world.settle();
    assert_eq!(world.json(&world.workload("a"))["spec"]["minReadySeconds"], 9);
    world.spec(json!({"replicas": 3}));
    world.reconcile();
    let rewritten = world.json(&world.workload("a"));
    assert!(rewritten["spec"]["minReadySeconds"].is_null() && rewritten["metadata"]["labels"]["team"] == "x");
}

#[test]
fn a_rewrite_keeps_claim_templates_that_have_been_grown() {
    let claims = |size: &str| json!([{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": size}}}}]);
    let mut world = World::of(united(StatefulSet, 1, named("a"), json!({})));
    world.template(json!({"volumeClaimTemplates": claims("1Gi")}));
    world.settle();
    world.patch(&world.workload("a"), json!({"spec": {"volumeClaimTemplates": claims("2Gi")}}));
    world.spec(json!({"replicas": 2}));
    world.reconcile();
    let spec = world.json(&world.workload("a"))["spec"].take();
    assert_eq!((&spec["replicas"], &spec["volumeClaimTemplates"]), (&json!(2), &claims("2Gi")));
}

#[test]
fn partitions_hold_pods_back_and_are_capped_at_the_replicas() {
    let mut world = World::settled(AdvancedStatefulSet, 6, named("a b"));
    let first = world.status().current_revision;
    world.spec(json!({"updateStrategy": {"manualUpdate": {"partitions": {"a": 1, "b": 9}}}}));
    world.image("2");
    world.settle();
    let status = world.status();
    assert_eq!([world.workload("a").partition, world.workload("b").partition], [Some(1), Some(3)]);
    assert_eq!((status.updated_replicas, status.current_revision), (2, first));
    assert_eq!(world.condition("Ready").reason, "PartitionReached");
    assert_eq!(world.condition("UnitedDeploymentUpdated").status, "False");
}

#[test]
fn pods_that_await_a_new_patch_do_not_count_as_updated() {
    let mut world = World::settled(CloneSet, 4, named("a b"));
    let (revision, other) = (world.status().current_revision, world.workload("b"));
    world.subsets(json!([{"name": "a", "patch": {"metadata": {"labels": {"tier": "edge"}}}}, {"name": "b"}]));
    world.reconciles();
    assert_eq!((world.status().updated_replicas, world.condition("Ready").status), (2, "False".into()));
    world.step();
    world.reconciles();
    assert_eq!(world.status().updated_replicas, 2);
    world.settle();
    assert_eq!((world.status().updated_ready_replicas, world.status().current_revision), (4, revision));
    assert_eq!(world.workload("b"), other);
}

#[test]
fn a_broken_revision_of_a_native_stateful_set_does_not_block_its_fix() {
    let mut world = World::settled(StatefulSet, 3, named("a"));
    world.image("broken");
    world.settle();
    assert_eq!((world.ready(), world.condition("Waiting").reason), (2, "PodNotReady".into()));
    world.image("2");
    world.settle_checking(|world| assert!(world.ready() >= 2));
    assert_eq!(world.status().updated_ready_replicas, 3);
}

#[test]
fn an_unready_pod_is_spared_below_the_partition_or_while_an_updated_one_is_unready_too() {
    for (partition, tag, deletions) in [(0, "2", 1), (2, "2", 0), (0, "broken", 0)] {
        let mut world = World::settled(StatefulSet, 4, named("a"));
        world.spec(json!({"updateStrategy": {"manualUpdate": {"partitions": {"a": partition}}}}));
        world.image(tag);
        world.reconciles();
        (0..2).for_each(|_| _ = world.step());
        let set = world.workload("a");
        let new = world.pods().into_iter().find(|pod| !pod.is_ready()).unwrap();
        (0..4).for_each(|_| _ = world.cluster.step_pod(&new.meta.name));
        world.cluster.patch::<Pod>(&format!("{}-1", set.meta.name), json!({"status": {"conditions": []}}));
        assert_eq!(world.plan().actions.len(), deletions, "partition {partition}, image {tag}");
    }
}

#[test]
fn a_refused_write_shows_in_conditions_and_an_event() {
    let mut world = World::settled(CloneSet, 2, named("a"));
    let failures = [Failure::on_pod(Intent::Create, "web-b", refit_runtime::Cause::Refused, "over quota")];
    let plan = world.plan_in(ReconcileContext { failures: &failures, ..world.cluster.reconcile_context() });
    world.cluster.carry_out(&plan);
    let provisioned = world.condition("SubsetProvisioned");
    assert_eq!((&*provisioned.status, &*provisioned.message), ("False", "web-b: over quota"));
    assert_eq!(
        (plan.waits[0].reason, plan.events[0].reason),
        (WaitReason::WriteRefused, "FailedUpdateSubset")
    );
}

#[test]
fn nothing_is_touched_while_the_spec_is_unusable_or_the_owner_terminates() {
    let terminating =
        json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}, "spec": {"replicas": 9}});
    for patch in [json!({"spec": {"replicas": -1}}), terminating] {
        let mut world = World::settled(CloneSet, 2, named("a"));
        world.cluster.patch::<United>("web", patch);
        assert_eq!(world.plan().actions, []);
        world.reconcile();
        assert_eq!(world.condition("Ready").status, "False");
    }
}
