//! Simulated nodes and storage: one process that plays every kubelet and a CSI driver.

mod container;
mod expansion;
mod kubelet;
#[cfg(test)]
mod kubelet_tests;
mod nodes;
mod pod;
mod pods;
mod quantity;
mod storage;

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::jiff::Timestamp;
pub(crate) use nodes::standard_node;
pub use nodes::{SIMULATED_LABEL, node};
use parking_lot::Mutex;
use serde_json::Value;
pub(crate) use storage::classes as storage_classes;
use tokio::{sync::Notify, time::Instant};

use crate::{Api, Object, api::Change};

struct Simulator {
    api: Api,
    started: Instant,
    pods: Mutex<pods::Pods>,
    /// The simulated nodes that are Ready, by name.
    nodes: Mutex<HashMap<String, kubelet::Node>>,
    nodes_registered: tokio::sync::Mutex<u32>,
    /// The keys of each ConfigMap, by namespace and name.
    config_keys: Mutex<HashMap<(String, String), Vec<String>>>,
    storage_changed: Notify,
}

/// Serves all simulated nodes and storage classes, for ever.
pub async fn run(api: Api) {
    let simulator = Arc::new(Simulator {
        api: api.clone(),
        started: Instant::now(),
        pods: Mutex::default(),
        nodes: Mutex::default(),
        nodes_registered: tokio::sync::Mutex::default(),
        config_keys: Mutex::default(),
        storage_changed: Notify::new(),
    });
    tokio::join!(
        api.watch("/api/v1/nodes", |change| simulator.on_node(change)),
        api.watch("/api/v1/pods", |change| simulator.on_pod(change)),
        api.watch("/api/v1/configmaps", |change| simulator.on_config_map(change)),
        storage::run(&simulator),
    );
}

impl Simulator {
    fn on_config_map(self: &Arc<Self>, change: Change<Value>) {
        let id = |map: &Value| (map.text("/metadata/namespace").to_owned(), map.name().to_owned());
        match change {
            Change::Listed(maps) => {
                self.config_keys.lock().clear();
                maps.into_iter().for_each(|map| self.on_config_map(Change::Applied(map)));
            }
            Change::Applied(map) => {
                let keys = map["data"].as_object().into_iter().flat_map(|data| data.keys().cloned());
                self.config_keys.lock().insert(id(&map), keys.collect());
                let (namespace, name) = id(&map);
                self.wake_where(|pod| {
                    let containers = pod.spec.containers.iter().chain(&pod.spec.init_containers);
                    pod.metadata.namespace == namespace
                        && containers.flat_map(pod::Container::required_keys).any(|key| key.name == name)
                });
            }
            Change::Deleted(map) => {
                self.config_keys.lock().remove(&id(&map));
            }
        }
    }
}

fn timestamp() -> String {
    Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}
