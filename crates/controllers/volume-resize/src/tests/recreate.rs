use refit_cache::{Pod, Pvc};
use serde_json::json;

use super::fixture::{Driver, World, manifest, owned, size};
use crate::journal::{RECREATED_FROM, RecreationJournal};
use crate::plan::Purpose;
use crate::snapshot::ResizeObject;
use crate::snapshot::set::TargetSet;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Owner {
    None,
    /// Has asked for the size, and creates the set with it.
    Recreates,
    /// Has asked for the size, and is down.
    Absent,
    /// Leaves no owner reference, and creates the set with the old size.
    Reverts,
}

fn recreating(owner: Owner, driver: Driver) -> World {
    let has_asked = matches!(owner, Owner::Recreates | Owner::Absent);
    let mut world = World::with_set(if has_asked { owned(manifest("10Gi")) } else { manifest("10Gi") });
    if has_asked {
        world.edit_size("20Gi");
    }
    world.driver = driver;
    world.recreated_as = match owner {
        Owner::Recreates => Some(owned(manifest("20Gi"))),
        Owner::Reverts => Some(manifest("10Gi")),
        Owner::None | Owner::Absent => None,
    };
    world.ask("20Gi", json!({"templatePolicy": "Recreate"}));
    world
}

fn run_until(world: &mut World, is_reached: impl Fn(&World) -> bool) {
    let reached = (0..100).any(|_| {
        world.step();
        world.reconcile();
        is_reached(world)
    });
    assert!(reached);
}

fn has_journal(world: &World) -> bool {
    !world.cluster.views::<RecreationJournal>().is_empty()
}

fn is_tidy(world: &World) -> bool {
    !has_journal(world) && world.cluster.view::<ResizeObject>("db").unwrap().meta.finalizers.is_empty()
}

/// Dying instead of write n is dying before it and after write n - 1. The cluster moves on meanwhile, or not.
#[test]
fn a_manager_killed_before_and_after_each_write_loses_nothing() {
    for owner in [Owner::None, Owner::Recreates, Owner::Absent, Owner::Reverts] {
        for (driver, is_long) in [(Driver::Online, false), (Driver::Online, true), (Driver::AtMount, true)] {
            let mut undisturbed = recreating(owner, driver);
            undisturbed.settle_patiently();
            assert!(undisturbed.writes > 10);
            (0..=undisturbed.writes).for_each(|write| survive_a_kill(owner, driver, write, is_long));
        }
    }
}

fn survive_a_kill(owner: Owner, driver: Driver, write: usize, is_long: bool) {
    let case = format!("{owner:?}, {driver:?}, killed at write {write}, for long: {is_long}");
    let mut world = World { dies_at: Some(write), ..recreating(owner, driver) };
    let (claims, pods) = (world.uids::<Pvc>(), world.uids::<Pod>());
    while world.writes < write {
        if !(world.reconcile() || world.step()) {
            world.cluster.wait(400);
        }
    }
    if is_long {
        while world.step() {}
        world.cluster.wait(400);
    }
    world.dies_at = None;
    world.settle_patiently();

    assert_eq!(world.uids::<Pvc>(), claims, "{case}");
    assert!(world.cluster.views::<Pvc>().iter().all(|claim| claim.capacity == Some(size("20Gi"))), "{case}");
    let set = world.cluster.view::<TargetSet>("db").unwrap_or_else(|| panic!("the set is lost: {case}"));
    let is_in_sync = set.sizes["data"] == size("20Gi");
    assert!(is_in_sync || owner == Owner::Reverts, "{case}");
    assert_eq!(
        world.condition("TemplateInSync").reason,
        if is_in_sync { "InSync" } else { "TemplateReverted" },
        "{case}"
    );
    assert!(is_tidy(&world) && !set.meta.annotations.has(RECREATED_FROM), "{case}");
    assert_eq!(world.reason(), "Grown", "{case}");
    match driver {
        Driver::Online => assert_eq!(world.uids::<Pod>(), pods, "{case}"),
        _ => assert_eq!(world.evicted, ["db-2", "db-1", "db-0"], "{case}"),
    }
}

#[test]
fn a_set_is_not_given_a_size_that_its_owner_has_not_asked_for() {
    let mut world = World::with_set(owned(manifest("10Gi")));
    let set = world.uids::<TargetSet>();
    world.ask("20Gi", json!({"templatePolicy": "Recreate"}));
    world.settle_patiently();
    assert_eq!(
        (world.condition("TemplateInSync").reason, world.uids::<TargetSet>()),
        ("OwnerDisagrees".into(), set)
    );
}

#[test]
fn a_set_that_could_not_be_created_again_is_not_deleted() {
    let mut world = recreating(Owner::None, Driver::Online);
    let set = world.uids::<TargetSet>();
    run_until(&mut world, has_journal);
    world.refuses = Some((Purpose::UpdateTemplate, ""));
    world.settle_patiently();
    assert_eq!((world.reason(), world.uids::<TargetSet>()), ("RecreateRefused".into(), set));
}

#[test]
fn an_edit_made_after_the_journal_was_saved_is_kept() {
    let mut world = recreating(Owner::None, Driver::Online);
    run_until(&mut world, has_journal);
    world.cluster.patch::<TargetSet>("db", json!({"metadata": {"labels": {"team": "a"}}}));
    world.settle();
    let set = world.cluster.view::<TargetSet>("db").unwrap();
    assert_eq!((set.meta.labels.get("team"), set.sizes["data"]), (Some("a"), size("20Gi")));
}

#[test]
fn calling_it_off_changes_the_set_so_that_a_late_deletion_fails() {
    let mut world = recreating(Owner::None, Driver::Online);
    run_until(&mut world, has_journal);
    let before = world.cluster.view::<TargetSet>("db").unwrap();
    world.ask("20Gi", json!({"paused": true}));
    world.settle();
    let after = world.cluster.view::<TargetSet>("db").unwrap();
    assert!(
        is_tidy(&world)
            && after.meta.uid == before.meta.uid
            && after.meta.resource_version != before.meta.resource_version
    );
}

#[test]
fn a_deleted_set_comes_back_even_if_the_request_is_paused_broken_or_deleted() {
    let deleted = json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}});
    for change in [json!({"spec": {"paused": true}}), json!({"spec": {"claims": []}}), deleted] {
        let mut world = recreating(Owner::None, Driver::Online);
        run_until(&mut world, |world| world.uids::<TargetSet>().is_empty());
        world.cluster.patch::<ResizeObject>("db", change);
        world.settle();
        assert!(is_tidy(&world) && world.uids::<TargetSet>().len() == 1);
    }
}

#[test]
fn someone_elses_foreground_deletion_stands() {
    let mut world = recreating(Owner::None, Driver::Online);
    run_until(&mut world, has_journal);
    let metadata = json!({"deletionTimestamp": world.cluster.now, "finalizers": ["foregroundDeletion"]});
    world.cluster.patch::<TargetSet>("db", json!({"metadata": metadata}));
    world.settle();
    assert!(is_tidy(&world) && world.uids::<TargetSet>().is_empty());
}

#[test]
fn a_protected_set_grows_its_claims_and_is_recreated_only_once_its_label_is_removed() {
    let label = |value| json!({"metadata": {"labels": {refit_api::protection::LABEL: value}}});
    for policy in ["Always", "Cascading"] {
        let mut world = recreating(Owner::None, Driver::Online);
        world.cluster.patch::<TargetSet>("db", label(Some(policy)));
        let before = world.uids::<TargetSet>();
        world.settle();
        assert!(is_tidy(&world) && world.uids::<TargetSet>() == before);
        assert!(world.requests().iter().all(|request| request == "20Gi"));
        assert!(
            world.condition("Ready").message.contains("remove its label policy.kruise.io/delete-protection")
        );

        world.cluster.patch::<TargetSet>("db", label(None));
        world.settle();
        assert_eq!(world.cluster.view::<TargetSet>("db").unwrap().sizes["data"], size("20Gi"));
    }
}
