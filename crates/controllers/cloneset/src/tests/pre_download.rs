use std::sync::Arc;

use refit_api::images::Targets;
use refit_api::{Gate, WaitReason};
use refit_cache::Pod;
use refit_rollout::predownload::Job;
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::fixture::World;

/// Four pods, of which the partition keeps two old.
fn world(spec: Value) -> World {
    let mut world = World::new(4, json!({"updateStrategy": {"partition": 2}}));
    world.enable(Gate::PreDownloadImageForInPlaceUpdate);
    world.spec(spec);
    world.settle();
    world
}

fn jobs(world: &World) -> Vec<Arc<Job>> {
    world.cluster.views()
}

fn images(world: &World) -> Vec<String> {
    jobs(world).iter().map(|job| job.spec.as_ref().unwrap().image.to_string()).collect()
}

fn roll_out(world: &mut World, tag: &str) -> Vec<String> {
    world.image(tag);
    world.settle();
    // No controller runs the jobs here, and a job that stays silent holds pods back only for so long.
    world.cluster.wait(10);
    world.settle();
    images(world)
}

#[test]
fn a_pod_stays_in_service_until_its_node_has_pulled_or_has_failed_to() {
    let mut world = world(json!({"updateStrategy": {"partition": 0}}));
    let names = world.names();
    for (name, node) in names.iter().zip(["a", "b", "c", "d"]) {
        world.cluster.patch::<Pod>(name, json!({"spec": {"nodeName": node}}));
    }
    world.image("2");
    world.settle();
    let job = jobs(&world)[0].meta.name.clone();
    let tags = |world: &World| -> String {
        names.iter().map(|name| world.pod(name).spec.containers[0].image[4..].to_owned()).collect()
    };
    assert_eq!((&*tags(&world), world.waits_for()), ("1111", Some(WaitReason::PreDownload)));

    let now = world.cluster.now;
    for (status, expected) in [
        (json!({"startTime": now, "pullingNodes": ["a", "b"], "nextNode": "c"}), "1111"),
        (json!({"pullingNodes": ["a", "c"], "nextNode": "d"}), "1211"),
        (json!({"pullingNodes": ["c", "d"], "nextNode": null, "failedNodes": ["a"]}), "2211"),
        (json!({"pullingNodes": null, "completionTime": now}), "2222"),
    ] {
        world.cluster.patch::<Job>(&job, json!({"status": status}));
        world.cluster.wait(60);
        world.settle();
        assert_eq!(tags(&world), expected);
    }
}

#[test]
fn a_pod_that_is_unready_waits_for_no_pull() {
    let mut world = world(json!({}));
    let name = world.names().remove(0);
    world.make_unready(&name);
    world.image("2");
    world.settle();
    assert_eq!((&*world.pod(&name).spec.containers[0].image, &*world.tags().concat()), ("web:2", "1112"));
}

#[test]
fn a_new_image_is_pulled_where_old_pods_run_until_none_is_left() {
    let mut world = world(json!({"template": {"spec": {"imagePullSecrets": [{"name": "login"}]}}}));
    world.strategy(json!({"partition": 0}));
    world.settle();
    world.strategy(json!({"partition": 2}));
    assert_eq!(roll_out(&mut world, "2"), ["web:2"]);

    let job = jobs(&world).remove(0);
    let settings = &job.spec.as_ref().unwrap().settings;
    assert_eq!(job.meta.name, format!("{}-app", world.status().update_revision));
    assert_eq!((&*settings.secrets, settings.timeout_seconds), (&["login".to_owned()][..], 300));
    let Targets::Hosting(selector) = &settings.targets else { panic!("{settings:?}") };
    for pod in world.pods() {
        assert_eq!(pod.meta.labels.matches(selector), &*pod.spec.containers[0].image == "web:1");
    }

    world.strategy(json!({"partition": 0}));
    world.settle();
    assert!(jobs(&world).is_empty());
}

#[test]
fn nothing_is_pulled_ahead_where_it_would_not_help() {
    for spec in [
        json!({"replicas": 3}),
        json!({"updateStrategy": {"type": "ReCreate"}}),
        json!({"updateStrategy": {"partition": 0, "maxUnavailable": "100%", "paused": true}}),
    ] {
        assert!(roll_out(&mut world(spec.clone()), "2").is_empty(), "{spec}");
    }
    let mut world = world(json!({}));
    world.container("args", json!(["new"]));
    assert!(roll_out(&mut world, "2").is_empty());
}

#[test]
fn pulling_ahead_waits_for_enough_updated_pods_to_be_ready() {
    let mut world = world(json!({}));
    let annotations = json!({"apps.kruise.io/image-predownload-min-updated-ready-pods": "1"});
    world.cluster.patch::<super::fixture::Set>("web", json!({"metadata": {"annotations": annotations}}));
    assert!(roll_out(&mut world, "broken").is_empty());
    assert_eq!(roll_out(&mut world, "2"), ["web:2"]);
}

#[test]
fn a_job_that_has_expired_is_not_created_again_unless_its_revision_returns() {
    let mut world = world(json!({}));
    roll_out(&mut world, "2");
    world.cluster.delete::<Job>(&jobs(&world)[0].meta.name);
    world.settle();
    assert!(jobs(&world).is_empty());

    assert_eq!(roll_out(&mut world, "3"), ["web:3"]);
    assert_eq!(roll_out(&mut world, "2"), ["web:2"]);
}

#[test]
fn a_job_that_cannot_be_created_is_tried_again_and_holds_no_pod_back() {
    let mut world = world(json!({}));
    world.image("2");
    let name = world.plan_for_pods().actions[0].subject.clone();
    world.fail(Intent::Prepare, &name);
    for _ in 0..30 {
        let mut plan = world.plan();
        plan.actions.retain(|action| action.intent != Intent::Prepare);
        world.cluster.carry_out(&plan);
        world.cluster.step();
    }
    assert_eq!((world.tags(), world.waits_for()), (["1", "1", "2", "2"].map(String::from).into(), None));
    world.settle();
    assert_eq!(images(&world), ["web:2"]);
}

/// Four pods, of which the partition keeps two from a new image.
fn pulling_ahead(policy: &str) -> World {
    let mut world = World::new(4, json!({"updateStrategy": {"type": policy, "partition": 2}}));
    world.enable(Gate::PreDownloadImageForInPlaceUpdate);
    world.image("2");
    world.settle();
    world
}

/// The parallelism and timeout of each job.
fn pulls(world: &mut World) -> Vec<(u32, u32)> {
    world.settle();
    let jobs = world.cluster.views::<Job>();
    let settings = jobs.iter().map(|job| &job.spec.as_ref().unwrap().settings);
    settings.map(|settings| (settings.parallelism, settings.timeout_seconds)).collect()
}

#[test]
fn new_pre_download_settings_reach_the_running_job_and_an_edit_of_the_job_stands_until_then() {
    let mut world = pulling_ahead("InPlaceIfPossible");
    let job = world.cluster.views::<Job>()[0].meta.name.clone();
    world.cluster.patch::<Job>(&job, json!({"spec": {"parallelism": 9}}));
    assert_eq!(pulls(&mut world), [(9, 300)]);
    let annotations = json!({
        "apps.kruise.io/image-predownload-parallelism": "3",
        "apps.kruise.io/image-predownload-timeout-seconds": "40",
    });
    world.cluster.patch::<super::fixture::Set>("web", json!({"metadata": {"annotations": annotations}}));
    assert_eq!(pulls(&mut world), [(3, 40)]);
}

#[test]
fn pre_download_follows_the_update_policy_in_mid_rollout() {
    let mut world = pulling_ahead("ReCreate");
    for (policy, jobs) in [("ReCreate", 0), ("InPlaceIfPossible", 1), ("ReCreate", 0), ("InPlaceOnly", 1)] {
        world.strategy(json!({"type": policy}));
        assert_eq!(pulls(&mut world).len(), jobs, "{policy}");
    }
}
