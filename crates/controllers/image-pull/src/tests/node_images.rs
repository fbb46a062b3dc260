use refit_cache::Node;
use serde_json::json;

use super::fixture::{DELAY_SECONDS, World, yaml};
use crate::snapshot::node_image::NodeTasks;
use crate::snapshot::owners::PullJob;

fn exists(world: &World, name: &str) -> bool {
    world.cluster.view::<NodeTasks>(name).is_some()
}

fn with_tag(fields: &str) -> World {
    let mut world = World::new();
    let mut tag = yaml(&format!("tag: '1', {fields}"));
    tag["createdAt"] = json!(world.cluster.now);
    world.cluster.patch::<NodeTasks>("a", json!({"spec": {"images": {"web": {"tags": [tag]}}}}));
    world.settle();
    world
}

#[test]
fn a_real_node_gets_a_node_image_once_it_has_been_ready_for_a_while() {
    let mut world = World::default();
    world.add_node("real", "");
    world.add_node("virtual", "type: virtual-kubelet");
    world.cluster.insert::<Node>(yaml("metadata: {name: unready}"));
    world.wait(DELAY_SECONDS - 1);
    assert!(!exists(&world, "real"));
    world.wait(1);
    assert_eq!(["real", "virtual", "unready"].map(|name| exists(&world, name)), [true, false, false]);
}

#[test]
fn a_node_image_follows_its_nodes_labels_and_goes_with_it_unless_it_is_a_fake() {
    let mut world = World::new();
    for labels in ["zone: a, old: x", "zone: b"] {
        world.cluster.edit::<Node>("a", |node| node["metadata"]["labels"] = yaml(labels));
        world.settle();
        assert_eq!(world.cluster.json::<NodeTasks>("a")["metadata"]["labels"], yaml(labels));
    }
    world.cluster.delete::<Node>("a");
    world
        .cluster
        .insert::<NodeTasks>(yaml("metadata: {name: fake, labels: {apps.kruise.io/fake-nodeimage: ''}}"));
    world.settle();
    assert_eq!(["a", "fake"].map(|name| exists(&world, name)), [false, true]);
}

#[test]
fn a_tag_stays_until_its_last_owner_is_gone() {
    let mut world = World::new();
    ["one", "two"].iter().for_each(|name| world.add_job(name, ""));
    let version = world.tag("a").version;
    world.cluster.delete::<PullJob>("one");
    world.settle();
    assert_eq!((world.tag("a").owner_references.len(), world.tag("a").version), (1, version));
    world.cluster.delete::<PullJob>("two");
    world.settle();
    assert_eq!(world.cluster.json::<NodeTasks>("a")["spec"]["images"], json!({}));
}

#[test]
fn a_tag_of_no_job_stays_until_its_time_to_live_has_run_out() {
    for owners in ["[]", "[{kind: Other, name: x, uid: y}]"] {
        let mut world =
            with_tag(&format!("ownerReferences: {owners}, pullPolicy: {{ttlSecondsAfterFinished: 5}}"));
        world.wait(60);
        world.pull("a");
        world.wait(4);
        assert_eq!(world.asked(), "a");
        world.wait(1);
        assert_eq!(world.asked(), "");
    }
}

#[test]
fn a_pull_that_its_daemon_never_ends_fails_ten_minutes_after_its_deadline() {
    let mut world = with_tag("pullPolicy: {activeDeadlineSeconds: 60}");
    world.answer("a", |entry| (entry.phase, entry.completion_time) = ("Pulling".into(), None));
    let failed = |world: &World| world.cluster.json::<NodeTasks>("a")["status"]["failed"].clone();
    world.wait(659);
    assert_eq!(failed(&world), 0);
    world.wait(1);
    assert_eq!(failed(&world), 1);
}

#[test]
fn a_pull_costs_each_node_about_a_hundred_bytes() {
    assert!(
        size_of::<crate::snapshot::node_image::PullTask>()
            + size_of::<crate::snapshot::node_image::PullReport>()
            <= 96
    );
}
