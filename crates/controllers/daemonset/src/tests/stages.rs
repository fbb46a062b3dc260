//! What staged rollouts do differently for a DaemonSet.

use refit_api::rolloutpolicy::{REQUEST, RolloutPhase, RolloutPolicy};
use refit_cache::Custom;
use serde_json::{Value, json};

use super::fixture::World;

/// A settled set on five nodes, of which `n0` and `n1` are in zone `a`, under a policy with these stages.
fn staged(stages: Value) -> World {
    let mut world = World::rolling(5, json!({"maxUnavailable": 3}));
    ["n0", "n1"].into_iter().for_each(|node| world.label_node(node, "zone", Some("a")));
    let spec = json!({"selector": {}, "kinds": ["DaemonSet"], "stages": stages});
    world.cluster.insert::<Custom<RolloutPolicy>>(json!({"metadata": {"name": "careful"}, "spec": spec}));
    world
}

/// The nodes whose pod has the template's revision, after this time.
fn reached_after(seconds: i64, world: &mut World) -> String {
    world.cluster.wait(seconds);
    world.settle();
    let (pods, target) = (world.pods(), world.status().update_revision);
    let new = pods.iter().filter(|pod| pod.meta.labels.get(refit_api::keys::REVISION) == Some(&target));
    let mut nodes: Vec<_> = new.map(|pod| pod.node.as_deref().unwrap()).collect();
    nodes.sort_unstable();
    nodes.join(" ")
}

fn phase(world: &World) -> RolloutPhase {
    world.status().rollout.unwrap().phase
}

#[test]
fn each_stage_adds_its_nodes_and_one_without_nodes_passes_at_once() {
    let zone = |name| json!({"matchLabels": {"zone": name}});
    let mut world = staged(
        json!([{"pods": 1}, {"nodes": zone("none")}, {"nodes": zone("a"), "pods": 1}, {"nodes": zone("a")}]),
    );
    world.image("2");
    assert_eq!(reached_after(0, &mut world), "n4");
    world.add_node("n5");
    assert_eq!(reached_after(0, &mut world), "n4");
    assert_eq!(reached_after(61, &mut world), "n1 n4");
    assert_eq!(reached_after(61, &mut world), "n0 n1 n4");
    assert_eq!(reached_after(61, &mut world), "n0 n1 n2 n3 n4 n5");
    reached_after(61, &mut world);
    assert_eq!(phase(&world), RolloutPhase::Passed);
}

#[test]
fn a_node_that_was_down_is_left_out_and_one_that_fails_with_the_target_holds_the_stage() {
    let mut world = staged(json!([{"pods": 1}]));
    world.fail_node("n4");
    world.cluster.wait(1);
    world.image("2");
    assert_eq!(reached_after(0, &mut world), "n3");
    world.fail_node("n3");
    assert_eq!((reached_after(6000, &mut world), phase(&world)), ("n3".into(), RolloutPhase::Running));
}

#[test]
fn a_template_that_fits_fewer_nodes_removes_no_pod_before_it_has_passed() {
    for (tag, pods) in [("broken", 5), ("2", 2)] {
        let mut world = staged(json!([{"pods": 1}]));
        world.pod_spec(json!({"nodeSelector": {"zone": "a"}}));
        world.image(tag);
        assert_eq!((reached_after(0, &mut world), world.pods().len()), ("n1".into(), 5));
        (0..2).for_each(|_| _ = reached_after(601, &mut world));
        assert_eq!(world.pods().len(), pods, "{tag}");
        assert_eq!(world.status().number_available, pods as u32);
    }
}

#[test]
fn a_node_that_only_the_target_fits_waits_for_the_window_and_loses_its_pod_in_a_rollback() {
    let mut world = World::unsettled(4, json!({"template": {"spec": {"nodeSelector": {"zone": "a"}}}}));
    world.label_node("n0", "zone", Some("a"));
    world.settle();
    let policy = json!({"metadata": {"name": "careful"}, "spec": {"selector": {}}});
    world.cluster.insert::<Custom<RolloutPolicy>>(policy);
    world.pod_spec(json!({"nodeSelector": null}));
    world.image("broken");
    assert_eq!((reached_after(0, &mut world), world.pods().len()), ("n3".into(), 2));
    assert_eq!((reached_after(601, &mut world), world.pods().len()), (String::new(), 1));
    assert_eq!(phase(&world), RolloutPhase::RolledBack);
}

#[test]
fn a_broken_pod_on_a_node_that_the_target_does_not_fit_holds_nothing_up() {
    let mut world = staged(json!([{"pods": 1}]));
    world.strategy(json!({"maxUnavailable": 1}));
    world.image("broken");
    assert_eq!(reached_after(0, &mut world), "n4");
    world.pod_spec(json!({"nodeSelector": {"zone": "a"}}));
    world.image("2");
    assert_eq!(reached_after(0, &mut world), "n1");
    (0..2).for_each(|_| _ = reached_after(61, &mut world));
    assert_eq!((phase(&world), world.pods().len()), (RolloutPhase::Passed, 2));
}

#[test]
fn a_template_that_fits_no_node_removes_no_pod_unless_its_stages_are_skipped() {
    let mut world = staged(json!([{"pods": 1}]));
    world.pod_spec(json!({"nodeSelector": {"zone": "misspelt"}}));
    reached_after(6000, &mut world);
    assert_eq!((phase(&world), world.pods().len()), (RolloutPhase::Running, 5));
    let skip = format!("skip:{}", world.status().rollout.unwrap().revision);
    world.annotate(REQUEST, &skip);
    reached_after(0, &mut world);
    assert_eq!(world.pods().len(), 0);
}
