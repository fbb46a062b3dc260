//! One workload of any kind, at its stored version.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use refit_api::names::revision_hash;
use refit_api::uniteddeployment::WorkloadKind;
use refit_api::{Amount, Condition, Lifecycle, Selector};
use refit_cache::{Meta, Resource, WireMeta};
use refit_rollout::ProgressState;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{self, ApiClient, items, number, text};
use crate::kind::{SupportedKind, WorkloadReference};
use crate::output::text::counted;
use crate::poll::Poll;

/// A running controller reports on a new spec well within this time.
pub(crate) const REACTION_TIME: Duration = Duration::from_secs(5);

/// A workload as the API server returned it. The JSON keeps the fields that the plugin does not know.
#[derive(Clone)]
pub(crate) struct WorkloadObject {
    pub(crate) kind: SupportedKind,
    pub(crate) meta: Meta,
    pub(crate) json: Value,
}

impl WorkloadObject {
    pub(crate) fn new(kind: SupportedKind, json: Value) -> Result<Self> {
        Ok(WorkloadObject { kind, meta: meta_of(&json)?, json })
    }

    /// Reads the workload that the command line names. If there is none, the error says why.
    pub(crate) async fn get(api: &ApiClient, reference: &WorkloadReference) -> Result<Self> {
        let (WorkloadReference { kind, name, is_native }, namespace) = (reference, &api.namespace);
        let resource = kind.resource();
        if !is_native && let Some(json) = api.find(&resource.object_path(namespace, name)).await? {
            return WorkloadObject::new(*kind, json);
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
        Err(absence(api, resource, name).await)
    }

    /// Reads as [`WorkloadObject::get`] does, and gives the controller a moment to report on an edit that was just made.
    pub(crate) async fn get_observed(api: &ApiClient, reference: &WorkloadReference) -> Result<Self> {
        WorkloadObject::get(api, reference).await?.once_observed(api).await
    }

    /// Gives the controller a moment to report on the present spec. The result may still not be observed.
    pub(crate) async fn once_observed(self, api: &ApiClient) -> Result<Self> {
        let (mut workload, mut poll) = (self, Poll::new(REACTION_TIME));
        while !workload.is_observed() && poll.pause("the controller").await.is_ok() {
            workload = workload.reread(api).await?;
        }
        Ok(workload)
    }

    /// Reads the workload again. It fails if another object has taken its name.
    pub(crate) async fn reread(&self, api: &ApiClient) -> Result<Self> {
        let found =
            api.find(&self.path()).await?.map(|json| WorkloadObject::new(self.kind, json)).transpose()?;
        found
            .filter(|found| found.meta.uid == self.meta.uid)
            .with_context(|| format!("{self} has been deleted"))
    }

    pub(crate) fn path(&self) -> String {
        self.kind.resource().object_path(&self.meta.namespace, &self.meta.name)
    }

    /// Returns the spec with its defaults, as the controller reads it.
    pub(crate) fn spec<K: refit_api::Kind>(&self) -> Result<K> {
        K::resolve(&K::convert(self.json.clone(), K::STORED_VERSION)?).map_err(|errors| {
            let errors: Vec<_> = errors.iter().map(ToString::to_string).collect();
            anyhow!("{self} is invalid: {}", errors.join("; "))
        })
    }

    /// Whether the status describes the present spec.
    pub(crate) fn is_observed(&self) -> bool {
        api::is_observed(&self.json)
    }

    /// Returns the condition of type `kind`, if it has this status and describes the present spec.
    pub(crate) fn condition(&self, kind: &str, status: bool) -> Option<Condition> {
        condition(&self.json, kind).filter(|found| self.is_observed() && (found.status == "True") == status)
    }

    /// Returns the `Ready` condition, if the rollout has gone as far as its partition allows and no further.
    pub(crate) fn reached_partition(&self) -> Option<Condition> {
        self.condition("Ready", true).filter(|ready| ready.reason == "PartitionReached")
    }

    /// Whether the update is limited to the nodes of a DaemonSet, or the pods of a SidecarSet, that a selector matches.
    pub(crate) fn has_update_selector(&self) -> bool {
        Selector::deserialize(self.rolling("selector")).is_ok_and(|selector| !selector.is_empty())
    }

    /// Returns how many of the pods that a SidecarSet selects lack its sidecars.
    pub(crate) fn uninjected(&self) -> usize {
        number(&self.json, "/status/notInjectedPods").try_into().unwrap_or(0)
    }

    /// Says which pods lack the sidecars and why, given the false condition `Injected`.
    pub(crate) fn describe_absence(&self, injected: &Condition) -> String {
        format!("no sidecars in {} ({})", counted(self.uninjected(), "pod"), injected.message)
    }

    /// Returns a SidecarSet's `Upgradable` condition, if it says that pods differ in what only recreation changes.
    pub(crate) fn drift(&self) -> Option<Condition> {
        self.condition("Upgradable", false).filter(|found| found.reason == "Drifted")
    }

    /// Returns the message of a missed progress deadline.
    pub(crate) fn missed_deadline(&self) -> Option<String> {
        let progressing = self.condition("Progressing", false)?;
        let state = ProgressState::of(&progressing, self.kind.resource().kind);
        (state == Some(ProgressState::DeadlineExceeded)).then_some(progressing.message)
    }

    pub(crate) fn selector(&self) -> Selector {
        Selector::deserialize(&self.json["spec"]["selector"]).unwrap_or_default()
    }

    pub(crate) fn lifecycle(&self) -> Lifecycle {
        Lifecycle::deserialize(&self.json["spec"]["lifecycle"]).unwrap_or_default()
    }

    /// Returns a field of the rolling update, or null.
    pub(crate) fn rolling(&self, field: &str) -> &Value {
        self.kind.rolling(field).and_then(|pointer| self.json.pointer(&pointer)).unwrap_or(&Value::Null)
    }

    /// Returns how many pods the workload should have.
    pub(crate) fn desired(&self) -> usize {
        let pointer = match self.kind {
            SupportedKind::DaemonSet => "/status/desiredNumberScheduled",
            SupportedKind::SidecarSet => "/status/matchedPods",
            SupportedKind::CloneSet | SupportedKind::StatefulSet | SupportedKind::UnitedDeployment => {
                if self.json["spec"]["replicas"].is_null() { "/status/replicas" } else { "/spec/replicas" }
            }
        };
        number(&self.json, pointer).try_into().unwrap_or(0)
    }

    /// Returns how many pods are up to date, by the workload's status.
    pub(crate) fn updated(&self) -> usize {
        let pointer = match self.kind {
            SupportedKind::DaemonSet => "/status/updatedNumberScheduled",
            SupportedKind::SidecarSet => "/status/updatedPods",
            SupportedKind::CloneSet | SupportedKind::StatefulSet | SupportedKind::UnitedDeployment => {
                "/status/updatedReplicas"
            }
        };
        number(&self.json, pointer).try_into().unwrap_or(0)
    }

    /// Returns the rolling update's partition, which is 0 if it has none.
    pub(crate) fn partition(&self) -> Amount {
        match self.rolling("partition") {
            Value::Null => Amount::Count(0),
            Value::String(percent) => percent.parse().unwrap_or_default(),
            count => count.to_string().parse().unwrap_or_default(),
        }
    }

    /// Returns how many pods keep their revision under `partition`, rounded as the kind's controller rounds it.
    pub(crate) fn pods_kept_by(&self, partition: Amount) -> u32 {
        let total = self.desired().try_into().unwrap_or(u32::MAX);
        match self.kind {
            SupportedKind::DaemonSet => partition.round_down(total),
            SupportedKind::CloneSet
            | SupportedKind::StatefulSet
            | SupportedKind::SidecarSet
            | SupportedKind::UnitedDeployment => partition.round_up(total),
        }
    }

    /// Whether the rolling update has a `maxSurge` above zero.
    pub(crate) fn surges(&self) -> bool {
        let surge = self.rolling("maxSurge");
        !(surge.is_null() || surge == 0 || surge == "0%")
    }

    /// Returns the hash of the revision that the controller last made of the spec.
    pub(crate) fn update_revision(&self) -> &str {
        let pointer = match self.kind {
            SupportedKind::SidecarSet => "/status/latestRevision",
            SupportedKind::UnitedDeployment => "/status/updateStatus/updatedRevision",
            // This is the field's name in v1alpha1.
            SupportedKind::DaemonSet if self.json["status"]["daemonSetHash"].is_string() => {
                "/status/daemonSetHash"
            }
            SupportedKind::CloneSet | SupportedKind::StatefulSet | SupportedKind::DaemonSet => {
                "/status/updateRevision"
            }
        };
        revision_hash(text(&self.json, pointer))
    }

    /// Returns the JSON pointer to the map that holds `containers` and `initContainers`.
    pub(crate) fn pod_spec(&self) -> String {
        match self.kind {
            SupportedKind::SidecarSet => "/spec".into(),
            SupportedKind::UnitedDeployment => {
                let mut fields = WorkloadKind::ALL.into_iter().map(WorkloadKind::field);
                let given = fields.find(|field| self.json["spec"]["template"][field].is_object());
                format!("/spec/template/{}/spec/template/spec", given.unwrap_or_default())
            }
            SupportedKind::CloneSet | SupportedKind::StatefulSet | SupportedKind::DaemonSet => {
                "/spec/template/spec".into()
            }
        }
    }

    /// Returns the names and images of the regular containers.
    pub(crate) fn containers(&self) -> Vec<(&str, &str)> {
        let containers = items(&self.json, &format!("{}/containers", self.pod_spec()));
        containers.iter().map(|container| (text(container, "/name"), text(container, "/image"))).collect()
    }
}

/// A workload is shown as it is written on a command line, such as `cloneset/web`.
impl fmt::Display for WorkloadObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.names()[0], self.meta.name)
    }
}

/// Asks discovery, which every user may read, whether the cluster has a kind.
pub(crate) async fn is_served(api: &ApiClient, resource: Resource) -> Result<bool> {
    let served = api.find(&format!("/apis/{}", resource.api_version())).await?.unwrap_or_default();
    Ok(items(&served, "/resources").iter().any(|found| found["name"] == resource.plural))
}

/// Says why an object was not found.
pub(crate) async fn absence(api: &ApiClient, resource: Resource, name: &str) -> anyhow::Error {
    match is_served(api, resource).await {
        Ok(true) => {}
        Ok(false) => {
            return anyhow!("this cluster does not have the kind {}; is Refit installed?", resource.kind);
        }
        Err(error) => return error,
    }
    let place = if resource.namespaced { format!(" in namespace {}", api.namespace) } else { String::new() };
    anyhow!("there is no {} {name}{place}", resource.kind)
}

/// Returns the name of a native workload as kubectl takes it, such as `statefulset.apps/db`.
pub(crate) fn native_name(kind: SupportedKind, name: &str) -> String {
    format!("{}.apps/{name}", kind.resource().kind.to_ascii_lowercase())
}

/// Decodes the metadata of an object of any kind.
pub(crate) fn meta_of(object: &Value) -> Result<Meta> {
    let text = serde_json::json!({"metadata": object["metadata"]}).to_string();
    Ok(WireMeta::of(&text).context("cannot read an object's metadata")?.view())
}

/// Returns an object's condition of type `kind`, whatever its status.
pub(crate) fn condition(object: &Value, kind: &str) -> Option<Condition> {
    let found = items(object, "/status/conditions").iter().find(|found| found["type"] == kind)?;
    Condition::deserialize(found).ok()
}
