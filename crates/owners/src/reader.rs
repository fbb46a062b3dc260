//! One decision's view of the workloads of a namespace.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use refit_api::names;
use refit_cache::{Text, Uid, View, transport};
use serde_json::Value;

use crate::kinds::{DiscoveredKind, Lookup};
use crate::scale::ScaleSubresource;
use crate::workload::CachedWorkload;
use crate::{Owners, ResolvedWorkload, WatchedKind, WorkloadRef};

/// Says how far a [`Reader`] relies on the watches.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// The reader relies on the watches alone, which suits a controller that is woken when they catch up.
    Cached,
    /// A workload that the watches lack may be new, and is read from the API server.
    CachedIfPresent,
    Live,
}

/// What has to be loaded before a decision can be made.
#[derive(Debug)]
pub struct NotLoaded {
    reference: WorkloadRef,
    need: Need,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Need {
    /// The workload is loaded only if its kind can be watched.
    IfWatched,
    /// Only the watch of the kind is loaded.
    Watch,
    Summary,
    Json,
}

/// Looks workloads up by reference. Tests of planners implement this trait without a cluster.
pub trait FindWorkload {
    /// Returns `None` for a workload that is missing or terminating. A kind that cannot be watched gives the
    /// default.
    fn find(&self, reference: &WorkloadRef) -> Result<Option<ResolvedWorkload>, NotLoaded>;
}

/// Looks up the workloads of one namespace, and keeps what it has read for one decision.
pub struct Reader {
    owners: Owners,
    namespace: Text,
    freshness: Freshness,
    /// What was read from the API server for this decision; `None` where it does not exist.
    live: HashMap<WorkloadRef, Option<Arc<CachedWorkload>>>,
    json: HashMap<WorkloadRef, Option<Value>>,
    /// Holds the scales that were read for workloads whose kind is not watched.
    unwatched_scales: HashMap<Uid, ScaleSubresource>,
}

impl FindWorkload for Reader {
    fn find(&self, reference: &WorkloadRef) -> Result<Option<ResolvedWorkload>, NotLoaded> {
        let not_loaded = || NotLoaded { reference: reference.clone(), need: Need::IfWatched };
        match self.owners.lookup(reference.group(), &reference.kind) {
            Lookup::NotYet => Err(not_loaded()),
            Lookup::Served(kind) if kind.watch.is_some() => {
                let object = self.object(&kind, reference).ok_or_else(not_loaded)?;
                let living = object.filter(|object| !object.meta.terminating);
                living.map(|object| self.resolve(&kind, &object).ok_or_else(not_loaded)).transpose()
            }
            Lookup::Served(_) | Lookup::Unserved => Ok(Some(ResolvedWorkload::default())),
        }
    }
}

impl Reader {
    pub(crate) fn new(owners: Owners, namespace: Text, freshness: Freshness) -> Self {
        let (live, json, unwatched_scales) = Default::default();
        Reader { owners, namespace, freshness, live, json, unwatched_scales }
    }

    /// Returns the workload, even if it is terminating. A workload whose kind cannot be watched is read from the
    /// API server.
    pub fn get(&self, reference: &WorkloadRef) -> Result<Option<ResolvedWorkload>, NotLoaded> {
        let not_loaded = || NotLoaded { reference: reference.clone(), need: Need::Summary };
        match self.owners.lookup(reference.group(), &reference.kind) {
            Lookup::NotYet => Err(not_loaded()),
            Lookup::Unserved => Ok(None),
            Lookup::Served(kind) => {
                let object = self.object(&kind, reference).ok_or_else(not_loaded)?;
                object.map(|object| self.resolve(&kind, &object).ok_or_else(not_loaded)).transpose()
            }
        }
    }

    /// Returns the watch of the reference's kind, or `None` if the kind is not served or may not be listed.
    pub fn watched_kind(&self, reference: &WorkloadRef) -> Result<Option<WatchedKind>, NotLoaded> {
        let not_loaded = || NotLoaded { reference: reference.clone(), need: Need::Watch };
        match self.owners.lookup(reference.group(), &reference.kind) {
            Lookup::NotYet => Err(not_loaded()),
            Lookup::Unserved => Ok(None),
            Lookup::Served(kind) => match &kind.watch {
                Some(watch) if !watch.is_filled() => Err(not_loaded()),
                watch => Ok(watch
                    .as_ref()
                    .map(|it| WatchedKind { resource: it.resource, store: it.store.clone() })),
            },
        }
    }

    /// The whole workload, from the API server. A custom kind comes at the reference's API version.
    pub fn json(&self, reference: &WorkloadRef) -> Result<Option<&Value>, NotLoaded> {
        let not_loaded = || NotLoaded { reference: reference.clone(), need: Need::Json };
        self.json.get(reference).map(Option::as_ref).ok_or_else(not_loaded)
    }

    /// Runs `decide`, and loads whatever was missing, until `decide` returns a decision.
    pub async fn decide<T>(&mut self, decide: impl Fn(&Self) -> Result<T, NotLoaded>) -> Result<T> {
        loop {
            match decide(self) {
                Ok(decision) => return Ok(decision),
                Err(NotLoaded { reference, need }) => {
                    let loaded = self.load(&reference, need).await;
                    loaded.with_context(|| format!("cannot read {} {}", reference.kind, reference.name))?;
                }
            }
        }
    }

    /// Returns `None` until a custom kind's scale has been read.
    fn resolve(&self, kind: &DiscoveredKind, object: &CachedWorkload) -> Option<ResolvedWorkload> {
        let workload = object.resolve(kind.has_scale);
        if !kind.has_own_scale {
            return Some(workload);
        }
        let unwatched = self.unwatched_scales.get(&object.meta.uid).cloned();
        let scale = unwatched.or_else(|| self.owners.scale_of(&object.meta))?;
        Some(ResolvedWorkload { size: scale.size.or(workload.size), selector: scale.selector, ..workload })
    }

    /// Returns `None` if it is not known whether the object exists.
    fn object(&self, kind: &DiscoveredKind, reference: &WorkloadRef) -> Option<Option<Arc<CachedWorkload>>> {
        self.live.get(reference).cloned().or_else(|| {
            let watch = kind.watch.as_ref()?;
            let cached = watch.store.get(&self.namespace, &reference.name);
            match self.freshness {
                Freshness::Cached => watch.is_filled().then_some(cached),
                Freshness::CachedIfPresent => cached.map(Some),
                Freshness::Live => None,
            }
        })
    }

    async fn load(&mut self, reference: &WorkloadRef, need: Need) -> Result<()> {
        let kind = self.owners.discover(reference).await?;
        if need == Need::Json {
            let json = match &kind {
                Some(kind) => self.read(kind, &kind.root_for(reference), &reference.name).await?,
                None => None,
            };
            self.json.insert(reference.clone(), json.map(|json| json.parse()).transpose()?);
            return Ok(());
        }
        let Some(kind) = kind.filter(|kind| kind.watch.is_some() || need == Need::Summary) else {
            return Ok(());
        };
        if let Some(watch) = kind.watch.as_ref().filter(|_| need == Need::Watch) {
            return watch.filled().await;
        } else if let Some(watch) = kind.watch.as_ref().filter(|_| self.freshness == Freshness::Cached) {
            watch.filled().await?;
        } else if self.object(&kind, reference).is_none() {
            let object = match self.read(&kind, &kind.root, &reference.name).await? {
                Some(json) => Some(Arc::new(CachedWorkload::decode(&json)?)),
                // A kind's names need not be DNS names. An object with any other name can only be found in the
                // store.
                None if !names::is_dns_subdomain(&reference.name) => {
                    kind.watch.as_ref().and_then(|watch| watch.store.get(&self.namespace, &reference.name))
                }
                None => None,
            };
            self.live.insert(reference.clone(), object);
        }
        if let Some(object) = self.object(&kind, reference).flatten().filter(|_| kind.has_own_scale) {
            let scale = self.owners.load_scale(&kind, &object.meta).await?;
            self.unwatched_scales.extend(kind.watch.is_none().then(|| (object.meta.uid.clone(), scale)));
        }
        Ok(())
    }

    async fn read(&self, kind: &DiscoveredKind, root: &str, name: &str) -> Result<Option<String>> {
        // An owner reference may hold any text, and the name becomes part of a URL.
        if !names::is_dns_subdomain(name) {
            return Ok(None);
        }
        let reply = transport::get(&self.owners.0.client, &kind.path(root, &self.namespace, name)).await?;
        if reply.code == 404 { Ok(None) } else { reply.success().map(Some) }
    }
}
