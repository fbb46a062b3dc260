//! Edits of a job whose pulls are under way.

use super::fixture::{World, yaml};
use crate::snapshot::node_image::NodeTasks;
use crate::snapshot::owners::PullJob;

fn with_job(spec: &str) -> World {
    let mut world = World::new();
    world.add_job("job", spec);
    world
}

fn edit(world: &mut World, spec: &str) {
    world.cluster.patch::<PullJob>("job", yaml(&format!("spec: {{{spec}}}")));
    world.settle();
}

#[test]
fn a_new_image_stops_the_pulls_of_the_old_one() {
    let mut world = with_job("");
    world.pull("a");
    edit(&mut world, "image: 'web:2'");
    let on_a = world.cluster.view::<NodeTasks>("a").unwrap();
    assert_eq!((&*world.asked(), on_a.tasks.len(), world.status("job").succeeded), ("a", 1, 0));
    assert!(on_a.task("web", "2").is_some());
}

#[test]
fn a_node_that_is_no_longer_selected_stops_pulling_before_another_begins() {
    let mut world = with_job("");
    world.cluster.patch::<PullJob>("job", yaml("spec: {selector: {names: [c]}}"));
    let subjects: Vec<_> = world.plan("job").actions.into_iter().map(|action| action.subject).collect();
    assert_eq!(subjects, ["a"]);
    world.settle();
    assert_eq!(world.asked(), "c");
}

#[test]
fn a_job_that_is_narrowed_to_finished_nodes_stops_the_others_and_then_ends() {
    let mut world = with_job("parallelism: 3");
    world.pull("a");
    edit(&mut world, "selector: {names: [a]}");
    assert_eq!((&*world.asked(), world.status("job").completion_time), ("a", Some(world.cluster.now)));
}

#[test]
fn a_lower_parallelism_stops_the_surplus_and_a_higher_one_asks_again() {
    let mut world = with_job("parallelism: 3");
    for (parallelism, asked) in [(1, "a"), (0, ""), (2, "a b")] {
        edit(&mut world, &format!("parallelism: {parallelism}"));
        assert_eq!((&*world.asked(), world.status("job").active), (asked, parallelism));
    }
}

#[test]
fn new_limits_reach_unfinished_and_failed_pulls_but_repeat_no_success() {
    let mut world = with_job("parallelism: 3");
    world.pull("a");
    world.answer("b", |entry| entry.phase = "Failed".into());
    edit(&mut world, "pullPolicy: {timeoutSeconds: 5, backoffLimit: 9}");
    let limits = ["a", "b", "c"].map(|node| {
        let tag = world.tag(node);
        (
            tag.version,
            tag.pull_policy.timeout_seconds(),
            tag.pull_policy.backoff_limit(),
            tag.owner_references.len(),
        )
    });
    assert_eq!(limits, [(0, 600, 3, 1), (1, 5, 9, 1), (1, 5, 9, 1)]);
    let status = world.status("job");
    assert_eq!((status.succeeded, status.failed, status.active), (1, 0, 2));
}

#[test]
fn the_policy_always_also_reaches_nodes_that_had_the_image() {
    let mut world = with_job("parallelism: 3, completionPolicy: {type: Never}");
    world.pull("a");
    edit(&mut world, "imagePullPolicy: Always");
    assert_eq!(["a", "b"].map(|node| world.tag(node).image_pull_policy), ["Always"; 2]);
    assert_eq!(world.status("job").succeeded, 0);
}

#[test]
fn a_new_deadline_reaches_pulls_under_way() {
    let mut world =
        with_job("pullPolicy: {timeoutSeconds: 5}, completionPolicy: {activeDeadlineSeconds: 60}");
    edit(&mut world, "completionPolicy: {activeDeadlineSeconds: 90}");
    assert_eq!(world.tag("a").pull_policy.active_deadline_seconds, Some(90));
    world.wait(20);
    edit(&mut world, "completionPolicy: {activeDeadlineSeconds: 10}");
    assert_eq!((&*world.asked(), world.status("job").failed), ("", 3));
}

#[test]
fn an_edit_never_takes_a_shared_pull_from_the_other_job() {
    let mut world = with_job("");
    world.add_job("other", "");
    edit(&mut world, "pullPolicy: {timeoutSeconds: 5, backoffLimit: 9}");
    let policy = world.tag("a").pull_policy;
    assert_eq!((policy.timeout_seconds(), policy.backoff_limit()), (600, 9));
    edit(&mut world, "selector: {names: [b]}");
    let owners: Vec<_> = world.tag("a").owner_references.into_iter().map(|owner| owner.name).collect();
    assert_eq!((owners, world.status("other").active), (vec!["other".to_owned()], 1));
}
