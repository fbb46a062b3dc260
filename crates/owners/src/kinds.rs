//! Finds out where a kind is served, and starts its watch.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::{AbortHandle, BoxFuture, Shared, abortable};
use refit_api::json::items;
use refit_api::names;
use refit_cache::{Resource, Store, transport};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::workload::CachedWorkload;
use crate::{Owners, WatchedChange, WorkloadRef};

/// A kind that is not served, or that Refit may not list, is looked for again after this long.
const ABSENCE_HOLDS: Duration = Duration::from_secs(20);
const REMOVAL_CHECK: Duration = Duration::from_secs(60);
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// Readers wait for a kind's first list only for this long after it began. Later readers fail at once, so that a
/// kind that cannot be listed does not hold up the reconciles of other objects.
const FILL_TIMEOUT: Duration = Duration::from_secs(30);
/// For the kinds of these groups, the scale only repeats `spec.replicas`, pods are found through their owners, and
/// all API versions agree on the fields that Refit reads.
const PLAIN_GROUPS: [&str; 4] = ["", "apps", "apps.kruise.io", "batch"];

pub(crate) struct LookedUp {
    group: String,
    kind: String,
    at: Instant,
    served: Option<Arc<DiscoveredKind>>,
}

pub(crate) enum Lookup {
    NotYet,
    Unserved,
    Served(Arc<DiscoveredKind>),
}

pub(crate) struct DiscoveredKind {
    /// This is the path of the kind's preferred API version, such as `/apis/apps/v1`.
    pub(crate) root: String,
    plural: String,
    pub(crate) has_scale: bool,
    /// Only the scale subresource gives the size and the pod selector of a workload of this kind.
    pub(crate) has_own_scale: bool,
    /// The watch is `None` if Refit may not list the kind.
    pub(crate) watch: Option<KindWatch>,
}

pub(crate) struct KindWatch {
    pub(crate) resource: Resource,
    pub(crate) store: Store<CachedWorkload>,
    filled: Shared<BoxFuture<'static, ()>>,
    started: Instant,
    stop: AbortHandle,
}

impl LookedUp {
    fn watch(&self) -> Option<&KindWatch> {
        self.served.as_ref()?.watch.as_ref()
    }

    fn still_holds(&self) -> bool {
        self.watch().is_some() || self.at.elapsed() < ABSENCE_HOLDS
    }
}

impl DiscoveredKind {
    pub(crate) fn path(&self, root: &str, namespace: &str, name: &str) -> String {
        format!("{root}/namespaces/{namespace}/{}/{name}", self.plural)
    }

    /// The path of the API version at which a user's field paths are meant.
    pub(crate) fn root_for(&self, reference: &WorkloadRef) -> String {
        let is_valid = reference.api_version.splitn(2, '/').all(names::is_dns_subdomain);
        match is_valid && !PLAIN_GROUPS.contains(&reference.group()) {
            true => format!("/apis/{}", reference.api_version),
            false => self.root.clone(),
        }
    }
}

impl KindWatch {
    pub(crate) fn is_filled(&self) -> bool {
        self.filled.peek().is_some()
    }

    pub(crate) async fn filled(&self) -> Result<()> {
        let filled = timeout_at(self.started + FILL_TIMEOUT, self.filled.clone());
        filled.await.context("its kind is still being listed")
    }
}

impl Owners {
    pub(crate) fn lookup(&self, group: &str, kind: &str) -> Lookup {
        let kinds = self.0.kinds.read();
        match kinds.iter().find(|it| it.group == group && it.kind == kind && it.still_holds()) {
            None => Lookup::NotYet,
            Some(found) => found.served.clone().map_or(Lookup::Unserved, Lookup::Served),
        }
    }

    /// Drops all watches, which may lack what an earlier leader knew. A kind is listed anew when next needed.
    pub fn forget_watches(&self) {
        let mut kinds = self.0.kinds.write();
        kinds.iter().filter_map(LookedUp::watch).for_each(|watch| watch.stop.abort());
        kinds.clear();
        self.0.scales.lock().clear();
    }

    pub(crate) async fn discover(&self, reference: &WorkloadRef) -> Result<Option<Arc<DiscoveredKind>>> {
        let (group, kind) = (reference.group(), &*reference.kind);
        let mut turn = None;
        loop {
            match self.lookup(group, kind) {
                Lookup::Served(served) => return Ok(Some(served)),
                Lookup::Unserved => return Ok(None),
                Lookup::NotYet if turn.is_some() => break,
                Lookup::NotYet => turn = Some(self.0.discovering.lock().await),
            }
        }
        let served = timeout(DISCOVERY_TIMEOUT, self.locate(group, kind)).await;
        let served = served.unwrap_or_else(|late| Err(late.into())).context("cannot look up its kind")?;
        let mut kinds = self.0.kinds.write();
        kinds.retain(LookedUp::still_holds);
        kinds.push(LookedUp {
            group: group.into(),
            kind: kind.into(),
            at: Instant::now(),
            served: served.clone(),
        });
        Ok(served)
    }

    async fn locate(&self, group: &str, kind: &str) -> Result<Option<Arc<DiscoveredKind>>> {
        for root in self.roots(group, kind).await? {
            let Some(listing) = self.get(&root).await? else { continue };
            let resources = items(&listing["resources"]);
            let of_kind = resources.iter().filter(|it| it["kind"] == kind && it["namespaced"] == true);
            let Some(plural) = of_kind.filter_map(|it| it["name"].as_str()).find(|name| !name.contains('/'))
            else {
                continue;
            };
            let has_scale = resources.iter().any(|it| it["name"] == format!("{plural}/scale"));
            let may_list = self.get(&format!("{root}/{plural}?limit=1")).await?.is_some();
            return Ok(Some(Arc::new(DiscoveredKind {
                watch: may_list.then(|| self.watch(&root, plural, group, kind)),
                has_own_scale: has_scale && !PLAIN_GROUPS.contains(&group),
                plural: plural.into(),
                has_scale,
                root,
            })));
        }
        Ok(None)
    }

    /// The group's versions, the preferred one first.
    async fn roots(&self, group: &str, kind: &str) -> Result<Vec<String>> {
        // No reference can make Refit watch Secrets or ConfigMaps.
        if (group, kind) == ("", "ReplicationController") {
            return Ok(vec!["/api/v1".into()]);
        } else if !names::is_dns_subdomain(group) {
            return Ok(Vec::new());
        }
        let listing = self.get(&format!("/apis/{group}")).await?.unwrap_or_default();
        let versions = items(&listing["versions"]).iter();
        Ok(versions.filter_map(|it| Some(format!("/apis/{}", it["groupVersion"].as_str()?))).collect())
    }

    /// Reads a path. Returns `None` if the path does not exist or may not be read.
    pub(crate) async fn get(&self, path: &str) -> Result<Option<Value>> {
        let reply = transport::get(&self.0.client, path).await?;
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
                return self.0.kinds.write().retain(|it| it.group != group || it.kind != kind);
            }
        }
    }

    fn watch(&self, root: &str, plural: &str, group: &str, kind: &str) -> KindWatch {
        let removed = self.clone().removed(format!("{root}/{plural}?limit=1"), group.into(), kind.into());
        let (until, stop) = abortable(removed);
        let (store, filled) = self.0.cache.watch_kind::<CachedWorkload, _>(root, plural, until.map(drop));
        // A watch lasts until its kind is removed, so these few bytes are not worth freeing.
        let keep = |text: &str| &*text.to_owned().leak();
        let resource = Resource {
            version: keep(root.rsplit('/').next().unwrap_or_default()),
            is_custom: group.contains('.'),
            ..Resource::built_in(keep(group), keep(kind), keep(plural))
        };
        let owners = self.clone();
        store.subscribe(move |old, new| {
            if let Some(gone) = old.filter(|old| new.is_none_or(|new| new.meta.uid != old.meta.uid)) {
                owners.0.scales.lock().remove(&gone.meta.uid);
            }
            let (old, new) = (old.map(|it| &it.meta), new.map(|it| &it.meta));
            let change = WatchedChange { resource: &resource, old, new };
            owners.0.listeners.read().iter().for_each(|listener| listener(&change));
        });
        KindWatch { resource, store, filled: filled.boxed().shared(), started: Instant::now(), stop }
    }
}
