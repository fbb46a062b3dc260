//! Refit's DaemonSet beside the one in kube-controller-manager, on seeded random nodes and templates.

use std::collections::BTreeSet;

use anyhow::ensure;
use fastrand::Rng;
use futures::future::join_all;
use refit_e2e::{Object, Test, sim};
use serde_json::{Value, json};

use crate::daemonset::{NATIVE_SETS, SETS, agent};

const NODES: usize = 10;
const TEMPLATES: usize = 14;
const ROUNDS: usize = 4;
/// Resource, API version, and how the sets' names begin.
const MAKES: [(&str, &str, &str); 2] =
    [(NATIVE_SETS, "apps/v1", "native"), (SETS, "apps.kruise.io/v1beta1", "refit")];
const COUNTERS: [&str; 7] = [
    "desiredNumberScheduled",
    "currentNumberScheduled",
    "numberReady",
    "numberAvailable",
    "numberUnavailable",
    "updatedNumberScheduled",
    "numberMisscheduled",
];
const KEYS: [&str; 2] = ["disk", "rack"];
const VALUES: [&str; 3] = ["1", "5", "x"];
const EFFECTS: [&str; 4] = ["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"];

fn pick<'a>(random: &mut Rng, among: &[&'a str]) -> &'a str {
    among[random.usize(..among.len())]
}

fn node_name(at: usize) -> String {
    format!("random-{at}")
}

/// One patch, so that neither controller can see a state that the other misses.
fn random_node(random: &mut Rng, at: usize) -> Value {
    let (mut labels, mut taints) = (json!({}), Vec::new());
    for key in KEYS {
        labels[key] = json!((random.u8(..4) > 0).then(|| pick(random, &VALUES)));
        if random.u8(..3) == 0 {
            taints
                .push(json!({"key": key, "value": pick(random, &VALUES), "effect": pick(random, &EFFECTS)}));
        }
    }
    if at == 0 {
        taints.push(json!({"key": "node.kubernetes.io/network-unavailable", "effect": "NoSchedule"}));
    }
    json!({"metadata": {"labels": labels}, "spec": {"taints": taints, "unschedulable": random.u8(..5) == 0}})
}

fn random_toleration(random: &mut Rng) -> Value {
    let effect = if random.bool() { "" } else { pick(random, &EFFECTS) };
    match random.u8(..6) {
        0 => json!({"operator": "Exists", "effect": effect}),
        1..=3 => json!({"key": pick(random, &KEYS), "operator": "Exists", "effect": effect}),
        _ => json!({"key": pick(random, &KEYS), "value": pick(random, &VALUES), "effect": effect}),
    }
}

fn random_term(random: &mut Rng) -> Value {
    let requirement = |random: &mut Rng| {
        let operator = pick(random, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
        let values = match operator {
            "In" | "NotIn" => vec![pick(random, &VALUES), pick(random, &VALUES)],
            "Gt" | "Lt" => vec!["3"],
            _ => Vec::new(),
        };
        json!({"key": pick(random, &KEYS), "operator": operator, "values": values})
    };
    let by_name = (random.u8(..3) == 0).then(|| {
        let operator = pick(random, &["In", "NotIn", "NotIn"]);
        json!({"key": "metadata.name", "operator": operator, "values": [node_name(random.usize(..NODES))]})
    });
    let expressions: Vec<_> = (0..random.usize(..3)).map(|_| requirement(random)).collect();
    json!({"matchExpressions": expressions, "matchFields": by_name.as_slice()})
}

fn random_placement(random: &mut Rng) -> Value {
    let tolerations: Vec<_> = (0..random.usize(..3)).map(|_| random_toleration(random)).collect();
    let mut spec =
        json!({"nodeSelector": {"pool": "random"}, "tolerations": tolerations, "hostNetwork": random.bool()});
    if random.u8(..5) == 0 {
        spec["nodeSelector"][pick(random, &KEYS)] = pick(random, &VALUES).into();
    }
    if random.u8(..3) > 0 {
        let terms: Vec<_> = (0..random.usize(1..=3)).map(|_| random_term(random)).collect();
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        spec["affinity"] = json!({"nodeAffinity": required});
    }
    spec
}

async fn create_pair(test: &Test, name: &str, placement: &Value) {
    for (_, api_version, make) in MAKES {
        let (mut set, mut spec) = (agent(api_version, &format!("{make}-{name}")), placement.clone());
        spec["containers"] = json!([{"name": "app", "image": "agent:1"}]);
        set["spec"]["template"]["spec"] = spec;
        test.create(set).await;
    }
}

async fn add_nodes(test: &Test) {
    let nodes = (0..NODES).map(|at| {
        let mut node = sim::node(&node_name(at));
        node["metadata"]["labels"]["pool"] = "random".into();
        test.add_node(node)
    });
    join_all(nodes).await;
    // Without its condition, Kubernetes would remove the first node's taint again.
    let condition = json!({"type": "NetworkUnavailable", "status": "True"});
    let patch = json!([{"op": "add", "path": "/status/conditions/-", "value": condition}]);
    test.patch("nodes", &format!("{}/status", node_name(0)), patch).await;
}

/// Changes every node, and returns once both controllers have seen that: the probes notice the last change.
async fn shuffle_nodes(test: &Test, random: &mut Rng, round: usize) {
    for at in 0..NODES {
        test.patch("nodes", &node_name(at), random_node(random, at)).await;
    }
    test.patch("nodes", &node_name(round), json!({"metadata": {"labels": {"probe": "yes"}}})).await;
    for (resource, _, make) in MAKES {
        let has_noticed = |set: &Value| set["status"]["desiredNumberScheduled"] == round + 1;
        test.wait_for_object(resource, &format!("{make}-probe"), "to see the nodes", has_noticed).await;
    }
}

/// A settled set's nodes, and its counters.
fn outcome<'a>(set: &Value, pods: &'a [Value]) -> anyhow::Result<(BTreeSet<&'a str>, [i64; 7])> {
    let own: Vec<_> = pods.iter().filter(|pod| pod["metadata"]["labels"]["app"] == set.name()).collect();
    let counters = COUNTERS.map(|counter| set.int(&format!("/status/{counter}")));
    let [desired, _, ready, .., misscheduled] = counters;
    let is_settled = set["status"]["observedGeneration"] == set["metadata"]["generation"]
        && (ready, own.len() as i64) == (desired, desired + misscheduled)
        && own.iter().all(|pod| pod.is_ready() && !pod.is_terminating());
    ensure!(is_settled, "{} has {} pods and the status {}", set.name(), own.len(), set["status"]);
    Ok((own.iter().map(|pod| pod.text("/spec/nodeName")).collect(), counters))
}

/// Waits until each pair has settled on the same outcome, and returns the counters.
async fn agreement(test: &Test, round: usize) -> Vec<[i64; 7]> {
    // With a new generation, no status from before the nodes changed can pass for settled.
    for (resource, _, _) in MAKES {
        for set in test.list(resource, "").await {
            test.patch(resource, set.name(), json!({"spec": {"revisionHistoryLimit": round + 1}})).await;
        }
    }
    test.wait_for(&format!("both controllers to agree in round {round}"), async || {
        let (natives, ours) = (test.list(NATIVE_SETS, "").await, test.list(SETS, "").await);
        let (pods, mut all) = (test.pods().await, Vec::new());
        for (native, ours) in natives.iter().zip(&ours) {
            let (expected, found) = (outcome(native, &pods)?, outcome(ours, &pods)?);
            ensure!(expected == found, "{expected:?} against {found:?} for {}", ours["spec"]["template"]);
            all.push(found.1);
        }
        Ok(all)
    })
    .await
}

#[tokio::test]
async fn both_controllers_choose_the_same_nodes_and_report_the_same_counters() {
    let seed = std::env::var("REFIT_TEST_SEED").map_or(1, |seed| seed.parse().expect("a numeric seed"));
    let (test, mut random) = (Test::exclusive().await, Rng::with_seed(seed));
    add_nodes(&test).await;
    let probe = json!({"nodeSelector": {"probe": "yes"}, "tolerations": [{"operator": "Exists"}]});
    create_pair(&test, "probe", &probe).await;

    let mut seen = Vec::new();
    for round in 0..ROUNDS {
        shuffle_nodes(&test, &mut random, round).await;
        for at in (0..TEMPLATES).filter(|_| round == 0) {
            create_pair(&test, &at.to_string(), &random_placement(&mut random)).await;
        }
        seen.extend(agreement(&test, round).await);
    }
    let sizes: BTreeSet<_> = seen.iter().map(|[desired, ..]| desired).collect();
    let has_misscheduled = seen.iter().any(|[.., misscheduled]| *misscheduled > 0);
    assert!(sizes.len() > 4 && has_misscheduled, "the cases are too alike to show much: {seen:?}");
}
