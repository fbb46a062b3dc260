//! Decides which probes each pod gets, within the limits of the pod and of its node.

use std::collections::HashMap;
use std::sync::Arc;

use refit_api::IntOrString;
use refit_api::podprobe::{MAX_PROBE_BYTES, MAX_PROBES, MarkerProbe, NodeProbe};
use refit_cache::Pod;

use crate::snapshot::{Marker, ProbedNodeSnapshot, is_matched};

/// The spec of a NodePodProbe and its status, without the messages, take at most this much. With the daemon's limit
/// on messages, the object stays below etcd's limit of 1.5 MiB.
const NODE_BYTES: usize = 896 * 1024;
/// A probe's field names, state and times take at most this much in the spec and the status together.
const PROBE_OVERHEAD: usize = 256;
/// The same for the field names, UID and IP of a pod.
const POD_OVERHEAD: usize = 288;

/// Why a pod does not get a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ProbeObstacle {
    ContainerNotFound,
    PortNotFound,
    /// The pod shares the node's network, so another port would be the node's own.
    PortNotDeclared,
    PodLimit,
    NodeLimit,
}

/// One probe of a marker, in one pod that the marker matches.
pub(crate) struct ProbeAssignment<'a> {
    pub(crate) marker: &'a Marker,
    pub(crate) probe: &'a MarkerProbe,
    pub(crate) outcome: Result<NodeProbe, ProbeObstacle>,
}

/// Counts a pod's probes against its limits.
#[derive(Default)]
pub(crate) struct PodAllowance {
    probes: usize,
    bytes: usize,
}

impl PodAllowance {
    /// Counts the probe and returns true, unless it does not fit.
    pub(crate) fn take(&mut self, probe: &MarkerProbe) -> bool {
        let bytes = self.bytes + probe.bytes + probe.name.len();
        let fits = self.probes < MAX_PROBES && bytes <= MAX_PROBE_BYTES;
        if fits {
            *self = PodAllowance { probes: self.probes + 1, bytes };
        }
        fits
    }
}

/// Returns a pod's probes, without regard to the node's limit.
pub(crate) fn of_pod<'a>(pod: &Pod, markers: &'a [Arc<Marker>]) -> Vec<ProbeAssignment<'a>> {
    let (mut assignments, mut allowance) = (Vec::new(), PodAllowance::default());
    for marker in markers.iter().filter(|marker| is_matched(pod, marker)) {
        for probe in marker.spec.iter().flat_map(|spec| &spec.probes) {
            let outcome = resolve(pod, marker, probe).and_then(|resolved| {
                allowance.take(probe).then_some(resolved).ok_or(ProbeObstacle::PodLimit)
            });
            assignments.push(ProbeAssignment { marker, probe, outcome });
        }
    }
    assignments
}

fn resolve(pod: &Pod, marker: &Marker, given: &MarkerProbe) -> Result<NodeProbe, ProbeObstacle> {
    let container = pod.container(&given.container).ok_or(ProbeObstacle::ContainerNotFound)?;
    let mut probe = given.probe.clone();
    if let Some(port) = probe.port_mut() {
        let declared = container.tcp_ports.iter().find(|declared| match &*port {
            IntOrString::Int(number) => i64::from(declared.number) == *number,
            IntOrString::String(name) => *declared.name == **name,
        });
        match declared {
            Some(declared) => *port = IntOrString::Int(declared.number.into()),
            None if matches!(port, IntOrString::String(_)) => return Err(ProbeObstacle::PortNotFound),
            None if pod.spec.has_host_network => return Err(ProbeObstacle::PortNotDeclared),
            None => {}
        }
    }
    let name = format!("{}#{}", marker.meta.name, given.name);
    Ok(NodeProbe { name, container_name: given.container.clone(), probe })
}

/// Returns the matched pods of a node, each with its probes.
pub(crate) fn of_node(snapshot: &ProbedNodeSnapshot) -> Vec<(&Pod, Vec<ProbeAssignment<'_>>)> {
    let pods = snapshot.pods.iter().filter_map(|pod| {
        let assignments = of_pod(pod, snapshot.markers.get(&pod.meta.namespace)?);
        (!assignments.is_empty()).then_some((&**pod, assignments))
    });
    let mut pods: Vec<_> = pods.collect();
    if !snapshot.node.is_virtual() {
        share_node(&mut pods);
    }
    pods
}

/// Leaves out what does not fit into the node's object, always from the namespace that asks for the most. Within a
/// namespace, the newest pods go without.
fn share_node(pods: &mut [(&Pod, Vec<ProbeAssignment<'_>>)]) {
    let mut by_age: Vec<_> = pods.iter_mut().collect();
    by_age.sort_by_key(|(pod, _)| pod.meta.created);
    let (mut asked_by_namespace, mut requests) = (HashMap::new(), Vec::new());
    for (pod, assignments) in by_age {
        let asked = asked_by_namespace.entry(pod.meta.namespace.clone()).or_insert(0);
        let mut of_pod = POD_OVERHEAD + 2 * (pod.meta.name.len() + pod.meta.namespace.len());
        for assignment in assignments {
            let Ok(NodeProbe { name, container_name, .. }) = &assignment.outcome else { continue };
            // The name stands in the spec, in the result and in a problem.
            let of_names = 3 * refit_api::go::json(name).len() + container_name.len();
            let bytes = std::mem::take(&mut of_pod) + PROBE_OVERHEAD + of_names + assignment.probe.bytes;
            *asked += bytes;
            requests.push((*asked, bytes, assignment));
        }
    }
    requests.sort_by_key(|(asked_so_far, ..)| *asked_so_far);
    let mut total = 0;
    for (_, bytes, assignment) in requests {
        total += bytes;
        if total > NODE_BYTES {
            assignment.outcome = Err(ProbeObstacle::NodeLimit);
        }
    }
}

/// Returns whether an earlier probe of the pod sets the condition type of the probe at `index`.
pub(crate) fn is_condition_taken(assignments: &[ProbeAssignment<'_>], index: usize) -> bool {
    let wanted = &assignments[index].probe.condition_type;
    wanted.is_some()
        && assignments[..index].iter().any(|it| it.outcome.is_ok() && it.probe.condition_type == *wanted)
}
