//! The calls that probes make.

use std::net::IpAddr;
use std::time::Duration;

use refit_cache::Uid;
use tonic::{Code, Status};

use super::containers::{MARGIN, whole_seconds};
use super::wire::*;
use super::{ContainerId, CriContainer, QUICK, Runtime};

/// A command's output arrives in one piece, so this bounds the memory that a probe takes.
const MAX_OUTPUT: usize = 256 * 1024;

/// One run of a container, with the runtime that has it.
pub(crate) struct ProbedContainer {
    runtime: Runtime,
    id: String,
    sandbox: String,
}

impl Runtime {
    /// Returns the latest run of one of the pod's containers.
    pub(crate) async fn latest_container(
        &self,
        pod: &Uid,
        name: &str,
    ) -> Result<Option<ProbedContainer>, Status> {
        let mut runs = self.containers_of(pod).await?.into_iter();
        let latest = runs.rfind(|run| run.metadata.as_ref().is_some_and(|metadata| metadata.name == name));
        Ok(latest.map(|run| ProbedContainer {
            runtime: self.clone(),
            id: run.id,
            sandbox: run.pod_sandbox_id,
        }))
    }
}

impl ProbedContainer {
    /// Returns `None` once the container has been removed.
    pub(crate) async fn status(&self) -> Result<Option<CriContainer>, Status> {
        self.runtime.container(ContainerId { runtime: &self.runtime.name, local: &self.id }, false).await
    }

    /// Returns the IP of the container's sandbox, if the runtime confirms that the sandbox has a network of its own.
    pub(crate) async fn own_ip(&self) -> Result<Option<IpAddr>, Status> {
        let request = PodSandboxStatusRequest { pod_sandbox_id: self.sandbox.clone() };
        let reply: PodSandboxStatusResponse =
            self.runtime.call("RuntimeService/PodSandboxStatus", request, QUICK).await?;
        Ok(reply.status.and_then(|status| {
            status.linux?.namespaces?.options.filter(|options| options.network == 0)?;
            status.network?.ip.parse().ok()
        }))
    }

    /// Runs a command. Returns its exit code, with its standard output if that is 0 and otherwise its standard error.
    pub(crate) async fn exec(&self, command: &[String], limit: Duration) -> Result<(i32, Vec<u8>), Status> {
        let request = ExecSyncRequest {
            container_id: self.id.clone(),
            cmd: command.to_vec(),
            timeout: whole_seconds(limit),
        };
        let call = self.runtime.call_within(
            "RuntimeService/ExecSync",
            request,
            limit.saturating_add(MARGIN),
            MAX_OUTPUT,
        );
        match call.await {
            Ok(ExecSyncOutput { exit_code: 0, stdout, .. }) => Ok((0, stdout.into())),
            Ok(ExecSyncOutput { exit_code, stderr, .. }) => Ok((exit_code, stderr.into())),
            Err(status) if status.code() == Code::OutOfRange => {
                Err(Status::out_of_range(format!("the command prints more than {MAX_OUTPUT} bytes")))
            }
            Err(status) => Err(status),
        }
    }
}
