//! Closing the readiness gate without waking the kubelet, and leaving its opening to the node daemon.

use refit_api::{Gate, keys};
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;
use refit_inplace_update::{open_early, outgoing};
use refit_model::kubelet::replace_containers;
use refit_runtime::{Action, Intent, Verb};
use serde_json::{Value, json};

use super::fixture::{Set, World, subjects};

/// Returns the first pod that has been given image 2, which the kubelet has acknowledged.
fn restarting(world: &mut World) -> String {
    world.image("2");
    world.reconcile();
    let pod = world.pods().into_iter().find(|pod| pod.update.is_some()).unwrap();
    world.cluster.step_pod(&pod.meta.name);
    pod.meta.name.to_string()
}

fn open_as_the_daemon(world: &mut World, name: &str) {
    world.cluster.edit::<Pod>(name, replace_containers);
    let (pod, now) = (world.pod(name), world.cluster.now);
    assert_eq!(outgoing(&pod).len(), 1);
    let write = open_early(&pod, now).into_write(&pod, now);
    world.cluster.run(&Action::new(Intent::Maintain, name, vec![write]), 1);
}

/// Makes the update's writes up to the one that closes the gate, and returns the pod's name.
fn close_gate(world: &mut World) -> String {
    let update = world.plan_for_pods().actions.remove(0);
    let dry_runs = update.writes.iter().take_while(|write| matches!(write.verb, Verb::DryRun(_))).count();
    world.cluster.run(&update, dry_runs + 1);
    update.subject.to_string()
}

#[test]
fn the_write_that_closes_the_gate_changes_only_conditions() {
    let mut world = World::new(1, json!({}));
    let metadata = |world: &World| {
        let pod = world.cluster.json::<Pod>(&world.names()[0]);
        json!([pod["metadata"]["labels"], pod["metadata"]["annotations"], pod["spec"]])
    };
    let before = metadata(&world);
    world.image("2");
    let name = close_gate(&mut world);
    assert_eq!((metadata(&world), world.pod(&name).ready_since), (before, None));
}

#[test]
fn after_a_crash_behind_that_write_the_same_pod_is_updated_or_returns_to_service() {
    for (tag, tags) in [("2", ["1", "1", "2"]), ("1", ["1"; 3])] {
        let mut world = World::new(3, json!({"updateStrategy": {"partition": 2}}));
        world.image("2");
        let name = close_gate(&mut world);
        world.image(tag);
        world.settle();
        assert_eq!((world.tags(), world.is_ready()), (tags.map(String::from).into(), true));
        assert_eq!(world.pod(&name).statuses[0].restarts, u32::from(tag == "2"));
    }
}

#[test]
fn an_open_gate_frees_no_budget_until_the_kubelet_reports_and_then_needs_no_further_write() {
    let mut world = World::new(2, json!({}));
    let name = restarting(&mut world);
    open_as_the_daemon(&mut world, &name);
    let pod = world.pod(&name);
    assert_eq!((pod.in_place_ready, pod.state), (Some(true), Some(LifecycleState::Normal)));
    assert!(pod.update.is_some() && world.plan().actions.is_empty());

    world.cluster.step_pod(&name);
    let plan = world.plan();
    assert!(world.pod(&name).is_settled() && plan.actions.iter().all(|action| action.subject != name));
    assert_eq!(subjects(&plan, Intent::UpdateInPlace).len(), 1);
}

#[test]
fn a_successor_of_the_superseded_image_does_not_end_the_next_update() {
    let mut world = World::new(1, json!({}));
    let name = restarting(&mut world);
    open_as_the_daemon(&mut world, &name);
    world.image("3");
    world.reconcile();
    assert!(outgoing(&world.pod(&name)).is_empty());
    world.cluster.step_pod(&name);
    world.reconcile();
    assert_eq!(
        (&*world.pod(&name).statuses[0].image, world.pod(&name).in_place_ready),
        ("web:2", Some(false))
    );
    world.settle();
    assert_eq!((&*world.pod(&name).statuses[0].image, world.is_ready()), ("web:3", true));
}

#[test]
fn under_a_hook_the_manager_decides_the_state() {
    let mut world =
        World::new(1, json!({"lifecycle": {"inPlaceUpdate": {"labelsHandler": {"drain": "true"}}}}));
    let name = restarting(&mut world);
    open_as_the_daemon(&mut world, &name);
    assert_eq!(world.pod(&name).state, Some(LifecycleState::Updating));
    world.settle();
    assert_eq!(world.pod(&name).state, Some(LifecycleState::Updated));
}

#[test]
fn the_gate_is_left_to_the_manager_while_more_than_a_replacement_is_ahead() {
    let container = |name: &str, priority: i32| {
        let from = json!({"configMapKeyRef": {"key": format!("p_{priority}")}});
        let env = json!([{"name": keys::BARRIER_ENV, "valueFrom": from}]);
        json!({"name": name, "image": "web:1", "env": env, "resources": {"requests": {"cpu": "1"}}})
    };
    let edits: [fn(&mut Value); 3] = [
        |spec| spec["updateStrategy"]["inPlaceUpdateStrategy"] = json!({"gracePeriodSeconds": 5}),
        |spec| spec["template"]["spec"]["containers"][1]["image"] = "web:2".into(),
        |spec| spec["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "2".into(),
    ];
    for edit in edits {
        let containers = [container("app", 1), container("proxy", 0)];
        let mut world = World::new(1, json!({"template": {"spec": {"containers": containers}}}));
        world.enable(Gate::InPlaceWorkloadVerticalScaling);
        world.cluster.edit::<Set>("web", |set| edit(&mut set["spec"]));
        let name = restarting(&mut world);
        assert!(outgoing(&world.pod(&name)).is_empty());
    }
}

#[test]
fn the_gate_is_not_opened_while_the_pod_shows_ready() {
    let mut world = World::new(1, json!({}));
    let name = restarting(&mut world);
    world.cluster.edit::<Pod>(&name, |pod| {
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        refit_api::merge::strategic(&mut pod["status"], &ready).unwrap();
    });
    assert!(outgoing(&world.pod(&name)).is_empty());
}
