//! Installs Refit, and runs its manager outside the cluster.

use std::{fs, path::PathBuf, process::Command};

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{Cluster, Process};
use crate::{Api, Object, net, proxy::Proxy};

/// The user that the manager's requests come from.
pub const MANAGER_USER: &str = "system:serviceaccount:kruise-system:kruise-manager";

/// The flag that the chart passes by default. A test that needs other gates names them itself.
pub(super) fn default_gates_flag() -> String {
    let mut values = include_str!("../../../charts/refit/values.yaml").lines();
    format!("--feature-gates={}", values.find_map(|line| line.strip_prefix("featureGates: ")).unwrap_or(""))
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Ports {
    metrics: u16,
    health: u16,
    webhook: u16,
}

impl Ports {
    pub(super) fn choose() -> anyhow::Result<Self> {
        Ok(Self { metrics: net::free_port()?, health: net::free_port()?, webhook: net::free_port()? })
    }
}

/// One replica of `refit-manager`, running or not.
#[derive(Clone)]
pub struct Manager<'a> {
    cluster: &'a Cluster,
    ports: Ports,
    kubeconfig: PathBuf,
    is_behind_service: bool,
    variables: Vec<(&'static str, String)>,
    pub process: Process,
}

impl Manager<'_> {
    /// Returns a handle to the same replica that starts the replica behind `proxy`.
    pub fn through(self, proxy: &Proxy) -> Self {
        Self { kubeconfig: proxy.kubeconfig().to_owned(), ..self }
    }

    /// Returns a handle to the same replica that starts the replica with this environment variable.
    pub fn with_variable(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    /// Returns a handle to the same replica that has it register the [Service](crate::webhook_service) instead of its URL.
    pub fn behind_service(self) -> Self {
        Self { is_behind_service: true, ..self }
    }

    pub fn metrics_url(&self) -> String {
        format!("http://127.0.0.1:{}/metrics", self.ports.metrics)
    }

    pub fn webhook_url(&self) -> String {
        format!("https://{}", self.webhook_address())
    }

    /// Returns the name in the replica's certificate.
    pub fn webhook_server_name(&self) -> &'static str {
        if self.is_behind_service { "kruise-webhook-service.kruise-system.svc" } else { "127.0.0.1" }
    }

    pub fn webhook_address(&self) -> String {
        format!("127.0.0.1:{}", self.ports.webhook)
    }

    /// `path` is `/readyz` or `/healthz`.
    pub fn health_url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.ports.health)
    }

    /// Starts the replica unless it runs, with `flags` after the cluster's own, and waits until it is ready.
    pub async fn start(&self, flags: &[impl AsRef<str>]) -> anyhow::Result<()> {
        if self.process.pid().is_some() {
            match self.ready().await {
                // The replica had just been killed, and its process had not yet ended.
                Err(_) if self.process.pid().is_none() => {}
                result => return result,
            }
        }
        let all_flags = self.cluster.manager_flags(flags);
        // A replica that only rejoins must not take permissions away from a replica that has further gates on.
        if !flags.is_empty() || self.cluster.managers().iter().all(|other| other.process.pid().is_none()) {
            self.cluster.grant(&all_flags).await?;
        }
        self.process.start(self.command().args(all_flags))?;
        self.ready().await
    }

    async fn ready(&self) -> anyhow::Result<()> {
        self.process.wait_ready(async || net::http_get(&self.health_url("/readyz")).await.map(drop)).await
    }

    fn command(&self) -> Command {
        let options = self.cluster.options();
        let mut command = Command::new(options.binaries.join("refit-manager"));
        command
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .args(["--metrics-addr", &format!("127.0.0.1:{}", self.ports.metrics)])
            .args(["--health-probe-addr", &format!("127.0.0.1:{}", self.ports.health)])
            .arg(default_gates_flag())
            .arg("--nodeimage-creation-delay=0s")
            .args(&options.manager_flags)
            .env("POD_NAMESPACE", "kruise-system")
            .envs((!self.is_behind_service).then_some(("WEBHOOK_HOST", "127.0.0.1")))
            .env("WEBHOOK_PORT", self.ports.webhook.to_string())
            .env("WEBHOOK_CERT_WRITER", "secret")
            .envs(self.variables.clone());
        command
    }
}

impl Cluster {
    pub fn managers(&self) -> Vec<Manager<'_>> {
        let replica = |(index, ports): (usize, &Ports)| {
            let name = if index == 0 { "manager".to_owned() } else { format!("manager-{index}") };
            let kubeconfig = self.manager_kubeconfig();
            Manager {
                cluster: self,
                ports: *ports,
                kubeconfig,
                is_behind_service: false,
                variables: Vec::new(),
                process: self.process(&name),
            }
        };
        self.state.managers.iter().enumerate().map(replica).collect()
    }

    /// Returns an additional replica, which is not among [`Cluster::managers`] and does not run yet.
    pub fn spare_manager(&self) -> anyhow::Result<Manager<'_>> {
        let (ports, kubeconfig) = (Ports::choose()?, self.manager_kubeconfig());
        Ok(Manager {
            cluster: self,
            ports,
            kubeconfig,
            is_behind_service: false,
            variables: Vec::new(),
            process: self.process("manager-spare"),
        })
    }

    /// Starts the replicas that do not run.
    pub async fn start_managers(&self, flags: &[impl AsRef<str>]) -> anyhow::Result<()> {
        ensure!(!self.state.managers.is_empty(), "this cluster was started with --no-refit");
        for manager in self.managers() {
            manager.start(flags).await?;
        }
        Ok(())
    }

    /// Starts the replicas that do not run, all behind one proxy.
    pub async fn start_managers_through(
        &self,
        proxy: &Proxy,
        flags: &[impl AsRef<str>],
    ) -> anyhow::Result<()> {
        for manager in self.managers() {
            manager.through(proxy).start(flags).await?;
        }
        Ok(())
    }

    pub async fn stop_managers(&self) -> anyhow::Result<()> {
        futures::future::try_join_all(self.managers().iter().map(|manager| manager.process.stop())).await?;
        Ok(())
    }

    fn manager_flags(&self, further: &[impl AsRef<str>]) -> Vec<String> {
        let mut flags = vec![default_gates_flag()];
        flags.extend(self.options().manager_flags.iter().cloned());
        flags.extend(further.iter().map(|flag| flag.as_ref().to_owned()));
        flags
    }

    pub fn manager_kubeconfig(&self) -> PathBuf {
        self.data("manager.kubeconfig")
    }

    pub(super) async fn install_refit(&self, api: &Api) -> anyhow::Result<()> {
        let managers = self.managers();
        let Some(first) = managers.first() else { return Ok(()) };
        fs::write(self.dir.join("metrics-url"), first.metrics_url() + "\n")?;
        let flags = self.manager_flags(&[] as &[&str]);
        self.apply_chart(&["namespaces", "crds", "rbac", "webhooks"], &flags).await?;
        self.process("kube-apiserver").wait_ready(async || definitions_are_established(api).await).await?;
        self.start_managers(&[] as &[&str]).await
    }
}

async fn definitions_are_established(api: &Api) -> anyhow::Result<()> {
    for definition in
        api.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").await?.items("/items")
    {
        let is_established = definition.condition("Established")["status"] == "True";
        ensure!(is_established, "{} is not established", definition.name());
    }
    Ok(())
}
