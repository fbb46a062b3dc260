//! The controllers, and the stores from which they gather their snapshots.

pub(crate) mod marker;
pub(crate) mod node;
pub(crate) mod turned_off;

use std::collections::HashMap;

use refit_api::Gate;
use refit_cache::{Index, Node, Pod, Store, Text};
use refit_runtime::Context;

use crate::snapshot::node_probes::NodeProbes;
use crate::snapshot::{Marker, ProbedNode, ProbedNodeSnapshot, in_force};

#[derive(Clone)]
struct ProbeStores {
    markers: Store<Marker>,
    pods: Store<Pod>,
    nodes: Store<Node>,
    node_probes: Store<NodeProbes>,
    serves_virtual_nodes: bool,
}

impl ProbeStores {
    fn of(context: &Context) -> Self {
        let cache = &context.cache;
        ProbeStores {
            markers: cache.store(),
            pods: cache.store(),
            nodes: cache.store(),
            node_probes: cache.store(),
            serves_virtual_nodes: context.gates.is_on(Gate::EnablePodProbeMarkerOnServerless),
        }
    }

    fn node(&self, name: &str) -> Option<ProbedNode> {
        let cluster = Text::default();
        let node = self.nodes.get(&cluster, name).filter(|node| !node.meta.terminating)?;
        Some(ProbedNode { node, stored: self.node_probes.get(&cluster, name) })
    }

    fn whole_node(&self, node: ProbedNode) -> ProbedNodeSnapshot {
        let pods = self.pods.indexed(&Index::OnNode(node.node.meta.name.as_str().into()));
        let mut markers = HashMap::new();
        for namespace in pods.iter().map(|pod| &pod.meta.namespace) {
            markers
                .entry(namespace.clone())
                .or_insert_with(|| in_force(self.markers.in_namespace(namespace)));
        }
        ProbedNodeSnapshot { node, pods, markers, serves_virtual_nodes: self.serves_virtual_nodes }
    }
}

/// Returns whether a change to a marker can change which probes any pod gets, or what their results do.
fn changes_probes(old: Option<&Marker>, new: Option<&Marker>) -> bool {
    let outline =
        |marker: &Marker| (marker.meta.uid.clone(), marker.meta.generation, marker.meta.terminating);
    old.map(outline) != new.map(outline)
}
