//! In the end the nodes have exactly the marker's probes, and the pods exactly the marks of their results.

use std::collections::BTreeSet;

use refit_api::json::items;
use serde_json::{Value, json};

use super::expect;
use crate::kinds::{self, probes::MARK};
use crate::pod;
use crate::store::{StoredObject, text};
use crate::workload::NAME;
use crate::world::SimulatedWorld;

pub(super) fn check_when_settled(world: &SimulatedWorld) -> Result<(), String> {
    let Some(marker) = world.store.get(kinds::MARKER, NAME) else { return Ok(()) };
    let is_matched = |pod: &StoredObject| {
        let has_node = pod::node(pod).is_some_and(|node| world.store.get(kinds::NODE, node).is_some());
        has_node && pod.is_selected() && pod::is_active(pod) && pod::condition(pod, "Initialized").is_object()
    };
    let (probe, mut wanted) = (&marker["spec"]["probes"][0], BTreeSet::new());
    for pod in world.store.all(kinds::POD).filter(|pod| is_matched(pod)) {
        let name = format!("{NAME}#{}", text(&probe["name"]));
        let probes = json!([{"name": name, "containerName": "app", "probe": probe["probe"]}]);
        wanted.insert(json!([pod::node(pod), pod.uid(), probes]).to_string());

        let is_up = pod::condition(pod, "ContainersReady")["status"] == "True";
        let marks = match is_up && probe["probe"]["exec"]["command"][0] == "true" {
            true => json!([
                "True",
                probe["markerPolicy"][0]["labels"][MARK],
                probe["markerPolicy"][0]["annotations"][MARK]
            ]),
            false => json!(["False", Value::Null, Value::Null]),
        };
        let metadata = &pod["metadata"];
        let found = json!([
            pod::condition(pod, MARK)["status"],
            metadata["labels"][MARK],
            metadata["annotations"][MARK]
        ]);
        expect(&format!("the marks of {}", pod.name()), found, marks)?;
    }
    expect("matchedPods", marker["status"]["matchedPods"].as_u64().unwrap_or(0), wanted.len() as u64)?;
    let mut on_nodes = BTreeSet::new();
    for node in world.store.all(kinds::NODE_PROBES) {
        expect(
            &format!("the node {} exists", node.name()),
            world.store.get(kinds::NODE, node.name()).is_some(),
            true,
        )?;
        let entries = items(&node["spec"]["podProbes"]).iter();
        on_nodes.extend(entries.map(|entry| json!([node.name(), entry["uid"], entry["probes"]]).to_string()));
    }
    expect("the nodes' probes", on_nodes, wanted)
}
