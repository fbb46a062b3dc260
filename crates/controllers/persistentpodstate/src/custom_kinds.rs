//! The kinds that can be targets: both StatefulSets, and those listed in the ConfigMap `kruise-configuration`.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use refit_api::text::printable;
use refit_api::{TargetRef, Time, go};
use refit_cache::{Cache, Key, Resource, WireMeta};
use refit_runtime::{Reads, Target, Unread};
use serde::Deserialize;
use serde_json::Value;

const CONFIG_MAP: &str = "kruise-configuration";
pub(crate) const KEY: &str = "PPS_Watch_Custom_Workload_WhiteList";

/// The manager watches no ConfigMaps, so the list is read again after this long.
pub(crate) const REREAD_SECONDS: i64 = 15;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ListedKind {
    pub(crate) group: String,
    pub(crate) kind: String,
}

/// The list as it was read at one time.
pub(crate) struct CustomKinds {
    /// The kinds, or why the list is malformed.
    pub(crate) listed: Result<Vec<ListedKind>, String>,
    /// The ConfigMap, if it exists.
    pub(crate) source: Option<Target>,
}

impl CustomKinds {
    pub(crate) fn of(config_map: Option<&str>) -> Self {
        let meta = config_map.and_then(|json| Some(WireMeta::of(json).ok()?.view()));
        let source = meta.map(|meta| Target {
            resource: Resource::CONFIG_MAPS,
            key: meta.key(),
            uid: Some(meta.uid),
            resource_version: None,
        });
        let listed = config_map.map_or(Ok(Vec::new()), parse).map_err(|error| {
            format!(
                "{KEY} in the ConfigMap {CONFIG_MAP} is malformed: {}",
                printable(&error.to_string(), 200)
            )
        });
        Self { listed, source }
    }

    /// Returns why this custom kind cannot be a target, if that is so.
    pub(crate) fn objection(&self, target: &TargetRef) -> Option<String> {
        match &self.listed {
            Ok(listed) if listed.iter().any(|it| it.group == target.group() && it.kind == target.kind) => {
                None
            }
            Ok(_) => Some(format!(
                "{} is no StatefulSet of Kubernetes or Refit, and is not listed under {KEY} in the ConfigMap \
                 {CONFIG_MAP}",
                target.kind
            )),
            Err(fault) => Some(fault.clone()),
        }
    }
}

fn parse(config_map: &str) -> serde_json::Result<Vec<ListedKind>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct List {
        workloads: Vec<ListedKind>,
    }
    let config_map: Value = serde_json::from_str(config_map)?;
    let Some(text) = config_map["data"][KEY].as_str().filter(|text| !text.trim().is_empty()) else {
        return Ok(Vec::new());
    };
    Ok(List::deserialize(go::with_lenient_keys(serde_json::from_str(text)?))?.workloads)
}

/// Returns whether the target is of a kind that has to be listed.
pub(crate) fn is_custom(target: &TargetRef) -> bool {
    !target.has_ordinals()
}

/// Lets all plans share one read of the list.
pub(crate) struct CustomKindsCache {
    key: Key,
    latest: Mutex<Option<(Time, Arc<CustomKinds>)>>,
}

impl CustomKindsCache {
    pub(crate) fn new(namespace: &str) -> Self {
        Self { key: Key { namespace: namespace.into(), name: CONFIG_MAP.into() }, latest: Mutex::default() }
    }

    pub(crate) fn in_plan(&self, reads: &Reads, now: Time) -> Result<Arc<CustomKinds>, Unread> {
        let is_recent = |at: Time| (at..at.plus_seconds(REREAD_SECONDS)).contains(&now);
        let recent = self.latest.lock().clone().filter(|(at, _)| is_recent(*at));
        match recent {
            Some((_, kinds)) => Ok(kinds),
            None => Ok(self.keep(reads.json(Resource::CONFIG_MAPS, &self.key)?.as_deref(), now)),
        }
    }

    pub(crate) async fn read(&self, cache: &Cache) -> Result<Arc<CustomKinds>> {
        Ok(self.keep(cache.read(&Resource::CONFIG_MAPS, &self.key).await?.as_deref(), refit_runtime::now()))
    }

    fn keep(&self, config_map: Option<&str>, now: Time) -> Arc<CustomKinds> {
        let kinds = Arc::new(CustomKinds::of(config_map));
        *self.latest.lock() = Some((now, kinds.clone()));
        kinds
    }
}
