use refit_api::images::ListJobStatus;
use refit_cache::{Key, View};
use serde_json::json;

use super::fixture::{World, yaml};
use crate::snapshot::ListJob;
use crate::snapshot::node_image::NodeTasks;
use crate::snapshot::owners::PullJob;

fn with_list(spec: &str) -> World {
    let mut world = World::new();
    world.cluster.insert::<ListJob>(json!({"metadata": {"name": "list"}, "spec": yaml(spec)}));
    world.settle();
    world
}

fn status(world: &World) -> ListJobStatus {
    world.cluster.view::<ListJob>("list").unwrap().status.clone()
}

/// Each child's image and UID, sorted.
fn children(world: &World) -> Vec<(String, String)> {
    let describe = |job: &PullJob| (job.spec.as_ref().unwrap().image.to_string(), job.meta.uid.to_string());
    let mut children: Vec<_> = world.cluster.views::<PullJob>().iter().map(|job| describe(job)).collect();
    children.sort();
    children
}

#[test]
fn a_list_job_sums_up_one_job_for_each_image() {
    let mut world = with_list("images: ['web:1', 'web:missing'], selector: {names: [a]}");
    assert_eq!((status(&world).desired, status(&world).active), (2, 2));
    world.pull("a");
    let status = status(&world);
    assert_eq!((status.completed, status.succeeded, status.completion_time), (2, 1, Some(world.cluster.now)));
    let [failed] = &*status.failed_image_statuses else { panic!("{status:?}") };
    assert_eq!((&*failed.name, world.status(&failed.image_pull_job).failed), ("web:missing", 1));
}

#[test]
fn jobs_are_ready_once_all_is_pulled_and_stalled_after_a_failure() {
    let outline = |conditions: &[refit_api::Condition]| -> Vec<_> {
        conditions.iter().map(|it| format!("{}={} {}", it.kind, it.status, it.reason)).collect()
    };
    let failed = ["Ready=False PullFailed", "Stalled=True PullFailed"];
    for (image, outcome) in [("web:1", &["Ready=True Pulled"][..]), ("web:missing", &failed)] {
        for completion in ["Always", "Never"] {
            let mut world = with_list(&format!(
                "images: ['{image}'], selector: {{names: [a]}}, completionPolicy: {{type: {completion}}}"
            ));
            world.add_job(
                "single",
                &format!(
                    "image: '{image}', selector: {{names: [a]}}, completionPolicy: {{type: {completion}}}"
                ),
            );
            world.settle();
            let both = |world: &World| {
                [outline(&status(world).conditions), outline(&world.status("single").conditions)]
            };
            assert_eq!(both(&world), [["Ready=False Pulling"]; 2]);
            world.pull("a");
            assert_eq!(both(&world), [outcome; 2]);
        }
    }
}

#[test]
fn children_follow_the_images_and_are_replaced_when_the_settings_change() {
    let mut world = with_list("images: ['a:1', 'b:1']");
    let before = children(&world);
    world.cluster.patch::<ListJob>("list", yaml("spec: {images: ['b:1', 'c:1']}"));
    world.settle();
    let after = children(&world);
    assert_eq!((after.len(), &after[0], &*after[1].0), (2, &before[1], "c:1"));

    world.cluster.patch::<ListJob>("list", yaml("spec: {parallelism: 3}"));
    world.settle();
    assert!(children(&world).iter().all(|child| !after.contains(child)));
    assert_eq!((children(&world).len(), &*world.asked()), (2, "a b c"));
}

#[test]
fn a_child_with_the_same_meaning_is_kept_whatever_its_hash() {
    let mut world = with_list("images: [redis]");
    let (before, name) = (children(&world), world.cluster.views::<PullJob>()[0].meta.name.clone());
    let respelled = "metadata: {labels: {controller-revision-hash: x}}, spec: {image: docker.io/library/redis, parallelism: null}";
    world.cluster.patch::<PullJob>(&name, yaml(respelled));
    world.settle();
    assert_eq!(children(&world), before);
}

#[test]
fn a_finished_child_stays_until_the_list_has_expired() {
    let mut world = with_list(
        "images: ['a:1', 'b:1'], selector: {names: [a]}, completionPolicy: {ttlSecondsAfterFinished: 5}",
    );
    let before = children(&world);
    let first = std::cell::Cell::new(true);
    world.answer("a", |entry| entry.completion_time = entry.completion_time.filter(|_| first.replace(false)));
    world.wait(100);
    assert_eq!((children(&world), status(&world).completed), (before, 1));
    world.pull("a");
    world.wait(5);
    assert!(world.cluster.view::<ListJob>("list").is_none());
}

/// Settles, and returns how many writes to NodeImages were tried.
fn node_image_writes(world: &mut World) -> usize {
    let mut count = 0;
    loop {
        let plans = world.plans();
        let writes = plans.iter().flat_map(|plan| &plan.actions).flat_map(|action| &action.writes);
        count += writes.filter(|write| write.target.resource == NodeTasks::RESOURCE).count();
        if plans.iter().filter(|plan| world.cluster.carry_out(plan)).count() == 0 {
            return count;
        }
    }
}

#[test]
fn each_node_gets_all_images_in_one_write_however_many_they_are() {
    for count in [2, 40] {
        let mut world = World::new();
        // Each name has two tags.
        let images: Vec<_> = (0..count).map(|at| format!("web-{}:{}", at / 2, at % 2)).collect();
        let spec = json!({"images": images, "parallelism": 2});
        world.cluster.insert::<ListJob>(json!({"metadata": {"name": "list"}, "spec": spec}));
        assert_eq!(node_image_writes(&mut world), 2);
        let listed = world.cluster.views::<NodeTasks>().iter().map(|it| it.tasks.len()).collect::<Vec<_>>();
        assert_eq!(listed, [count, count, 0]);
        ["a", "b", "c"].iter().for_each(|node| world.pull(node));
        assert_eq!(status(&world).succeeded as usize, count);
    }
}

#[test]
fn a_job_wakes_the_first_running_job_of_its_list_until_its_node_is_asked() {
    let mut world = with_list("images: ['a:1', 'b:1', 'c:1'], selector: {names: [a]}");
    let jobs: Vec<_> = world.cluster.views::<PullJob>().iter().map(|job| job.meta.key()).collect();
    let last = |world: &World| world.plan_among(&jobs[2].name, &|key: &Key| world.cluster.view(&key.name));
    assert_eq!(last(&world).wakes, None);

    world.cluster.patch::<NodeTasks>("a", yaml("spec: {images: null}"));
    let waiting = last(&world);
    assert_eq!((waiting.wakes.as_ref(), waiting.plan.actions.len()), (Some(&jobs[0]), 0));
    assert_eq!(waiting.plan.look_again, Some(world.cluster.now.plus_seconds(2)));
    world.cluster.delete::<PullJob>(&jobs[0].name);
    assert_eq!(last(&world).wakes.as_ref(), Some(&jobs[1]));
}
