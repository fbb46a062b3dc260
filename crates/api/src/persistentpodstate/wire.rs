//! The spec as users write it in v1alpha1. The comments become the schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::TargetRef;
use crate::wire::Int32;

/// Whose pods are recorded, and where they return to.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    /// A native, Advanced or listed custom StatefulSet in this namespace. It can only be changed
    /// between the native and the Advanced StatefulSet of one name.
    pub(super) target_ref: TargetRef,
    /// A recreated pod runs only on a node that has the recorded values of these labels.
    pub(super) required_persistent_topology: Option<Topology>,
    /// A recreated pod prefers nodes that have the recorded values of these labels.
    pub(super) preferred_persistent_topology: Option<Vec<Preference>>,
    /// Annotations of the pods that are published in the records. They are not put back on a pod.
    pub(super) persistent_pod_annotations: Option<Vec<PodAnnotation>>,
    /// WhenScaled (the default) drops the record of a pod that is scaled away. WhenDeleted keeps it until the
    /// workload is deleted.
    pub(super) persistent_pod_state_retention_policy: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Topology {
    /// The keys of node labels, such as kubernetes.io/hostname or topology.kubernetes.io/zone.
    pub(super) node_topology_keys: Option<Vec<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Preference {
    /// How much the scheduler favours a node that matches, from 1 to 100.
    pub(super) weight: Option<Int32>,
    /// The labels that must all match.
    pub(super) preference: Topology,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct PodAnnotation {
    /// The annotation's key.
    pub(super) key: String,
}
