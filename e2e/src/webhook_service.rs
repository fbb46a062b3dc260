//! Puts the managers' webhooks behind their Service, as the chart does. The API server then speaks HTTP/1.1 and keeps
//! its connections, while to a URL on loopback it speaks HTTP/2.

use std::collections::BTreeSet;
use std::pin::pin;

use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::cluster::Manager;
use crate::{Cluster, Object, Test, net};

const NAMESPACE: &str = "kruise-system";
const NAME: &str = "kruise-webhook-service";

/// Plays kube-proxy: it hands each connection to a ready manager. Start those with [`Manager::behind_service`].
pub struct WebhookService {
    /// The webhook addresses of the managers that cannot be reached.
    cut_off: watch::Sender<BTreeSet<String>>,
    accepting: JoinHandle<()>,
}

impl WebhookService {
    pub async fn start(cluster: &'static Cluster) -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        publish(cluster, listener.local_addr()?.port()).await?;
        let (cut_off, unreachable) = watch::channel(BTreeSet::new());
        let accepting = tokio::spawn(async move {
            let mut managers = cluster.managers();
            while let Ok((client, _)) = listener.accept().await {
                managers.rotate_left(1);
                tokio::spawn(carry(client, managers.clone(), unreachable.clone()));
            }
        });
        Ok(Self { cut_off, accepting })
    }

    /// Waits until the leader has replaced the URLs of earlier managers. Another replica that starts meanwhile would
    /// compete with it for each CRD.
    pub async fn wait_until_registered(test: &Test) {
        const CRDS: &str = "customresourcedefinitions";
        let has_no_url = |crd: &Value| crd.pointer("/spec/conversion/webhook/clientConfig/url").is_none();
        for crd in test.list(CRDS, "").await.iter().filter(|crd| !has_no_url(crd)) {
            test.wait_for_object(CRDS, crd.name(), "to name the Service", has_no_url).await;
        }
    }

    /// Ends the manager's connections, and gives it no new ones.
    pub fn cut_off(&self, manager: &Manager<'_>) {
        self.cut_off.send_modify(|addresses| _ = addresses.insert(manager.webhook_address()));
    }

    pub fn reconnect_all(&self) {
        self.cut_off.send_modify(BTreeSet::clear);
    }
}

impl Drop for WebhookService {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn publish(cluster: &Cluster, port: u16) -> anyhow::Result<()> {
    let service = json!({"metadata": {"name": NAME}, "spec": {"ports": [{"port": 443}]}});
    cluster.api().await?.post(&format!("/api/v1/namespaces/{NAMESPACE}/services"), &service).await?;
    // Validation refuses an endpoint on loopback.
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"namespace": NAMESPACE, "name": NAME, "uid": NAME, "labels": {"kubernetes.io/service-name": NAME}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["127.0.0.1"], "conditions": {"ready": true}}],
        "ports": [{"port": port}],
    });
    cluster.write_to_etcd(&format!("endpointslices/{NAMESPACE}/{NAME}"), &slice).await
}

async fn carry(
    mut client: TcpStream,
    managers: Vec<Manager<'static>>,
    mut cut_off: watch::Receiver<BTreeSet<String>>,
) {
    for manager in managers {
        let address = manager.webhook_address();
        let connect = async {
            net::http_get(&manager.health_url("/readyz")).await?;
            anyhow::Ok(TcpStream::connect(&address).await?)
        };
        let mut is_cut_off =
            pin!(async { _ = cut_off.wait_for(|addresses| addresses.contains(&address)).await });
        let server = tokio::select! {
            biased;
            () = &mut is_cut_off => continue,
            server = connect => server,
        };
        let Ok(mut server) = server else { continue };
        _ = (client.set_nodelay(true), server.set_nodelay(true));
        tokio::select! {
            () = &mut is_cut_off => {}
            _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
        }
        return;
    }
}
