//! What a set puts into pods. This is the part of the spec that a revision holds.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{ResourcesPolicy, hash, wire};
use crate::json::{items, take};
use crate::wire::decode_spec;
use crate::workload::{Faults, annotation};
use crate::{Findings, Template};

/// The fields of a sidecar that a pod's container lacks.
const OWN_FIELDS: [&str; 6] = [
    "podInjectPolicy",
    "upgradeStrategy",
    "shareVolumePolicy",
    "shareVolumeDevicePolicy",
    "transferEnv",
    "resourcesPolicy",
];

/// Holds everything that one revision of a SidecarSet injects into a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    pub containers: Vec<Sidecar>,
    pub init_containers: Vec<Sidecar>,
    /// Each volume comes with its name.
    pub volumes: Vec<(String, Template)>,
    pub pull_secrets: Vec<String>,
    pub annotations: Vec<Annotations>,
    pub hash: String,
    pub hash_without_image: String,
    /// This hash covers what only a new pod can get, and the other two hashes may leave out: volumes, pull secrets
    /// and plain init containers.
    pub fixed_hash: String,
    /// The revision's data is kept in one canonical form.
    pub data: Template,
}

/// One container that a SidecarSet injects.
#[derive(Clone, Debug, PartialEq)]
pub struct Sidecar {
    pub name: String,
    pub image: String,
    /// The container is as a pod would have it, without the fields that only a sidecar has.
    pub container: Template,
    pub is_init: bool,
    /// This is false only for a plain init container.
    pub keeps_running: bool,
    pub goes_first: bool,
    /// For a sidecar that is upgraded hot, the image of its idle slot.
    pub empty_image: Option<String>,
    pub shares_mounts: bool,
    pub shares_devices: bool,
    pub transfers: Vec<Transfer>,
    pub resources: Option<Box<ResourcesPolicy>>,
}

/// Names the environment variables that a sidecar copies from another container.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub source: Source,
    pub variables: BTreeSet<String>,
}

/// Where the name of the container to copy from is found.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Named(String),
    Label(String),
    Annotation(String),
}

/// The annotations that a SidecarSet patches into pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Annotations {
    pub values: BTreeMap<String, String>,
    pub policy: PatchPolicy,
}

/// Says what happens to an annotation that the pod has already.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PatchPolicy {
    Retain,
    Overwrite,
    MergeJson,
}

impl Sidecar {
    /// Returns the names of the sidecar's containers in a pod. A sidecar that is upgraded hot has two.
    pub fn slots(&self) -> Vec<String> {
        match self.empty_image {
            Some(_) => vec![format!("{}-1", self.name), format!("{}-2", self.name)],
            None => vec![self.name.clone()],
        }
    }
}

impl Content {
    /// Reads a ControllerRevision that a set has made.
    pub fn of_revision(revision: &Value) -> Option<Self> {
        let object = serde_json::json!({"metadata": revision["metadata"], "spec": revision["data"]["spec"]});
        let mut faults = Faults::default();
        let mut spec = decode_spec(&object, &mut faults.fatal)?;
        let content = Self::read(&object, &mut spec, &mut faults);
        faults.fatal.into_result(content).ok()
    }

    /// Returns the containers, and then the init containers.
    pub fn sidecars(&self) -> impl Iterator<Item = &Sidecar> + Clone {
        self.containers.iter().chain(&self.init_containers)
    }

    /// Returns each sidecar with its path in the spec.
    pub fn with_paths(&self) -> impl Iterator<Item = (String, &Sidecar)> {
        let lists = [("containers", &self.containers), ("initContainers", &self.init_containers)];
        lists.into_iter().flat_map(|(list, sidecars)| {
            sidecars.iter().enumerate().map(move |(at, sidecar)| (format!("spec.{list}[{at}]"), sidecar))
        })
    }

    /// The stored hashes are trusted: pods carry them, and another program may have computed them.
    pub(super) fn read(object: &Value, spec: &mut wire::Spec, faults: &mut Faults) -> Self {
        let data = hash::revision_data(&object["spec"]);
        let stored_or = |key, compute: fn(&Value) -> String| {
            annotation(object, key).filter(|it| !it.is_empty()).map_or_else(|| compute(&data), str::to_owned)
        };
        let mut list = |field: &str, given: Option<Vec<wire::Container>>| -> Vec<_> {
            let given = given.into_iter().flatten().zip(items(&object["spec"][field])).enumerate();
            let read = |(at, (own, raw))| {
                read_sidecar(&format!("spec.{field}[{at}]"), own, raw, field != "containers", faults)
            };
            given.map(read).collect()
        };
        let containers = list("containers", spec.containers.take());
        let init_containers = list("initContainers", spec.init_containers.take());
        let volumes = spec.volumes.take().unwrap_or_default().0;
        Content {
            containers,
            init_containers,
            volumes: volumes.iter().map(|volume| (text(&volume["name"]), Template::new(volume))).collect(),
            pull_secrets: spec.image_pull_secrets.take().into_iter().flatten().map(|it| it.name).collect(),
            annotations: read_annotations(spec.patch_pod_metadata.take().unwrap_or_default(), faults),
            hash: stored_or(super::marks::HASH, hash::with_images),
            hash_without_image: stored_or(super::marks::HASH_WITHOUT_IMAGE, hash::without_images),
            fixed_hash: hash::of_fixed_part(&data),
            data: Template::new(&data),
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn read_sidecar(
    path: &str,
    own: wire::Container,
    raw: &Value,
    is_init: bool,
    faults: &mut Faults,
) -> Sidecar {
    let mut choice = |field: &str, given: &Option<String>, yes: &str, no: &str| {
        faults.minor.choice(format_args!("{path}.{field}"), given.as_deref(), &[(yes, true), (no, false)])
    };
    let goes_first =
        choice("podInjectPolicy", &own.pod_inject_policy, "BeforeAppContainer", "AfterAppContainer");
    let upgrade = own.upgrade_strategy;
    let is_hot = choice("upgradeStrategy.upgradeType", &upgrade.upgrade_type, "HotUpgrade", "ColdUpgrade");
    let shares_mounts =
        choice("shareVolumePolicy.type", &own.share_volume_policy.kind, "enabled", "disabled");
    let devices = own.share_volume_device_policy.unwrap_or_default().kind;
    let shares_devices = choice("shareVolumeDevicePolicy.type", &devices, "enabled", "disabled");
    for field in ["name", "image"].into_iter().filter(|field| text(&raw[field]).is_empty()) {
        faults.fatal.error(format_args!("{path}.{field}"), "is required");
    }
    let mut container = raw.clone();
    OWN_FIELDS.iter().for_each(|field| drop(take(&mut container, field)));
    let transfer =
        |(at, given)| read_transfer(&format!("{path}.transferEnv[{at}]"), given, &mut faults.minor);
    let sidecar = Sidecar {
        name: text(&raw["name"]),
        image: text(&raw["image"]),
        container: Template::new(&container),
        is_init,
        keeps_running: !is_init || raw["restartPolicy"] == "Always",
        goes_first: goes_first.unwrap_or(!is_init),
        empty_image: (is_hot == Some(true)).then_some(upgrade.hot_upgrade_empty_image),
        shares_mounts: shares_mounts == Some(true),
        shares_devices: shares_devices == Some(true),
        transfers: own.transfer_env.into_iter().enumerate().filter_map(transfer).collect(),
        resources: own.resources_policy.map(Box::new),
    };
    check_sidecar(path, &sidecar, raw, &mut faults.minor);
    sidecar
}

fn check_sidecar(path: &str, sidecar: &Sidecar, raw: &Value, findings: &mut Findings) {
    const ONLY_RUNNING: &str = "is only for containers, and init containers with restartPolicy Always";
    if let Some(image) = &sidecar.empty_image {
        let path = format!("{path}.upgradeStrategy");
        if !sidecar.keeps_running {
            findings.error(format_args!("{path}.upgradeType"), format_args!("HotUpgrade {ONLY_RUNNING}"));
        } else if image.is_empty() {
            findings
                .warn(format_args!("{path}.hotUpgradeEmptyImage"), "without it, selected pods are refused");
        } else if *image == sidecar.image {
            findings
                .error(format_args!("{path}.hotUpgradeEmptyImage"), "must differ from the sidecar's image");
        }
    }
    let Some(policy) = &sidecar.resources else { return };
    let path = format!("{path}.resourcesPolicy");
    let has = |section: &str| raw["resources"][section].as_object().is_some_and(|values| !values.is_empty());
    if !sidecar.keeps_running {
        findings.error(&path, ONLY_RUNNING);
    } else if has("limits") || has("requests") {
        findings.error(&path, "must not be set together with resources");
    } else if policy.resources_expr == Default::default() {
        findings.error(format_args!("{path}.resourcesExpr"), "needs limits or requests");
    }
}

fn read_transfer(path: &str, given: wire::TransferEnv, findings: &mut Findings) -> Option<Transfer> {
    let variables = given.env_names.into_iter().chain([given.env_name]).filter(|it| !it.is_empty()).collect();
    let Some(reference) = given.source_container_name_from.and_then(|from| from.field_ref) else {
        return Some(Transfer { source: Source::Named(given.source_container_name), variables });
    };
    let path = format!("{path}.sourceContainerNameFrom.fieldRef");
    findings.choice(format_args!("{path}.apiVersion"), reference.api_version.as_deref(), &[("v1", ())]);
    let source = match reference.field_path.strip_suffix("']").and_then(|rest| rest.split_once("['")) {
        Some(("metadata.labels", key)) => Source::Label(key.into()),
        Some(("metadata.annotations", key)) => Source::Annotation(key.into()),
        _ => {
            let rule = "must be metadata.labels['key'] or metadata.annotations['key']";
            findings.error(format_args!("{path}.fieldPath"), rule);
            return None;
        }
    };
    Some(Transfer { source, variables })
}

fn read_annotations(given: Vec<wire::MetadataPatch>, faults: &mut Faults) -> Vec<Annotations> {
    const POLICIES: [(&str, PatchPolicy); 3] = [
        ("Retain", PatchPolicy::Retain),
        ("Overwrite", PatchPolicy::Overwrite),
        ("MergePatchJson", PatchPolicy::MergeJson),
    ];
    let (findings, mut seen) = (&mut faults.minor, BTreeSet::new());
    let read = |(at, patch): (usize, wire::MetadataPatch)| {
        let path = format!("spec.patchPodMetadata[{at}]");
        let policy =
            findings.choice(format_args!("{path}.patchPolicy"), patch.patch_policy.as_deref(), &POLICIES);
        if patch.annotations.is_empty() {
            findings.error(format_args!("{path}.annotations"), "must not be empty");
        }
        for (key, value) in &patch.annotations {
            let path = format!("{path}.annotations[{key}]");
            findings.label_key(&path, &key.to_lowercase());
            if !seen.insert(key.clone()) {
                findings.error(&path, "is patched by an earlier entry too");
            } else if policy == Some(PatchPolicy::MergeJson) && serde_json::from_str::<Value>(value).is_err()
            {
                findings.error(&path, "must be JSON under MergePatchJson");
            }
        }
        Annotations { values: patch.annotations, policy: policy.unwrap_or(PatchPolicy::Retain) }
    };
    given.into_iter().enumerate().map(read).collect()
}
