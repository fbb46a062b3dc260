//! Node updates that should cost the controllers nothing, and the count that shows whether they do.

use serde_json::json;

use super::Test;
use crate::{Object, sim};

impl Test {
    /// Has each simulated node report an unchanged status this many times. Returns the number of reports.
    pub async fn send_heartbeats(&self, each: usize) -> usize {
        let nodes = self.list("nodes", &format!("{}=true", sim::SIMULATED_LABEL)).await;
        // Each report has a different time, because the API server would drop a report that changes nothing.
        for time in (0..each).map(|at| format!("2030-01-01T00:{:02}:{:02}Z", at / 60 % 60, at % 60)) {
            let patch =
                json!([{"op": "add", "path": "/status/conditions/0/lastHeartbeatTime", "value": time}]);
            for node in &nodes {
                self.patch("nodes", &format!("{}/status", node.name()), patch.clone()).await;
            }
        }
        each * nodes.len()
    }

    /// Returns how many reconciles this controller has made in the present leader.
    pub async fn reconciles(&self, controller: &str) -> f64 {
        let reconciles =
            self.metrics().await.value("controller_runtime_reconcile_total", &[("controller", controller)]);
        reconciles.unwrap_or_else(|| panic!("there is no controller {controller}"))
    }
}
