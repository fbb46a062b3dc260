//! Gets a pod onto one chosen node, whatever state that node is in, as a DaemonSet does.

use refit_api::Template;
use refit_cache::{Pod, Text};

use refit_scheduling::{Effect, Placement, Toleration};
use serde_json::{Value, json};

use crate::NewPod;

/// The taints that Kubernetes' DaemonSet pods tolerate. The last applies only to pods on the host's network.
const TOLERATED: [(&str, Effect); 7] = [
    ("node.kubernetes.io/not-ready", Effect::NoExecute),
    ("node.kubernetes.io/unreachable", Effect::NoExecute),
    ("node.kubernetes.io/disk-pressure", Effect::NoSchedule),
    ("node.kubernetes.io/memory-pressure", Effect::NoSchedule),
    ("node.kubernetes.io/pid-pressure", Effect::NoSchedule),
    ("node.kubernetes.io/unschedulable", Effect::NoSchedule),
    ("node.kubernetes.io/network-unavailable", Effect::NoSchedule),
];

const OWN_SCHEDULER: &str = "kubernetes.io/daemonset-controller";

fn tolerated(pod_spec: &Value) -> &'static [(&'static str, Effect)] {
    &TOLERATED[..TOLERATED.len() - usize::from(pod_spec["hostNetwork"] != true)]
}

/// Says where the template's pods may run once [`add_tolerations`] has been applied. The error names the field.
pub fn placement(template: &Template) -> Result<Placement, String> {
    let spec = &template.to_value()["spec"];
    let placement = Placement::parse(spec).map_err(|error| format!("spec.template.spec.{error}"))?;
    Ok(placement.tolerating(tolerated(spec).iter().map(|(key, effect)| Toleration::exists(key, *effect))))
}

/// The node that the pod is bound to, or meant for.
pub fn node_of(pod: &Pod) -> Option<&Text> {
    pod.node.as_ref().or(pod.pinned_to.as_ref())
}

/// Adds the tolerations that a DaemonSet's pods get.
///
/// The template's own toleration of the same taint is replaced, since a time limit would evict the pod.
pub fn add_tolerations(pod: &mut NewPod) {
    for (key, effect) in tolerated(pod.spec()) {
        let wanted = json!({"key": key, "operator": "Exists", "effect": effect.as_str()});
        let is_same = |own: &Value| {
            ["key", "operator", "effect"].iter().all(|field| own[field] == wanted[field])
                && own["value"].as_str().is_none_or(str::is_empty)
        };
        let tolerations = pod.list("tolerations");
        if !tolerations.iter().any(is_same) {
            tolerations.push(wanted.clone());
        }
        tolerations.iter_mut().filter(|own| is_same(own)).for_each(|own| *own = wanted.clone());
    }
}

/// Requires the node by affinity, so that the scheduler still checks resources and preempts other pods.
/// This replaces the template's required node affinity, which the caller must have checked with [`placement`].
pub fn pin(pod: &mut NewPod, node: &str) {
    let mut affinity = pod.spec();
    for field in ["affinity", "nodeAffinity"] {
        affinity = &mut affinity[field];
        if !affinity.is_object() {
            *affinity = json!({});
        }
    }
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    affinity["requiredDuringSchedulingIgnoredDuringExecution"] = json!({"nodeSelectorTerms": [term]});
}

/// Sets `nodeName`, so that the pod bypasses the scheduler.
pub fn bind(pod: &mut NewPod, node: &str) {
    pod.spec()["nodeName"] = node.into();
    pod.spec()["schedulerName"] = OWN_SCHEDULER.into();
}
