//! A real Prometheus, which a test starts beside its cluster.

use std::process::Command;

use serde_json::{Value, json};

use super::Test;
use crate::cluster::Process;
use crate::{Object, net};

/// A Prometheus that is killed when this is dropped.
pub struct PrometheusServer {
    process: Process,
    address: String,
}

impl Test {
    /// Starts a Prometheus with these scrape jobs. A test may do so again once it has dropped the first.
    pub fn start_prometheus(&self, address: &str, jobs: &[Value]) -> PrometheusServer {
        let name = format!("prometheus-{:08x}", fastrand::u32(..));
        let config = json!({"global": {"scrape_interval": "2s"}, "scrape_configs": jobs});
        let file = self.cluster.dir().join(format!("data/{name}.json"));
        std::fs::write(&file, config.to_string()).expect("writing Prometheus's configuration");
        let mut command = Command::new("prometheus");
        command.arg("--config.file").arg(file).arg(format!("--storage.tsdb.path=data/{name}"));
        let process = self.cluster.process(&name);
        process.start(command.arg(format!("--web.listen-address={address}"))).expect("starting Prometheus");
        PrometheusServer { process, address: address.to_owned() }
    }

    /// Returns the address to which the managers send the queries of checks. Only one test may listen there.
    pub fn address_of_checks(&self) -> &str {
        let mut flags = self.cluster.options().manager_flags.iter();
        let address = flags.find_map(|flag| flag.strip_prefix("--prometheus-url=http://"));
        address.expect("the cluster's managers need a --prometheus-url")
    }
}

impl PrometheusServer {
    /// Returns the samples of an instant query.
    pub async fn ask(&self, query: &str) -> anyhow::Result<Vec<Value>> {
        let query: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let answer = net::http_get(&format!("http://{}/api/v1/query?query={query}", self.address)).await?;
        Ok(serde_json::from_str::<Value>(&answer)?.items("/data/result").to_vec())
    }
}

impl Drop for PrometheusServer {
    fn drop(&mut self) {
        self.process.signal(nix::sys::signal::Signal::SIGKILL);
    }
}
