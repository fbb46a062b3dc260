//! Turns a pod into a member of a subset.

use refit_api::json::items;
use refit_api::workloadspread::{MEMBERSHIP, Membership, PINNED, Pinned, SpreadSubset, WorkloadSpread};
use refit_api::{FieldError, go, keys, merge};
use serde_json::{Value, json};

use crate::membership::cost_within;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Applies the subset at `position` to the pod. It fails if the subset's patch cannot be applied.
pub(crate) fn inject(
    pod: &mut Value,
    spread: &WorkloadSpread,
    position: usize,
    membership: &Membership,
) -> Result<(), FieldError> {
    let subset = &spread.subsets[position];
    constrain(field(pod, &["spec"]), subset);
    if let Some(patch) = &subset.patch {
        let class = pod["spec"]["priorityClassName"].clone();
        merge::strategic(pod, patch)?;
        if pod["spec"]["priorityClassName"] != class {
            forget_priority(pod, patch);
        }
        let pinned = Pinned::by(patch);
        if !pinned.is_empty() {
            annotate(pod, PINNED, pinned);
        }
    }
    if spread.target.heeds_costs() {
        // This is nearly always the cost that the controller would write a moment later, so it saves a write.
        annotate(pod, keys::DELETION_COST, cost_within(position, spread.subsets.len()).to_string());
    }
    annotate(pod, MEMBERSHIP, go::json(membership));
    Ok(())
}

/// Adds the subset's tolerations and node terms to a pod's spec.
pub(crate) fn constrain(spec: &mut Value, subset: &SpreadSubset) {
    append(spec, "tolerations", &subset.tolerations);
    let affinity = field(spec, &["affinity", "nodeAffinity"]);
    if affinity.is_null() {
        *affinity = json!({});
    }
    append(affinity, PREFERRED, &subset.preferred);
    let Some(required) = &subset.required else { return };
    let terms = field(affinity, &[REQUIRED, "nodeSelectorTerms"]);
    if terms.as_array().is_none_or(Vec::is_empty) {
        *terms = json!([{}]);
    }
    for term in terms.as_array_mut().into_iter().flatten() {
        for part in ["matchExpressions", "matchFields"] {
            append(term, part, items(&required[part]));
        }
    }
}

/// Removes the fields that the API server derived from the old PriorityClass, since it refuses a pod in which they
/// contradict the new class.
fn forget_priority(pod: &mut Value, patch: &Value) {
    if let Some(spec) = pod["spec"].as_object_mut() {
        spec.remove("priority");
        if patch["spec"]["preemptionPolicy"].is_null() {
            spec.remove("preemptionPolicy");
        }
    }
}

pub(crate) fn annotate(pod: &mut Value, key: &str, value: String) {
    *field(pod, &["metadata", "annotations", key]) = value.into();
}

fn append(object: &mut Value, key: &str, more: &[Value]) {
    if !more.is_empty() {
        match field(object, &[key]) {
            Value::Array(list) => list.extend_from_slice(more),
            absent => *absent = more.into(),
        }
    }
}

/// Returns the value at `path`, and creates the objects that lead to it.
fn field<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(value, |value, key| {
        if !value.is_object() {
            *value = json!({});
        }
        &mut value[*key]
    })
}
