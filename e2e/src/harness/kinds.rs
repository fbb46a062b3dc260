//! Finds the API path for a resource's name or a manifest's kind.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Context;
use http::Method;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Api, ApiError, Object, api::JSON, wait};

const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// The kinds that discovery last listed, for each API server.
static KNOWN: Mutex<BTreeMap<String, Vec<Kind>>> = Mutex::new(BTreeMap::new());

#[derive(Debug, Clone)]
pub(super) struct Kind {
    group: String,
    version: String,
    plural: String,
    name: String,
    pub is_namespaced: bool,
}

impl Kind {
    /// Finds a kind by its name in kubectl: `pods`, `statefulsets.apps.kruise.io` or
    /// `clonesets.v1alpha1.apps.kruise.io`.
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

pub(super) fn forget(api: &Api) {
    KNOWN.lock().remove(&api.server);
}

/// Discovery lists the preferred group and version first, and learns of a new kind with a short delay.
async fn find(api: &Api, description: &str, matches: impl Fn(&Kind) -> bool) -> Result<Kind, ApiError> {
    let known = || KNOWN.lock().get(&api.server)?.iter().find(|kind| matches(kind)).cloned();
    let found = wait::until(description, Duration::from_secs(10), async || {
        if known().is_none() {
            let kinds = discover(api).await?;
            KNOWN.lock().insert(api.server.clone(), kinds);
        }
        known().context("the server has no such resource")
    });
    found.await.map_err(|error| ApiError::local(format!("{error:#}")))
}

async fn discover(api: &Api) -> Result<Vec<Kind>, ApiError> {
    let mut kinds = Vec::new();
    for root in ["/api", "/apis"] {
        let groups: Value = match api.send(Method::GET, root, JSON, DISCOVERY, None).await {
            Err(error) if error.code == 406 => return discover_each(api).await,
            reply => reply?.object,
        };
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

/// Lists the kinds of a server before 1.30, whose discovery describes one group version at a time.
async fn discover_each(api: &Api) -> Result<Vec<Kind>, ApiError> {
    let groups = api.get("/apis").await?;
    let versions = groups.items("/groups").iter().flat_map(|group| group.items("/versions"));
    let mut kinds = Vec::new();
    for api_version in std::iter::once("v1").chain(versions.map(|version| version.text("/groupVersion"))) {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let list =
            api.get(&format!("/{}/{api_version}", if group.is_empty() { "api" } else { "apis" })).await?;
        let resources = list.items("/resources").iter().filter(|it| !it.text("/name").contains('/'));
        kinds.extend(resources.map(|resource| Kind {
            group: group.to_owned(),
            version: version.to_owned(),
            plural: resource.text("/name").to_owned(),
            name: resource.text("/kind").to_owned(),
            is_namespaced: resource["namespaced"] == true,
        }));
    }
    Ok(kinds)
}
