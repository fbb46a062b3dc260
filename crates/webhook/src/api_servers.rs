//! Waits until each API server of the cluster has a state of an object.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use kube::Client;
use parking_lot::Mutex;
use refit_api::json::items;
use refit_cache::transport;
use serde_json::Value;
use tokio::time::timeout;

/// The API servers list themselves in this object.
const ENDPOINTS: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes";
/// An API server waits 3 seconds for its watch cache before it answers that the cache is behind.
const ANSWERS_WITHIN: Duration = Duration::from_secs(4);

pub(crate) type ApiServerConnector = Box<dyn Fn(SocketAddr) -> Result<Client> + Send + Sync>;

#[derive(Default)]
pub(crate) struct ApiServers {
    pub(crate) connect: OnceLock<ApiServerConnector>,
    clients: Mutex<HashMap<SocketAddr, Client>>,
}

impl ApiServers {
    /// Returns once each API server's watch cache, which feeds its admission, has this state of the object at `path`.
    /// A server that lags is an error. One that gives no answer is passed over, since a dead server stays listed for
    /// a while.
    pub(crate) async fn catch_up(&self, client: &Client, path: &str, resource_version: &str) -> Result<()> {
        let url = &format!("{path}?resourceVersion={resource_version}");
        let ask = |(address, client): (SocketAddr, Client)| async move {
            let reply = timeout(ANSWERS_WITHIN, transport::get(&client, url)).await;
            let reply = reply.unwrap_or_else(|elapsed| Err(elapsed.into()));
            let lags = reply.as_ref().is_ok_and(|reply| reply.code == 504);
            ensure!(!lags, "the API server at {address} does not have the new entries yet");
            if let Err(error) = reply.and_then(transport::Reply::success) {
                tracing::warn!(%address, "cannot ask an API server whether it has the new entries: {error:#}");
            }
            Ok(())
        };
        try_join_all(self.all(client).await?.into_iter().map(ask)).await.map(drop)
    }

    /// Returns a client for each API server, or none if only one address is known.
    async fn all(&self, client: &Client) -> Result<HashMap<SocketAddr, Client>> {
        let Some(connect) = self.connect.get() else { return Ok(HashMap::new()) };
        let slice = transport::get(client, ENDPOINTS).await?;
        // Servers before 1.21 lack this version of EndpointSlices.
        let addresses = match slice.code {
            403 | 404 => BTreeSet::new(),
            _ => addresses(&serde_json::from_str(&slice.success()?)?),
        };
        let mut clients = self.clients.lock();
        let mut earlier = std::mem::take(&mut *clients);
        for address in addresses.iter().filter(|_| addresses.len() > 1) {
            clients.insert(*address, earlier.remove(address).map_or_else(|| connect(*address), Ok)?);
        }
        Ok(clients.clone())
    }
}

fn addresses(slice: &Value) -> BTreeSet<SocketAddr> {
    let port = slice["ports"][0]["port"].as_u64().and_then(|port| u16::try_from(port).ok());
    let address =
        |endpoint: &Value| Some((endpoint["addresses"][0].as_str()?.parse::<IpAddr>().ok()?, port?).into());
    items(&slice["endpoints"]).iter().filter_map(address).collect()
}
