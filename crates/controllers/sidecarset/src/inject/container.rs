//! Makes a sidecar's containers, with what they take from the pod's own.

use std::collections::BTreeSet;

use refit_api::FieldError;
use refit_api::json::items;
use refit_api::sidecarset::{Sidecar, Source, Transfer};
use serde_json::{Value, json};

use super::{add_unless_present, append, resources};
use crate::annotations::{other_version_key, version_key};

const INJECTED: &str = "IS_INJECTED";
/// These pair a list with the field that says where each entry appears in the container.
const MOUNTS: (&str, &str) = ("volumeMounts", "mountPath");
const DEVICES: (&str, &str) = ("volumeDevices", "devicePath");

/// `injected` has the names of all containers that sets put into this pod.
pub(super) fn build(
    pod: &Value,
    sidecar: &Sidecar,
    injected: &BTreeSet<String>,
) -> Result<Vec<Value>, FieldError> {
    let mut container = sidecar.container.to_value();
    append(&mut container, "env", json!({"name": INJECTED, "value": "true"}));
    for variable in sidecar.transfers.iter().flat_map(|transfer| transferred(pod, transfer)) {
        add_unless_present(&mut container, "env", variable.clone());
    }
    for (is_shared, kind) in [(sidecar.shares_mounts, MOUNTS), (sidecar.shares_devices, DEVICES)] {
        let own = items(&pod["spec"]["containers"]).iter().filter(|it| is_shared && !is_injected(it));
        own.for_each(|source| share(source, kind, &mut container));
    }
    if let Some(policy) = &sidecar.resources {
        for (section, resource, amount) in resources::size(pod, policy, injected).map_err(|why| {
            FieldError::new("spec.containers", format_args!("resourcesPolicy of {}: {why}", sidecar.name))
        })? {
            container["resources"][section][resource] = amount.to_string().into();
        }
    }
    let Some(empty_image) = &sidecar.empty_image else { return Ok(vec![container]) };
    if empty_image.is_empty() {
        let message = format!("{} has no upgradeStrategy.hotUpgradeEmptyImage", sidecar.name);
        return Err(FieldError::new("spec.containers", message));
    }
    let slots = sidecar.slots().into_iter().zip([&sidecar.image, empty_image]);
    Ok(slots.map(|(name, image)| slot(container.clone(), &name, image)).collect())
}

fn slot(mut container: Value, name: &str, image: &str) -> Value {
    (container["name"], container["image"]) = (name.into(), image.into());
    let versions =
        [("SIDECARSET_VERSION", version_key(name)), ("SIDECARSET_VERSION_ALT", other_version_key(name))];
    for (variable, key) in versions {
        let source = json!({"fieldRef": {"fieldPath": format!("metadata.annotations['{key}']")}});
        append(&mut container, "env", json!({"name": variable, "valueFrom": source}));
    }
    container
}

/// Finds an environment variable. The last entry with the name counts, as it does for the kubelet.
fn variable<'a>(container: &'a Value, name: &str) -> Option<&'a Value> {
    items(&container["env"]).iter().rfind(|variable| variable["name"] == name)
}

fn is_injected(container: &Value) -> bool {
    variable(container, INJECTED).is_some_and(|variable| variable["value"] == "true")
}

fn transferred<'a>(pod: &'a Value, transfer: &'a Transfer) -> impl Iterator<Item = &'a Value> {
    let name = match &transfer.source {
        Source::Named(name) => Some(name.as_str()),
        Source::Label(key) => pod["metadata"]["labels"][key].as_str(),
        Source::Annotation(key) => pod["metadata"]["annotations"][key].as_str(),
    };
    let source = name.and_then(|name| items(&pod["spec"]["containers"]).iter().find(|it| it["name"] == name));
    transfer.variables.iter().filter_map(move |name| variable(source?, name))
}

fn share(source: &Value, (list, path): (&str, &str), sidecar: &mut Value) {
    for entry in items(&source[list]) {
        let uses_path =
            |(list, field): (&str, &str)| items(&sidecar[list]).iter().any(|it| it[field] == entry[path]);
        if uses_path(MOUNTS) || uses_path(DEVICES) {
            continue;
        }
        append(sidecar, list, entry.clone());
        let references = entry["subPathExpr"].as_str().unwrap_or_default().split("$(").skip(1);
        for needed in references.filter_map(|rest| variable(source, rest.split_once(')')?.0)) {
            add_unless_present(sidecar, "env", needed.clone());
        }
    }
}
