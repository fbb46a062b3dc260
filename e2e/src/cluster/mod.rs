//! A local Kubernetes cluster whose whole state is one folder, so any process can pick it up.

mod control_plane;
mod credentials;
mod daemon;
mod manager;
mod process;
mod programs;
mod real_node;
mod rights;
mod versions;

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, ensure};
pub use daemon::Daemon;
use futures::{StreamExt, TryStreamExt};
pub use manager::{MANAGER_USER, Manager};
pub use process::{Process, run};
use programs::Programs;
pub use programs::repository;
pub use real_node::{REAL_NODE, RealNode};
use serde::{Deserialize, Serialize};

use crate::{Api, Object, net, sim};

const STATE_FILE: &str = "cluster.json";
pub const CLUSTER_BINARY: &str = "refit-cluster";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Options {
    /// The folder with `refit-cluster`, `refit-manager` and Refit's other programs.
    pub binaries: PathBuf,
    pub simulated_nodes: usize,
    pub real_node: bool,
    /// If the number of managers is 0, Refit is not installed.
    pub managers: usize,
    pub manager_flags: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct State {
    options: Options,
    api_port: u16,
    #[serde(default)]
    api_server_flags: Vec<String>,
    #[serde(default)]
    etcd: control_plane::EtcdPorts,
    managers: Vec<manager::Ports>,
    real_node: real_node::State,
}

#[derive(Debug, Clone)]
pub struct Cluster {
    dir: PathBuf,
    state: State,
}

impl Cluster {
    /// Returns when everything is usable. After a failure nothing runs, and the logs are kept.
    pub async fn up(dir: &Path, options: Options) -> anyhow::Result<Self> {
        Self::up_with(dir, options, &[]).await
    }

    pub(crate) async fn up_with(
        dir: &Path,
        options: Options,
        api_server_flags: &[&str],
    ) -> anyhow::Result<Self> {
        if options.real_node {
            RealNode::check_machine()?;
        }
        let programs = Programs::find(options.real_node)?;
        let mut cluster = Self::create(dir, options, api_server_flags).await?;
        if let Err(error) = cluster.start(&programs).await {
            if let Err(also) = cluster.stop().await {
                eprintln!("could not clean up: {also:#}");
            }
            return Err(error);
        }
        Ok(cluster)
    }

    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let state = fs::read(dir.join(STATE_FILE))
            .with_context(|| format!("no cluster in {}; start one with hack/cluster up", dir.display()))?;
        Ok(Self { dir: dir.canonicalize()?, state: serde_json::from_slice(&state)? })
    }

    /// Ends every process and deletes the data, but keeps the logs.
    pub async fn stop(&self) -> anyhow::Result<()> {
        if let Some(node) = self.real_node() {
            node.remove().await?;
        }
        futures::future::try_join_all(Process::all(&self.dir).iter().map(Process::kill)).await?;
        match fs::remove_dir_all(self.dir.join("data")) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Stops and deletes the cluster in `dir`, if there is one.
    pub async fn down(dir: &Path) -> anyhow::Result<()> {
        if dir.join(STATE_FILE).exists() {
            let cluster = Self::open(dir)?;
            cluster.stop().await?;
            fs::remove_dir_all(&cluster.dir)?;
        }
        Ok(())
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn options(&self) -> &Options {
        &self.state.options
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    pub async fn api(&self) -> anyhow::Result<Api> {
        Api::connect(&self.kubeconfig()).await
    }

    /// A program of the cluster's `bin` folder (kubectl, helm, kubectl-refit), aimed at this cluster.
    pub fn tool(&self, name: &str) -> Command {
        let bin = self.dir.join("bin");
        let mut path = bin.clone().into_os_string();
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap_or_default());
        let mut command = Command::new(bin.join(name));
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.data("kubectl"))
            .env("PATH", path);
        command
    }

    /// Helm 4, aimed at this cluster. The `helm` of [`Cluster::tool`] is Helm 3.
    pub fn helm_4(&self) -> anyhow::Result<Command> {
        let mut command = Command::new(programs::helm_4()?);
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.data("kubectl"));
        for variable in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(variable, self.data("helm-4"));
        }
        Ok(command)
    }

    /// Returns a handle to a background program. A program that is started through it ends with the cluster.
    pub fn process(&self, name: &str) -> Process {
        Process::new(&self.dir, name)
    }

    pub fn real_node(&self) -> Option<RealNode<'_>> {
        self.options().real_node.then_some(RealNode { cluster: self })
    }

    fn data(&self, name: &str) -> PathBuf {
        self.dir.join("data").join(name)
    }

    fn save(&self) -> anyhow::Result<()> {
        let draft = self.data(STATE_FILE);
        fs::write(&draft, serde_json::to_vec_pretty(&self.state)?)?;
        Ok(fs::rename(draft, self.dir.join(STATE_FILE))?)
    }

    async fn create(dir: &Path, options: Options, api_server_flags: &[&str]) -> anyhow::Result<Self> {
        ensure!(
            Process::new(dir, "kube-apiserver").pid().is_none(),
            "a cluster already runs in {}; remove it with hack/cluster down",
            dir.display()
        );
        Self::down(dir).await?;
        fs::create_dir_all(dir).with_context(|| format!("creating {}", dir.display()))?;
        // The folder is deleted with the cluster, so it must hold nothing else.
        ensure!(fs::read_dir(dir)?.next().is_none(), "{} is not empty and holds no cluster", dir.display());
        for folder in ["bin", "data", "logs"] {
            fs::create_dir(dir.join(folder))?;
        }
        fs::set_permissions(dir.join("data"), fs::Permissions::from_mode(0o700))?;
        let state = State {
            api_port: net::free_port()?,
            api_server_flags: api_server_flags.iter().map(ToString::to_string).collect(),
            etcd: control_plane::EtcdPorts::choose()?,
            managers: (0..options.managers).map(|_| manager::Ports::choose()).collect::<Result<_, _>>()?,
            real_node: real_node::State::default(),
            options,
        };
        let cluster = Self { dir: dir.canonicalize()?, state };
        cluster.save()?;
        Ok(cluster)
    }

    async fn start(&mut self, programs: &Programs) -> anyhow::Result<()> {
        self.link_tools(programs)?;
        if self.options().real_node {
            real_node::isolate(self).await?;
        }
        credentials::write(self)?;
        let api = control_plane::start(self, programs).await?;
        let real_node = async {
            match self.real_node() {
                Some(node) => node.start(programs, &api).await,
                None => Ok(()),
            }
        };
        tokio::try_join!(
            real_node,
            self.start_simulator(&api),
            self.install_refit(&api),
            control_plane::wait_for_controllers(self, &api),
        )?;
        self.install_daemon().await
    }

    fn link_tools(&self, programs: &Programs) -> anyhow::Result<()> {
        let plugin = Some(self.options().binaries.join("kubectl-refit")).filter(|file| file.exists());
        let tools = [
            ("kubectl", programs.locate("kubectl")),
            ("helm", programs.locate("helm")),
            ("kubectl-refit", plugin),
        ];
        for (name, program) in tools {
            if let Some(program) = program {
                symlink(program, self.dir.join("bin").join(name))?;
            }
        }
        Ok(())
    }

    fn own_command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(self.options().binaries.join(CLUSTER_BINARY));
        command.arg(subcommand);
        command
    }

    async fn start_simulator(&self, api: &Api) -> anyhow::Result<()> {
        let simulator = self.process("simulator");
        simulator.start(self.own_command("simulate").arg(self.data("sim.kubeconfig")))?;
        for class in sim::storage_classes() {
            api.post("/apis/storage.k8s.io/v1/storageclasses", &class).await?;
        }
        futures::stream::iter(0..self.options().simulated_nodes)
            .map(async |index| api.post("/api/v1/nodes", &sim::standard_node(index)).await.map(drop))
            .buffer_unordered(16)
            .try_collect::<()>()
            .await?;
        // The nodes are awaited one by one, because polling a list of thousands would starve their registration.
        for index in 0..self.options().simulated_nodes {
            let path = format!("/api/v1/nodes/{}", sim::standard_node(index).name());
            simulator.wait_ready(async || usable(&api.get(&path).await?)).await?;
        }
        Ok(())
    }
}

/// Whether a node is Ready and Kubernetes has noticed.
pub(crate) fn usable(node: &serde_json::Value) -> anyhow::Result<()> {
    let is_tainted =
        node.items("/spec/taints").iter().any(|taint| taint["key"] == "node.kubernetes.io/not-ready");
    ensure!(node.is_ready() && !is_tainted, "{} is not ready: {}", node.name(), node.condition("Ready"));
    Ok(())
}

fn write_file(path: &Path, text: &str, mode: u32) -> std::io::Result<()> {
    File::options().write(true).create(true).truncate(true).mode(mode).open(path)?.write_all(text.as_bytes())
}
