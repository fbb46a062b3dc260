//! The fields of a pod that are read at all. Everything else is skipped without being copied.

use refit_api::Time;
use serde::Deserialize;

use crate::{Name, Str, Text, WireMeta};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod<'a> {
    #[serde(borrow)]
    pub(super) metadata: WireMeta<'a>,
    pub(super) spec: Spec<'a>,
    pub(super) status: Status<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Spec<'a> {
    #[serde(borrow)]
    pub(super) containers: Vec<Container<'a>>,
    pub(super) init_containers: Vec<Container<'a>>,
    pub(super) ephemeral_containers: Vec<Container<'a>>,
    pub(super) node_name: Option<Text>,
    pub(super) host_network: bool,
    pub(super) affinity: Affinity<'a>,
    pub(super) readiness_gates: Vec<Gate<'a>>,
    pub(super) termination_grace_period_seconds: Option<i64>,
    pub(super) restart_policy: Str<'a>,
    pub(super) volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Affinity<'a> {
    #[serde(borrow)]
    pub(super) node_affinity: NodeAffinity<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NodeAffinity<'a> {
    #[serde(borrow, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub(super) required: NodeSelector<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct NodeSelector<'a> {
    #[serde(borrow)]
    pub(super) node_selector_terms: Option<Vec<Term<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Term<'a> {
    #[serde(borrow)]
    pub(super) match_fields: Vec<Requirement<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Requirement<'a> {
    #[serde(borrow)]
    pub(super) key: Str<'a>,
    pub(super) operator: Str<'a>,
    pub(super) values: Vec<Str<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Gate<'a> {
    #[serde(borrow)]
    pub(super) condition_type: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Volume {
    pub(super) persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct ClaimSource {
    pub(super) claim_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Container<'a> {
    #[serde(borrow)]
    pub(super) name: Str<'a>,
    pub(super) image: Str<'a>,
    pub(super) restart_policy: Str<'a>,
    pub(super) env: Vec<Variable<'a>>,
    pub(super) resources: Resources<'a>,
    pub(super) resize_policy: Vec<ResizePolicy<'a>>,
    pub(super) ports: Vec<Port<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Port<'a> {
    #[serde(borrow)]
    pub(super) name: Str<'a>,
    pub(super) container_port: i64,
    pub(super) protocol: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Variable<'a> {
    #[serde(borrow)]
    pub(super) name: Str<'a>,
    pub(super) value: Str<'a>,
    pub(super) value_from: ValueFrom<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct ValueFrom<'a> {
    #[serde(borrow)]
    pub(super) field_ref: Reference<'a>,
    pub(super) config_map_key_ref: Reference<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Reference<'a> {
    #[serde(borrow)]
    pub(super) field_path: Str<'a>,
    pub(super) key: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Resources<'a> {
    #[serde(borrow)]
    pub(super) requests: CpuAndMemory<'a>,
    pub(super) limits: CpuAndMemory<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CpuAndMemory<'a> {
    #[serde(borrow)]
    pub(super) cpu: Option<Str<'a>>,
    pub(super) memory: Option<Str<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct ResizePolicy<'a> {
    #[serde(borrow)]
    pub(super) resource_name: Str<'a>,
    pub(super) restart_policy: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Status<'a> {
    #[serde(borrow)]
    pub(super) phase: Str<'a>,
    #[serde(rename = "podIP")]
    pub(super) pod_ip: Str<'a>,
    pub(super) observed_generation: i64,
    /// How Kubernetes before 1.33 reports a resize.
    pub(super) resize: Str<'a>,
    pub(super) conditions: Vec<Condition<'a>>,
    pub(super) container_statuses: Vec<ContainerStatus<'a>>,
    pub(super) init_container_statuses: Vec<ContainerStatus<'a>>,
    pub(super) ephemeral_container_statuses: Vec<ContainerStatus<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Condition<'a> {
    #[serde(borrow, rename = "type")]
    pub(super) kind: Str<'a>,
    pub(super) status: Str<'a>,
    pub(super) reason: Str<'a>,
    pub(super) message: Str<'a>,
    pub(super) observed_generation: Option<i64>,
    pub(super) last_transition_time: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct ContainerStatus<'a> {
    #[serde(borrow)]
    pub(super) name: Str<'a>,
    #[serde(rename = "containerID")]
    pub(super) container_id: Str<'a>,
    pub(super) image: Str<'a>,
    #[serde(rename = "imageID")]
    pub(super) image_id: Str<'a>,
    pub(super) resources: Option<Resources<'a>>,
    pub(super) state: ContainerState,
    pub(super) last_state: ContainerState,
    pub(super) restart_count: i64,
    pub(super) ready: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ContainerState {
    pub(super) running: Option<StateDetail>,
    pub(super) waiting: Option<StateDetail>,
    pub(super) terminated: Option<Exit>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Exit {
    pub(super) exit_code: i64,
    pub(super) reason: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct StateDetail {
    pub(super) started_at: Option<Time>,
    pub(super) reason: Option<Text>,
}
