use refit_api::json::items;
use refit_api::sidecarset::{PinTarget, marks};
use refit_cache::{Labels, Pod, Revision};
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::fixture::{World, pod};
use crate::admission::pods::{DRAW_RANGE, choose};
use crate::history::SetHistory;
use crate::snapshot::SidecarSetObject;

fn images(world: &World) -> Vec<String> {
    world
        .revisions()
        .iter()
        .map(|it| {
            it.decoded(refit_api::sidecarset::Content::of_revision).unwrap().containers[0]
                .image
                .replace("proxy:", "")
        })
        .collect()
}

fn publish(world: &mut World, tag: &str) {
    world.image(tag);
    world.spec(&format!("customVersion: v{tag}"));
    world.settle();
}

#[test]
fn a_pod_admitted_before_the_revision_is_stored_names_it_all_the_same() {
    let mut world = World::new(0, "");
    world.image("2");
    world.admit(pod("web-0"));
    world.settle();
    assert!(world.annotation("web-0", marks::HASH).contains(world.revisions()[1].meta.name.as_str()));
}

#[test]
fn a_pod_whose_revision_was_superseded_before_it_was_stored_is_updated_and_can_be_upgraded() {
    let mut world = World::new(0, "");
    world.image("2");
    world.admit(pod("web-0"));
    world.spec("patchPodMetadata: [{annotations: {note: new}}]");
    world.settle();
    assert_eq!((world.annotation("web-0", "note"), world.status().updated_pods), ("", 1));
    publish(&mut world, "3");
    assert_eq!((world.annotation("web-0", "note"), &*world.tags()[0]), ("new", "3"));
}

#[test]
fn going_back_renumbers_the_old_revision() {
    let mut world = World::new(1, "");
    ["2", "1"].iter().for_each(|tag| publish(&mut world, tag));
    assert_eq!(images(&world), ["2", "1"]);
    assert_eq!(world.revisions()[1].meta.labels.get(marks::CUSTOM_VERSION), Some("v1"));
}

#[test]
fn pruning_spares_the_latest_the_pinned_and_those_of_pods() {
    let mut world = World::new(1, "revisionHistoryLimit: 1, updateStrategy: {type: NotUpdate}");
    publish(&mut world, "2");
    world.spec("injectionStrategy: {revision: {customVersion: v2}}");
    ["3", "4", "5", "6"].iter().for_each(|tag| publish(&mut world, tag));
    assert_eq!(images(&world), ["1", "2", "6"]);
}

#[test]
fn the_history_limit_includes_the_latest_revision() {
    for (limit, kept) in [(0, "4"), (1, "4"), (2, "3 4"), (3, "2 3 4"), (4, "1 2 3 4")] {
        let mut world = World::new(1, &format!("revisionHistoryLimit: {limit}"));
        ["2", "3", "4"].iter().for_each(|tag| publish(&mut world, tag));
        assert_eq!(images(&world).join(" "), kept, "{limit}");
    }
}

#[test]
fn a_taken_name_is_avoided_and_an_orphan_is_adopted() {
    let mut world = World::new(0, "");
    let name = world.status().latest_revision;
    world.cluster.patch::<Revision>(&name, json!({"metadata": {"ownerReferences": null}}));
    world.settle();
    assert!(world.revisions()[0].meta.is_controlled_by(&world.set().object.meta));

    world
        .cluster
        .edit::<Revision>(&name, |it| it["metadata"]["ownerReferences"][0]["uid"] = "earlier".into());
    world.settle();
    assert_eq!((world.revisions().len(), world.status().collision_count), (2, 1));
}

#[test]
fn a_pin_decides_what_new_pods_get() {
    let pinned = |policy: &str, strategy: &str, draw: u32| {
        let mut world = World::new(0, "customVersion: v1");
        publish(&mut world, "2");
        world.spec(&format!("injectionStrategy: {{revision: {{customVersion: v1, policy: {policy}}}}}"));
        world.strategy(strategy);
        let (set, revisions) = (world.set(), world.revisions());
        let history = SetHistory::new(&set.object, &set.spec, &revisions);
        choose(&set.spec, &history, None, &Labels::default(), draw).unwrap().content.containers[0].image
            == "proxy:1"
    };
    assert!(pinned("Always", "", 0));
    assert!(!pinned("Partial", "partition: 5", 0));
    assert!(pinned("Partial", "paused: true", 0));
    assert!(pinned("Partial", "selector: {matchLabels: {canary: a}}", 0));
    assert!(pinned("Partial", "partition: 30%", DRAW_RANGE * 3 / 10 - 1));
    assert!(!pinned("Partial", "partition: 30%", DRAW_RANGE * 3 / 10));
}

#[test]
fn a_custom_version_that_is_about_to_be_relabelled_is_not_found() {
    let mut world = World::new(0, "customVersion: v1");
    world.spec("customVersion: v2");
    let (set, revisions) = (world.set(), world.revisions());
    let history = SetHistory::new(&set.object, &set.spec, &revisions);
    assert_eq!(
        ["v1", "v2"].map(|it| history.find(&PinTarget::CustomVersion(it.into())).is_some()),
        [false, true]
    );
}

#[test]
fn what_openkruise_left_needs_no_write_to_a_pod_and_can_be_upgraded() {
    let left: Value =
        serde_json::from_str(include_str!("../../../../api/testdata/sidecar-spread-and-budget.json"))
            .unwrap();
    let mut world = World::default();
    // The fixture's set is called mesh.
    for object in items(&left["items"]) {
        let text =
            object.to_string().replace(r#"\"proxy\":"#, r#"\"mesh\":"#).replace("proxy-5f9", "mesh-5f9");
        let text = text
            .replace(r#"-name":"proxy""#, r#"-name":"mesh""#)
            .replace(r#"-list":"proxy""#, r#"-list":"mesh""#);
        let mut object: Value = serde_json::from_str(&text).unwrap();
        match object["kind"].as_str().unwrap() {
            "Pod" => world.cluster.insert::<Pod>(object),
            "ControllerRevision" => world.cluster.insert::<Revision>(object),
            "SidecarSet" => {
                object["metadata"]["name"] = "mesh".into();
                world.cluster.insert::<SidecarSetObject>(object);
            }
            _ => {}
        }
    }
    let written: Vec<_> = world.plan().actions.iter().map(|it| it.writes[0].target.resource.kind).collect();
    assert_eq!(written, ["ControllerRevision"]);
    world.reconcile();
    assert_eq!((world.status().updated_ready_pods, &*world.status().latest_revision), (3, "mesh-5f94794bbb"));

    world.image("2");
    assert_eq!(
        world.plan_for_pods().actions.iter().map(|it| it.intent).collect::<Vec<_>>(),
        [Intent::UpdateInPlace]
    );
}

const CANARIES: [&str; 2] = ["partition: 3", "selector: {matchLabels: {canary: 'yes'}}"];

/// One of four pods has `tag`, and the strategy would not pick it again.
fn with_canary(strategy: &str, tag: &str) -> World {
    let mut world = World::new(4, &format!("updateStrategy: {{{strategy}}}"));
    world.patch_pod("web-0", "metadata: {labels: {canary: 'yes'}}");
    world.image(tag);
    world.settle();
    world.patch_pod("web-0", "metadata: {labels: {canary: null}}");
    assert_eq!(pods_with(&world, tag), 1);
    world
}

fn pods_with(world: &World, tag: &str) -> usize {
    world.tags().iter().filter(|own| *own == tag).count()
}

#[test]
fn going_back_to_the_revision_that_worked_returns_the_canary_once_the_pause_ends() {
    for (strategy, tag) in CANARIES.into_iter().flat_map(|it| [(it, "broken"), (it, "2")]) {
        let mut world = with_canary(strategy, tag);
        world.strategy("paused: true");
        world.image("1");
        world.settle();
        assert_eq!((pods_with(&world, tag), &*world.condition("Ready").reason), (1, "Paused"));
        world.strategy("paused: false");
        world.settle();
        assert_eq!((pods_with(&world, "1"), &*world.condition("Ready").reason), (4, "RolloutComplete"));
    }
}

#[test]
fn going_back_to_a_revision_that_only_a_canary_had_keeps_the_partition() {
    let mut world = with_canary(CANARIES[0], "2");
    ["3", "2"].iter().for_each(|tag| publish(&mut world, tag));
    assert_eq!(pods_with(&world, "1"), 3);
}

#[test]
fn a_rollback_that_is_only_found_after_an_upgrade_moves_no_pod() {
    let mut world = with_canary(CANARIES[0], "2");
    world.image("1");
    let first = world.revisions()[0].meta.name.clone();
    world.cluster.patch::<Revision>(&first, json!({"revision": 3, "metadata": {"annotations": null}}));
    world.settle();
    assert_eq!(pods_with(&world, "2"), 1);
}

#[test]
fn a_rollback_leaves_the_pods_of_a_pinned_revision_to_the_partition() {
    let mut world = with_canary(CANARIES[0], "2");
    let canary = world.status().latest_revision;
    world.spec(&format!("injectionStrategy: {{revision: {{revisionName: {canary}}}}}"));
    world.image("1");
    world.settle();
    assert_eq!(pods_with(&world, "2"), 1);
}
