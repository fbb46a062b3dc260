//! The sizes and owners of workloads of any kind. A kind is watched from the moment a budget needs it.

mod kinds;
mod scale;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use parking_lot::{Mutex, RwLock};
use refit_api::podunavailablebudget::TargetRef;
use refit_api::{Selector, names};
use refit_cache::{Labels, Meta, Name, Owner, Resource, Text, Uid, View, WireMeta, transport};
use refit_runtime::Context;
use serde::Deserialize;
use serde_json::Value;

use kinds::{Known, Watched};
use scale::Scale;

/// A workload in the namespace at hand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reference {
    pub(crate) api_version: Text,
    pub(crate) kind: Text,
    pub(crate) name: Name,
}

impl Reference {
    pub(crate) fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

impl From<&Owner> for Reference {
    fn from(owner: &Owner) -> Self {
        Self { api_version: owner.api_version.clone(), kind: owner.kind.clone(), name: owner.name.clone() }
    }
}

impl From<&TargetRef> for Reference {
    fn from(TargetRef { api_version, kind, name }: &TargetRef) -> Self {
        Self { api_version: Text::from(&**api_version), kind: Text::from(&**kind), name: name.into() }
    }
}

/// What a budget needs to know of a workload. The default is one of a kind that Refit cannot read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Workload {
    pub(crate) uid: Option<Uid>,
    pub(crate) controller: Option<Owner>,
    pub(crate) size: Option<u32>,
    /// From a custom kind's scale.
    pub(crate) selector: Option<Arc<Selector>>,
}

/// This workload has to be loaded first.
#[derive(Debug)]
pub(crate) struct Pending(pub(crate) Reference);

pub(crate) trait Owners {
    /// `None` for a workload that is missing or terminating.
    fn find(&self, reference: &Reference) -> Result<Option<Workload>, Pending>;
}

/// An object of a watched kind.
#[derive(PartialEq)]
struct Object {
    meta: Meta,
    size: Option<u32>,
}

impl View for Object {
    /// Only names the watches in logs.
    const RESOURCE: Resource = Resource::built_in("", "Workload", "workloads");

    fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Sizes {
            replicas: Value,
            desired_number_scheduled: Value,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire {
            spec: Sizes,
            status: Sizes,
        }
        let Wire { spec, status } = serde_json::from_str(json).unwrap_or_default();
        let meta =
            Meta { labels: Labels::default(), annotations: Labels::default(), ..WireMeta::of(json)?.view() };
        Ok(Self { meta, size: size(&spec.replicas).or(size(&status.desired_number_scheduled)) })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}

fn size(number: &Value) -> Option<u32> {
    number.as_u64()?.try_into().ok()
}

#[derive(Clone)]
pub(crate) struct Workloads(Arc<Inner>);

type Listener = Box<dyn Fn(&Text) + Send + Sync>;

struct Inner {
    context: Context,
    kinds: RwLock<Vec<Known>>,
    /// A burst of requests shares one discovery.
    discovering: tokio::sync::Mutex<()>,
    scales: Mutex<HashMap<Uid, Scale>>,
    listener: OnceLock<Listener>,
}

/// How far a [`Reader`] believes the watches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trust {
    /// The controller is woken when they catch up.
    Fully,
    /// A workload that they lack may be new, and is read live.
    WhatIsPresent,
    Nothing,
}

impl Workloads {
    pub(crate) fn new(context: &Context) -> Self {
        Self(Arc::new(Inner {
            context: context.clone(),
            kinds: RwLock::default(),
            discovering: tokio::sync::Mutex::default(),
            scales: Mutex::default(),
            listener: OnceLock::new(),
        }))
    }

    /// Calls `listener` with the namespace of each workload that changes.
    pub(crate) fn subscribe(&self, listener: impl Fn(&Text) + Send + Sync + 'static) {
        self.0.listener.get_or_init(|| Box::new(listener));
    }

    pub(crate) fn reader(&self, namespace: &Text, trust: Trust) -> Reader {
        Reader { workloads: self.clone(), namespace: namespace.clone(), trust, live: HashMap::new() }
    }

    /// The names of the known ReplicaSets of a Deployment.
    pub(crate) fn replica_sets_of(&self, namespace: &str, deployment: &str) -> Vec<Name> {
        let Some(Some(kind)) = self.known("apps", "ReplicaSet") else { return Vec::new() };
        let is_it = |owner: &Owner| &*owner.kind == "Deployment" && owner.name == deployment;
        let all = kind.store.in_namespace(&namespace.into());
        all.iter()
            .filter(|set| set.meta.controller().is_some_and(is_it))
            .map(|set| set.meta.name.clone())
            .collect()
    }
}

/// One decision's view of the workloads of a namespace.
pub(crate) struct Reader {
    workloads: Workloads,
    namespace: Text,
    trust: Trust,
    live: HashMap<Reference, Option<Arc<Object>>>,
}

impl Owners for Reader {
    fn find(&self, reference: &Reference) -> Result<Option<Workload>, Pending> {
        let pending = || Pending(reference.clone());
        let kind = self.workloads.known(reference.group(), &reference.kind).ok_or_else(pending)?;
        let Some(kind) = kind else { return Ok(Some(Workload::default())) };
        let object = self.object(&kind, reference).ok_or_else(pending)?;
        let Some(object) = object.filter(|object| !object.meta.terminating) else { return Ok(None) };
        let (uid, controller) = (Some(object.meta.uid.clone()), object.meta.controller().cloned());
        if !kind.has_own_scale {
            return Ok(Some(Workload { uid, controller, size: object.size, selector: None }));
        }
        let scale = self.workloads.scale_of(&object.meta).ok_or_else(pending)?;
        Ok(Some(Workload { uid, controller, size: scale.size.or(object.size), selector: scale.selector }))
    }
}

impl Reader {
    /// Runs `decide`, and loads what it lacks, until it has all that it needs.
    pub(crate) async fn decide<T>(&mut self, decide: impl Fn(&Self) -> Result<T, Pending>) -> Result<T> {
        loop {
            match decide(self) {
                Ok(decision) => return Ok(decision),
                Err(Pending(reference)) => self.load(reference).await?,
            }
        }
    }

    /// `None` if it is not known whether the object exists.
    fn object(&self, kind: &Watched, reference: &Reference) -> Option<Option<Arc<Object>>> {
        let cached = || kind.store.get(&self.namespace, &reference.name);
        self.live.get(reference).cloned().or_else(|| match self.trust {
            Trust::Fully => kind.is_filled().then(cached),
            Trust::WhatIsPresent => cached().map(Some),
            Trust::Nothing => None,
        })
    }

    async fn load(&mut self, reference: Reference) -> Result<()> {
        let Some(kind) = self.workloads.discover(&reference).await? else { return Ok(()) };
        if self.trust == Trust::Fully {
            kind.filled().await;
        } else if self.object(&kind, &reference).is_none() {
            let object = self.read(&kind, &reference.name).await?;
            self.live.insert(reference.clone(), object);
        }
        match self.object(&kind, &reference).flatten() {
            Some(object) if kind.has_own_scale => self.workloads.load_scale(&kind, &object.meta).await,
            _ => Ok(()),
        }
    }

    async fn read(&self, kind: &Watched, name: &str) -> Result<Option<Arc<Object>>> {
        // The name becomes part of a URL.
        if !names::is_dns_subdomain(name) {
            return Ok(kind.store.get(&self.namespace, name));
        }
        let reply =
            transport::get(&self.workloads.0.context.client, &kind.path(&self.namespace, name)).await?;
        Ok(if reply.code == 404 { None } else { Some(Arc::new(Object::decode(&reply.success()?)?)) })
    }
}
