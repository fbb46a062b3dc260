//! The custom kinds that a spread may target, as listed in the ConfigMap `kruise-configuration`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use parking_lot::Mutex;
use refit_api::names::group_of;
use refit_api::{TargetRef, go};
use refit_cache::{Key, Resource};
use refit_runtime::{Context, Reads};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

pub(crate) const CONFIG_MAP: &str = "kruise-configuration";
pub(crate) const KEY: &str = "WorkloadSpread_Watch_Custom_Workload_WhiteList";

const REREAD_AFTER: Duration = Duration::from_secs(5);

/// Keeps the list for a few seconds, so that a burst of pods shares one read.
pub(crate) struct AllowListCache {
    context: Context,
    latest: Mutex<Option<(Instant, Arc<AllowedKinds>)>>,
}

impl AllowListCache {
    pub(crate) fn new(context: &Context) -> Self {
        AllowListCache { context: context.clone(), latest: Mutex::default() }
    }

    pub(crate) fn in_plan(&self, target: &TargetRef, reads: &Reads) -> Result<Arc<AllowedKinds>> {
        self.recent(target)
            .map_or_else(|| self.keep(reads.json(Resource::CONFIG_MAPS, &self.key())?.as_deref()), Ok)
    }

    pub(crate) async fn in_admission(&self, target: &TargetRef) -> Result<Arc<AllowedKinds>> {
        match self.recent(target) {
            Some(list) => Ok(list),
            None => self.read().await,
        }
    }

    pub(crate) async fn read(&self) -> Result<Arc<AllowedKinds>> {
        self.keep(self.context.cache.read(&Resource::CONFIG_MAPS, &self.key()).await?.as_deref())
    }

    /// Returns the list if it was read recently. A built-in target needs no list, and gets an empty one.
    fn recent(&self, target: &TargetRef) -> Option<Arc<AllowedKinds>> {
        let latest = || self.latest.lock().clone().filter(|(at, _)| at.elapsed() <= REREAD_AFTER);
        target.built_in().map(|_| Arc::default()).or_else(|| Some(latest()?.1))
    }

    fn keep(&self, config_map: Option<&str>) -> Result<Arc<AllowedKinds>> {
        let list = Arc::new(AllowedKinds::of(&config_map.map_or(Ok(Value::Null), str::parse)?)?);
        *self.latest.lock() = Some((Instant::now(), list.clone()));
        Ok(list)
    }

    fn key(&self) -> Key {
        Key { namespace: self.context.settings.namespace.as_str().into(), name: CONFIG_MAP.into() }
    }
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct AllowedKinds {
    #[serde(default)]
    workloads: Vec<AllowedKind>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct AllowedKind {
    group: String,
    kind: String,
    #[serde(rename = "replicaspath")]
    pub(crate) replicas_path: String,
    /// The kinds between the workload and its pods.
    subresources: Vec<AllowedKind>,
}

impl AllowedKinds {
    pub(crate) fn of(config_map: &Value) -> Result<Self> {
        let Some(text) = config_map["data"][KEY].as_str().filter(|text| !text.trim().is_empty()) else {
            return Ok(Self::default());
        };
        serde_json::from_str(text)
            .and_then(|list| serde_json::from_value(go::with_lenient_keys(list)))
            .with_context(|| format!("cannot read {KEY} in the ConfigMap {CONFIG_MAP}"))
    }

    pub(crate) fn allows(&self, target: &TargetRef) -> bool {
        target.built_in().is_some() || self.find(&target.api_version, &target.kind).is_some()
    }

    pub(crate) fn find(&self, api_version: &str, kind: &str) -> Option<&AllowedKind> {
        self.workloads.iter().find(|allowed| allowed.is(api_version, kind))
    }

    /// Whether the kind is named anywhere, also as one that stands between a workload and its pods.
    pub(crate) fn mentions(&self, api_version: &str, kind: &str) -> bool {
        let between = self.workloads.iter().flat_map(|allowed| &allowed.subresources);
        self.workloads.iter().chain(between).any(|allowed| allowed.is(api_version, kind))
    }
}

impl AllowedKind {
    fn is(&self, api_version: &str, kind: &str) -> bool {
        self.group == group_of(api_version) && self.kind == kind
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_have_any_case_and_kinds_match_at_any_version() {
        let text = r#"{"workloads": [{"Group": "x.io", "Kind": "Fleet", "version": "v1",
            "replicasPath": "spec.size", "subResources": [{"group": "x.io", "kind": "Wing", "subResources": null}]}]}"#;
        let list = AllowedKinds::of(&json!({"data": {KEY: text}})).unwrap();
        assert_eq!(list.find("x.io/v2", "Fleet").unwrap().replicas_path, "spec.size");
        assert!(list.find("y.io/v1", "Fleet").is_none() && list.find("x.io/v1", "Wing").is_none());
        assert!(list.mentions("x.io/v1", "Wing"));
    }

    #[test]
    fn no_list_allows_nothing_and_a_broken_one_says_where_it_is() {
        assert!(AllowedKinds::of(&Value::Null).unwrap().workloads.is_empty());
        assert!(AllowedKinds::of(&json!({"data": {KEY: "{"}})).unwrap_err().to_string().contains(CONFIG_MAP));
    }
}
