//! Revision data and hashes, which must agree with OpenKruise's byte for byte.

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::json::{each, is_unset, items, set, take};
use crate::{go, template};

const LISTS: [&str; 2] = ["containers", "initContainers"];

/// Under these keys, fields are printed in this order. All others are declared in alphabetical order.
const ORDERS: &[(&str, &str)] = &[
    (
        "containers initContainers",
        "name image command args workingDir ports envFrom env resources resizePolicy restartPolicy volumeMounts \
         volumeDevices livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath \
         terminationMessagePolicy imagePullPolicy securityContext stdin stdinOnce tty podInjectPolicy \
         upgradeStrategy shareVolumePolicy shareVolumeDevicePolicy transferEnv resourcesPolicy",
    ),
    ("ports", "name hostPort containerPort protocol hostIP"),
    ("envFrom", "prefix configMapRef secretRef"),
    ("valueFrom", "fieldRef resourceFieldRef configMapKeyRef secretKeyRef"),
    ("resourceFieldRef", "containerName resource divisor"),
    ("configMapKeyRef secretKeyRef", "name key optional"),
    ("resources", "limits requests claims"),
    ("volumeMounts", "name readOnly recursiveReadOnly mountPath subPath mountPropagation subPathExpr"),
    ("volumeDevices", "name devicePath"),
    (
        "livenessProbe readinessProbe startupProbe postStart preStop",
        "exec httpGet tcpSocket grpc sleep initialDelaySeconds timeoutSeconds periodSeconds successThreshold \
         failureThreshold terminationGracePeriodSeconds",
    ),
    ("httpGet tcpSocket", "path port host scheme httpHeaders"),
    (
        "securityContext",
        "capabilities privileged seLinuxOptions windowsOptions runAsUser runAsGroup runAsNonRoot \
         readOnlyRootFilesystem allowPrivilegeEscalation procMount seccompProfile appArmorProfile",
    ),
    ("seLinuxOptions", "user role type level"),
    ("windowsOptions", "gmsaCredentialSpecName gmsaCredentialSpec runAsUserName hostProcess"),
    ("seccompProfile appArmorProfile", "type localhostProfile"),
    ("upgradeStrategy", "upgradeType hotUpgradeEmptyImage"),
    ("transferEnv", "sourceContainerName sourceContainerNameFrom envName envNames"),
    ("resourcesPolicy", "targetContainersMode targetContainersNameRegex resourcesExpr"),
];

/// The `data` of the ControllerRevision for a spec, with defaults filled in.
pub(super) fn revision_data(spec: &Value) -> Value {
    let mut spec = spec.clone();
    super::defaults::fill_spec(&mut spec);
    let pod = json!({"spec": {
        "containers": spec["containers"], "initContainers": spec["initContainers"], "volumes": spec["volumes"],
    }});
    let mut printed = template::revision_data(&pod)["spec"]["template"]["spec"].clone();
    for list in LISTS {
        let mut given = items(&spec[list]).iter();
        each(&mut printed, list, &mut |container| {
            // Expressions are not quantities, although they stand under `limits` and `requests`.
            if let Some(policy) =
                given.next().and_then(|it| it.get("resourcesPolicy")).filter(|it| it.is_object())
            {
                set(container, "resourcesPolicy", policy.clone());
            }
            for own in ["upgradeStrategy", "transferEnv", "shareVolumeDevicePolicy"] {
                each(container, own, &mut |part| {
                    part.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !is_unset(it)));
                });
            }
        });
    }
    let list = |list: &Value| if items(list).is_empty() { Value::Null } else { list.clone() };
    let mut data = json!({"spec": {
        "$patch": "replace",
        "containers": list(&printed["containers"]),
        "initContainers": list(&printed["initContainers"]),
        "volumes": list(&printed["volumes"]),
        "imagePullSecrets": list(&spec["imagePullSecrets"]),
        "patchPodMetadata": list(&spec["patchPodMetadata"]),
    }});
    data.sort_all_objects();
    data
}

pub(super) fn with_images(data: &Value) -> String {
    let spec = &data["spec"];
    let is_hashed = |list: &&str| *list == "containers" || items(&spec[list]).iter().any(is_native);
    let fields =
        LISTS.into_iter().filter(is_hashed).map(|list| format!("{list:?}:{}", print(&spec[list], list)));
    hash(&format!("{{{}}}", fields.collect::<Vec<_>>().join(",")))
}

pub(super) fn without_images(data: &Value) -> String {
    let mut data = data.clone();
    for list in LISTS {
        each(&mut data, &format!("spec.{list}"), &mut |container| drop(take(container, "image")));
    }
    with_images(&data)
}

pub(super) fn of_fixed_part(data: &Value) -> String {
    let spec = &data["spec"];
    let plain: Vec<_> = items(&spec["initContainers"]).iter().filter(|it| !is_native(it)).collect();
    hash(&go::json(&(&spec["volumes"], &spec["imagePullSecrets"], plain)))[..16].to_owned()
}

fn is_native(init_container: &Value) -> bool {
    init_container["restartPolicy"] == "Always"
}

fn print(value: &Value, parent: &str) -> String {
    match value {
        Value::Array(list) => {
            format!("[{}]", list.iter().map(|it| print(it, parent)).collect::<Vec<_>>().join(","))
        }
        Value::Object(fields) => {
            let order = ORDERS.iter().find(|(parents, _)| parents.split(' ').any(|it| it == parent));
            let place = |key: &str| order.and_then(|(_, keys)| keys.split(' ').position(|it| it == key));
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_cached_key(|(key, _)| (place(key).unwrap_or(usize::MAX), *key));
            let printed =
                fields.into_iter().map(|(key, field)| format!("{}:{}", go::json(key), print(field, key)));
            format!("{{{}}}", printed.collect::<Vec<_>>().join(","))
        }
        scalar => go::json(scalar),
    }
}

fn hash(text: &str) -> String {
    let sum = digest(&SHA256, text.as_bytes());
    let nibbles = sum.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 15]);
    nibbles.map(|nibble| char::from(b"456789bcdfvwxz24"[usize::from(nibble)])).collect()
}
