//! In-place updates that the API server refuses.

use refit_api::{Gate, WaitReason};
use refit_cache::Pod;
use refit_runtime::{Cause, Failure, Intent, Verb, Write};
use serde_json::{Value, json};

use super::fixture::World;

const QOS: &str = "spec: Invalid value: \"Burstable\": Pod QOS Class may not change as a result of resizing";
const TOO_LARGE: &str =
    "node didn't have enough allocatable resources: cpu, requested: 2000, allocatable: 1000";
const QUOTA: &str = "exceeded quota: small";

type Refuses = fn(&Verb) -> bool;

fn real_resize(verb: &Verb) -> bool {
    matches!(verb, Verb::Patch { subresource: Some("resize"), .. })
}

fn any_resize(verb: &Verb) -> bool {
    if let Verb::DryRun(verb) = verb { real_resize(verb) } else { real_resize(verb) }
}

fn second_image(verb: &Verb) -> bool {
    match verb {
        Verb::DryRun(verb) => second_image(verb),
        Verb::Patch { patch, .. } => patch["spec"]["containers"][0]["image"] == "web:2",
        _ => false,
    }
}

/// Runs the controller and the kubelets against a server that refuses some writes, and remembers the failures as the
/// runtime does. Returns the fewest ready pods that there were.
fn run(world: &mut World, refuses: Refuses, message: &str) -> usize {
    let mut fewest = usize::MAX;
    for _ in 0..60 {
        let plan = world.plan();
        world.failures.clear();
        for action in &plan.actions {
            let refused = action.writes.iter().position(|write| refuses(&write.verb));
            world.cluster.run(action, refused.unwrap_or(usize::MAX));
            if refused.is_some() {
                world.failures.push(Failure::on_pod(action.intent, &action.subject, Cause::Refused, message));
            }
        }
        world.cluster.write_status(&plan);
        fewest = fewest.min(ready(world));
        world.cluster.step();
    }
    fewest
}

fn ready(world: &World) -> usize {
    world.pods().iter().filter(|pod| pod.is_ready()).count()
}

fn resizable(replicas: u32, spec: Value) -> World {
    let mut world = World::unsettled(replicas, spec);
    world.enable(Gate::InPlaceWorkloadVerticalScaling);
    world.container("resources", json!({"requests": {"cpu": "1"}}));
    world.settle();
    world
}

fn change(world: &mut World, version: &str) {
    world.image(version);
    world.container("resources", json!({"requests": {"cpu": version}}));
}

/// Begins the next update, whose dry runs pass, and has the server refuse the write after the gate has closed.
fn refuse_late(world: &mut World, message: &str) {
    let update = world.plan_for_pods().actions.remove(0);
    let dry_runs = update.writes.iter().take_while(|write| matches!(write.verb, Verb::DryRun(_))).count();
    world.cluster.run(&update, dry_runs + 1);
    assert!(!world.pod(&update.subject).is_ready());
    world.failures.push(Failure::on_pod(Intent::UpdateInPlace, &update.subject, Cause::Refused, message));
}

fn drain_hook() -> Value {
    json!({
        "template": {"metadata": {"labels": {"drain": "true"}}},
        "lifecycle": {"inPlaceUpdate": {"labelsHandler": {"drain": "true"}, "markPodNotReady": true}},
    })
}

#[test]
fn a_refused_resize_or_image_touches_no_pod_and_is_named() {
    let in_place_only = json!({"updateStrategy": {"type": "InPlaceOnly"}});
    let cases: [(Refuses, &str, Value); 4] = [
        (any_resize, QUOTA, json!({})),
        (any_resize, QOS, in_place_only),
        (second_image, "denied by policy", json!({})),
        (second_image, "denied by policy", drain_hook()),
    ];
    for (refuses, message, spec) in cases {
        let mut world = resizable(4, spec);
        let before = world.pods();
        change(&mut world, "2");
        assert_eq!(run(&mut world, refuses, message), 4);
        assert_eq!(world.pods(), before);
        let wait = world.plan().waits.remove(0);
        assert_eq!((wait.reason, &*wait.subjects[0].detail), (WaitReason::WriteRefused, message));
        change(&mut world, "1");
        run(&mut world, refuses, message);
        assert!(world.is_ready());
        assert_eq!(world.pods(), before);
    }
}

#[test]
fn a_resize_that_can_never_be_made_recreates_the_pods_within_max_unavailable() {
    for message in [QOS, TOO_LARGE] {
        let mut world = resizable(3, json!({}));
        let before = world.names();
        change(&mut world, "2");
        assert_eq!(run(&mut world, any_resize, message), 2);
        assert!(world.is_ready() && world.names().iter().all(|name| !before.contains(name)));
        assert_eq!(world.tags(), ["2"; 3]);
    }
}

#[test]
fn a_pod_that_is_already_stuck_in_such_a_resize_is_recreated_past_its_hook() {
    let hook = json!({
        "template": {"metadata": {"labels": {"keep": "true"}}},
        "lifecycle": {"preDelete": {"labelsHandler": {"keep": "true"}}},
    });
    let mut world = resizable(1, hook);
    let name = world.names().remove(0);
    change(&mut world, "2");
    refuse_late(&mut world, QOS);
    run(&mut world, any_resize, QOS);
    let waiting = world.pod(&name);
    run(&mut world, any_resize, QOS);
    assert_eq!((world.pod(&name), world.failures.len()), (waiting, 1));
    world.label(&name, "keep", None);
    run(&mut world, any_resize, QOS);
    assert!(world.is_ready() && world.names() != [name]);
}

#[test]
fn a_refusal_after_the_gate_has_closed_opens_it_until_the_write_is_accepted() {
    let mut world =
        resizable(2, json!({"updateStrategy": {"inPlaceUpdateStrategy": {"gracePeriodSeconds": 5}}}));
    change(&mut world, "2");
    world.settle();
    world.cluster.wait(6);
    assert_eq!(run(&mut world, any_resize, QUOTA), 1);
    assert_eq!(run(&mut world, any_resize, QUOTA), 2);
    run(&mut world, |_| false, "");
    assert_eq!((ready(&world), world.tags()), (1, vec!["1".to_owned(); 2]), "the grace period begins anew");
    for _ in 0..2 {
        world.cluster.wait(6);
        world.settle();
    }
    assert_eq!((world.is_ready(), world.tags()), (true, vec!["2".to_owned(); 2]));
}

#[test]
fn a_refusal_after_the_hook_lifts_its_hold() {
    let mut world = World::new(1, drain_hook());
    let name = world.names().remove(0);
    world.image("2");
    world.settle();
    assert_eq!(ready(&world), 0);
    world.label(&name, "drain", None);
    run(&mut world, second_image, "denied by policy");
    assert_eq!(ready(&world), 1);
}

#[test]
fn going_back_leaves_a_size_that_a_webhook_set() {
    let mut world = resizable(1, json!({"updateStrategy": {"type": "InPlaceOnly"}}));
    let name = world.names().remove(0);
    world
        .cluster
        .edit::<Pod>(&name, |pod| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "3".into());
    world.settle();
    change(&mut world, "2");
    refuse_late(&mut world, QOS);
    change(&mut world, "1");
    run(&mut world, any_resize, QOS);
    assert!(world.is_ready());
    assert_eq!(world.pod(&name).spec.containers[0].resources.requests.cpu, "3".parse().ok());
}

#[test]
fn an_image_is_tried_only_until_one_pod_has_it() {
    let mut world = World::new(5, json!({}));
    world.image("2");
    let mut dry_runs = 0;
    for _ in 0..60 {
        let plan = world.plan();
        let is_dry_run = |write: &&Write| matches!(write.verb, Verb::DryRun(_));
        dry_runs += plan.actions.iter().flat_map(|action| &action.writes).filter(is_dry_run).count();
        world.cluster.carry_out(&plan);
        world.cluster.step();
    }
    assert_eq!((dry_runs, world.is_ready()), (1, true));
}

#[test]
fn an_image_that_is_refused_behind_a_gate_closed_ahead_returns_its_pod_to_service() {
    let mut world = World::new(3, json!({}));
    world.image("2");
    refuse_late(&mut world, "denied by policy");
    assert_eq!(run(&mut world, second_image, "denied by policy"), 2);
    assert_eq!(run(&mut world, second_image, "denied by policy"), 3);
    assert_eq!((world.waits_for(), world.tags()), (Some(WaitReason::WriteRefused), vec!["1".to_owned(); 3]));
}
