//! One workload of any kind, at its stored version.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use refit_api::uniteddeployment::WorkloadKind;
use refit_api::{Condition, Lifecycle, Selector};
use refit_cache::{Meta, WireMeta};
use serde::Deserialize;
use serde_json::Value;

use crate::api::{self, Api, items, number, text};
use crate::kind::{Kind, Reference};
use crate::poll::Poll;

/// A controller that runs reports on a new spec well within this time.
const REACTION_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Workload {
    pub(crate) kind: Kind,
    pub(crate) meta: Meta,
    pub(crate) json: Value,
}

impl Workload {
    pub(crate) fn new(kind: Kind, json: Value) -> Result<Self> {
        Ok(Workload { kind, meta: meta_of(&json)?, json })
    }

    pub(crate) async fn get(api: &Api, reference: &Reference) -> Result<Self> {
        let (Reference { kind, name, is_native }, namespace) = (reference, &api.namespace);
        let resource = kind.resource();
        if !is_native && let Some(json) = api.find(&resource.object_path(namespace, name)).await? {
            return Workload::new(*kind, json);
        }
        if let Some(native) = kind.native()
            && api.find(&native.object_path(namespace, name)).await.is_ok_and(|found| found.is_some())
        {
            let command = api.flags.kubectl(namespace, &["refit", "migrate", &native_name(*kind, name)]);
            bail!(
                "{name} is a native {}; use kubectl rollout, or make it an Advanced one: {command}",
                native.kind
            );
        }
        let served = api.find(&format!("/apis/{}", resource.api_version())).await?.unwrap_or_default();
        if !items(&served, "/resources").iter().any(|found| found["name"] == resource.plural) {
            bail!("this cluster does not have the kind {}; is Refit installed?", resource.kind);
        }
        let place = if resource.namespaced { format!(" in namespace {namespace}") } else { String::new() };
        bail!("there is no {} {name}{place}", resource.kind)
    }

    /// Like [`Workload::get`], but gives the controller a moment to report on an edit that was just made.
    pub(crate) async fn get_observed(api: &Api, reference: &Reference) -> Result<Self> {
        let (mut workload, mut poll) = (Workload::get(api, reference).await?, Poll::new(REACTION_TIME));
        while !workload.is_observed() && poll.pause("the controller").await.is_ok() {
            workload = workload.reread(api).await?;
        }
        Ok(workload)
    }

    /// The same object, and never a successor of its name.
    pub(crate) async fn reread(&self, api: &Api) -> Result<Self> {
        let found = api.find(&self.path()).await?.map(|json| Workload::new(self.kind, json)).transpose()?;
        found
            .filter(|found| found.meta.uid == self.meta.uid)
            .with_context(|| format!("{self} has been deleted"))
    }

    pub(crate) fn path(&self) -> String {
        self.kind.resource().object_path(&self.meta.namespace, &self.meta.name)
    }

    /// The spec with its defaults, as the controller reads it.
    pub(crate) fn spec<K: refit_api::Kind>(&self) -> Result<K> {
        K::resolve(&self.json).map_err(|errors| {
            let errors: Vec<_> = errors.iter().map(ToString::to_string).collect();
            anyhow!("{self} is invalid: {}", errors.join("; "))
        })
    }

    pub(crate) fn is_observed(&self) -> bool {
        api::is_observed(&self.json)
    }

    /// What its controller says that the present spec waits for, with causes first.
    pub(crate) fn waits(&self) -> Vec<refit_api::Wait> {
        let listed = items(&self.json, "/status/waiting").iter().filter(|_| self.is_observed());
        listed.filter_map(|wait| serde_json::from_value(wait.clone()).ok()).collect()
    }

    /// `None` unless it has this status, and describes the present spec.
    pub(crate) fn condition(&self, kind: &str, status: bool) -> Option<Condition> {
        condition(&self.json, kind).filter(|found| self.is_observed() && (found.status == "True") == status)
    }

    /// The message of a missed progress deadline.
    pub(crate) fn missed_deadline(&self) -> Option<String> {
        let progressing = self.condition("Progressing", false)?;
        (progressing.reason == "ProgressDeadlineExceeded").then_some(progressing.message)
    }

    pub(crate) fn selector(&self) -> Selector {
        Selector::deserialize(&self.json["spec"]["selector"]).unwrap_or_default()
    }

    pub(crate) fn lifecycle(&self) -> Lifecycle {
        Lifecycle::deserialize(&self.json["spec"]["lifecycle"]).unwrap_or_default()
    }

    /// A field of the rolling update, or null.
    pub(crate) fn rolling(&self, field: &str) -> &Value {
        self.kind.rolling(field).and_then(|pointer| self.json.pointer(&pointer)).unwrap_or(&Value::Null)
    }

    /// How many pods it should have.
    pub(crate) fn desired(&self) -> usize {
        let pointer = match self.kind {
            Kind::DaemonSet => "/status/desiredNumberScheduled",
            Kind::SidecarSet => "/status/matchedPods",
            _ if self.json["spec"]["replicas"].is_null() => "/status/replicas",
            _ => "/spec/replicas",
        };
        number(&self.json, pointer).try_into().unwrap_or(0)
    }

    /// The hash of the revision that the controller last made of the spec.
    pub(crate) fn update_revision(&self) -> &str {
        let pointer = match self.kind {
            Kind::SidecarSet => "/status/latestRevision",
            Kind::UnitedDeployment => "/status/updateStatus/updatedRevision",
            _ => "/status/updateRevision",
        };
        hash_of(text(&self.json, pointer))
    }

    /// The JSON pointer to the map that holds `containers` and `initContainers`.
    pub(crate) fn pod_spec(&self) -> String {
        match self.kind {
            Kind::SidecarSet => "/spec".into(),
            Kind::UnitedDeployment => {
                let mut fields = WorkloadKind::ALL.into_iter().map(WorkloadKind::field);
                let given = fields.find(|field| self.json["spec"]["template"][field].is_object());
                format!("/spec/template/{}/spec/template/spec", given.unwrap_or_default())
            }
            _ => "/spec/template/spec".into(),
        }
    }

    /// The names and images of the regular containers.
    pub(crate) fn containers(&self) -> Vec<(&str, &str)> {
        let containers = items(&self.json, &format!("{}/containers", self.pod_spec()));
        containers.iter().map(|container| (text(container, "/name"), text(container, "/image"))).collect()
    }
}

/// As on a command line.
impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.names()[0], self.meta.name)
    }
}

/// The native workload of this kind and name, as on a command line.
pub(crate) fn native_name(kind: Kind, name: &str) -> String {
    format!("{}.apps/{name}", kind.resource().kind.to_ascii_lowercase())
}

pub(crate) fn meta_of(object: &Value) -> Result<Meta> {
    let text = serde_json::json!({"metadata": object["metadata"]}).to_string();
    Ok(WireMeta::of(&text).context("cannot read an object's metadata")?.view())
}

pub(crate) fn condition(object: &Value, kind: &str) -> Option<Condition> {
    let found = items(object, "/status/conditions").iter().find(|found| found["type"] == kind)?;
    Condition::deserialize(found).ok()
}

/// What a revision's name and a pod's revision label have in common.
pub(crate) fn hash_of(revision: &str) -> &str {
    revision.rsplit('-').next().unwrap_or(revision)
}
