//! From a resource's name, or a manifest's kind, to its path.

use std::time::Duration;

use anyhow::Context;
use http::Method;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Api, ApiError, Object, api::JSON, wait};

const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Debug, Clone)]
pub(super) struct Kind {
    group: String,
    version: String,
    plural: String,
    name: String,
    pub is_namespaced: bool,
}

impl Kind {
    /// As kubectl names them: `pods`, `statefulsets.apps.kruise.io`, `clonesets.v1alpha1.apps.kruise.io`.
    pub(super) async fn named(api: &Api, resource: &str) -> Result<Self, ApiError> {
        let (plural, qualifier) = resource.split_once('.').unwrap_or((resource, ""));
        find(api, resource, |kind| {
            kind.plural == plural
                && ["", &kind.group, &format!("{}.{}", kind.version, kind.group)].contains(&qualifier)
        })
        .await
    }

    pub(super) async fn of(api: &Api, manifest: &Value) -> Result<Self, ApiError> {
        let (api_version, name) = (manifest.text("/apiVersion"), manifest.text("/kind"));
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        find(api, &format!("{api_version} {name}"), |kind| {
            kind.name == name && kind.group == group && kind.version == version
        })
        .await
    }

    pub(super) fn collection(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api".to_owned() } else { format!("apis/{}", self.group) };
        let scope = if self.is_namespaced { format!("/namespaces/{namespace}") } else { String::new() };
        format!("/{root}/{}{scope}/{}", self.version, self.plural)
    }
}

/// Discovery lists the preferred group and version first, and learns of a new kind with a short delay.
async fn find(api: &Api, description: &str, matches: impl Fn(&Kind) -> bool) -> Result<Kind, ApiError> {
    static KNOWN: Mutex<Vec<Kind>> = Mutex::new(Vec::new());
    let known = || KNOWN.lock().iter().find(|kind| matches(kind)).cloned();
    let found = wait::until(description, Duration::from_secs(10), async || {
        if known().is_none() {
            let kinds = discover(api).await?;
            *KNOWN.lock() = kinds;
        }
        known().context("the server has no such resource")
    });
    found.await.map_err(|error| ApiError::local(format!("{error:#}")))
}

async fn discover(api: &Api) -> Result<Vec<Kind>, ApiError> {
    let mut kinds = Vec::new();
    for root in ["/api", "/apis"] {
        let groups: Value = api.send(Method::GET, root, JSON, DISCOVERY, None).await?.object;
        for group in groups.items("/items") {
            for version in group.items("/versions") {
                kinds.extend(version.items("/resources").iter().map(|resource| Kind {
                    group: group.name().to_owned(),
                    version: version.text("/version").to_owned(),
                    plural: resource.text("/resource").to_owned(),
                    name: resource.text("/responseKind/kind").to_owned(),
                    is_namespaced: resource["scope"] == "Namespaced",
                }));
            }
        }
    }
    Ok(kinds)
}
