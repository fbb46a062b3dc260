use refit_api::WaitReason;
use refit_api::sidecarset::marks;

use super::fixture::World;
use crate::annotations::{other_version_key, version_key};

/// Each slot's own version, and what it is told of the other's.
fn versions(world: &World) -> [[&str; 2]; 2] {
    ["proxy-1", "proxy-2"]
        .map(|slot| [version_key(slot), other_version_key(slot)].map(|key| world.annotation("web-0", &key)))
}

#[test]
fn the_new_image_starts_beside_the_old_which_is_emptied_once_it_serves() {
    let mut world = World::hot(2);
    world.image("2");
    let version = &*world.set().object.meta.resource_version.to_string();
    world.reconcile();
    assert_eq!(world.tags(), ["1+2", "1+empty"]);
    assert_eq!(versions(&world), [["1", version], [version, "1"]]);
    assert_eq!(world.annotation("web-0", marks::WORKING_SLOTS), r#"{"proxy":"proxy-2"}"#);

    while world.cluster.step() {}
    world.reconcile();
    assert_eq!(world.tags(), ["empty+2", "1+empty"]);
    assert_eq!(versions(&world), [["0", version], [version, "0"]]);

    world.settle();
    world.image("3");
    world.settle();
    assert_eq!(world.tags(), ["3+empty", "3+empty"]);
}

#[test]
fn a_started_upgrade_is_finished_under_any_strategy() {
    for strategy in ["paused: true", "type: NotUpdate"] {
        let mut world = World::hot(2);
        world.image("2");
        world.reconcile();
        world.strategy(strategy);
        world.settle();
        assert_eq!(world.tags(), ["empty+2", "1+empty"], "{strategy}");
    }
}

#[test]
fn a_failed_slot_is_replaced_while_the_old_one_serves_even_by_a_rollback() {
    for tag in ["2", "1"] {
        let mut world = World::hot(2);
        world.image("broken");
        world.settle();
        assert_eq!(world.tags(), ["1+broken", "1+empty"]);
        assert_eq!(world.waits_for(), Some(WaitReason::HotUpgrade));
        world.image(tag);
        world.reconcile();
        assert_eq!(world.tags()[0], format!("1+{tag}"));
        world.settle();
        assert_eq!(world.tags()[0], format!("empty+{tag}"));
        assert_eq!(world.status().updated_ready_pods, 2);
    }
}

#[test]
fn the_old_slot_stays_until_the_application_is_ready() {
    let mut world = World::hot(1);
    world.set_app_ready("web-0", false);
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), ["1+2"]);
    world.set_app_ready("web-0", true);
    world.settle();
    assert_eq!(world.tags(), ["empty+2"]);
}

#[test]
fn a_new_empty_image_restarts_nothing() {
    let mut world = World::hot(2);
    world.edit(|spec| spec["containers"][0]["upgradeStrategy"]["hotUpgradeEmptyImage"] = "proxy:void".into());
    world.settle();
    assert_eq!(world.tags(), ["1+empty", "1+empty"]);
    assert_eq!((world.status().not_upgradable_pods, world.status().ready_pods), (2, 2));
}
