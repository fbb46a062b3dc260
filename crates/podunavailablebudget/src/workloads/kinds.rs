//! Finds out where a kind is served, and starts its watch.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::{AbortHandle, BoxFuture, Shared, abortable};
use refit_api::names;
use refit_cache::{Store, transport};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{Object, Reference, Workloads};

/// A kind that is not served, or that Refit may not read, is looked for again after this long.
const ABSENCE_HOLDS: Duration = Duration::from_secs(20);
const REMOVAL_CHECK: Duration = Duration::from_secs(60);
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// Their scale only repeats `spec.replicas`, and their pods are found through their owners.
const PLAIN_GROUPS: [&str; 3] = ["", "apps", "apps.kruise.io"];

pub(super) struct Known {
    group: String,
    kind: String,
    since: Instant,
    watched: Option<Arc<Watched>>,
}

struct Served {
    /// Such as `/apis/apps/v1`.
    root: String,
    plural: String,
    has_scale: bool,
}

pub(super) struct Watched {
    served: Served,
    /// Only its scale subresource tells its size and its pods.
    pub(super) has_own_scale: bool,
    pub(super) store: Store<Object>,
    filled: Shared<BoxFuture<'static, ()>>,
    stop: AbortHandle,
}

impl Watched {
    pub(super) fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/namespaces/{namespace}/{}/{name}", self.served.root, self.served.plural)
    }

    pub(super) fn is_filled(&self) -> bool {
        self.filled.peek().is_some()
    }

    pub(super) async fn filled(&self) {
        self.filled.clone().await;
    }
}

impl Workloads {
    /// `None` until the kind has been looked for; `Some(None)` if it cannot be read.
    pub(super) fn known(&self, group: &str, kind: &str) -> Option<Option<Arc<Watched>>> {
        let kinds = self.0.kinds.read();
        let known = kinds.iter().find(|known| known.group == group && known.kind == kind)?;
        (known.watched.is_some() || known.since.elapsed() < ABSENCE_HOLDS).then(|| known.watched.clone())
    }

    /// Drops the watches that may lack a change up to `version`. Their kinds are listed anew when next needed.
    pub(crate) fn forget_watches_behind(&self, version: u64) {
        self.0.kinds.write().retain(|known| {
            let behind = known.watched.as_ref().filter(|it| (1..version).contains(&it.store.complete_to()));
            behind.inspect(|watched| watched.stop.abort()).is_none()
        });
    }

    pub(super) async fn discover(&self, reference: &Reference) -> Result<Option<Arc<Watched>>> {
        let (group, kind) = (reference.group(), &*reference.kind);
        if let Some(known) = self.known(group, kind) {
            return Ok(known);
        }
        let _turn = self.0.discovering.lock().await;
        if let Some(known) = self.known(group, kind) {
            return Ok(known);
        }
        let served = timeout(DISCOVERY_TIMEOUT, self.locate(group, kind))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let served = served.with_context(|| format!("cannot look up the kind {kind:?}"))?;
        let watched = served.map(|served| self.watch(served, group, kind));
        let mut kinds = self.0.kinds.write();
        kinds.retain(|known| known.watched.is_some() || known.since.elapsed() < ABSENCE_HOLDS);
        kinds.push(Known {
            group: group.into(),
            kind: kind.into(),
            since: Instant::now(),
            watched: watched.clone(),
        });
        Ok(watched)
    }

    async fn locate(&self, group: &str, kind: &str) -> Result<Option<Served>> {
        for root in self.roots(group, kind).await? {
            let Some(listing) = self.get(&root).await? else { continue };
            let resources = listing["resources"].as_array().map_or(&[][..], Vec::as_slice);
            let of_kind = resources.iter().filter(|it| it["kind"] == kind && it["namespaced"] == true);
            let Some(plural) = of_kind.filter_map(|it| it["name"].as_str()).find(|name| !name.contains('/'))
            else {
                continue;
            };
            let has_scale = resources.iter().any(|it| it["name"] == format!("{plural}/scale"));
            let is_readable = self.get(&format!("{root}/{plural}?limit=1")).await?.is_some();
            return Ok(is_readable.then(|| Served { root, plural: plural.into(), has_scale }));
        }
        Ok(None)
    }

    /// The group's versions, the preferred one first.
    async fn roots(&self, group: &str, kind: &str) -> Result<Vec<String>> {
        // No budget can make Refit watch Secrets or ConfigMaps.
        if (group, kind) == ("", "ReplicationController") {
            return Ok(vec!["/api/v1".into()]);
        } else if !names::is_dns_subdomain(group) {
            return Ok(Vec::new());
        }
        let listing = self.get(&format!("/apis/{group}")).await?.unwrap_or_default();
        let versions = listing["versions"].as_array().into_iter().flatten();
        Ok(versions.filter_map(|it| Some(format!("/apis/{}", it["groupVersion"].as_str()?))).collect())
    }

    /// `None` for what does not exist or may not be read.
    pub(super) async fn get(&self, path: &str) -> Result<Option<Value>> {
        let reply = transport::get(&self.0.context.client, path).await?;
        if matches!(reply.code, 403..=405) {
            return Ok(None);
        }
        Ok(Some(serde_json::from_str(&reply.success()?)?))
    }

    /// Resolves once the kind is no longer served there, and has been forgotten.
    async fn removed(self, probe: String, group: String, kind: String) {
        loop {
            sleep(REMOVAL_CHECK).await;
            if matches!(self.get(&probe).await, Ok(None)) {
                return self.0.kinds.write().retain(|known| known.group != group || known.kind != kind);
            }
        }
    }

    fn watch(&self, served: Served, group: &str, kind: &str) -> Arc<Watched> {
        let removed = self.clone().removed(
            format!("{}/{}?limit=1", served.root, served.plural),
            group.into(),
            kind.into(),
        );
        let (until, stop) = abortable(removed);
        let (store, filled) =
            self.0.context.cache.watch_kind::<Object, _>(&served.root, &served.plural, until.map(drop));
        let workloads = self.clone();
        store.subscribe(move |old, new| {
            if let Some(gone) = old.filter(|old| new.is_none_or(|new| new.meta.uid != old.meta.uid)) {
                workloads.0.scales.lock().remove(&gone.meta.uid);
            }
            if let Some((listener, object)) = workloads.0.listener.get().zip(new.or(old)) {
                listener(&object.meta.namespace);
            }
        });
        let has_own_scale = served.has_scale && !PLAIN_GROUPS.contains(&group);
        Arc::new(Watched { served, has_own_scale, store, filled: filled.boxed().shared(), stop })
    }
}
