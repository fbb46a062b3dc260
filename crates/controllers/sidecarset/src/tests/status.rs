use refit_api::WaitReason;
use refit_api::json::items;
use refit_api::sidecarset::marks;
use refit_cache::Pod;
use refit_webhook::pods::Bypass;
use serde_json::json;

use super::fixture::{World, pod};

#[test]
fn pods_without_the_sidecars_are_counted_with_the_cause() {
    let mut world = World::new(1, "");
    world.cluster.insert::<Pod>(pod("early"));
    world.cluster.wait(5);
    ["late", "trial", "leaving"].iter().for_each(|name| world.cluster.insert::<Pod>(pod(name)));
    world
        .cluster
        .patch::<Pod>("trial", json!({"metadata": {"annotations": {marks::INJECTED_LIST: "a,canary"}}}));
    world.cluster.delete::<Pod>("leaving");
    world.reconcile();
    assert_eq!((world.status().matched_pods, world.status().not_injected_pods), (1, 2));
    let injected = world.condition("Injected");
    assert_eq!((&*injected.status, &*injected.reason), ("False", "Missed"));
    assert!(
        injected.message.ends_with(": ns/late; created before the set: ns/early"),
        "{}",
        injected.message
    );

    world.spec("injectionStrategy: {paused: true}");
    world.reconcile();
    assert_eq!(world.condition("Injected").reason, "InjectionPaused");
}

#[test]
fn a_pod_that_differs_in_more_than_images_is_marked_and_left_alone_until_that_is_undone() {
    let mut world = World::new(1, "");
    let condition = |world: &World| {
        let conditions = items(&world.pod("web-0")["status"]["conditions"]);
        let found = conditions.iter().find(|it| it["type"] == marks::UPGRADABLE).unwrap();
        ["status", "reason", "message"].map(|field| found[field].as_str().unwrap()).join(" ")
    };
    world.spec("containers: [{name: proxy, image: 'proxy:2', args: [new]}]");
    world.settle();
    assert_eq!(world.tags(), ["1"]);
    assert_eq!(condition(&world), r#"False UpdateImmutableField {"mesh":false}"#);
    assert_eq!((world.status().not_upgradable_pods, world.waits_for()), (1, Some(WaitReason::NotUpgradable)));
    assert_eq!(world.plan().events[0].reason, "NotUpgradablePods");
    assert!(world.condition("Upgradable").message.ends_with("ns/web-0"));

    world.spec("containers: [{name: proxy, image: 'proxy:2'}]");
    world.settle();
    assert_eq!(world.tags(), ["2"]);
    assert_eq!(condition(&world), r#"True AllSidecarsetUpgradable {"mesh":true}"#);
}

#[test]
fn drift_is_reported_and_outlasts_an_upgrade() {
    let mut world = World::new(1, "revisionHistoryLimit: 0");
    world.spec("imagePullSecrets: [{name: new}]");
    world.admit(pod("web-1"));
    for tag in ["1", "2", "3"] {
        world.image(tag);
        world.settle();
        assert_eq!((world.status().updated_pods, world.status().drifted_pods), (2, 1), "{tag}");
        assert_eq!(world.condition("Upgradable").reason, "Drifted");
    }
}

#[test]
fn readiness_is_counted_under_not_update_too() {
    let mut world = World::new(2, "updateStrategy: {type: NotUpdate}");
    world.set_app_ready("web-1", false);
    world.reconcile();
    assert_eq!(world.status().ready_pods, 1);
    assert_eq!(world.condition("Waiting").message, "not ready: ns/web-1 (container app)");
}

#[test]
fn a_set_whose_new_pods_get_no_sidecars_is_not_in_force() {
    let mut world = World::new(1, "");
    let in_force = |world: &mut World| {
        world.reconcile();
        let condition = world.condition("InForce");
        format!("{} {}", condition.status, condition.reason)
    };
    assert_eq!(in_force(&mut world), "True WebhookRegistered");
    world.bypass = Some(Bypass::ConfigurationMissing("refit"));
    assert_eq!(in_force(&mut world), "False WebhookConfigurationMissing");
    world.bypass = None;
    world.spec("injectionStrategy: {paused: true}");
    assert_eq!(in_force(&mut world), "False InjectionPaused");
}

#[test]
fn a_status_that_has_settled_is_written_at_once() {
    let mut world = World::new(2, "");
    world.cluster.delete::<refit_cache::Pod>("web-0");
    assert!(world.plan().status.unwrap().is_urgent);
}
