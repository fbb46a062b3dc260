use refit_api::Gate;
use refit_api::images::Targets;
use refit_rollout::predownload::Job;
use serde_json::{Value, json};

use super::fixture::World;

fn rolled_out(strategy: Value) -> World {
    let mut world = World::new(3, json!({"updateStrategy": strategy}));
    world.gates = world.gates.with(Gate::PreDownloadImageForDaemonSetUpdate, true);
    world.roll_out("2");
    world
}

#[test]
fn images_are_pulled_ahead_of_replacements_too_but_only_where_the_pod_is_old() {
    let mut world = rolled_out(json!({"rollingUpdate": {"rollingUpdateType": "Standard", "partition": 2}}));
    let job = world.cluster.views::<Job>().remove(0);
    let Targets::Hosting(selector) = &job.spec.as_ref().unwrap().settings.targets else { panic!("{job:?}") };
    assert!(world.pods().iter().all(|pod| pod.meta.labels.matches(selector)), "the pods wait for the pull");
    let now = world.cluster.now;
    world.cluster.patch::<Job>(&job.meta.name, json!({"status": {"completionTime": now}}));
    world.settle();
    assert_eq!(world.pods().iter().filter(|pod| pod.meta.labels.matches(selector)).count(), 2);
}

#[test]
fn images_are_pulled_ahead_under_on_delete() {
    let world = rolled_out(json!({"type": "OnDelete", "rollingUpdate": null}));
    assert_eq!(world.cluster.views::<Job>().len(), 1);
}
