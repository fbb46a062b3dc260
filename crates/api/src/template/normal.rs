//! Gives one normal form to all templates that make the same pods.
//!
//! The tables list what may be dropped, not what must be kept: `false`, `0`, `""` or `{}` in a field from a newer
//! Kubernetes may well have an effect.

use serde_json::{Map, Value};

use super::defaults::{CONTAINER_LISTS, fill_host_ports, fill_kubernetes_defaults, pull_policy_for};
use crate::Quantity;
use crate::json::{each, fill, is_unset, set, take};

/// Maps whose keys the user chooses.
const MAPS: &[&str] = &[
    "labels",
    "annotations",
    "nodeSelector",
    "matchLabels",
    "volumeAttributes",
    "options",
    "requests",
    "limits",
    "overhead",
];

/// Fields that Go leaves out when they are `false`, `0` or `""`.
#[rustfmt::skip]
const OMITTED_WHEN_ZERO: &[&str] = &[
    "apiVersion", "audience", "chapAuthDiscovery", "chapAuthSession", "containerName", "dnsPolicy", "effect",
    "failureThreshold", "fsType", "generateName", "host", "hostIP", "hostIPC", "hostNetwork", "hostPID", "hostPort",
    "hostname", "image", "imagePullPolicy", "initialDelaySeconds", "key", "level", "medium", "name", "namespace",
    "nodeName", "operator", "partition", "path", "periodSeconds", "prefix", "priorityClassName", "protocol",
    "pullPolicy", "readOnly", "request", "restartPolicy", "role", "schedulerName", "scheme", "secretName",
    "serviceAccount", "serviceAccountName", "sslEnabled", "stdin", "stdinOnce", "subPath", "subPathExpr", "subdomain",
    "successThreshold", "terminationMessagePath", "terminationMessagePolicy", "timeoutSeconds", "tty", "user", "value",
    "volumeName", "workingDir",
];

/// Lists and objects in which Go prints those fields all the same.
const PRINTED_WHEN_ZERO: &[&str] = &["httpHeaders", "sysctls", "options", "csi", "azureDisk"];

/// These structs have the same effect empty as absent, unlike `emptyDir` or a selector.
#[rustfmt::skip]
const NO_EFFECT_WHEN_EMPTY: &[&str] = &[
    "affinity", "capabilities", "dnsConfig", "lifecycle", "metadata", "nodeAffinity", "podAffinity", "podAntiAffinity",
    "resources", "seLinuxOptions", "securityContext", "windowsOptions",
];

/// Returns the template with Kubernetes' defaults filled in, and with everything that has no effect left out. Two
/// templates give the same pods if their normal forms are equal. The result is only for comparing, and must never
/// be stored.
pub fn normalize(template: &Value) -> Value {
    let mut normal = template.clone();
    take(&mut normal, "$patch");
    omit_empty(&mut normal, "", &|quantity| {
        Some(Quantity::from_json(quantity)?.rounded_up_to_milli().to_string())
    });
    for metadata in ["metadata", "spec.volumes.ephemeral.volumeClaimTemplate.metadata"] {
        each(&mut normal, metadata, &mut |metadata| {
            retain(metadata, |key, _| matches!(key, "labels" | "annotations" | "finalizers"));
        });
    }
    fill_kubernetes_defaults(&mut normal);
    fill_host_ports(&mut normal);
    fill_late_defaults(&mut normal);
    drop_without_effect(&mut normal);
    normal.sort_all_objects();
    normal
}

/// What the API server adds to a native workload's template beyond the table that admission writes.
fn fill_late_defaults(template: &mut Value) {
    each(template, "spec", &mut |spec| {
        if let Some(alias) = take(spec, "serviceAccount") {
            fill(spec, "serviceAccountName", alias);
        }
    });
    each(template, "spec.volumes.image", &mut |source| {
        let policy = pull_policy_for(&source["reference"]);
        fill(source, "pullPolicy", policy);
    });
    for list in CONTAINER_LISTS {
        each(template, list, &mut |container| {
            each(container, "env.valueFrom.fileKeyRef", &mut |reference| fill(reference, "optional", false));
            for probe in ["livenessProbe.grpc", "readinessProbe.grpc", "startupProbe.grpc"] {
                each(container, probe, &mut |grpc| fill(grpc, "service", ""));
            }
        });
    }
}

/// Leaves out what a trip through Go's types leaves out, and respells quantities with `print`.
pub(super) fn omit_empty(value: &mut Value, parent: &str, print: &dyn Fn(&Value) -> Option<String>) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|item| omit_empty(item, parent, print)),
        Value::Object(fields) => fields.retain(|key, field| {
            match field {
                Value::Object(map) if MAPS.contains(&key.as_str()) => return tidy_map(key, map, print),
                _ if key == "sizeLimit" || key == "divisor" => respell(field, print),
                _ => omit_empty(field, key, print),
            }
            let is_zero = *field == false || *field == 0 || *field == "";
            let is_omitted =
                is_zero && OMITTED_WHEN_ZERO.contains(&key.as_str()) && !PRINTED_WHEN_ZERO.contains(&parent);
            !(is_omitted || field.is_null() || field.as_array().is_some_and(Vec::is_empty))
        }),
        _ => {}
    }
}

/// Returns whether the map has entries.
fn tidy_map(name: &str, map: &mut Map<String, Value>, print: &dyn Fn(&Value) -> Option<String>) -> bool {
    let holds_quantities = matches!(name, "requests" | "limits" | "overhead");
    for entry in map.values_mut() {
        // Go reads null as the zero value.
        if entry.is_null() {
            *entry = if holds_quantities { "0" } else { "" }.into();
        } else if holds_quantities {
            respell(entry, print);
        }
    }
    !map.is_empty()
}

fn respell(quantity: &mut Value, print: &dyn Fn(&Value) -> Option<String>) {
    if let Some(text) = print(quantity) {
        *quantity = text.into();
    }
}

fn drop_without_effect(value: &mut Value) {
    if let Value::Array(list) = value {
        list.iter_mut().for_each(drop_without_effect);
    }
    retain(value, |key, field| {
        if !MAPS.contains(&key) {
            drop_without_effect(field);
        }
        if key == "resourceFieldRef" && field["divisor"].is_null() {
            set(field, "divisor", "0");
        }
        !(NO_EFFECT_WHEN_EMPTY.contains(&key)
            && (is_unset(field) || field.as_object().is_some_and(Map::is_empty)))
    });
}

fn retain(object: &mut Value, mut keep: impl FnMut(&str, &mut Value) -> bool) {
    if let Value::Object(fields) = object {
        fields.retain(|key, field| keep(key, field));
    }
}
