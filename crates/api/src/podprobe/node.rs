//! NodePodProbe: the probes that one node's daemon runs, and their results.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ProbeSpec;
use crate::conversion::{ALPHA, convert_single};
use crate::crd::{Builder, Column};
use crate::wire::decode_spec;
use crate::workload::{self, Faults};
use crate::{CustomResourceDefinition, FieldError, Findings, Gates, Kind, Time};

/// The probes that the node of the same name runs. Only the manager writes this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePodProbe {
    /// One entry for each pod that has probes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pod_probes: Vec<PodProbes>,
}

/// The probes of one pod, from all markers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["name", "namespace", "uid", "IP"]))]
pub struct PodProbes {
    /// The pod's name.
    pub name: String,
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's UID.
    pub uid: String,
    /// The pod's IP, for information. The daemon finds the address by itself.
    #[serde(rename = "IP")]
    pub ip: String,
    /// The probes, with those of older markers first.
    pub probes: Vec<NodeProbe>,
}

/// One probe of a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["name", "containerName", "probe"]))]
pub struct NodeProbe {
    /// The marker's name and the probe's, with '#' between them.
    pub name: String,
    /// The container to probe.
    pub container_name: String,
    pub probe: ProbeSpec,
}

impl NodeProbe {
    /// Returns the name of the marker that the probe came from.
    pub fn marker(&self) -> Option<&str> {
        self.name.split_once('#').map(|(marker, _)| marker)
    }
}

/// What the node's daemon reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePodProbeStatus {
    /// One entry for each pod that has results.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pod_probe_statuses: Vec<PodResults>,
}

/// The results of one pod's probes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodResults {
    /// The pod's name.
    pub name: String,
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's UID.
    pub uid: String,
    /// One entry for each probe that has found its container.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub probe_states: Vec<ProbeResult>,
    /// The probes that cannot be run at present. They keep their last results.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<ProbeProblem>,
}

/// The result of one probe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProbeResult {
    /// The probe's name in the spec.
    pub name: String,
    /// Succeeded, Failed or Unknown.
    #[schemars(with = "String")]
    pub state: ProbeState,
    /// The output or the error, cut to 1024 bytes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The time of the run that last changed the state or the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_probe_time: Option<Time>,
    /// When the state last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
}

/// What the latest runs of a probe add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProbeState {
    Succeeded,
    Failed,
    /// The container has not had enough runs yet.
    #[default]
    #[serde(other)]
    Unknown,
}

/// Why a probe cannot be run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProbeProblem {
    /// The probe's name in the spec.
    pub name: String,
    /// The error.
    pub message: String,
}

impl Kind for NodePodProbe {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "NodePodProbe";
    const PLURAL: &'static str = "nodepodprobes";
    const STORED_VERSION: &'static str = ALPHA;
    const VERSIONS: &'static [&'static str] = &[ALPHA];
    const NAMESPACED: bool = false;

    type Status = NodePodProbeStatus;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Lists the probes that one node runs for PodProbeMarkers, and their results.";
        let builder = Builder::<Self>::new(description, &[], &[Column::AGE]);
        builder.version::<Self, NodePodProbeStatus>(ALPHA).build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        convert_single::<Self>(object, to_version)
    }

    fn apply_defaults(_: &mut Value, _: Option<&Value>, _: &Gates) {}

    fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
        workload::admit(object, old, read).1
    }
}

fn read(object: &Value, faults: &mut Faults) -> Option<NodePodProbe> {
    if object["spec"].is_null() {
        Some(NodePodProbe::default())
    } else {
        decode_spec(object, &mut faults.fatal)
    }
}
