//! What runs on the real node: a registry, containerd, the kubelet and kube-proxy.

use std::{env, fs, path::PathBuf};

use anyhow::ensure;
use serde_json::json;

use super::{REAL_NODE, RealNode, cni_folder};
use crate::{
    Api,
    cluster::{programs::Programs, run, usable},
    net,
};

impl RealNode<'_> {
    pub(in crate::cluster) async fn start(&self, programs: &Programs, api: &Api) -> anyhow::Result<()> {
        self.start_containerd().await?;
        self.start_registry().await?;
        self.start_private_registry().await?;
        self.start_kubelet(programs)?;
        let path = format!("/api/v1/nodes/{REAL_NODE}");
        self.cluster.process("kubelet").wait_ready(async || usable(&api.get(&path).await?)).await?;
        self.start_proxy(programs).await
    }

    pub(super) fn write(&self, name: &str, text: impl ToString) -> anyhow::Result<PathBuf> {
        let file = self.dir().join(name);
        fs::write(&file, text.to_string())?;
        Ok(file)
    }

    async fn start_registry(&self) -> anyhow::Result<()> {
        let config = json!({
            "version": "0.1",
            "log": {"level": "warn"},
            "storage": {"filesystem": {"rootdirectory": "/var/lib/registry"}},
            "http": {"addr": ":5000"},
        });
        let registry = self.cluster.process("registry");
        registry
            .start(self.command("docker-registry").arg("serve").arg(self.write("registry.json", config)?))?;
        let url = format!("http://{}:5000/v2/", self.address());
        registry.wait_ready(async || net::http_get(&url).await.map(drop)).await?;
        let mut push = self.command("bash");
        push.arg(self.write("images.sh", include_str!("images.sh"))?).arg(self.dir());
        tokio::task::spawn_blocking(move || run(&mut push)).await?.map(drop)
    }

    /// Starts containerd unless it runs. Containers keep running while the process `containerd` is stopped.
    pub async fn start_containerd(&self) -> anyhow::Result<()> {
        if self.cluster.process("containerd").pid().is_some() {
            return Ok(());
        }
        let network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{
            "type": "bridge",
            "bridge": "cni0",
            "isGateway": true,
            "hairpinMode": true,
            "ipam": {"type": "host-local", "subnet": self.pod_range(), "routes": [{"dst": "0.0.0.0/0"}]},
        }]});
        fs::create_dir_all(self.dir().join("var/lib/networks"))?;
        self.write("var/lib/networks/pods.conflist", network)?;
        let config = format!(
            r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost:5000/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{ bin_dir = "{}", conf_dir = "/var/lib/networks" }}
"#,
            cni_folder().unwrap_or_default()
        );
        let containerd = self.cluster.process("containerd");
        let mut command = self.command("containerd");
        // containerd looks for its shim on the PATH too.
        if let Some(folder) = env::var_os("REFIT_CONTAINERD_DIR").map(PathBuf::from) {
            ensure!(folder.join("containerd").is_file(), "REFIT_CONTAINERD_DIR holds no containerd");
            let path = env::var_os("PATH").unwrap_or_default();
            command.env("PATH", env::join_paths([folder].into_iter().chain(env::split_paths(&path)))?);
        }
        containerd.start(command.arg("--config").arg(self.write("containerd.toml", config)?))?;
        containerd
            .wait_ready(async || run(self.command("test").args(["-S", Self::CONTAINERD_SOCKET])).map(drop))
            .await
    }

    fn start_kubelet(&self, programs: &Programs) -> anyhow::Result<()> {
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {
                "anonymous": {"enabled": false},
                "webhook": {"enabled": false},
                "x509": {"clientCAFile": self.cluster.data("ca.crt")},
            },
            "authorization": {"mode": "AlwaysAllow"},
            "containerRuntimeEndpoint": format!("unix://{}", Self::CONTAINERD_SOCKET),
            "cgroupDriver": "cgroupfs",
            "failCgroupV1": false,
            "failSwapOn": false,
            "resolvConf": "",
            "evictionHard": {"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"},
            "imageGCHighThresholdPercent": 100,
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            "maxPods": 250,
            "registryPullQPS": 0,
            // This taint steers other pods to the simulated nodes, and pods that select this node need no
            // toleration.
            "registerWithTaints": [{"key": "refit.dev/real-node", "effect": "PreferNoSchedule"}],
        });
        let mut kubelet = self.command(programs.path("kubelet"));
        kubelet
            .arg("--config")
            .arg(self.write("kubelet.json", config)?)
            .arg("--kubeconfig")
            .arg(self.kubeconfig());
        self.cluster.process("kubelet").start(kubelet.arg(format!("--node-ip={}", self.address())))
    }

    async fn start_proxy(&self, programs: &Programs) -> anyhow::Result<()> {
        let mut command = self.command(programs.path("kube-proxy"));
        command
            .arg("--kubeconfig")
            .arg(self.kubeconfig())
            .arg(format!("--cluster-cidr={}", self.pod_range()))
            .args([
                "--proxy-mode=iptables",
                "--iptables-min-sync-period=0s",
                // Without the bridge netfilter module, replies between pods would bypass the address translation.
                "--masquerade-all",
                // The defaults of these settings would change the whole machine.
                "--conntrack-max-per-core=0",
                "--conntrack-tcp-timeout-established=0",
                "--conntrack-tcp-timeout-close-wait=0",
                "--oom-score-adj=0",
            ]);
        let proxy = self.cluster.process("kube-proxy");
        proxy.start(&mut command)?;
        let url = format!("http://{}:10256/healthz", self.address());
        proxy.wait_ready(async || net::http_get(&url).await.map(drop)).await
    }
}
