//! What the planners may know.

pub(crate) mod node_probes;

use std::collections::HashMap;
use std::sync::Arc;

use refit_api::Time;
use refit_api::podprobe::PodProbeMarker;
use refit_cache::{Custom, Node, Pod, Text};

use self::node_probes::NodeProbes;

pub(crate) type Marker = Custom<PodProbeMarker>;

/// The input of the plan for one node.
pub(crate) struct ProbedNodeSnapshot {
    pub(crate) node: ProbedNode,
    /// The pods that are bound to the node.
    pub(crate) pods: Vec<Arc<Pod>>,
    /// The markers [`in_force`] in those pods' namespaces.
    pub(crate) markers: HashMap<Text, Vec<Arc<Marker>>>,
    pub(crate) serves_virtual_nodes: bool,
}

/// The input of the plan for one marker.
pub(crate) struct Snapshot<'a> {
    pub(crate) marker: &'a Marker,
    /// The markers [`in_force`] in the marker's namespace.
    pub(crate) markers: Vec<Arc<Marker>>,
    /// The pods of the marker's namespace.
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) node: &'a dyn Fn(&str) -> Option<ProbedNode>,
    /// Gathers all that shares a node. That takes a while, so it is done only for nodes that lack a probe.
    pub(crate) whole_node: &'a dyn Fn(ProbedNode) -> ProbedNodeSnapshot,
    pub(crate) serves_virtual_nodes: bool,
    pub(crate) now: Time,
}

/// A node that is not being deleted, with its NodePodProbe.
#[derive(Clone)]
pub(crate) struct ProbedNode {
    pub(crate) node: Arc<Node>,
    pub(crate) stored: Option<Arc<NodeProbes>>,
}

impl ProbedNode {
    pub(crate) fn is_virtual(&self) -> bool {
        self.node.meta.labels.get("type") == Some("virtual-kubelet")
    }
}

/// Returns the markers that act on pods. The oldest come first, so that a new marker displaces none of their probes.
pub(crate) fn in_force(mut markers: Vec<Arc<Marker>>) -> Vec<Arc<Marker>> {
    markers.retain(|marker| marker.spec.is_ok() && !marker.meta.terminating);
    markers.sort_by(|a, b| (a.meta.created, &a.meta.name).cmp(&(b.meta.created, &b.meta.name)));
    markers
}

/// Returns whether the marker's probes are meant for the pod.
pub(crate) fn is_matched(pod: &Pod, marker: &Marker) -> bool {
    pod.is_active()
        && pod.is_initialized
        && pod.node.is_some()
        && marker.spec.as_ref().is_ok_and(|spec| pod.meta.labels.matches(&spec.selector))
}
