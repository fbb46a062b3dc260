//! Runs `refit-daemon` inside the real node, with only the permissions that the daemon needs.

use std::path::PathBuf;
use std::process::Command;

use super::{Cluster, Process, REAL_NODE, RealNode, manager::default_gates_flag};
use crate::net;

pub(super) const DAEMON_USER: &str = "system:serviceaccount:kruise-system:kruise-daemon";

/// The real node's `refit-daemon`, running or not.
pub struct Daemon<'a> {
    node: RealNode<'a>,
    pub process: Process,
}

impl Daemon<'_> {
    /// `path` is `/metrics`, `/readyz` or `/healthz`.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}:10221{path}", self.node.address())
    }

    /// Where the daemon looks for `config.json`, `providers.yaml` and plugins, instead of this machine's own.
    /// It does not exist at first.
    pub fn credentials_dir(&self) -> PathBuf {
        self.node.cluster.data("daemon-credentials")
    }

    /// Starts the daemon unless it runs, with further flags, and waits until it has found the runtime.
    pub async fn start(&self, flags: &[&str]) -> anyhow::Result<()> {
        if self.process.pid().is_none() {
            let cluster = self.node.cluster;
            let mut command = self.node.command(cluster.options().binaries.join("refit-daemon"));
            command
                .arg("--kubeconfig")
                .arg(cluster.daemon_kubeconfig())
                .args(["--socket-dir=/", "--socket-file", RealNode::CONTAINERD_SOCKET])
                .arg(default_gates_flag())
                .arg("--docker-config-file")
                .arg(self.credentials_dir().join("config.json"))
                .arg("--plugin-config-file")
                .arg(self.credentials_dir().join("providers.yaml"))
                .arg("--plugin-bin-dir")
                .arg(self.credentials_dir())
                .args(flags)
                .env("NODE_NAME", REAL_NODE);
            self.process.start(&mut command)?;
        }
        self.process.wait_ready(async || net::http_get(&self.url("/readyz")).await.map(drop)).await
    }
}

impl Cluster {
    /// Returns the daemon, or `None` if the cluster has no real node or no Refit.
    pub fn daemon(&self) -> Option<Daemon<'_>> {
        let node = self.real_node().filter(|_| self.options().managers > 0)?;
        Some(Daemon { node, process: self.process("daemon") })
    }

    /// Starts a daemon for `node` that finds no container runtime and no credentials, and so only talks to the API
    /// server. It ends with the cluster.
    pub fn start_daemon_without_runtime(&self, node: &str) -> anyhow::Result<Process> {
        let mut command = Command::new(self.options().binaries.join("refit-daemon"));
        command.arg("--kubeconfig").arg(self.daemon_kubeconfig()).args(["--addr=0", &default_gates_flag()]);
        for flag in ["--socket-dir", "--docker-config-file", "--plugin-config-file", "--plugin-bin-dir"] {
            command.arg(flag).arg(self.data("absent"));
        }
        let process = self.process("daemon-without-runtime");
        process.start(command.env("NODE_NAME", node))?;
        Ok(process)
    }

    pub(super) fn daemon_kubeconfig(&self) -> PathBuf {
        self.data("daemon.kubeconfig")
    }

    pub(super) async fn install_daemon(&self) -> anyhow::Result<()> {
        let Some(daemon) = self.daemon() else { return Ok(()) };
        daemon.start(&[]).await
    }
}
