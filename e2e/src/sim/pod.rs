//! The parts of a pod that a kubelet looks at. Everything else is skipped while decoding.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) type Quantities = BTreeMap<String, String>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub labels: Labels,
    pub annotations: Annotations,
    pub owner_references: Vec<Owner>,
    pub finalizers: Vec<String>,
    pub deletion_grace_period_seconds: Option<i64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Labels {
    start_ms: String,
    stop_ms: String,
    gate_ms: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Annotations {
    #[serde(rename = "sim.refit.dev/unready")]
    pub unready: String,
    #[serde(rename = "sim.refit.dev/restart")]
    pub restart: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Owner {
    pub kind: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub node_name: String,
    pub host_network: bool,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    pub readiness_gates: Vec<ReadinessGate>,
    volumes: Vec<Volume>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ReadinessGate {
    pub condition_type: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: String,
    pub image: String,
    pub resources: Resources,
    pub resize_policy: Vec<ResizePolicy>,
    pub restart_policy: String,
    env: Vec<EnvVar>,
}

#[derive(Debug, Default, Clone, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Resources {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: Quantities,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: Quantities,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ResizePolicy {
    pub resource_name: String,
    pub restart_policy: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EnvVar {
    value_from: Option<EnvSource>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EnvSource {
    config_map_key_ref: Option<Box<KeyReference>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct KeyReference {
    pub name: String,
    pub key: String,
    optional: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub phase: String,
    pub observed_generation: Option<i64>,
    pub start_time: Option<String>,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub last_transition_time: Option<String>,
}

#[derive(Debug, Default, Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    pub name: String,
    pub image: String,
    #[serde(rename = "imageID")]
    pub image_id: String,
    #[serde(rename = "containerID", skip_serializing_if = "String::is_empty")]
    pub container_id: String,
    pub restart_count: u32,
    pub ready: bool,
    pub started: bool,
    pub state: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub last_state: Value,
    pub resources: Resources,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub allocated_resources: Quantities,
}

impl Pod {
    pub(super) fn start_time(&self) -> Duration {
        milliseconds(&self.metadata.labels.start_ms)
    }

    pub(super) fn stop_time(&self) -> Duration {
        milliseconds(&self.metadata.labels.stop_ms)
    }

    pub(super) fn gate_lag(&self) -> Duration {
        milliseconds(&self.metadata.labels.gate_ms)
    }

    pub(super) fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub(super) fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == kind)
    }

    pub(super) fn status_of(&self, container: &Container) -> Option<&ContainerStatus> {
        let mut all = self.status.container_statuses.iter().chain(&self.status.init_container_statuses);
        all.find(|status| status.name == container.name)
    }

    /// Returns the pod's native sidecars and its containers.
    pub(super) fn lasting_containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.init_containers.iter().filter(|init| init.is_sidecar()).chain(&self.spec.containers)
    }

    pub(super) fn claims(&self) -> impl Iterator<Item = &str> {
        self.spec
            .volumes
            .iter()
            .filter_map(|volume| Some(&*volume.persistent_volume_claim.as_ref()?.claim_name))
    }
}

impl Container {
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    pub(super) fn required_keys(&self) -> impl Iterator<Item = &KeyReference> {
        let references =
            self.env.iter().filter_map(|var| var.value_from.as_ref()?.config_map_key_ref.as_deref());
        references.filter(|reference| !reference.optional)
    }
}

impl ContainerStatus {
    pub(super) fn is_running(&self) -> bool {
        self.state.get("running").is_some()
    }
}

fn milliseconds(label: &str) -> Duration {
    Duration::from_millis(label.parse::<u32>().unwrap_or_default().into())
}
