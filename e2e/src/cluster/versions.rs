//! The API versions that a first installation leaves off.

use anyhow::ensure;
use serde_json::json;

use super::Cluster;
use crate::{Object, api::JSON_PATCH, wait};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

impl Cluster {
    /// Does to the CRDs what the chart's value `crds.serveAllVersions` does, and waits for discovery. The chart
    /// itself would point their conversion at a Service, which these managers are not behind.
    pub(crate) async fn serve_all_versions(&self, are_served: bool) -> anyhow::Result<()> {
        let api = self.api().await?;
        for crd in api.get(CRDS).await?.items("/items") {
            let newer = &crd["spec"]["versions"][1];
            if newer["storage"] != false {
                continue;
            }
            let patch = json!([{"op": "replace", "path": "/spec/versions/1/served", "value": are_served}]);
            api.patch(&format!("{CRDS}/{}", crd.name()), JSON_PATCH, &patch).await?;
            let path = format!("/apis/{}/{}", crd.text("/spec/group"), newer.text("/name"));
            let is_current = async || {
                let listing = api.get(&path).await.unwrap_or_default();
                let mut resources = listing.items("/resources").iter();
                let is_listed = resources.any(|resource| resource["name"] == crd["spec"]["names"]["plural"]);
                ensure!(is_listed == are_served, "{path} has not followed {}", crd.name());
                Ok(())
            };
            wait::until("discovery", wait::DEADLINE, is_current).await?;
        }
        // kubectl would otherwise prefer the version that it remembers.
        let _ = std::fs::remove_dir_all(self.data("kubectl"));
        Ok(())
    }
}
