use refit_api::volumeresize::{ClaimState, FOLLOWS_MANIFEST};
use refit_cache::{Node, Pod, Pvc, StorageClass};
use serde_json::json;

use super::fixture::{Driver, World};
use crate::plan::Purpose;
use crate::snapshot::ResizeObject;
use crate::snapshot::set::TargetSet;

/// What the status should say, and what brings that about.
type Case = (&'static str, fn(&mut World));

#[test]
fn claims_grow_from_the_highest_ordinal_down_within_max_concurrent() {
    let mut world = World::new();
    world.ask("20Gi", json!({}));
    while world.reconcile() {}
    assert_eq!(world.requests(), ["10Gi", "10Gi", "20Gi"]);
    world.ask("20Gi", json!({"maxConcurrent": 2}));
    while world.reconcile() {}
    assert_eq!(world.requests(), ["10Gi", "20Gi", "20Gi"]);
    world.settle();
    assert_eq!((world.states(), world.reason()), (vec![ClaimState::Done; 3], "Grown".into()));
    assert_eq!(world.condition("TemplateInSync").reason, "TemplateKept");
}

#[test]
fn each_obstacle_is_named_and_no_claim_is_written() {
    let obstacles: [Case; 7] = [
        ("ShrinkNotSupported", |world| world.ask("5Gi", json!({}))),
        ("Paused", |world| world.ask("20Gi", json!({"paused": true}))),
        ("ExpansionNotAllowed", |world| {
            world.cluster.patch::<Pvc>("data-db-0", json!({"spec": {"storageClassName": ""}}))
        }),
        ("ExpansionNotAllowed", |world| {
            world.cluster.patch::<StorageClass>("fast", json!({"allowVolumeExpansion": null}))
        }),
        ("ResizeRefused", |world| world.refuses = Some((Purpose::Grow, "data-db-0"))),
        ("StatefulSetNotFound", |world| world.cluster.delete::<TargetSet>("db")),
        ("QuotaExceeded", |world| {
            let amount = |size| json!({"fast.storageclass.storage.k8s.io/requests.storage": size});
            let status = json!({"hard": amount("59Gi"), "used": amount("30Gi")});
            world.quotas.push(json!({"metadata": {"name": "disks"}, "status": status}));
        }),
    ];
    for (reason, arrange) in obstacles {
        let mut world = World::new();
        world.ask("20Gi", json!({}));
        arrange(&mut world);
        while world.reconcile() {}
        assert_eq!(world.reason(), reason);
        assert_eq!(world.requests(), ["10Gi"; 3], "{reason}");
        let accepted = &world.cluster.view::<ResizeObject>("db").unwrap().status.accepted_sizes;
        assert!(accepted.is_empty(), "{reason}");
    }
}

#[test]
fn a_claim_that_is_larger_already_is_left_alone() {
    let mut world = World::new();
    world
        .cluster
        .patch::<Pvc>("data-db-1", json!({"spec": {"resources": {"requests": {"storage": "30Gi"}}}}));
    world.ask("20Gi", json!({}));
    world.settle();
    assert_eq!(world.requests(), ["20Gi", "30Gi", "20Gi"]);
}

#[test]
fn a_failing_claim_halts_the_others_until_the_size_is_corrected() {
    let mut world = World { driver: Driver::Fails("too large"), ..World::new() };
    world.ask("20Ti", json!({"maxConcurrent": 1}));
    world.settle();
    world.ask("20Ti", json!({"maxConcurrent": 3}));
    world.settle();
    assert_eq!(world.condition("Ready").message, "claim data-db-2: too large");
    assert_eq!(world.requests(), ["10Gi", "10Gi", "20Ti"]);
    world.driver = Driver::Online;
    world.ask("20Gi", json!({}));
    world.settle();
    assert_eq!((world.requests(), world.reason()), (vec!["20Gi".to_owned(); 3], "Grown".into()));
}

#[test]
fn a_driver_that_needs_the_volume_detached_is_reported() {
    let mut world = World { driver: Driver::Fails("the volume is in use"), ..World::new() };
    world.ask("20Gi", json!({}));
    world.settle_patiently();
    assert_eq!((world.reason(), world.evicted.len()), ("DetachRequired".into(), 0));
}

#[test]
fn a_claim_kept_from_a_scale_down_grows_but_another_workloads_does_not() {
    let mut world = World::new();
    for name in ["data-db-7", "data-db-8", "data-db-09"] {
        let mut claim = world.cluster.json::<Pvc>("data-db-0").clone();
        claim["metadata"] = json!({"name": name, "labels": {"app": "db"}});
        world.cluster.insert::<Pvc>(claim);
    }
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-8"}}]);
    world.cluster.insert::<Pod>(
        json!({"metadata": {"name": "other-8"}, "spec": {"containers": [], "volumes": volumes}}),
    );
    world.ask("20Gi", json!({}));
    world.settle();
    assert_eq!(world.requests(), ["20Gi", "10Gi", "20Gi", "20Gi", "20Gi", "10Gi"]);
    assert_eq!((world.states()[0], world.reason()), (ClaimState::WaitingForMount, "Grown".into()));
}

#[test]
fn pods_are_evicted_once_each_and_only_after_the_node_has_had_its_time() {
    let mut world = World { driver: Driver::AtMount, ..World::new() };
    world.ask("20Gi", json!({"maxConcurrent": 3}));
    world.settle();
    assert!(world.evicted.is_empty());
    world.cluster.wait(300);
    while world.reconcile() | world.step() {
        assert!(
            world.cluster.views::<Pod>().iter().filter(|pod| pod.is_ready() && pod.is_active()).count() >= 2
        );
    }
    assert_eq!(world.evicted, ["db-2", "db-1", "db-0"]);
    assert_eq!(world.reason(), "Grown");
}

#[test]
fn an_eviction_that_must_wait_says_why() {
    let holds: [Case; 5] = [
        ("restartPolicy is Never", |world| world.ask("20Gi", json!({"restartPolicy": "Never"}))),
        ("refused: not today", |world| world.refuses = Some((Purpose::Restart, "db-2"))),
        ("another revision", |world| {
            world.cluster.patch::<TargetSet>("db", json!({"status": {"updateRevision": "db-2"}}))
        }),
        ("pod db-0 is not ready", |world| {
            world.cluster.patch::<Pod>("db-0", json!({"status": {"conditions": []}}))
        }),
        ("its node is not ready", |world| {
            (0..3).for_each(|n| world.cluster.delete::<Node>(&format!("node-{n}")))
        }),
    ];
    for (why, arrange) in holds {
        let mut world = World { driver: Driver::AtMount, ..World::new() };
        world.ask("20Gi", json!({}));
        world.settle();
        world.cluster.wait(300);
        arrange(&mut world);
        while world.reconcile() {}
        assert!(world.condition("Ready").message.ends_with(why), "{:?}", world.condition("Ready"));
        assert!(world.evicted.is_empty());
    }
}

#[test]
fn refits_own_request_follows_the_manifest_and_goes_some_time_after_the_set() {
    let mut world = World::new();
    world.ask("15Gi", json!({}));
    world.cluster.patch::<ResizeObject>("db", json!({"metadata": {"labels": {FOLLOWS_MANIFEST: "true"}}}));
    world.edit_size("20Gi");
    world.settle();
    assert_eq!(world.cluster.json::<ResizeObject>("db")["spec"]["claims"][0]["size"], "20Gi");
    assert_eq!(world.requests(), ["20Gi"; 3]);
    world.cluster.delete::<TargetSet>("db");
    world.settle();
    assert_eq!(world.reason(), "StatefulSetNotFound");
    world.settle_patiently();
    assert!(world.cluster.view::<ResizeObject>("db").is_none());
}

#[test]
fn of_two_requests_for_one_set_the_older_acts() {
    let mut world = World::new();
    world.ask("20Gi", json!({}));
    world.cluster.wait(1);
    let spec = world.cluster.json::<ResizeObject>("db")["spec"].clone();
    world.cluster.insert::<ResizeObject>(json!({"metadata": {"name": "a-later-one"}, "spec": spec}));
    let writes_claims = |plan: &refit_runtime::Plan| {
        plan.actions
            .iter()
            .flat_map(|it| &it.writes)
            .any(|it| !matches!(it.verb, refit_runtime::Verb::ReplaceStatus(_)))
    };
    let later = world.plan_of("a-later-one", None);
    assert!(!writes_claims(&later) && writes_claims(&world.plan_of("db", None)));
    let refit_runtime::Verb::ReplaceStatus(status) = &later.actions[0].writes[0].verb else { panic!() };
    assert_eq!(status["conditions"][0]["reason"], "Conflict");
}

#[test]
fn an_eviction_backs_off_under_its_pods_name_and_so_delays_no_other_plan() {
    let mut world = World { driver: Driver::AtMount, ..World::new() };
    world.ask("20Gi", json!({}));
    world.settle();
    world.cluster.wait(300);
    assert_eq!(world.plan_of("db", None).actions[0].subject, "db-2");
}
