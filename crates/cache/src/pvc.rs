//! The views of PVCs, and of the storage classes that say whether PVCs can grow.

use std::collections::BTreeSet;

use refit_api::{Quantity, Time};
use serde::Deserialize;
use serde_json::Value;

use crate::{Index, Meta, Resource, Shared, Str, Text, View, WireMeta};

/// This annotation is older than `spec.storageClassName`, and still takes precedence.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const DEFAULT_CLASS_ANNOTATION: &str = "storageclass.kubernetes.io/is-default-class";

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq)]
pub struct Pvc {
    pub meta: Meta,
    pub spec: Shared<PvcSpec>,
    /// The capacity is `None` until the PVC is bound.
    pub capacity: Option<Quantity>,
    /// This is set while the status reports an expansion.
    pub expansion: Option<Box<Expansion>>,
}

/// Holds what a PVC, or a claim template, asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PvcSpec {
    /// `None` leaves the choice to the cluster; an empty name asks for no class.
    pub class: Option<Text>,
    pub access_modes: BTreeSet<Text>,
    pub request: Quantity,
}

/// An expansion that a PVC's status reports.
#[derive(Clone, Debug, PartialEq)]
pub struct Expansion {
    pub stage: ExpansionStage,
    pub since: Option<Time>,
    /// For a failure, this is the driver's message.
    pub message: Text,
}

/// Says how far the expansion of a PVC has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExpansionStage {
    Backend,
    /// The backend has grown, and a kubelet has yet to grow the file system.
    FileSystem,
    /// The last attempt failed, and the driver tries again.
    Failing,
    Infeasible,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePvc<'a> {
    #[serde(borrow)]
    metadata: WireMeta<'a>,
    spec: WirePvcSpec,
    status: WirePvcStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WirePvcSpec {
    storage_class_name: Option<Text>,
    access_modes: Option<BTreeSet<Text>>,
    resources: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WirePvcStatus<'a> {
    #[serde(borrow)]
    conditions: Vec<WirePvcCondition<'a>>,
    phase: Str<'a>,
    capacity: Value,
    allocated_resource_statuses: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WirePvcCondition<'a> {
    #[serde(borrow, rename = "type")]
    kind: Str<'a>,
    status: Str<'a>,
    message: Str<'a>,
    last_transition_time: Option<Time>,
}

impl PvcSpec {
    /// Reads a claim template. A field that cannot be read counts as unset.
    pub fn of_template(template: &Value) -> Self {
        let spec = WirePvcSpec::deserialize(&template["spec"]).unwrap_or_default();
        spec.view(template["metadata"]["annotations"][CLASS_ANNOTATION].as_str())
    }

    /// Returns whether the two specs differ in nothing but size.
    pub fn has_shape_of(&self, other: &PvcSpec) -> bool {
        self.access_modes == other.access_modes
            && (self.class == other.class || self.class.is_none() || other.class.is_none())
    }
}

impl WirePvcSpec {
    fn view(self, annotated_class: Option<&str>) -> PvcSpec {
        PvcSpec {
            class: annotated_class.map(Text::from).or(self.storage_class_name),
            access_modes: self.access_modes.unwrap_or_default(),
            request: Quantity::from_json(&self.resources["requests"]["storage"]).unwrap_or_default(),
        }
    }
}

impl WirePvcStatus<'_> {
    fn expansion(&self) -> Option<Expansion> {
        let told = self.conditions.iter().filter(|found| &*found.status == "True").filter_map(|found| {
            let (stage, message) = match &*found.kind {
                "Resizing" => (ExpansionStage::Backend, ""),
                "FileSystemResizePending" => (ExpansionStage::FileSystem, ""),
                "ControllerResizeError" | "NodeResizeError" => (ExpansionStage::Failing, &*found.message),
                _ => return None,
            };
            Some(Expansion { stage, since: found.last_transition_time, message: message.into() })
        });
        let told = told.max_by_key(|expansion| expansion.stage);
        let verdict = self.allocated_resource_statuses["storage"].as_str().unwrap_or_default();
        if verdict.ends_with("ResizeInfeasible") || verdict.ends_with("ResizeFailed") {
            let (since, message) = told.map(|told| (told.since, told.message)).unwrap_or_default();
            return Some(Expansion { stage: ExpansionStage::Infeasible, since, message });
        }
        told
    }
}

impl Pvc {
    /// Returns whether the PVC is bound, and is smaller than it asks to be.
    pub fn is_growing(&self) -> bool {
        self.capacity.is_some_and(|capacity| capacity < self.spec.request)
    }
}

impl View for Pvc {
    const RESOURCE: Resource = Resource::built_in("", "PersistentVolumeClaim", "persistentvolumeclaims");

    fn decode(json: &str) -> serde_json::Result<Self> {
        let WirePvc { metadata, spec, status } = serde_json::from_str(json)?;
        Ok(Pvc {
            meta: metadata.view(),
            spec: Shared::new(spec.view(metadata.annotation(CLASS_ANNOTATION))),
            capacity: Quantity::from_json(&status.capacity["storage"]).filter(|_| &*status.phase == "Bound"),
            expansion: status.expansion().map(Box::new),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn indexes(&self) -> Vec<Index> {
        let owners = self.meta.owners.iter().filter(|owner| !owner.controller);
        owners.map(|owner| Index::OwnedBy(self.meta.namespace.clone(), owner.uid.clone())).collect()
    }
}

/// The view of a StorageClass.
#[derive(Clone, Debug, PartialEq)]
pub struct StorageClass {
    pub meta: Meta,
    pub allows_expansion: bool,
    pub is_default: bool,
}

impl View for StorageClass {
    const RESOURCE: Resource = Resource {
        namespaced: false,
        ..Resource::built_in("storage.k8s.io", "StorageClass", "storageclasses")
    };

    fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct WirePvc<'a> {
            #[serde(borrow)]
            metadata: WireMeta<'a>,
            allow_volume_expansion: Option<bool>,
        }
        let WirePvc { metadata, allow_volume_expansion } = serde_json::from_str(json)?;
        Ok(StorageClass {
            meta: metadata.view(),
            allows_expansion: allow_volume_expansion == Some(true),
            is_default: metadata.annotation(DEFAULT_CLASS_ANNOTATION) == Some("true"),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
