//! What a pause, a partition and the rollout's selector keep from the nodes.

use serde_json::json;

use super::fixture::World;

#[test]
fn a_node_that_joins_gets_the_revision_of_the_held_pods_and_keeps_it() {
    let holds = [
        (json!({"paused": true}), "1 1 1 1 1"),
        (json!({"partition": 2}), "1 1 2 1 1"),
        (json!({"partition": "70%"}), "1 1 2 1 1"),
        (json!({"partition": 2, "maxSurge": 1}), "1 1 2 1 1"),
        (json!({"selector": {"matchLabels": {"canary": "yes"}}}), "1 1 2 1 1"),
    ];
    for (rolling, expected) in holds {
        let mut world = World::rolling(3, rolling.clone());
        world.label_node("n2", "canary", Some("yes"));
        world.roll_out("2");
        ["n3", "n4"].iter().for_each(|node| world.add_node(node));
        world.settle();
        assert_eq!(world.tags(), expected, "{rolling}");
    }
}

#[test]
fn a_new_partition_counts_the_nodes_that_have_joined() {
    let mut world = World::rolling(3, json!({"partition": 2}));
    world.roll_out("2");
    world.add_node("n3");
    world.settle();
    world.strategy(json!({"partition": 1}));
    world.settle();
    assert_eq!(world.tags(), "1 2 2 2");
}

#[test]
fn kruise_rollouts_gets_as_many_updated_nodes_as_its_partition_leaves() {
    let mut world = World::rolling(3, json!({"partition": 2}));
    world.annotate("rollouts.kruise.io/in-progressing", "{}");
    world.roll_out("2");
    world.add_node("n3");
    world.settle();
    assert_eq!(world.tags(), "1 1 2 2");
}

#[test]
fn the_last_held_pod_returns_as_it_was_also_after_a_takeover() {
    let mut world = World::rolling(3, json!({"partition": 1}));
    world.cluster.wait(1);
    world.roll_out("2");
    world.forget_records();
    world.settle();
    world.evict("n0");
    world.settle();
    assert_eq!(world.tags(), "1 2 2");
}

#[test]
fn a_pause_holds_the_removals_of_a_mistyped_placement_and_still_serves_new_nodes() {
    let term = json!({"matchExpressions": [{"key": "typo", "operator": "Exists"}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let mistakes = [
        json!({"nodeSelector": {"typo": "yes"}}),
        json!({"affinity": {"nodeAffinity": required}}),
        json!({"tolerations": [{"key": "typo", "operator": "Exists"}]}),
    ];
    for mistake in mistakes {
        let tolerant = json!({"template": {"spec": {"tolerations": [{"key": "gpu", "operator": "Exists"}]}}});
        let mut world = World::new(2, tolerant);
        let before = world.on("n0");
        world.strategy(json!({"paused": true}));
        world.pod_spec(mistake.clone());
        world.add_node("n2");
        ["n0", "n1", "n2"].iter().for_each(|node| world.taint(node, "gpu:NoExecute"));
        world.settle();
        assert_eq!((&*world.tags(), world.on("n0")), ("1 1 1", before), "{mistake}");
        let ready = world.condition("Ready");
        assert!(
            ready.reason == "Paused" && ready.message.contains("removes the pods of 3 nodes"),
            "{ready:?}"
        );

        world.strategy(json!({"paused": false}));
        world.settle();
        assert_eq!(world.tags(), "- - -");
    }
}
