//! Registers the simulated nodes.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{Simulator, kubelet::Node};
use crate::{
    Object,
    api::{Change, MERGE_PATCH},
};

/// A node with this label set to `true` is served by the simulator.
pub const SIMULATED_LABEL: &str = "refit.dev/simulated";
const FIRST_NODE_IP: Ipv4Addr = Ipv4Addr::new(10, 112, 0, 1);

/// Returns the manifest of a simulated node. The simulator fills in whatever `status` leaves out.
pub fn node(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {
            SIMULATED_LABEL: "true",
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
        }},
    })
}

/// Returns the manifest of the node `sim-<index>`, which a cluster starts with.
pub(crate) fn standard_node(index: usize) -> Value {
    let mut node = node(&format!("sim-{index}"));
    node["metadata"]["labels"]["topology.kubernetes.io/zone"] = json!(["a", "b", "c"][index % 3]);
    node
}

fn registered_status(node: &Value, address: Ipv4Addr) -> Value {
    let with_defaults = |given: &Value| {
        let mut amounts =
            json!({"cpu": "10000", "memory": "100Ti", "ephemeral-storage": "1Pi", "pods": "50000"});
        for (name, amount) in given.as_object().into_iter().flatten() {
            amounts[name] = amount.clone();
        }
        amounts
    };
    let now = super::timestamp();
    json!({
        "capacity": with_defaults(&node["status"]["capacity"]),
        "allocatable": with_defaults(&node["status"]["allocatable"]),
        "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": node.name()}],
        "nodeInfo": {"operatingSystem": "linux", "architecture": "amd64"},
        "conditions": [{
            "type": "Ready",
            "status": "True",
            "reason": "KubeletReady",
            "lastHeartbeatTime": now,
            "lastTransitionTime": now,
        }],
    })
}

impl Simulator {
    pub(super) fn on_node(self: &Arc<Self>, change: Change<Value>) {
        match change {
            Change::Listed(nodes) => {
                self.nodes.lock().clear();
                nodes.into_iter().for_each(|node| self.on_node(Change::Applied(node)));
            }
            Change::Applied(node) if node["metadata"]["labels"][SIMULATED_LABEL] != "true" => {
                self.nodes.lock().remove(node.name());
            }
            Change::Applied(node) if node.is_ready() => self.serve(&node),
            Change::Applied(node) if node.condition("Ready").is_null() => {
                tokio::spawn(self.clone().register(node));
            }
            // A node that a test has made unready acts as a dead one, so the statuses of its pods stop changing.
            Change::Applied(node) | Change::Deleted(node) => {
                self.nodes.lock().remove(node.name());
            }
        }
    }

    fn serve(self: &Arc<Self>, node: &Value) {
        let address =
            Some(node.text("/status/addresses/0/address")).filter(|text| text.parse::<Ipv4Addr>().is_ok());
        let served = Node {
            address: address.map_or_else(|| FIRST_NODE_IP.to_string(), str::to_owned),
            allocatable: serde_json::from_value(node["status"]["allocatable"].clone()).unwrap_or_default(),
        };
        if self.nodes.lock().get(node.name()) != Some(&served) {
            let name = node.name();
            self.nodes.lock().insert(name.to_owned(), served);
            self.wake_where(|pod| pod.spec.node_name == name);
        }
    }

    async fn register(self: Arc<Self>, node: Value) {
        let mut registered = self.nodes_registered.lock().await;
        let patch = json!({
            "metadata": {"resourceVersion": node["metadata"]["resourceVersion"]},
            "status": registered_status(&node, Ipv4Addr::from(FIRST_NODE_IP.to_bits() + *registered)),
        });
        *registered += 1;
        let path = format!("/api/v1/nodes/{}/status", node.name());
        while let Err(error) = self.api.patch(&path, MERGE_PATCH, &patch).await {
            if (400..500).contains(&error.code) {
                return;
            }
            tracing::warn!("registering {}: {error}", node.name());
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
