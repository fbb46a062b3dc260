//! Which nodes get a pod, and what that pod looks like.

use refit_api::keys;
use refit_cache::{Namespace, Node, Revision};
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::fixture::{Set, World};
use crate::controller::is_affected;

fn toleration_keys(pod: &Value) -> Vec<&str> {
    let tolerations = pod["spec"]["tolerations"].as_array().unwrap().iter();
    tolerations
        .map(|found| found["key"].as_str().unwrap().trim_start_matches("node.kubernetes.io/"))
        .collect()
}

#[test]
fn only_a_no_execute_taint_removes_a_running_pod() {
    let mut world = World::new(10, json!({}));
    world.taint("n0", "node.kubernetes.io/unschedulable:NoSchedule");
    world.taint("n1", "gpu:NoSchedule");
    world.taint("n2", "gpu:NoExecute");
    world.taint("n3", "gpu:PreferNoSchedule");
    world.settle();
    assert_eq!(world.tags(), "1 1 - 1 1 1 1 1 1 1");
    assert_eq!(world.counters(), [8, 8, 8, 8, 8, 1]);

    ["n0", "n1", "n3"].iter().for_each(|node| world.evict(node));
    world.settle();
    assert_eq!(world.tags(), "1 - - 1 1 1 1 1 1 1");
}

#[test]
fn pods_follow_node_labels_even_while_paused() {
    let mut world = World::new(3, json!({"template": {"spec": {"nodeSelector": {"agent": "yes"}}}}));
    world.strategy(json!({"paused": true}));
    ["n0", "n1"].iter().for_each(|node| world.label_node(node, "agent", Some("yes")));
    world.settle();
    assert_eq!(world.tags(), "1 1 -");
    ["n0", "n1"].iter().for_each(|node| world.label_node(node, "agent", None));
    assert_eq!(world.next(Intent::Delete), ["n0", "n1"]);
}

#[test]
fn a_namespaces_node_selector_keeps_new_pods_off_other_nodes_and_removes_no_running_one() {
    let mut world = World::new(3, json!({}));
    ["n0", "n1"].iter().for_each(|node| world.label_node(node, "pool", Some("a")));
    let annotations = json!({"openshift.io/node-selector": "pool=a"});
    world.cluster.insert::<Namespace>(json!({"metadata": {"name": "shop", "annotations": annotations}}));
    world.add_node("n3");
    world.image("2");
    world.settle();
    assert_eq!(world.tags(), "2 2 1 -");
    assert_eq!(world.counters(), [2, 2, 2, 2, 2, 1]);
}

#[test]
fn only_host_network_pods_go_to_a_node_without_a_network() {
    let mut world = World::unsettled(1, json!({}));
    world.taint("n0", "node.kubernetes.io/network-unavailable:NoSchedule");
    world.settle();
    assert_eq!(world.tags(), "-");
    world.pod_spec(json!({"hostNetwork": true}));
    world.settle();
    assert_eq!(toleration_keys(&world.json_on("n0")).last(), Some(&"network-unavailable"));
}

#[test]
fn default_tolerations_follow_the_templates_own_and_lift_their_time_limits() {
    let own = json!([
        {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5},
        {"key": "gpu", "operator": "Exists"},
    ]);
    let pod = World::new(1, json!({"template": {"spec": {"tolerations": own}}})).json_on("n0");
    assert_eq!(
        toleration_keys(&pod),
        [
            "unreachable",
            "gpu",
            "not-ready",
            "disk-pressure",
            "memory-pressure",
            "pid-pressure",
            "unschedulable"
        ]
    );
    assert_eq!(pod["spec"]["tolerations"][0].get("tolerationSeconds"), None);
}

#[test]
fn the_node_replaces_the_required_affinity_and_other_affinity_stays() {
    let term = json!({"matchExpressions": [{"key": "gpu", "operator": "DoesNotExist"}]});
    let preferred = json!([{"weight": 1, "preference": term}]);
    let affinity = json!({"nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term, term]},
        "preferredDuringSchedulingIgnoredDuringExecution": preferred,
    }});
    let mut world = World::unsettled(1, json!({"template": {"spec": {"affinity": affinity}}}));
    world.reconcile();
    let spec = &world.json_on("n0")["spec"];
    let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n0"]}]});
    let expected = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [by_name]},
        "preferredDuringSchedulingIgnoredDuringExecution": preferred,
    });
    assert_eq!((&spec["affinity"]["nodeAffinity"], spec.get("nodeName")), (&expected, None));
}

#[test]
fn without_the_scheduler_a_pod_names_its_node() {
    let mut world = World { bypasses_scheduler: true, ..World::unsettled(1, json!({})) };
    world.reconcile();
    let spec = &world.json_on("n0")["spec"];
    assert_eq!((&spec["nodeName"], spec.get("affinity")), (&json!("n0"), None));
    assert_eq!(spec["schedulerName"], "kubernetes.io/daemonset-controller");
}

#[test]
fn a_pod_carries_the_bare_hash_and_no_lifecycle_state() {
    let world = World::new(1, json!({}));
    let (metadata, hash) = (&world.json_on("n0")["metadata"], world.status().update_revision);
    assert_eq!(metadata["labels"], json!({"app": "web", keys::REVISION: hash}));
    assert_eq!(metadata["generateName"], "web-");
    assert_eq!(metadata["ownerReferences"][0]["apiVersion"], "apps.kruise.io/v1beta1");
    let revision = world.cluster.view::<Revision>(&format!("web-{hash}")).unwrap();
    assert_eq!(revision.meta.labels.get(keys::REVISION), Some(&*hash));
}

#[test]
fn a_long_name_still_gives_pod_names_of_63_bytes() {
    assert_eq!(refit_pods::names::prefix(&"a".repeat(253)), "a".repeat(58));
}

#[test]
fn of_the_pods_of_a_deleted_node_only_an_unbound_one_is_deleted() {
    let mut world = World::new(1, json!({}));
    world.add_node("n1");
    world.reconcile();
    ["n0", "n1"].iter().for_each(|node| world.cluster.delete::<Node>(node));
    assert_eq!(world.next(Intent::Delete), ["n1"]);
}

#[test]
fn a_node_wakes_only_the_sets_that_its_change_matters_to() {
    let mut world = World::rolling(1, json!({"selector": {"matchLabels": {"canary": "yes"}}}));
    let spec = world.cluster.view::<Set>("web").unwrap().spec.clone().unwrap();
    let mut wakes = |patch: Value| {
        let before = world.cluster.view::<Node>("n0");
        world.cluster.patch::<Node>("n0", patch);
        is_affected(&spec, before.as_deref(), world.cluster.view::<Node>("n0").as_deref())
    };
    assert!(!wakes(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})));
    assert!(!wakes(json!({"metadata": {"labels": {"rack": "7"}}})));
    assert!(!wakes(
        json!({"spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"}]}})
    ));
    assert!(wakes(json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}})));
    assert!(wakes(json!({"metadata": {"labels": {"canary": "yes"}}})));
    assert!(is_affected(&spec, world.cluster.view::<Node>("n0").as_deref(), None));
}

#[test]
fn partitioned_scaling_reaches_the_nodes_in_stages() {
    let staged = json!({"scaleStrategy": {"partitionedScaling": true}});
    let mut world = World::unsettled(10, staged);
    world.strategy(json!({"partition": "70%"}));
    world.settle();
    assert_eq!(world.tags(), "1 1 1 - - - - - - -");
    assert_eq!((world.counters(), world.status().number_unavailable), ([10, 3, 3, 3, 3, 0], 7));
    assert_eq!(world.condition("Ready").reason, "PartitionReached");

    world.strategy(json!({"partition": 4}));
    world.settle();
    assert_eq!(world.tags(), "1 1 1 1 1 1 - - - -");
}

#[test]
fn nodes_that_partitioned_scaling_leaves_empty_do_not_stall_a_rollout() {
    let mut world = World::unsettled(4, json!({"scaleStrategy": {"partitionedScaling": true}}));
    world.strategy(json!({"partition": 1}));
    world.settle();
    world.roll_out("2");
    assert_eq!(world.tags(), "1 2 2 2");
}
