//! Jobs of the model's namespace on a node whose list other namespaces have filled.

use std::sync::Arc;

use refit_api::images::MAX_IMAGES;
use refit_cache::{Key, View};
use refit_model::NAMESPACE;
use serde_json::{Value, json};

use super::fixture::{World, yaml};
use crate::snapshot::ListJob;
use crate::snapshot::node_image::NodeTasks;
use crate::snapshot::owners::PullJob;

/// Fills node `a` with `count` names for each group of namespaces, and the rest by hand. A name is its group and a
/// number. The jobs of the namespace `ended` have completed.
fn filled(groups: &[(&str, usize)]) -> World {
    let mut world = World::new();
    let owner = |namespace: &str| json!({"kind": "ImagePullJob", "namespace": namespace, "name": "holder", "uid": namespace});
    let of_jobs = groups.iter().flat_map(|&(group, count)| {
        let owners: Value = group.split('.').map(owner).collect();
        (0..count).map(move |at| {
            (format!("{group}-{at}"), json!({"tags": [{"tag": "x", "ownerReferences": owners}]}))
        })
    });
    let by_hand = (0..MAX_IMAGES).map(|at| (format!("hand-{at}"), yaml("tags: [{tag: x}]")));
    let images: Value = of_jobs.chain(by_hand).take(MAX_IMAGES).collect();
    world.cluster.patch::<NodeTasks>("a", json!({"spec": {"images": images}}));
    world
        .cluster
        .insert::<PullJob>(yaml("metadata: {name: job}, spec: {image: 'web:1', selector: {names: [a]}}"));
    world
}

fn holder(key: &Key) -> Option<Arc<PullJob>> {
    let ended = (&*key.namespace == "ended").then_some("2026-01-01T00:00:00Z");
    let job = json!({
        "metadata": {"namespace": &*key.namespace, "name": "holder", "uid": &*key.namespace, "resourceVersion": "1"},
        "spec": {"image": "other:x"},
        "status": {"completionTime": ended},
    });
    Some(Arc::new(PullJob::decode(&job.to_string()).unwrap()))
}

/// Reconciles the job once, and returns the name whose place it took.
fn displaced(mut world: World) -> Option<String> {
    let node = |world: &World| world.cluster.view::<NodeTasks>("a").unwrap();
    let before = node(&world);
    let plan = world.plan_among("job", &holder).plan;
    plan.actions.iter().for_each(|action| world.cluster.run(action, usize::MAX));
    let after = node(&world);
    let gone = before.tasks.iter().find(|task| after.image(&task.name).is_none());
    assert_eq!((after.by_name().count(), after.image("web").is_some()), (MAX_IMAGES, gone.is_some()));
    assert_eq!(plan.look_again.is_some(), gone.is_none());
    gone.map(|task| task.name.to_string())
}

fn group_that_yields(groups: &[(&str, usize)]) -> Option<String> {
    displaced(filled(groups)).map(|name| name.rsplit_once('-').unwrap().0.into())
}

#[test]
fn the_namespace_with_the_most_names_gives_one_up() {
    assert_eq!(group_that_yields(&[("big", 256)]).as_deref(), Some("big"));
    assert_eq!(group_that_yields(&[("big", 150), ("small", 100)]).as_deref(), Some("big"));
    assert_eq!(group_that_yields(&[("big", 129), (NAMESPACE, 127)]).as_deref(), Some("big"));
}

#[test]
fn no_place_is_taken_that_could_be_taken_back_or_that_was_listed_by_hand() {
    assert_eq!(group_that_yields(&[("big", 128), (NAMESPACE, 127)]), None);
    assert_eq!(group_that_yields(&[(NAMESPACE, 256)]), None);
    assert_eq!(group_that_yields(&[("small", 1)]), None);
}

#[test]
fn a_shared_name_leaves_only_if_all_its_namespaces_have_too_many() {
    assert_eq!(group_that_yields(&[("big", 2), ("big.small", 1)]).as_deref(), Some("big"));
    assert_eq!(group_that_yields(&[("big.other", 256)]).as_deref(), Some("big.other"));
}

#[test]
fn the_name_of_an_ended_job_leaves_first_and_then_a_finished_pull() {
    assert_eq!(group_that_yields(&[("big", 255), ("ended", 1)]).as_deref(), Some("ended"));
    assert_eq!(group_that_yields(&[(NAMESPACE, 255), ("ended", 1)]).as_deref(), Some("ended"));

    let mut world = filled(&[("big", 256)]);
    let report = json!({"tag": "x", "phase": "Succeeded", "completionTime": world.cluster.now});
    let status = json!({"imageStatuses": {"big-7": {"tags": [report]}}});
    world.cluster.edit::<NodeTasks>("a", |node| node["status"] = status);
    assert_eq!(displaced(world).as_deref(), Some("big-7"));
}

#[test]
fn the_jobs_of_a_list_take_no_more_than_their_share_in_one_write() {
    let mut world = filled(&[("big", 9)]);
    world.cluster.delete::<PullJob>("job");
    world.cluster.patch::<NodeTasks>("a", yaml("spec: {images: {hand-0: null}}"));
    let images: Vec<_> = (0..8).map(|at| format!("web-{at}:1")).collect();
    let spec = json!({"images": images, "selector": {"names": ["a"]}});
    world.cluster.insert::<ListJob>(json!({"metadata": {"name": "list"}, "spec": spec}));
    while world.cluster.views::<PullJob>().is_empty() {
        let list = world.cluster.view::<ListJob>("list").unwrap();
        world.cluster.carry_out(&crate::plan::list_job::plan(&list, &[], world.cluster.now));
    }
    world.cluster.wait(3);
    let first = world.cluster.views::<PullJob>()[0].meta.name.clone();
    let plan = world.plan_among(&first, &holder).plan;
    world.cluster.carry_out(&plan);
    let node = world.cluster.view::<NodeTasks>("a").unwrap();
    let count = |prefix| node.tasks.iter().filter(|task| task.name.starts_with(prefix)).count();
    assert_eq!((count("web"), count("big"), node.tasks.len()), (5, 5, MAX_IMAGES));
}
