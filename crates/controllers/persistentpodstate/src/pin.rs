//! Writes a record into a new pod.

use refit_api::json::{each, fill, items, set, set_metadata};
use refit_api::persistentpodstate::{INJECTED, PersistentPodState, PodRecord, PreferredTopology};
use serde_json::{Value, json};

const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Sends the pod to where `record` says. Doing so twice changes nothing more, which matters because a pod can pass
/// both of Refit's entries, and during a takeover OpenKruise's too.
pub(crate) fn pin(pod: &mut Value, state_name: &str, state: &PersistentPodState, record: &PodRecord) {
    let terms: Vec<_> = state.preferred.iter().filter_map(|topology| term(topology, record)).collect();
    if terms.is_empty() && record.labels(&state.required).next().is_none() {
        return;
    }
    for (key, value) in record.labels(&state.required) {
        fill(pod, "spec.nodeSelector", json!({}));
        each(pod, "spec.nodeSelector", &mut |selector| set(selector, key, value));
    }
    if !terms.is_empty() {
        fill(pod, "spec.affinity.nodeAffinity", json!({}));
        each(pod, "spec.affinity.nodeAffinity", &mut |affinity| {
            let present = items(&affinity[PREFERRED]);
            let missing = terms.iter().filter(|term| !present.contains(term));
            let all: Vec<_> = present.iter().chain(missing).cloned().collect();
            set(affinity, PREFERRED, all);
        });
    }
    set_metadata(pod, "annotations", INJECTED, state_name);
}

/// Returns `None` if none of the keys is recorded.
fn term(topology: &PreferredTopology, record: &PodRecord) -> Option<Value> {
    let expression = |(key, value)| json!({"key": key, "operator": "In", "values": [value]});
    let expressions: Vec<_> = record.labels(&topology.keys).map(expression).collect();
    (!expressions.is_empty())
        .then(|| json!({"weight": topology.weight, "preference": {"matchExpressions": expressions}}))
}
