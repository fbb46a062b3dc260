use refit_api::Gate;
use refit_rollout::predownload::Job;

use super::fixture::{World, rolling};

#[test]
fn images_are_pulled_ahead_only_of_updates_in_place() {
    let in_place = rolling("partition: 2, podUpdatePolicy: InPlaceIfPossible");
    for (spec, jobs) in [
        (&[&*in_place][..], 1),
        (&[&rolling("partition: 2, podUpdatePolicy: ReCreate")], 0),
        (&[&in_place, "updateStrategy: {type: OnDelete}"], 0),
    ] {
        let mut world = World::new(4, spec);
        world.enable(Gate::PreDownloadImageForInPlaceUpdate);
        world.image("2");
        world.settle();
        assert_eq!(world.cluster.views::<Job>().len(), jobs, "{spec:?}");
    }
}

#[test]
fn no_pod_overtakes_the_one_whose_node_is_pulling() {
    let mut world = World::new(4, &[&rolling("podUpdatePolicy: InPlaceIfPossible")]);
    world.enable(Gate::PreDownloadImageForInPlaceUpdate);
    let pods = world.cluster.views::<refit_cache::Pod>();
    world
        .cluster
        .patch::<refit_cache::Pod>(&pods[2].meta.name, serde_json::json!({"spec": {"nodeName": "slow"}}));
    world.image("2");
    world.settle();
    let job = world.cluster.views::<Job>().remove(0);
    let status = serde_json::json!({"startTime": world.cluster.now, "pullingNodes": ["slow"]});
    world.cluster.patch::<Job>(&job.meta.name, serde_json::json!({"status": status}));
    world.settle();
    let pods = world.cluster.views::<refit_cache::Pod>();
    let is_updated: Vec<_> = pods.iter().map(|pod| pod.spec.containers[0].image.ends_with(":2")).collect();
    assert_eq!(is_updated, [false, false, false, true]);
}
