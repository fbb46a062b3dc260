//! What a manager finds out about the cluster when it becomes the leader.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use refit_api::json::items;
use refit_cache::{Cache, Resource, transport};
use serde_json::Value;
use tokio::time::Instant;

/// What the API server can do, as it says itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct ApiServerFeatures {
    /// Pods are resized through `pods/resize`, not through their spec.
    pub has_resize_subresource: bool,
}

/// The state of the cluster when this manager began to lead.
#[derive(Default)]
pub(crate) struct LeaderTerm {
    pub(crate) server: ApiServerFeatures,
    /// The resourceVersion that each kind had reached. Kinds may be kept in separate etcd clusters, so the
    /// resourceVersions of two kinds cannot be compared.
    pub(crate) resource_versions: HashMap<Resource, u64>,
    /// The cache's count of rewinds at which these resourceVersions hold.
    pub(crate) rewinds: u32,
}

impl LeaderTerm {
    /// Reads the state of the cluster. No other manager has written since `unopposed_since`.
    pub(crate) async fn read(
        client: &kube::Client,
        cache: &Cache,
        unopposed_since: Instant,
    ) -> Result<LeaderTerm> {
        let rewinds = cache.rewinds();
        let core: Value = serde_json::from_str(&transport::get(client, "/api/v1").await?.success()?)?;
        let mut resources = items(&core["resources"]).iter();
        let server = ApiServerFeatures {
            has_resize_subresource: resources.any(|resource| resource["name"] == "pods/resize"),
        };
        // A kind that was listed after the previous leader had stopped lacks nothing.
        let kinds = cache.resources().into_iter().filter(|kind| !cache.listed_since(kind, unopposed_since));
        let latest = kinds.map(|kind| async move {
            // A kind whose CRD has been deleted must not keep the controllers of other kinds from starting. Its
            // store counts as lagging, so whatever rests on that store is read from the API server first.
            anyhow::Ok((kind, cache.latest_resource_version(&kind).await?.unwrap_or(u64::MAX)))
        });
        Ok(LeaderTerm {
            server,
            resource_versions: try_join_all(latest).await?.into_iter().collect(),
            rewinds,
        })
    }

    /// Returns the term as it holds at this count of rewinds. The lists after a rewind began within the term, so no
    /// store lags any more.
    pub(crate) fn after(self: &Arc<Self>, rewinds: u32) -> Arc<Self> {
        if self.rewinds == rewinds {
            return self.clone();
        }
        Arc::new(LeaderTerm { server: self.server, resource_versions: HashMap::new(), rewinds })
    }

    /// A store of this kind that has reached this resourceVersion holds all that the previous leader knew.
    pub(crate) fn resource_version(&self, kind: &Resource) -> u64 {
        self.resource_versions.get(kind).copied().unwrap_or(0)
    }
}
