//! A real kubelet with containerd, in namespaces of its own and joined to the host by one veth.

mod cgroups;
mod programs;
mod registry;

use std::{
    ffi::OsStr,
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{Cluster, programs::on_path, run};
use crate::wait;

pub const REAL_NODE: &str = "real-0";
const TOOLS: &[&str] = &[
    "containerd",
    "runc",
    "docker-registry",
    "busybox",
    "skopeo",
    "umoci",
    "ip",
    "iptables",
    "unshare",
    "nsenter",
];
const CNI_FOLDERS: &[&str] = &["/usr/lib/cni", "/opt/cni/bin", "/usr/libexec/cni"];

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(super) struct State {
    /// The third byte of the node's and its pods' addresses.
    subnet: u8,
    cgroups: Vec<PathBuf>,
}

#[derive(Clone, Copy)]
pub struct RealNode<'a> {
    pub(super) cluster: &'a Cluster,
}

impl RealNode<'_> {
    /// The path of containerd's socket, as seen from inside the node.
    pub const CONTAINERD_SOCKET: &'static str = "/run/containerd/containerd.sock";

    /// Says why this machine cannot run a real node.
    pub fn check_machine() -> anyhow::Result<()> {
        ensure!(nix::unistd::geteuid().is_root(), "a real node needs root");
        let mut missing: Vec<_> = TOOLS.iter().copied().filter(|tool| on_path(tool).is_none()).collect();
        missing.extend(cni_folder().is_none().then_some("the CNI plugins"));
        ensure!(missing.is_empty(), "a real node needs {}; run hack/install-packages", missing.join(", "));
        Ok(())
    }

    /// The node's address. From the host, its registry is on port 5000 there.
    pub fn address(&self) -> Ipv4Addr {
        Ipv4Addr::new(10, 213, self.cluster.state.real_node.subnet, 2)
    }

    /// The host's address, as the node and its pods see it.
    pub fn host_address(&self) -> Ipv4Addr {
        Ipv4Addr::new(10, 213, self.cluster.state.real_node.subnet, 1)
    }

    fn pod_range(&self) -> String {
        format!("10.214.{}.0/24", self.cluster.state.real_node.subnet)
    }

    /// A kubeconfig that works inside the node.
    pub fn kubeconfig(&self) -> PathBuf {
        self.cluster.data("node.kubeconfig")
    }

    /// A command that runs in the node's namespaces and cgroups, from `/`. It sees the host's files, except
    /// under /run, /var/lib and /var/log.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(self.entry_script());
        command.arg(program);
        command
    }

    fn entry_script(&self) -> PathBuf {
        self.cluster.dir.join("bin/in-node")
    }

    fn dir(&self) -> PathBuf {
        self.cluster.data("node")
    }

    /// The kernel ends the node's processes, mounts and links with its process 1.
    pub(super) async fn remove(&self) -> anyhow::Result<()> {
        let init = self.cluster.process("node");
        if let Some(pid) = init.pid() {
            // A dead namespace's links linger for a while. This fails only if the link was never made.
            let _ = run(Command::new("nsenter")
                .arg(format!("--net=/proc/{pid}/ns/net"))
                .args(["ip", "link", "del", "eth0"]));
        }
        init.kill().await?;
        let cgroups = &self.cluster.state.real_node.cgroups;
        wait::until("the node's cgroups to empty", wait::DEADLINE, async || {
            Ok(cgroups.iter().try_for_each(|cgroup| cgroups::remove(cgroup))?)
        })
        .await
    }
}

fn cni_folder() -> Option<&'static str> {
    CNI_FOLDERS.iter().copied().find(|folder| Path::new(folder).join("bridge").exists())
}

/// Makes the node's namespaces and network, with nothing running in them yet.
pub(super) async fn isolate(cluster: &mut Cluster) -> anyhow::Result<()> {
    for hidden in ["/run", "/var/lib", "/var/log"] {
        ensure!(
            !cluster.dir.starts_with(hidden),
            "a real node hides {hidden}; set REFIT_CLUSTER_DIR to another place"
        );
    }
    cluster.state.real_node.cgroups = cgroups::choose(&format!("refit-{:08x}", fastrand::u32(..)))?;
    cluster.save()?;
    let pid = start_init(RealNode { cluster }).await?;
    cluster.state.real_node.subnet = claim_link(pid)?;
    cluster.save()?;
    connect(RealNode { cluster })
}

async fn start_init(node: RealNode<'_>) -> anyhow::Result<i32> {
    let cgroups = &node.cluster.state.real_node.cgroups;
    for cgroup in cgroups {
        cgroups::create(cgroup).with_context(|| format!("creating {}", cgroup.display()))?;
    }
    let dir = node.dir();
    fs::create_dir(&dir)?;
    fs::write(dir.join("init.sh"), include_str!("init.sh"))?;
    let unshare = "unshare --net --mount --pid --cgroup --uts --ipc --fork --kill-child --mount-proc";
    let init = node.cluster.process("node");
    init.start(
        Command::new("sh")
            .args(["-c", &script(cgroups, unshare), "sh", "bash"])
            .arg(dir.join("init.sh"))
            .arg(&dir),
    )?;
    init.wait_ready(async || Ok(fs::metadata(dir.join("isolated")).map(drop)?)).await?;
    let pid = init.pid().context("the node has ended")?;

    let homes = cgroups.iter().map(|cgroup| cgroups::make_home(cgroup)).collect::<Result<Vec<_>, _>>()?;
    let enter =
        format!("nsenter -t {pid} --net --mount --cgroup --uts --ipc --pid=/proc/{pid}/ns/pid_for_children");
    super::write_file(&node.entry_script(), &script(&homes, &enter), 0o755)?;
    Ok(pid)
}

/// A shell script that joins `cgroups`, then hands its arguments to `launcher`.
fn script(cgroups: &[PathBuf], launcher: &str) -> String {
    let join = |cgroup: &PathBuf| {
        format!("echo $$ >'{}/cgroup.procs'\n", cgroup.to_string_lossy().replace('\'', r"'\''"))
    };
    format!("#!/bin/sh\nset -e\n{}exec {launcher} -- \"$@\"\n", cgroups.iter().map(join).collect::<String>())
}

/// The link's name serves as the lock on a subnet, because creating the link fails if another cluster has that
/// name.
fn claim_link(pid: i32) -> anyhow::Result<u8> {
    for subnet in 0..=u8::MAX {
        match ip(Command::new("ip"), &format!("link add refit{subnet} type veth peer name eth0 netns {pid}"))
        {
            Err(error) if error.to_string().contains("File exists") => {}
            result => return result.map(|()| subnet),
        }
    }
    bail!("too many real nodes on this machine")
}

fn connect(node: RealNode) -> anyhow::Result<()> {
    let link = format!("refit{}", node.cluster.state.real_node.subnet);
    let (host, address) = (node.host_address(), node.address());
    ip(Command::new("ip"), &format!("address add {host}/30 dev {link}"))?;
    ip(Command::new("ip"), &format!("link set {link} up"))?;
    ip(node.command("ip"), "link set lo up")?;
    ip(node.command("ip"), &format!("address add {address}/30 dev eth0"))?;
    ip(node.command("ip"), "link set eth0 up")?;
    ip(node.command("ip"), &format!("route add default via {host}"))?;
    ip(Command::new("ip"), &format!("route add {} via {address}", node.pod_range()))?;
    // The API server itself stays on loopback, so that the kubeconfig is the same with or without a node.
    let port = node.cluster.state.api_port;
    let mut gateway = node.cluster.own_command("forward");
    gateway.arg(format!("{host}:{port}")).arg(format!("127.0.0.1:{port}"));
    node.cluster.process("api-gateway").start(&mut gateway)
}

fn ip(mut command: Command, arguments: &str) -> anyhow::Result<()> {
    run(command.env("LC_ALL", "C").args(arguments.split(' '))).map(drop)
}
