//! Pods that fail as soon as they are created.

use refit_api::WaitReason;
use refit_cache::{Pod, Pvc};
use refit_rollout::ReplacementBackoff;
use serde_json::{Value, json};

use super::fixture::{World, claim_template};

fn with_claims(reuse: bool) -> Value {
    json!({"volumeClaimTemplates": [claim_template()], "scaleStrategy": {"disablePVCReuse": !reuse}})
}

fn with_backoff(replicas: u32, spec: Value) -> World {
    World { backoff: Some(ReplacementBackoff::default()), ..World::unsettled(replicas, spec) }
}

fn fail_all(world: &mut World) {
    for name in world.names() {
        world.cluster.patch::<Pod>(&name, json!({"status": {"phase": "Failed"}}));
    }
}

#[test]
fn pods_that_fail_at_once_are_replaced_ever_more_slowly_and_few_are_left() {
    for (spec, pods, claims) in [(json!({}), 6, 0), (with_claims(false), 6, 6), (with_claims(true), 1, 1)] {
        let mut world = with_backoff(1, spec);
        let mut created = Vec::new();
        for second in 0..130 {
            for _ in 0..4 {
                world.reconcile();
                created.extend(world.names().iter().map(|_| second));
                fail_all(&mut world);
                world.cluster.step();
            }
            world.cluster.wait(1);
        }
        assert_eq!(created, [0, 0, 1, 3, 7, 15, 31, 63, 123]);
        assert_eq!((world.cluster.views::<Pod>().len(), world.cluster.views::<Pvc>().len()), (pods, claims));
        assert_eq!(world.waits_for(), Some(WaitReason::FailedPodBackoff));
        assert_eq!(world.plan().look_again, Some(world.cluster.now.plus_seconds(183 - 130)));
        world.image("2");
        world.settle();
        assert!(world.is_ready(), "an edit ends the delay");
    }
}

#[test]
fn a_wave_of_failures_is_replaced_at_once_and_volumes_that_were_used_stay() {
    let mut world = with_backoff(8, with_claims(false));
    world.settle();
    fail_all(&mut world);
    world.settle();
    assert!(world.is_ready());
    assert_eq!((world.cluster.views::<Pod>().len(), world.cluster.views::<Pvc>().len()), (16, 16));
}
