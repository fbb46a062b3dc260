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
