//! How two templates differ, and whether a running pod can follow.

use std::collections::BTreeSet;

use serde_json::Value;

use super::defaults::pull_policy_for;
use super::normalize;
use crate::json::{is_unset, items, set};
use crate::{Gate, Gates, Quantity};

/// What changes in a pod that is updated in place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InPlaceDifference {
    /// Containers with another image.
    pub images: BTreeSet<String>,
    /// Containers with other cpu or memory.
    pub resources: BTreeSet<String>,
    /// Keys added, changed or removed.
    pub labels: BTreeSet<String>,
    /// Keys added, changed or removed.
    pub annotations: BTreeSet<String>,
    /// Finalizers added or removed.
    pub finalizers: BTreeSet<String>,
}

/// The path of the first field in which two values differ, such as `spec.containers[0].env[1].value`.
/// It compares literally, so [`normalize`] templates first.
pub fn first_difference(a: &Value, b: &Value) -> Option<String> {
    difference(Some(a), Some(b)).map(|path| path.trim_start_matches('.').to_owned())
}

fn difference(a: Option<&Value>, b: Option<&Value>) -> Option<String> {
    match (a, b) {
        _ if a == b => None,
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            let keys: BTreeSet<_> = a.keys().chain(b.keys()).collect();
            keys.into_iter().find_map(|key| {
                let rest = difference(a.get(key), b.get(key))?;
                Some(if key.contains(['.', '/']) {
                    format!("[{key}]{rest}")
                } else {
                    format!(".{key}{rest}")
                })
            })
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => (0..a.len().max(b.len()))
            .find_map(|index| Some(format!("[{index}]{}", difference(a.get(index), b.get(index))?))),
        _ => Some(String::new()),
    }
}

/// Returns what must change to bring a pod of template `old` to template `new` in place. The error is the path of a
/// field that cannot change in a running pod.
pub fn in_place_difference(old: &Value, new: &Value, gates: &Gates) -> Result<InPlaceDifference, String> {
    let (from, to) = (normalize(old), normalize(new));
    let mut change = InPlaceDifference {
        labels: changed_keys(&from["metadata"]["labels"], &to["metadata"]["labels"]),
        annotations: changed_keys(&from["metadata"]["annotations"], &to["metadata"]["annotations"]),
        finalizers: &finalizers(&from) ^ &finalizers(&to),
        ..InPlaceDifference::default()
    };
    if let Some(path) = read_by_a_container_that_may_not_return(&to, &change)
        && gates.is_on(Gate::InPlaceUpdateEnvFromMetadata)
    {
        return Err(path);
    }
    let may_resize =
        gates.is_on(Gate::InPlaceWorkloadVerticalScaling) && qos(&from["spec"]) == qos(&to["spec"]);

    // Every change that is possible in place is undone. Whatever still differs afterwards is not possible in
    // place.
    let mut undone = to["spec"].clone();
    let containers = undone.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten();
    for (index, (container, before)) in containers.zip(items(&from["spec"]["containers"])).enumerate() {
        if container["name"] != before["name"] {
            return Err(format!("spec.containers[{index}].name"));
        }
        let name = before["name"].as_str().unwrap_or_default();
        if undo_image(container, before, is_unset(&new["spec"]["containers"][index]["imagePullPolicy"])) {
            change.images.insert(name.into());
        }
        if may_resize && undo_resize(container, before) {
            change.resources.insert(name.into());
        }
    }
    difference(Some(&from["spec"]), Some(&undone)).map_or(Ok(change), |path| Err(format!("spec{path}")))
}

/// Returns the gate, if there is one, that would allow a change that is now not possible in place.
pub fn gate_for_in_place(old: &Value, new: &Value, gates: &Gates) -> Option<Gate> {
    let gate = Gate::InPlaceWorkloadVerticalScaling;
    in_place_difference(old, new, &gates.with(gate, true)).is_ok().then_some(gate)
}

/// Finds changed metadata that a container reads as environment, if the container might not start again. The daemon
/// would stop the container for the new value, and the kubelet then goes by the container's `restartPolicy`.
fn read_by_a_container_that_may_not_return(template: &Value, change: &InPlaceDifference) -> Option<String> {
    let is_read = |path: &String| {
        let containers = items(&template["spec"]["containers"]).iter();
        containers
            .filter(|container| container["restartPolicy"].as_str().is_some_and(|policy| policy != "Always"))
            .flat_map(|container| items(&container["env"]))
            .any(|variable| variable["valueFrom"]["fieldRef"]["fieldPath"] == *path)
    };
    let labels = change.labels.iter().map(|key| format!("metadata.labels['{key}']"));
    labels.chain(change.annotations.iter().map(|key| format!("metadata.annotations['{key}']"))).find(is_read)
}

fn undo_image(container: &mut Value, before: &Value, policy_is_unset: bool) -> bool {
    if container["image"] == before["image"]
        || !container["image"].is_string()
        || !before["image"].is_string()
    {
        return false;
    }
    set(container, "image", before["image"].clone());
    // An unset pull policy follows from the image's tag, so the user did not ask for its change.
    if policy_is_unset && before["imagePullPolicy"] == pull_policy_for(&before["image"]) {
        set(container, "imagePullPolicy", before["imagePullPolicy"].clone());
    }
    true
}

fn undo_resize(container: &mut Value, before: &Value) -> bool {
    let mut resized = false;
    for entry in [
        "/resources/requests/cpu",
        "/resources/requests/memory",
        "/resources/limits/cpu",
        "/resources/limits/memory",
    ] {
        if let (Some(now), Some(was)) = (container.pointer_mut(entry), before.pointer(entry)) {
            resized |= now != was;
            now.clone_from(was);
        }
    }
    resized
}

fn changed_keys(a: &Value, b: &Value) -> BTreeSet<String> {
    let keys = [a, b].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
    keys.filter(|key| a[key] != b[key]).cloned().collect()
}

fn finalizers(template: &Value) -> BTreeSet<String> {
    items(&template["metadata"]["finalizers"]).iter().filter_map(Value::as_str).map(String::from).collect()
}

#[derive(PartialEq)]
enum Qos {
    BestEffort,
    Burstable,
    Guaranteed,
}

fn qos(spec: &Value) -> Qos {
    let containers = items(&spec["containers"]).iter().chain(items(&spec["initContainers"]));
    let holders: Vec<_> = if spec["resources"].is_object() { vec![spec] } else { containers.collect() };
    let (mut any_set, mut all_pinned) = (false, true);
    for resources in holders.into_iter().map(|holder| &holder["resources"]) {
        for name in ["cpu", "memory"] {
            let limit = Quantity::from_json(&resources["limits"][name]).unwrap_or_default();
            // In the pod, a missing request is the limit.
            let request = Quantity::from_json(&resources["requests"][name]).unwrap_or(limit);
            any_set |= !limit.is_zero() || !request.is_zero();
            all_pinned &= !limit.is_zero() && request == limit;
        }
    }
    match (any_set, all_pinned) {
        (false, _) => Qos::BestEffort,
        (true, false) => Qos::Burstable,
        (true, true) => Qos::Guaranteed,
    }
}
