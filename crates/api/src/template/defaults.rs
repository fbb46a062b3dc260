//! The fixed table of pod template defaults. Asking the API server instead would let a cluster upgrade
//! change templates, and so restart pods.

use serde_json::{Value, json};

use crate::json::{each, fill, set};
use crate::{Gate, Gates};

pub(super) const CONTAINER_LISTS: [&str; 2] = ["spec.initContainers", "spec.containers"];

/// Writes what admission writes into a template: Kubernetes' defaults, except that a regular container's
/// pull policy is `Always` whatever its tag, as in OpenKruise. Does nothing under `TemplateNoDefaults`.
pub fn apply_defaults(template: &mut Value, gates: &Gates) {
    if gates.is_on(Gate::TemplateNoDefaults) {
        return;
    }
    each(template, "spec.containers", &mut |container| fill(container, "imagePullPolicy", "Always"));
    fill_kubernetes_defaults(template);
    if gates.is_on(Gate::DefaultHostNetworkHostPortsInPodTemplates) {
        fill_host_ports(template);
    }
}

pub(super) fn fill_kubernetes_defaults(template: &mut Value) {
    each(template, "spec", &mut |spec| {
        fill(spec, "dnsPolicy", "ClusterFirst");
        fill(spec, "restartPolicy", "Always");
        fill(spec, "schedulerName", "default-scheduler");
        fill(spec, "securityContext", json!({}));
        fill(spec, "terminationGracePeriodSeconds", 30);
        each(spec, "volumes", &mut fill_volume);
    });
    for list in CONTAINER_LISTS {
        each(template, list, &mut fill_container);
    }
}

pub(super) fn fill_host_ports(template: &mut Value) {
    if template["spec"]["hostNetwork"] != true {
        return;
    }
    for list in CONTAINER_LISTS {
        each(template, &format!("{list}.ports"), &mut |port| {
            if let Some(number) = port["containerPort"].as_i64() {
                fill_number(port, "hostPort", number);
            }
        });
    }
}

/// Kubernetes' pull policy for an image when none is given.
pub(super) fn pull_policy_for(image: &Value) -> &'static str {
    let image = image.as_str().unwrap_or_default();
    let (name, has_digest) = image.split_once('@').map_or((image, false), |(name, _)| (name, true));
    let tag = name.rsplit_once(':').map(|(_, tag)| tag).filter(|tag| !tag.contains('/'));
    let is_latest = tag.map_or(!has_digest && !name.is_empty(), |tag| tag == "latest");
    if is_latest { "Always" } else { "IfNotPresent" }
}

pub(crate) fn fill_container(container: &mut Value) {
    let policy = pull_policy_for(&container["image"]);
    fill(container, "imagePullPolicy", policy);
    fill(container, "terminationMessagePath", "/dev/termination-log");
    fill(container, "terminationMessagePolicy", "File");
    each(container, "ports", &mut |port| fill(port, "protocol", "TCP"));
    each(container, "env.valueFrom.fieldRef", &mut fill_field_reference);
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
        each(container, probe, &mut fill_probe);
    }
    for handler in ["lifecycle.postStart.httpGet", "lifecycle.preStop.httpGet"] {
        each(container, handler, &mut fill_http_get);
    }
}

fn fill_probe(probe: &mut Value) {
    for (key, default) in
        [("timeoutSeconds", 1), ("periodSeconds", 10), ("successThreshold", 1), ("failureThreshold", 3)]
    {
        fill_number(probe, key, default);
    }
    each(probe, "httpGet", &mut fill_http_get);
}

fn fill_http_get(request: &mut Value) {
    fill(request, "path", "/");
    fill(request, "scheme", "HTTP");
}

fn fill_field_reference(reference: &mut Value) {
    fill(reference, "apiVersion", "v1");
}

/// Fills in a field for which 0 means unset.
fn fill_number(object: &mut Value, key: &str, default: i64) {
    if object[key].is_null() || object[key] == 0 {
        set(object, key, default);
    }
}

pub(crate) fn fill_volume(volume: &mut Value) {
    const WORDS: [(&str, &str, &str); 11] = [
        ("hostPath", "type", ""),
        ("ephemeral.volumeClaimTemplate.spec", "volumeMode", "Filesystem"),
        ("iscsi", "iscsiInterface", "default"),
        ("rbd", "pool", "rbd"),
        ("rbd", "user", "admin"),
        ("rbd", "keyring", "/etc/ceph/keyring"),
        ("azureDisk", "cachingMode", "ReadWrite"),
        ("azureDisk", "fsType", "ext4"),
        ("azureDisk", "kind", "Shared"),
        ("scaleIO", "storageMode", "ThinProvisioned"),
        ("scaleIO", "fsType", "xfs"),
    ];
    if volume
        .as_object()
        .is_some_and(|fields| fields.iter().all(|(key, value)| key == "name" || value.is_null()))
    {
        set(volume, "emptyDir", json!({}));
    }
    for (source, key, default) in WORDS {
        each(volume, source, &mut |source| fill(source, key, default));
    }
    for source in ["secret", "configMap", "downwardAPI", "projected"] {
        each(volume, source, &mut |source| fill(source, "defaultMode", 0o644));
    }
    each(volume, "azureDisk", &mut |disk| fill(disk, "readOnly", false));
    each(volume, "projected.sources.serviceAccountToken", &mut |token| {
        fill(token, "expirationSeconds", 3600)
    });
    each(volume, "downwardAPI.items.fieldRef", &mut fill_field_reference);
    each(volume, "projected.sources.downwardAPI.items.fieldRef", &mut fill_field_reference);
}
