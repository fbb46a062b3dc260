use refit_api::WaitReason;
use refit_api::sidecarset::marks;
use refit_cache::Pod;
use refit_runtime::Verb;
use refit_runtime::budget::Disruption;
use serde_json::{Value, json};

use super::fixture::{World, pod};

fn count(world: &World, tag: &str) -> usize {
    world.tags().iter().filter(|it| *it == tag).count()
}

#[test]
fn an_upgrade_restarts_only_the_sidecar_one_pod_at_a_time_and_asks_the_budget() {
    let mut world = World::new(3, "");
    world.image("2");
    let plan = world.plan_for_pods();
    assert_eq!(plan.actions.iter().map(|it| it.disruption).collect::<Vec<_>>(), [Some(Disruption::Update)]);

    // The pod still looks ready, since the kubelet has not moved.
    world.reconcile();
    assert_eq!(world.tags(), ["2", "1", "1"]);
    let state: Value = serde_json::from_str(world.annotation("web-0", marks::UPDATE_STATE)).unwrap();
    assert_eq!(state["mesh"]["lastContainerStatuses"], json!({"proxy": {"imageID": "sha256:proxy:1"}}));

    world.settle();
    assert_eq!(world.tags(), ["2", "2", "2"]);
    assert!(world.cluster.views::<Pod>().iter().all(|pod| pod.status_of("app").unwrap().restarts == 0));
    assert_eq!(world.annotation("web-0", marks::UPGRADE_NOTES), "");
    assert_eq!(world.condition("Ready").reason, "RolloutComplete");
}

#[test]
fn bad_images_stop_at_the_limit_however_many_follow_each_other() {
    let mut world = World::new(6, "updateStrategy: {maxUnavailable: 30%}");
    for (tag, reason) in [("broken", WaitReason::PodNotReady), ("missing", WaitReason::ImagePull)] {
        world.image(tag);
        world.settle();
        assert_eq!((count(&world, tag), count(&world, "1"), world.waits_for()), (2, 4, Some(reason)));
    }
    world.image("1");
    world.settle();
    assert_eq!(world.status().updated_ready_pods, 6);
}

#[test]
fn new_annotations_carry_an_image_past_neither_the_limit_nor_the_partition() {
    for (tag, partition) in [("broken", 0), ("2", 2)] {
        let mut world = World::new(3, &format!("updateStrategy: {{partition: {partition}}}"));
        world.image(tag);
        world.settle();
        let tags = world.tags();
        // The pods that are still old come first from now on.
        for (at, _) in tags.iter().enumerate().filter(|(_, found)| *found == "1") {
            world.patch_pod(&format!("web-{at}"), "metadata: {labels: {urgent: 'yes'}}");
        }
        world.strategy("priorityStrategy: {weightPriority: [{weight: 50, matchSelector: {matchLabels: {urgent: 'yes'}}}]}");
        world.spec("patchPodMetadata: [{annotations: {note: new}}]");
        world.settle();
        assert_eq!((count(&world, tag), world.tags(), world.status().updated_pods), (1, tags, 1));
    }
}

#[test]
fn a_pod_that_is_down_is_upgraded_even_with_no_room() {
    let mut world = World::new(3, "updateStrategy: {maxUnavailable: 0}");
    world.set_app_ready("web-2", false);
    world.image("2");
    assert_eq!(world.next_upgrades(), ["web-2"]);
}

#[test]
fn a_pod_that_the_kubelet_is_about_to_restart_waits_and_keeps_its_place() {
    let mut world = World::new(2, "");
    world.image("2");
    world.reconcile();
    world.image("3");
    assert!(world.next_upgrades().is_empty());
    world.settle();
    assert_eq!(world.tags(), ["3", "3"]);
}

#[test]
fn another_tag_of_the_same_image_finishes_and_leaves_no_restart_to_expect() {
    let mut world = World::new(2, "");
    world.image("1-alias");
    world.settle();
    world.cluster.wait(60);
    world.settle();
    world.cluster.wait(60);
    world.settle();
    assert_eq!(world.status().updated_ready_pods, 2);
    assert!(!world.annotation("web-0", marks::UPDATE_STATE).contains("imageID"));
}

#[test]
fn a_partition_keeps_pods_old_and_below_100_percent_frees_one() {
    for (partition, old) in [("3", 3), ("9", 4), ("30%", 2), ("99%", 3), ("100%", 4)] {
        let mut world = World::new(4, &format!("updateStrategy: {{partition: {partition}}}"));
        world.image("2");
        world.settle();
        assert_eq!(
            (count(&world, "1"), &*world.condition("Ready").reason),
            (old, "PartitionReached"),
            "{partition}"
        );
    }
}

#[test]
fn a_pod_that_cannot_be_upgraded_counts_toward_the_partition() {
    let mut world = World::new(1, "updateStrategy: {partition: 2}");
    world.edit(|spec| spec["containers"][0]["args"] = json!(["new"]));
    (1..4).for_each(|at| world.admit(pod(&format!("web-{at}"))));
    world.settle();
    world.image("2");
    world.settle();
    assert_eq!((count(&world, "2"), world.waits_for()), (2, None));
}

#[test]
fn a_selector_picks_the_pods() {
    let mut world = World::new(3, "updateStrategy: {selector: {matchLabels: {canary: a}}}");
    world.patch_pod("web-1", "metadata: {labels: {canary: a}}");
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), ["1", "2", "1"]);
    assert_eq!(world.condition("Ready").status, "True");
}

#[test]
fn only_the_update_strategy_holds_upgrades_back() {
    for (spec, tag, reason) in [
        ("updateStrategy: {paused: true}", "1", Some(WaitReason::Paused)),
        ("updateStrategy: {type: NotUpdate}", "1", Some(WaitReason::NotUpdate)),
        ("injectionStrategy: {paused: true}", "2", None),
    ] {
        let mut world = World::new(1, "");
        world.spec(spec);
        world.image("2");
        world.settle();
        assert_eq!((&*world.tags()[0], world.waits_for()), (tag, reason), "{spec}");
    }
}

#[test]
fn priority_and_scatter_set_the_order() {
    let order = |strategy: &str| {
        let mut world = World::new(7, &format!("updateStrategy: {{maxUnavailable: 7, {strategy}}}"));
        (0..3).for_each(|at| {
            world.patch_pod(&format!("web-{at}"), &format!("metadata: {{labels: {{m: x, n: n{at}}}}}"))
        });
        world.image("2");
        world.next_upgrades().concat().replace("web-", "")
    };
    assert_eq!(order("priorityStrategy: {orderPriority: [{orderedKey: 'n'}]}"), "3456210");
    assert_eq!(order("scatterStrategy: [{key: m, value: x}]"), "0341562");
    assert_eq!(order("scatterStrategy: [{key: m, value: '*'}]"), "0341562");
}

#[test]
fn native_sidecars_are_upgraded_and_plain_init_containers_are_not() {
    let init = |tag| {
        format!(
            "initContainers: [{{name: native, image: 'n:{tag}', restartPolicy: Always}}, {{name: once, image: 'o:{tag}'}}]"
        )
    };
    let mut world = World::new(1, &init(1));
    world.spec(&init(2));
    let Verb::Patch { patch, .. } = world.plan_for_pods().actions.remove(0).writes.remove(0).verb else {
        panic!()
    };
    assert_eq!(patch["spec"], json!({"initContainers": [{"name": "native", "image": "n:2"}]}));
}

#[test]
fn a_native_sidecar_is_left_alone_where_the_kubelet_would_not_restart_it() {
    let init = |tag| format!("initContainers: [{{name: native, image: 'n:{tag}', restartPolicy: Always}}]");
    let mut world = World::new(1, &init(1));
    world.kubelet = "v1.31.4-eks-2d5f260";
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), ["2"]);

    world.spec(&init(2));
    world.settle();
    assert_eq!(world.pod("web-0")["spec"]["initContainers"][0]["image"], "n:1");
    assert_eq!(
        (world.status().not_upgradable_pods, &*world.condition("Upgradable").reason),
        (1, "OldKubelet")
    );

    world.kubelet = "v1.32.0";
    assert_eq!(world.next_upgrades(), ["web-0"]);
}

#[test]
fn other_sets_keep_their_entries() {
    let mut world = World::new(1, "");
    let foreign = r#""other":{"unknown":1}"#;
    world.cluster.edit::<Pod>("web-0", |pod| {
        let annotations = &mut pod["metadata"]["annotations"];
        annotations[marks::UPDATE_STATE] = format!("{{{foreign}}}").into();
        annotations[marks::HASH] = r#"{"mesh":"old form","other":"kept"}"#.into();
    });
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), ["2"]);
    assert!(world.annotation("web-0", marks::UPDATE_STATE).contains(foreign));
    assert!(world.annotation("web-0", marks::HASH).contains(r#""hash":"kept""#));
}

#[test]
fn changed_annotations_reach_running_pods_with_the_next_upgrade() {
    let mut world = World::new(3, "updateStrategy: {maxUnavailable: 3}");
    world.patch_pod("web-0", r#"metadata: {annotations: {kept: pod, merged: '{"a":1}'}}"#);
    world.patch_pod("web-2", "metadata: {annotations: {merged: '{'}}");
    world.spec(r#"patchPodMetadata: [{annotations: {kept: set}}, {annotations: {merged: '{"b":2}'}, patchPolicy: MergePatchJson}]"#);
    let before = world.pod("web-1").clone();
    world.settle();
    assert_eq!((world.pod("web-1"), world.status().updated_ready_pods), (&before, 3));
    assert_eq!(world.condition("Ready").reason, "RolloutComplete");

    world.image("2");
    world.is_reading = true;
    assert!(world.next_upgrades().is_empty());

    world.is_reading = false;
    assert_eq!(world.next_upgrades(), ["web-0", "web-1"]);
    world.settle();
    let values = |pod| ["kept", "merged"].map(|key| world.annotation(pod, key));
    assert_eq!([values("web-0"), values("web-1")], [["pod", r#"{"a":1,"b":2}"#], ["set", r#"{"b":2}"#]]);
    assert!(
        world.condition("Waiting").message.contains("ns/web-2 (metadata.annotations[merged]: must be JSON)")
    );
}
