//! Plans one node's NodePodProbe, and the marks of the node's pods.

use refit_api::podprobe::{NodeProbe, PodProbes};
use refit_cache::{Pod, Uid, View};
use refit_runtime::{Action, Event, Failure, Intent, Plan, ReconcileContext, Target, Write};
use serde_json::json;

use super::assign::{self, ProbeAssignment};
use super::marks;
use crate::snapshot::ProbedNodeSnapshot;
use crate::snapshot::node_probes::{NodeProbes, ProbedPod};

pub(crate) fn plan(snapshot: &ProbedNodeSnapshot, reconcile: ReconcileContext<'_>) -> Plan {
    let (mut plan, node) = (Plan::default(), &snapshot.node);
    if node.is_virtual() && !snapshot.serves_virtual_nodes {
        return plan;
    }
    let pods = assign::of_node(snapshot);
    if !node.is_virtual() {
        plan.actions
            .extend(spec_change(snapshot, pods.iter().filter_map(|(pod, all)| entry(pod, all)).collect()));
    }
    for (pod, assignments) in &pods {
        let write = if node.is_virtual() {
            marks::from_conditions(pod, assignments)
        } else {
            let stored = node.stored.as_ref().and_then(|stored| stored.pod(&pod.meta.uid));
            stored.and_then(|stored| marks::from_results(pod, assignments, stored))
        };
        let Some(write) = write else { continue };
        let action = Action::new(Intent::Maintain, &pod.meta.key().to_string(), vec![write]);
        if let Some(failure) = reconcile.failure_of(&action) {
            plan.events.extend(refusal_events(pod, assignments, failure));
        }
        plan.actions.push(action);
    }
    plan
}

/// The runtime reports a failed write on the node, where the markers' authors would not look.
fn refusal_events(pod: &Pod, assignments: &[ProbeAssignment<'_>], failure: &Failure) -> Vec<Event> {
    let event = |assignment: &ProbeAssignment<'_>| Event {
        on: Some(Target::any_state(assignment.marker)),
        subject: Some(pod.meta.name.clone()),
        cause: Some(failure.error.message.clone()),
        ..Event::warning("FailedMarkPod", "Cannot write the results to")
    };
    let mut events: Vec<_> = assignments.iter().map(event).collect();
    events.dedup();
    events
}

/// The plan for a NodePodProbe whose node is gone, terminating or virtual.
pub(crate) fn removal(stored: &NodeProbes) -> Plan {
    Action::new(Intent::Delete, &stored.meta.name, vec![Write::delete(Target::any_state(stored))]).into()
}

fn entry(pod: &Pod, assignments: &[ProbeAssignment<'_>]) -> Option<PodProbes> {
    let probes: Vec<NodeProbe> = assignments.iter().filter_map(|it| it.outcome.clone().ok()).collect();
    (!probes.is_empty()).then(|| PodProbes {
        name: pod.meta.name.to_string(),
        namespace: pod.meta.namespace.to_string(),
        uid: pod.meta.uid.to_string(),
        ip: pod.ip.map(|ip| ip.to_string()).unwrap_or_default(),
        probes,
    })
}

fn spec_change(snapshot: &ProbedNodeSnapshot, wanted: Vec<PodProbes>) -> Option<Action> {
    let node = &snapshot.node.node;
    let (intent, write) = match &snapshot.node.stored {
        None if !node.is_ready && wanted.is_empty() => return None,
        None => {
            let spec = if wanted.is_empty() { json!({}) } else { json!({"podProbes": wanted}) };
            (Intent::Create, Write::create(NodeProbes::RESOURCE, node.meta.key(), json!({"spec": spec})))
        }
        Some(stored) if stored.pods.len() == wanted.len() && stored.pods.iter().zip(&wanted).all(is_same) => {
            return None;
        }
        // Only the manager writes the spec, so the daemon's writes to the status need not get in the way.
        Some(stored) => {
            let patch = json!({"spec": {"podProbes": (!wanted.is_empty()).then_some(wanted)}});
            (Intent::Maintain, Write::patch(Target::any_state(&**stored), patch))
        }
    };
    Some(Action::new(intent, &node.meta.name, vec![write]))
}

fn is_same((stored, wanted): (&ProbedPod, &PodProbes)) -> bool {
    (&*stored.key.namespace, &*stored.key.name, &*stored.ip)
        == (&*wanted.namespace, &*wanted.name, &*wanted.ip)
        && stored.uid == Uid::from(wanted.uid.as_str())
        && *stored.probes == wanted.probes
}
