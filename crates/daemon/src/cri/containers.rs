//! The calls that inspect and stop containers.

use std::collections::BTreeMap;
use std::time::Duration;

use refit_api::Time;
use refit_cache::Uid;
use serde::Deserialize;
use tonic::{Code, Status};

use super::wire::*;
use super::{QUICK, Runtime};

/// The runtime gets this much time for its own work, on top of a limit that it enforces itself.
pub(super) const MARGIN: Duration = Duration::from_secs(60);

/// A container's ID as pod statuses spell it: `<runtime>://<id>`.
#[derive(Clone, Copy)]
pub(crate) struct ContainerId<'a> {
    pub(crate) runtime: &'a str,
    pub(super) local: &'a str,
}

impl<'a> ContainerId<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        // Runtimes take any prefix of an ID, so an empty ID must not get through.
        let (runtime, local) = text.split_once("://").filter(|(_, local)| !local.is_empty())?;
        Some(ContainerId { runtime, local })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RunState {
    Created,
    Running,
    Exited,
    Unknown,
}

impl RunState {
    fn from_wire(state: i32) -> Self {
        match state {
            0 => RunState::Created,
            1 => RunState::Running,
            2 => RunState::Exited,
            _ => RunState::Unknown,
        }
    }
}

/// One run of a pod's container, as the runtime lists it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ContainerRun {
    pub(crate) name: String,
    pub(crate) id: String,
    pub(crate) state: RunState,
    pub(crate) restart_count: u32,
}

/// One run of a pod's container, as the runtime knows it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CriContainer {
    pub(crate) id: String,
    pub(crate) state: RunState,
    pub(crate) restart_count: u32,
    /// The time is by the node's clock.
    pub(crate) started: Time,
    /// This is the kubelet's hash of the spec that the container was started from.
    pub(crate) spec_hash: Option<u64>,
    /// `NAME=value` entries, if they were asked for and the runtime tells them.
    pub(crate) environment: Option<Vec<String>>,
}

impl Runtime {
    /// The latest run of each of the pod's containers, by name.
    pub(crate) async fn latest_containers(
        &self,
        pod: &Uid,
    ) -> Result<BTreeMap<String, CriContainer>, Status> {
        let named =
            self.containers_of(pod).await?.into_iter().filter_map(|it| Some((it.metadata?.name, it.id)));
        let mut latest = BTreeMap::new();
        for (name, id) in named.collect::<BTreeMap<_, _>>() {
            let id = ContainerId { runtime: &self.name, local: &id };
            latest.extend(self.container(id, false).await?.map(|container| (name, container)));
        }
        Ok(latest)
    }

    /// Every run of the pod's containers, with later runs after earlier ones. This takes one call.
    pub(crate) async fn runs(&self, pod: &Uid) -> Result<Vec<ContainerRun>, Status> {
        let run = |listed: ListedContainer| {
            let ContainerMetadata { name, attempt } = listed.metadata?;
            let (id, state) = (format!("{}://{}", self.name, listed.id), RunState::from_wire(listed.state));
            Some(ContainerRun { name, id, state, restart_count: attempt })
        };
        Ok(self.containers_of(pod).await?.into_iter().filter_map(run).collect())
    }

    /// Lists every run of the pod's containers, with later runs after earlier ones.
    pub(super) async fn containers_of(&self, pod: &Uid) -> Result<Vec<ListedContainer>, Status> {
        let label_selector = [("io.kubernetes.pod.uid".to_owned(), pod.to_string())].into();
        let request = ListContainersRequest { filter: Some(ContainerFilter { label_selector }) };
        let mut listed: ListContainersResponse =
            self.call("RuntimeService/ListContainers", request, QUICK).await?;
        listed.containers.sort_by_key(|it| (it.metadata.as_ref().map(|it| it.attempt), it.created_at));
        Ok(listed.containers)
    }

    pub(crate) async fn container(
        &self,
        id: ContainerId<'_>,
        with_environment: bool,
    ) -> Result<Option<CriContainer>, Status> {
        let request = ContainerStatusRequest { container_id: id.local.into(), verbose: with_environment };
        let ContainerStatusResponse { status, info } =
            match self.call("RuntimeService/ContainerStatus", request, QUICK).await {
                Err(status) if status.code() == Code::NotFound => return Ok(None),
                reply => reply?,
            };
        Ok(status.map(|status| CriContainer {
            id: format!("{}://{}", id.runtime, id.local),
            state: RunState::from_wire(status.state),
            restart_count: status.metadata.map_or(0, |metadata| metadata.attempt),
            started: Time::from_millis(status.started_at / 1_000_000),
            spec_hash: (status.annotations.get("io.kubernetes.container.hash"))
                .and_then(|hash| u64::from_str_radix(hash, 16).ok()),
            environment: info.get("info").and_then(|info| environment_in(info)),
        }))
    }

    /// Returns once the container has ended, which it may have done before.
    pub(crate) async fn stop(&self, id: ContainerId<'_>, grace: Duration) -> Result<(), Status> {
        let request = StopContainerRequest { container_id: id.local.into(), timeout: whole_seconds(grace) };
        match self.call("RuntimeService/StopContainer", request, grace.saturating_add(MARGIN)).await {
            Err(status) if status.code() == Code::NotFound => Ok(()),
            reply => reply,
        }
    }

    /// Runs a command in the container, and returns its exit code.
    pub(crate) async fn exec(
        &self,
        id: ContainerId<'_>,
        command: &[String],
        limit: Duration,
    ) -> Result<i32, Status> {
        let (container_id, cmd) = (id.local.into(), command.to_vec());
        let request = ExecSyncRequest { container_id, cmd, timeout: whole_seconds(limit) };
        let reply: ExecSyncResponse =
            self.call("RuntimeService/ExecSync", request, limit.saturating_add(MARGIN)).await?;
        Ok(reply.exit_code)
    }
}

/// Rounds up to whole seconds, and caps them so that the runtime can count them in nanoseconds.
pub(super) fn whole_seconds(duration: Duration) -> i64 {
    duration.as_millis().div_ceil(1000).min(i32::MAX as u128) as i64
}

/// containerd and CRI-O both show the OCI spec that the container was created with.
fn environment_in(info: &str) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Info {
        runtime_spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        process: Process,
    }
    #[derive(Deserialize)]
    struct Process {
        env: Vec<String>,
    }
    Some(serde_json::from_str::<Info>(info).ok()?.runtime_spec.process.env)
}
