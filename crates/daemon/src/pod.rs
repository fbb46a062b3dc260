//! A pod of this node: the manager's view of it, and what only the daemon needs.

use std::collections::BTreeMap;

use refit_api::inplace::RuntimeMeta;
use refit_api::{IntOrString, keys};
use refit_cache::{Meta, Name, Pod, Resource, Shared, Str, Text, View, WireMeta};
use serde::{Deserialize, Serialize};

use crate::hook::PreStopHook;

/// Pod annotation: the containers that the daemon has begun to restart for their environment.
pub(crate) const ENV_RESTARTS: &str = "refit.dev/env-restarts";
/// Pod annotation that a SidecarSet leaves on the pods it injects.
const SIDECARSET_HASH: &str = "kruise.io/sidecarset-hash";

#[derive(Debug, PartialEq)]
pub(crate) struct LocalPod {
    pub(crate) pod: Pod,
    pub(crate) ip: Name,
    /// The regular containers come first, and then the init containers.
    pub(crate) containers: Box<[LocalContainer]>,
    pub(crate) report: Option<RuntimeMeta>,
    pub(crate) env_restarts: BTreeMap<String, EnvRestart>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct LocalContainer {
    pub(crate) name: Text,
    /// The ID is as in the pod's status, and is empty until the container has been created.
    pub(crate) id: String,
    pub(crate) pre_stop: Option<Shared<PreStopHook>>,
    pub(crate) variables: Box<[LocalVariable]>,
}

/// An environment variable that is read from the pod's metadata.
#[derive(Debug, PartialEq)]
pub(crate) struct LocalVariable {
    pub(crate) name: Text,
    /// What the metadata says now.
    pub(crate) value: Text,
    /// A later entry has the same name, so the container never sees this variable.
    pub(crate) is_overridden: bool,
}

/// The one container that is stopped so that the next has the environment with this hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EnvRestart {
    #[serde(rename = "containerID")]
    pub(crate) container_id: String,
    pub(crate) env_hash: u64,
}

impl LocalPod {
    pub(crate) fn container(&self, name: &str) -> Option<&LocalContainer> {
        self.containers.iter().find(|container| &*container.name == name)
    }

    /// Whether a controller updates this pod in place, and so reads the daemon's report.
    pub(crate) fn is_managed(&self) -> bool {
        let meta = &self.pod.meta;
        meta.controller().is_some_and(|owner| owner.api_version.starts_with("apps.kruise.io/"))
            || meta.annotations.has(SIDECARSET_HASH)
    }
}

impl View for LocalPod {
    const RESOURCE: Resource = Pod::RESOURCE;
    const MAY_LIST_FROM_WATCH_CACHE: bool = true;

    fn decode(json: &str) -> serde_json::Result<Self> {
        let pod = Pod::decode(json)?;
        let WirePod { metadata, spec, status } = serde_json::from_str(json)?;
        let statuses = || status.container_statuses.iter().chain(&status.init_container_statuses);
        let container = |wire: WireContainer<'_>| LocalContainer {
            name: Text::from(&*wire.name),
            id: statuses().find(|it| it.name == wire.name).map(|it| it.id.to_string()).unwrap_or_default(),
            variables: variables(&wire, &pod, &metadata),
            pre_stop: wire.into_hook().map(Shared::new),
        };
        Ok(LocalPod {
            ip: Name::from(&*status.pod_ip),
            containers: spec.containers.into_iter().chain(spec.init_containers).map(container).collect(),
            report: metadata.annotation(keys::RUNTIME_META).and_then(|text| serde_json::from_str(text).ok()),
            env_restarts: (metadata
                .annotation(ENV_RESTARTS)
                .and_then(|text| serde_json::from_str(text).ok()))
            .unwrap_or_default(),
            pod,
        })
    }

    fn meta(&self) -> &Meta {
        &self.pod.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.pod.meta
    }
}

fn variables(wire: &WireContainer<'_>, pod: &Pod, metadata: &WireMeta<'_>) -> Box<[LocalVariable]> {
    let read = pod.container(&wire.name).into_iter().flat_map(|container| &container.env_from_metadata);
    read.map(|variable| {
        let (map, value) = match variable.from_label {
            true => ("labels", metadata.label(&variable.key)),
            false => ("annotations", metadata.annotation(&variable.key)),
        };
        let path = format!("metadata.{map}['{}']", variable.key);
        let last = wire.env.iter().rfind(|entry| *entry.name == *variable.name);
        LocalVariable {
            name: variable.name.clone(),
            value: value.unwrap_or_default().into(),
            is_overridden: last.is_some_and(|last| *last.value_from.field_ref.field_path != path),
        }
    })
    .collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePod<'a> {
    #[serde(borrow)]
    metadata: WireMeta<'a>,
    spec: WirePodSpec<'a>,
    status: WirePodStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WirePodSpec<'a> {
    #[serde(borrow)]
    containers: Vec<WireContainer<'a>>,
    init_containers: Vec<WireContainer<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireContainer<'a> {
    #[serde(borrow)]
    name: Str<'a>,
    env: Vec<WireVariable<'a>>,
    ports: Vec<WirePort<'a>>,
    lifecycle: WireLifecycle,
}

impl WireContainer<'_> {
    /// Builds the hook, with a named port replaced by its number.
    fn into_hook(self) -> Option<PreStopHook> {
        let mut hook = self.lifecycle.pre_stop?;
        if let Some(request) = &mut hook.http_get
            && let Some(port) = self.ports.iter().find(|port| *port.name == *request.port.0)
        {
            request.port = IntOrString::Int(port.container_port).into();
        }
        Some(hook)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireLifecycle {
    pre_stop: Option<PreStopHook>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WirePort<'a> {
    #[serde(borrow)]
    name: Str<'a>,
    container_port: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireVariable<'a> {
    #[serde(borrow)]
    name: Str<'a>,
    value_from: WireSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSource {
    field_ref: WireField,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireField {
    field_path: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WirePodStatus<'a> {
    #[serde(borrow, rename = "podIP")]
    pod_ip: Str<'a>,
    container_statuses: Vec<WireContainerStatus<'a>>,
    init_container_statuses: Vec<WireContainerStatus<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireContainerStatus<'a> {
    #[serde(borrow)]
    name: Str<'a>,
    #[serde(rename = "containerID")]
    id: Str<'a>,
}
