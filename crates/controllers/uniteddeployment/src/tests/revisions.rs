use refit_api::uniteddeployment::WorkloadKind::{CloneSet, Deployment};
use refit_api::uniteddeployment::{PATCH, REVISION, SUBSET};
use refit_cache::Revision;
use serde_json::json;

use super::fixture::{World, named, template, united};
use crate::snapshot::United;
use crate::workload::{CloneSetKind, Watched};

fn revisions(world: &World) -> Vec<String> {
    world.cluster.views::<Revision>().iter().map(|revision| revision.meta.name.to_string()).collect()
}

#[test]
fn an_edit_outside_the_pod_template_reaches_the_workloads_and_updates_no_pod() {
    let mut world = World::settled(Deployment, 4, named("a b"));
    let (pods, first) = (world.uids(), world.status().current_revision);
    world.spec(json!({"revisionHistoryLimit": 0}));
    for seconds in [5, 6] {
        world.template(json!({"minReadySeconds": seconds}));
        world.settle();
        assert_eq!(world.json(&world.workload("b"))["spec"]["minReadySeconds"], seconds);
    }
    assert_eq!((world.uids(), world.status().updated_ready_replicas), (pods, 4));
    assert_ne!(world.status().current_revision, first);
}

#[test]
fn going_back_spares_the_pods_that_were_never_updated() {
    let mut world = World::settled(CloneSet, 3, named("a"));
    let pods = world.uids();
    world.template(json!({"minReadySeconds": 5}));
    world.spec(
        json!({"revisionHistoryLimit": 0, "updateStrategy": {"manualUpdate": {"partitions": {"a": 2}}}}),
    );
    world.settle();
    world.image("2");
    world.settle();
    world.image("1");
    world.spec(json!({"updateStrategy": null}));
    world.settle();
    assert_eq!(world.uids().iter().filter(|uid| pods.contains(uid)).count(), 2);
    assert_eq!(world.condition("Ready").reason, "RolloutComplete");
}

#[test]
fn an_older_revision_is_reused_and_those_beyond_the_limit_are_deleted() {
    let mut world = World::settled(CloneSet, 1, named("a"));
    let first = world.status().current_revision;
    world.spec(json!({"revisionHistoryLimit": 2}));
    for tag in ["2", "3", "1"] {
        world.image(tag);
        world.settle();
    }
    assert_eq!((world.status().current_revision, revisions(&world).len()), (first.clone(), 3));
    world.spec(json!({"revisionHistoryLimit": 0}));
    world.settle();
    assert_eq!(revisions(&world), [first]);
}

/// With the residue of Go's serialiser, a random workload name, and a patch in another order.
fn left_by_openkruise(observed_generation: i64) -> World {
    let patch = json!({"metadata": {"labels": {"x": "1", "y": "2"}}});
    let mut object = united(CloneSet, 2, json!([{"name": "a", "patch": patch}]), json!({}));
    object["metadata"]["uid"] = "united".into();
    object["status"] = json!({"observedGeneration": observed_generation, "currentRevision": "web-old",
        "updateStatus": {"updatedRevision": "web-old"}});
    let owners = json!([{"apiVersion": "apps.kruise.io/v1beta1", "kind": "UnitedDeployment", "name": "web",
        "uid": "united", "controller": true}]);
    let mut stored = template(CloneSet, "1");
    let mut pod = stored["cloneSetTemplate"]["spec"]["template"].clone();
    let residue = json!({"$patch": "replace", "cloneSetTemplate": {"spec": {"scaleStrategy": {}, "updateStrategy": {}}}});
    json_patch::merge(&mut stored, &residue);
    stored["cloneSetTemplate"]["metadata"]["creationTimestamp"] = json!(null);
    stored["cloneSetTemplate"]["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({});
    let labels = json!({"app": "web", SUBSET: "a", REVISION: "web-old"});
    pod["metadata"]["labels"] = json!({"app": "web", SUBSET: "a", REVISION: "web-old", "x": "1", "y": "2"});

    let mut world = World::of(object);
    world.cluster.insert::<Revision>(json!({"metadata": {"name": "web-old", "ownerReferences": owners},
        "revision": 1, "data": {"spec": {"template": stored}}}));
    world.cluster.insert::<Watched<CloneSetKind>>(json!({
        "apiVersion": "apps.kruise.io/v1alpha1",
        "metadata": {"name": "web-a-x7k2p", "labels": labels, "ownerReferences": owners,
            "annotations": {PATCH: r#"{"metadata": {"labels": {"y": "2", "x": "1"}}}"#}},
        "spec": {"replicas": 2, "template": pod},
    }));
    while world.step() {}
    world
}

#[test]
fn a_takeover_writes_to_no_workload_and_scaling_afterwards_replaces_no_pod() {
    for observed_generation in [1, 0] {
        let mut world = left_by_openkruise(observed_generation);
        let (workload, pods) = (world.workload("a"), world.uids());
        world.settle();
        assert_eq!((world.workloads(), revisions(&world)), (vec![workload], vec!["web-old".to_owned()]));
        world.cluster.patch::<United>("web", json!({"spec": {"replicas": 3}}));
        world.settle();
        assert_eq!(world.uids()[..2], pods);
        assert_eq!(world.status().updated_ready_replicas, 3);
    }
}

fn with_canary(tag: &str) -> World {
    let mut world = World::settled(CloneSet, 4, named("a"));
    world.spec(json!({"updateStrategy": {"manualUpdate": {"partitions": {"a": 3}}}}));
    world.image(tag);
    world.settle();
    assert_eq!(pods_with(&world, tag), 1);
    world
}

fn pods_with(world: &World, tag: &str) -> usize {
    world.pods().iter().filter(|pod| *pod.spec.containers[0].image == format!("web:{tag}")).count()
}

#[test]
fn going_back_to_the_current_revision_lifts_the_partition_until_all_pods_have_returned() {
    for tag in ["broken", "2"] {
        let mut world = with_canary(tag);
        world.image("1");
        world.settle();
        assert_eq!((pods_with(&world, "1"), world.workload("a").partition), (4, Some(3)));
        assert_eq!(world.condition("Ready").reason, "RolloutComplete");
    }
}

#[test]
fn kruise_rollouts_keeps_the_partition_through_a_rollback() {
    let mut world = with_canary("2");
    let steering = json!({"metadata": {"annotations": {"rollouts.kruise.io/in-progressing": "{}"}}});
    world.cluster.patch::<United>("web", steering);
    world.image("1");
    world.settle();
    assert_eq!(pods_with(&world, "2"), 1);
}

#[test]
fn a_revision_that_never_ran_does_not_become_current() {
    let mut world = World::settled(CloneSet, 2, named("a"));
    let first = world.status().current_revision;
    world.spec(json!({"replicas": 0}));
    world.image("broken");
    world.settle();
    world.spec(json!({"replicas": 2}));
    world.settle();
    assert_eq!(world.status().current_revision, first);
}
