//! etcd, the API server, the controller manager and the scheduler.

use std::{fs, process::Command};

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cluster, process::run, programs::Programs};
use crate::{Api, net};

pub(super) const KUBERNETES_SERVICE_IP: &str = "10.96.0.1";
const SERVICE_RANGE: &str = "10.96.0.0/16";
/// This rate is so high that the API server, and not a client's limit, bounds every benchmark.
const QPS: u32 = 5000;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct EtcdPorts {
    clients: u16,
    peers: u16,
}

impl EtcdPorts {
    pub(super) fn choose() -> anyhow::Result<Self> {
        Ok(Self { clients: net::free_port()?, peers: net::free_port()? })
    }
}

impl Cluster {
    /// Kills the API server, and returns when a new one is ready.
    pub async fn restart_api_server(&self) -> anyhow::Result<()> {
        self.process("kube-apiserver").kill().await?;
        start_api_server(self, &Programs::find(false)?).await?;
        self.overlook_refusals_so_far()
    }

    /// Kills etcd, and returns when the API server is ready with a new one on the same data.
    pub async fn restart_etcd(&self) -> anyhow::Result<()> {
        self.process("etcd").kill().await?;
        start_etcd(self, &Programs::find(false)?).await?;
        wait_for_api_server(self).await.map(drop)
    }

    /// Makes Kubernetes' controllers know the present CRDs, which otherwise takes up to 30 seconds. Until then a
    /// PodDisruptionBudget cannot count a set's pods, and the garbage collector may orphan only some of its dependents.
    pub(crate) async fn rediscover_kinds(&self) -> anyhow::Result<()> {
        let controllers = self.process("kube-controller-manager");
        controllers.kill().await?;
        controllers.start(&mut controller_manager(&Programs::find(false)?))
    }

    /// Copies etcd's data, for [`Cluster::restore_etcd`].
    pub async fn back_up_etcd(&self) -> anyhow::Result<()> {
        self.process("etcd").stop().await?;
        run(Command::new("cp").args(["-a", "data/etcd", "data/etcd-backup"]).current_dir(self.dir()))?;
        self.restart_etcd().await
    }

    /// Puts the copy back while the API server is down, so that resourceVersions go backwards. Kubernetes' own
    /// controllers are restarted, as its documentation advises.
    pub async fn restore_etcd(&self) -> anyhow::Result<()> {
        for name in ["kube-scheduler", "kube-controller-manager", "kube-apiserver", "etcd"] {
            self.process(name).kill().await?;
        }
        let data = self.dir().join("data");
        fs::remove_dir_all(data.join("etcd"))?;
        fs::rename(data.join("etcd-backup"), data.join("etcd"))?;
        start(self, &Programs::find(false)?).await?;
        self.overlook_refusals_so_far()
    }

    /// Makes etcd forget all history up to now.
    pub async fn compact_etcd(&self) -> anyhow::Result<()> {
        let etcd = Api::plain(&self.etcd_url())?;
        let status = etcd.post("/v3/maintenance/status", &json!({})).await?.object;
        let revision = status.pointer("/header/revision").context("etcd names no revision")?;
        etcd.post("/v3/kv/compaction", &json!({"revision": revision})).await?;
        Ok(())
    }

    /// Stores an object as it is, without admission or defaults. `key` is such as `pods/NAMESPACE/NAME`.
    pub async fn write_to_etcd(&self, key: &str, object: &Value) -> anyhow::Result<()> {
        self.write_all_to_etcd([(key.to_owned(), object.to_string())]).await
    }

    /// Like [`Cluster::write_to_etcd`], for many keys with their JSON.
    pub(crate) async fn write_all_to_etcd(
        &self,
        objects: impl IntoIterator<Item = (String, String)>,
    ) -> anyhow::Result<()> {
        let etcd = Api::plain(&self.etcd_url())?;
        let put = async |(key, json): (String, String)| {
            let [key, value] = [format!("/registry/{key}"), json].map(|it| BASE64_STANDARD.encode(it));
            etcd.post("/v3/kv/put", &json!({"key": key, "value": value})).await.map(drop)
        };
        Ok(stream::iter(objects).map(put).buffer_unordered(4).try_collect::<()>().await?)
    }

    /// Returns the port of the API server on 127.0.0.1.
    pub fn api_port(&self) -> u16 {
        self.state.api_port
    }

    fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.state.etcd.clients)
    }
}

/// Returns once the API server is ready; the two controllers may still be starting.
pub(super) async fn start(cluster: &Cluster, programs: &Programs) -> anyhow::Result<Api> {
    start_etcd(cluster, programs).await?;
    let api = start_api_server(cluster, programs).await?;
    cluster.process("kube-controller-manager").start(&mut controller_manager(programs))?;
    start_scheduler(cluster, programs)?;
    Ok(api)
}

pub(super) async fn wait_for_controllers(cluster: &Cluster, api: &Api) -> anyhow::Result<()> {
    let account = "/api/v1/namespaces/default/serviceaccounts/default";
    let controllers = cluster.process("kube-controller-manager");
    controllers.wait_ready(async || Ok(api.get(account).await.map(drop)?)).await?;
    cluster.process("kube-scheduler").wait_ready(async || Ok(())).await
}

async fn start_etcd(cluster: &Cluster, programs: &Programs) -> anyhow::Result<()> {
    let clients = cluster.etcd_url();
    let peers = format!("http://127.0.0.1:{}", cluster.state.etcd.peers);
    let etcd = cluster.process("etcd");
    etcd.start(
        Command::new(programs.path("etcd"))
            .args(["--data-dir=data/etcd", "--unsafe-no-fsync", "--quota-backend-bytes=8000000000"])
            // etcd keeps this many recent writes in memory; the default holds gigabytes of pods.
            .arg("--snapshot-count=10000")
            .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
            .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers])
            .arg(format!("--initial-cluster=default={peers}")),
    )?;
    etcd.wait_ready(async || net::http_get(&format!("{clients}/health")).await.map(drop)).await
}

async fn start_api_server(cluster: &Cluster, programs: &Programs) -> anyhow::Result<Api> {
    cluster.process("kube-apiserver").start(&mut api_server(cluster, programs))?;
    wait_for_api_server(cluster).await
}

async fn wait_for_api_server(cluster: &Cluster) -> anyhow::Result<Api> {
    let api = cluster.api().await?;
    let is_ready = async || {
        api.get_text("/readyz").await?;
        api.get("/api/v1/namespaces/default").await?;
        Ok(())
    };
    cluster.process("kube-apiserver").wait_ready(is_ready).await?;
    Ok(api)
}

fn api_server(cluster: &Cluster, programs: &Programs) -> Command {
    let mut command = Command::new(programs.path("kube-apiserver"));
    command
        .env("GOGC", "200")
        .arg(format!("--etcd-servers={}", cluster.etcd_url()))
        .arg(format!("--secure-port={}", cluster.state.api_port))
        .arg(format!("--service-cluster-ip-range={SERVICE_RANGE}"))
        .args([
            "--bind-address=127.0.0.1",
            "--tls-cert-file=data/server.crt",
            "--tls-private-key-file=data/server.key",
            "--kubelet-client-certificate=data/server.crt",
            "--kubelet-client-key=data/server.key",
            "--kubelet-preferred-address-types=InternalIP",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=data/accounts.pub",
            "--service-account-signing-key-file=data/accounts.key",
            "--token-auth-file=data/tokens.csv",
            "--authorization-mode=RBAC",
            // This makes the API server log each request that RBAC refuses.
            "--vmodule=rbac=5",
            "--allow-privileged",
            "--enable-aggregator-routing",
            // The test cluster's own programs are exempt from API Priority and Fairness, which takes the seats of their
            // bursts away from all other clients for ten seconds. With the default of 600 seats, deleting a few
            // namespaces at once can leave the managers without enough of them to renew their Lease.
            "--max-requests-inflight=4000",
            "--max-mutating-requests-inflight=2000",
        ]);
    command.args(programs.is_ancient.then_some("--insecure-port=0")).args(&cluster.state.api_server_flags);
    match cluster.real_node() {
        Some(node) => command.arg(format!("--advertise-address={}", node.host_address())),
        None => command.args(["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]),
    };
    command
}

fn controller_manager(programs: &Programs) -> Command {
    let mut command = Command::new(programs.path("kube-controller-manager"));
    command.arg(format!("--kube-api-qps={QPS}")).arg(format!("--kube-api-burst={QPS}")).args([
        "--kubeconfig=data/control-plane.kubeconfig",
        "--leader-elect=false",
        "--secure-port=0",
        "--service-account-private-key-file=data/accounts.key",
        "--root-ca-file=data/ca.crt",
        "--flex-volume-plugin-dir=data/volume-plugins",
        "--pvclaimbinder-sync-period=5s",
        // The TTL controller would annotate every node again whenever the cluster's size passes a threshold.
        "--controllers=*,-ttl",
        // Simulated nodes send no heartbeats, yet conditions and cordons must still become taints.
        "--node-monitor-grace-period=8760h",
        "--node-startup-grace-period=8760h",
    ]);
    command.args(programs.is_ancient.then_some("--port=0"));
    command
}

fn start_scheduler(cluster: &Cluster, programs: &Programs) -> anyhow::Result<()> {
    if programs.is_ancient {
        let mut command = Command::new(programs.path("kube-scheduler"));
        command.args(["--kubeconfig=data/control-plane.kubeconfig", "--leader-elect=false"]);
        return cluster.process("kube-scheduler").start(command.args(["--secure-port=0", "--port=0"]));
    }
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": false},
        "clientConnection": {"kubeconfig": cluster.data("control-plane.kubeconfig"), "qps": QPS, "burst": QPS},
        // This weight makes the real node's PreferNoSchedule taint outweigh all other scores together.
        "profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "TaintToleration", "weight": 100}]}}}],
    });
    fs::write(cluster.data("scheduler.json"), config.to_string())?;
    let mut command = Command::new(programs.path("kube-scheduler"));
    cluster.process("kube-scheduler").start(command.args(["--config=data/scheduler.json", "--secure-port=0"]))
}
