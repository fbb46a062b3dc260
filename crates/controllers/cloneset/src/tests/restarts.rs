//! Restarts on request, for changed configuration, and for a template's checksum.

use refit_api::restart::{REQUEST, RESTARTED_FOR};
use refit_api::{Gate, WaitReason};
use refit_cache::Pod;
use refit_model::kubelet;
use refit_runtime::Intent;
use refit_runtime::budget::Disruption;
use serde_json::{Value, json};

use super::fixture::{Set, World, subjects};

impl World {
    fn with_daemons(replicas: u32, spec: Value) -> Self {
        let mut world = World::new(replicas, spec);
        world.run_with_daemons();
        world
    }

    /// Lets a minute pass, and returns the most pods that were unready at once.
    fn run_with_daemons(&mut self) -> usize {
        let mut most_down = 0;
        for _ in 0..60 {
            self.settle();
            most_down = most_down.max(self.pods().iter().filter(|pod| !pod.is_ready()).count());
            self.cluster.now = self.cluster.now.plus_seconds(1);
            let now = self.cluster.now;
            self.names()
                .iter()
                .for_each(|name| self.cluster.edit::<Pod>(name, |pod| kubelet::restart_listed(pod, now)));
        }
        most_down
    }

    fn restarts(&self) -> Vec<u32> {
        self.pods().iter().map(|pod| pod.statuses[0].restarts).collect()
    }

    fn request_restart(&mut self, value: &str) {
        self.cluster.patch::<Set>("web", json!({"metadata": {"annotations": {REQUEST: value}}}));
    }

    fn follow(&mut self, digests: &[(&str, Option<&str>)]) {
        self.followed.digests =
            digests.iter().map(|(name, it)| (name.to_string(), it.map(Into::into))).collect();
    }

    fn annotate_template(&mut self, key: &str, value: Option<&str>) {
        self.spec(json!({"template": {"metadata": {"annotations": {key: value}}}}));
    }

    fn restart_detail(&self) -> String {
        let waits = self.status().waiting;
        waits.iter().find(|wait| wait.reason == WaitReason::Restarting).unwrap().subjects[0].detail.clone()
    }
}

#[test]
fn a_request_restarts_each_pod_once_within_max_unavailable_and_asks_the_budgets() {
    let mut world = World::with_daemons(5, json!({"updateStrategy": {"maxUnavailable": 2}}));
    let (names, revision) = (world.names(), world.status().update_revision);
    world.request_restart("1");
    let disruptions: Vec<_> = world.plan().actions.iter().map(|action| action.disruption).collect();
    assert_eq!(disruptions, [Some(Disruption::Update); 2]);
    world.cluster.write_status(&world.plan());
    assert!(!world.is_ready());

    assert_eq!(world.run_with_daemons(), 2);
    assert_eq!((world.names(), world.status().update_revision), (names, revision));
    assert_eq!((world.restarts(), world.is_ready()), (vec![1; 5], true));

    world.spec(json!({"replicas": 6}));
    world.run_with_daemons();
    assert_eq!(world.restarts().iter().sum::<u32>(), 5, "a new pod needs no restart");
}

#[test]
fn a_pod_without_the_in_place_gate_leaves_its_services_by_the_other_gate() {
    let mut world = World::with_daemons(1, json!({}));
    let name = world.names().remove(0);
    world.cluster.edit::<Pod>(&name, |pod| {
        pod["spec"]["readinessGates"] = json!([{"conditionType": "KruisePodReady"}]);
    });
    world.request_restart("1");
    world.settle();
    assert_eq!(world.pod(&name).ready_since, None);
    world.run_with_daemons();
    assert_eq!((world.restarts(), world.is_ready()), (vec![1], true));
}

#[test]
fn no_container_stops_until_the_kubelet_has_seen_the_update_and_had_time_for_the_volumes() {
    let mut world = World::with_daemons(1, json!({}));
    world.image("2");
    world.annotate_template("checksum/config", Some("b"));
    world.reconcile();
    world.cluster.now = world.cluster.now.plus_seconds(600);
    world.reconcile();
    assert_eq!(world.tags(), ["1"]);
    world.settle();
    assert_eq!(world.tags(), ["1"]);
    assert_eq!(world.plan().look_again, Some(world.cluster.now.plus_seconds(2)));
    world.run_with_daemons();
    assert_eq!((world.tags(), world.restarts()), (vec!["2".into()], vec![1]));
}

#[test]
fn unready_pods_go_first_and_a_pod_that_stays_unready_stops_the_restart() {
    let mut world = World::with_daemons(3, json!({}));
    let last = world.names().remove(2);
    world.make_unready(&last);
    world.request_restart("1");
    assert_eq!(subjects(&world.plan(), Intent::UpdateInPlace), [last.as_str()]);
    while world.restarts()[2] == 0 {
        world.settle();
        world.cluster.now = world.cluster.now.plus_seconds(1);
        let now = world.cluster.now;
        world.cluster.edit::<Pod>(&last, |pod| kubelet::restart_listed(pod, now));
    }
    world.make_unready(&last);
    world.run_with_daemons();
    assert_eq!(world.restarts(), [0, 0, 1]);

    world.request_restart("2");
    world.run_with_daemons();
    assert_eq!(world.restarts(), [1, 1, 2]);
}

#[test]
fn a_restart_that_cannot_go_on_says_why_and_takes_no_pod_down() {
    for (spec, has_daemons, detail) in [
        (json!({"paused": true}), true, "paused"),
        (json!({"maxUnavailable": 0, "maxSurge": 1}), true, "cannot surge"),
        (json!({}), false, "none has reported from node"),
    ] {
        let spec = json!({"updateStrategy": spec});
        let mut world = if has_daemons { World::with_daemons(2, spec) } else { World::new(2, spec) };
        world.request_restart("1");
        world.settle();
        assert!(world.restart_detail().contains(detail), "{detail}");
        assert!(world.pods().iter().all(|pod| pod.is_settled()) && !world.is_ready());
    }
}

#[test]
fn an_update_and_a_request_together_restart_each_pod_once() {
    let mut world = World::with_daemons(3, json!({}));
    world.request_restart("1");
    world.image("2");
    assert_eq!(world.run_with_daemons(), 1);
    assert_eq!((world.tags(), world.restarts()), (vec!["2".to_owned(); 3], vec![1; 3]));
}

#[test]
fn an_update_of_labels_does_not_cancel_a_restart_that_has_begun() {
    let mut world = World::with_daemons(1, json!({}));
    world.request_restart("1");
    world.reconcile();
    world.spec(json!({"template": {"metadata": {"labels": {"tier": "web"}}}}));
    world.run_with_daemons();
    assert_eq!((world.restarts(), world.is_ready()), (vec![1], true));
}

#[test]
fn only_a_change_to_data_that_a_pod_has_a_digest_of_restarts_it() {
    let mut world = World::with_daemons(2, json!({}));
    let (app, tls) = ("configmap/app", "secret/tls");
    for (digests, restarts) in [
        (&[(app, Some("a"))][..], 0),
        (&[(app, Some("a")), (tls, Some("x"))], 0),
        (&[(app, None), (tls, Some("x"))], 0),
        (&[(app, Some("a"))], 0),
        (&[(app, Some("b"))], 1),
        (&[(app, None)], 1),
        (&[(app, Some("a"))], 2),
    ] {
        world.follow(digests);
        world.run_with_daemons();
        assert_eq!(world.restarts(), [restarts; 2], "{digests:?}");
    }
    assert_eq!(world.pods()[0].meta.annotations.get(RESTARTED_FOR), Some(r#"{"configmap/app":"a"}"#));
}

#[test]
fn an_object_that_is_not_followed_is_reported_and_leaves_the_set_ready() {
    let mut world = World::with_daemons(1, json!({}));
    world.followed.faults.push("configmap/app does not exist".into());
    world.settle();
    assert!(world.condition("FailedRestartOn").unwrap().message.ends_with("configmap/app does not exist"));
    assert!(world.is_ready());
}

#[test]
fn a_checksum_or_restarted_at_restarts_in_place_and_other_annotations_do_not() {
    let mut world = World::with_daemons(2, json!({}));
    let names = world.names();
    for (key, value, restarts) in [
        ("note", Some("a"), 0),
        ("checksum/config", Some("a"), 1),
        ("checksum/config", Some("b"), 2),
        ("note", Some("b"), 2),
        ("kubectl.kubernetes.io/restartedAt", Some("now"), 3),
        ("checksum/config", None, 4),
    ] {
        world.annotate_template(key, value);
        assert!(world.run_with_daemons() <= 1);
        assert_eq!((world.restarts(), world.is_ready()), (vec![restarts; 2], true), "{key}={value:?}");
    }
    assert_eq!(world.names(), names);
}

#[test]
fn a_pod_whose_checksum_stays_does_not_restart() {
    let mut world = World::with_daemons(1, json!({}));
    world.annotate_template("checksum/config", Some("a"));
    world.reconcile();
    world.annotate_template("checksum/config", None);
    world.run_with_daemons();
    assert_eq!((world.restarts(), world.is_ready()), (vec![0], true), "it was taken back in time");

    let name = world.names().remove(0);
    world.cluster.patch::<Pod>(&name, json!({"metadata": {"annotations": {"checksum/config": "b"}}}));
    world.annotate_template("checksum/config", Some("b"));
    world.run_with_daemons();
    assert_eq!((world.restarts(), world.is_ready()), (vec![0], true), "the pod had the value already");
}

#[test]
fn without_a_daemon_a_checksum_recreates_the_pod_or_waits_unless_the_image_changes_too() {
    let changed = |policy: &str, edit: fn(&mut World)| {
        let mut world = World::new(1, json!({"updateStrategy": {"type": policy}}));
        world.annotate_template("checksum/config", Some("a"));
        edit(&mut world);
        world.plan_for_pods()
    };
    assert!(changed("InPlaceIfPossible", |_| {}).recreation_causes[0].1.contains("none has reported"));
    let plan = changed("InPlaceOnly", |_| {});
    assert_eq!((plan.actions.len(), plan.waits[0].reason), (0, WaitReason::InPlaceNotPossible));
    let plan = changed("InPlaceIfPossible", |world| world.image("2"));
    assert_eq!(subjects(&plan, Intent::UpdateInPlace).len(), 1);

    let mut world = World::with_daemons(1, json!({}));
    world.gates = world.gates.with(Gate::DaemonWatchingPod, false);
    world.annotate_template("checksum/config", Some("a"));
    assert!(world.plan_for_pods().recreation_causes[0].1.contains("DaemonWatchingPod"));
}

#[test]
fn a_checksum_recreates_a_pod_whose_init_container_reads_the_configuration() {
    let volumes = json!([{"name": "config", "configMap": {"name": "app"}}, {"name": "work", "emptyDir": {}}]);
    for (volume, recreates) in [("config", 1), ("work", 0)] {
        let init = json!({"name": "render", "image": "init:1", "volumeMounts": [{"name": volume, "mountPath": "/in"}]});
        let mut world = World::with_daemons(
            1,
            json!({"template": {"spec": {"initContainers": [init], "volumes": volumes}}}),
        );
        world.annotate_template("checksum/config", Some("a"));
        assert_eq!(world.plan_for_pods().recreation_causes.len(), recreates, "{volume}");
    }
}

#[test]
fn containers_restart_in_the_order_of_their_launch_priority() {
    let container = |name: &str| json!({"name": name, "image": "web:1"});
    let metadata = json!({"annotations": {"apps.kruise.io/container-launch-priority": "Ordered"}});
    let containers = [container("proxy"), container("app")];
    let mut world = World::with_daemons(
        1,
        json!({"template": {"metadata": metadata, "spec": {"containers": containers}}}),
    );
    world.request_restart("1");
    world.run_with_daemons();
    let statuses = &world.pods()[0].statuses;
    assert_eq!([statuses[0].restarts, statuses[1].restarts], [1, 1]);
    assert!(statuses[0].running_since < statuses[1].running_since);
}
