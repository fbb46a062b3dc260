//! What belongs to a workload: its pods, its revisions, and a UnitedDeployment's subsets.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use refit_api::names::revision_hash;
use refit_api::sidecarset::marks::{self, Stamp};
use refit_api::uniteddeployment::{self, UnitedDeployment, WorkloadKind};
use refit_api::{keys, sidecarset};
use refit_cache::{Meta, Pod, Resource, Revision, View};
use serde_json::Value;

use crate::Session;
use crate::api::{ApiClient, number, text};
use crate::kind::SupportedKind;
use crate::workload::{WorkloadObject, meta_of};

/// Decodes an object into the view that the manager has of it.
pub(crate) fn decode<V: View>(object: &Value) -> Result<V> {
    Ok(V::decode(&object.to_string())?)
}

impl WorkloadObject {
    /// Lists the pods that the workload's selectors match, whether or not they belong to it.
    pub(crate) async fn selected_pods(&self, api: &ApiClient) -> Result<Vec<Value>> {
        let mut pods = api.list(Pod::RESOURCE, &self.meta.namespace, &self.selector().to_string()).await?;
        if self.kind == SupportedKind::SidecarSet {
            let selector = self.spec::<sidecarset::SidecarSet>()?.namespace_selector;
            if !selector.is_empty() {
                let chosen = api.list(Resource::NAMESPACES, "", &selector.to_string()).await?;
                let chosen: HashSet<_> = chosen.iter().map(|found| text(found, "/metadata/name")).collect();
                pods.retain(|pod| chosen.contains(text(pod, "/metadata/namespace")));
            }
        }
        Ok(pods)
    }

    /// Lists the workload's own pods, including those that are terminating or finished.
    pub(crate) async fn pods(&self, api: &ApiClient) -> Result<Vec<Pod>> {
        let mut pods = self.selected_pods(api).await?.iter().map(decode).collect::<Result<Vec<Pod>>>()?;
        match self.kind {
            SupportedKind::SidecarSet => pods.retain(|pod| self.stamp_on(pod).is_some()),
            SupportedKind::UnitedDeployment => {
                pods.retain(|pod| pod.meta.labels.has(uniteddeployment::SUBSET))
            }
            SupportedKind::CloneSet | SupportedKind::StatefulSet | SupportedKind::DaemonSet => {
                pods.retain(|pod| pod.meta.is_controlled_by(&self.meta))
            }
        }
        Ok(pods)
    }

    /// Returns the entry that this SidecarSet has in the hash annotation of a pod with its sidecars.
    pub(crate) fn stamp_on(&self, pod: &Pod) -> Option<Stamp> {
        Stamp::all(pod.meta.annotations.get(marks::HASH)).remove(&*self.meta.name)
    }

    /// Returns the pod's container for one of the workload's. For a sidecar with hot upgrades, that is the slot
    /// that serves.
    pub(crate) fn container_in(&self, pod: &Pod, name: &str) -> Option<String> {
        let slots = pod.meta.annotations.get(marks::WORKING_SLOTS).unwrap_or_default();
        let mut slots: HashMap<String, String> = serde_json::from_str(slots).unwrap_or_default();
        pod.container(name).map(|_| name.to_owned()).or_else(|| slots.remove(name))
    }

    /// Returns the hash of the revision of one of the workload's pods.
    pub(crate) fn revision_of(&self, pod: &Pod) -> String {
        let label = |key| pod.meta.labels.get(key).unwrap_or_default().to_owned();
        let revision = match self.kind {
            SupportedKind::SidecarSet => self.stamp_on(pod).unwrap_or_default().controller_revision,
            SupportedKind::UnitedDeployment => label(uniteddeployment::REVISION),
            SupportedKind::CloneSet | SupportedKind::StatefulSet | SupportedKind::DaemonSet => {
                label(keys::REVISION)
            }
        };
        revision_hash(&revision).to_owned()
    }

    /// Returns a pod's name, with its namespace where the workload has none.
    pub(crate) fn name_of(&self, pod: &Pod) -> String {
        match self.meta.namespace.is_empty() {
            true => format!("{}/{}", pod.meta.namespace, pod.meta.name),
            false => pod.meta.name.to_string(),
        }
    }

    /// Lists the workload's ControllerRevisions, oldest first.
    pub(crate) async fn revisions(&self, session: &Session) -> Result<Vec<Value>> {
        // A workload that has no namespace keeps its revisions in the manager's.
        let namespace = match self.kind.resource().namespaced {
            true => &*self.meta.namespace,
            false => &session.manager.manager_namespace,
        };
        let mut revisions = controlled(&session.api, Revision::RESOURCE, namespace, "", &self.meta).await?;
        revisions.sort_by_key(|revision| number(revision, "/revision"));
        Ok(revisions)
    }

    /// Lists the workloads of a UnitedDeployment's subsets. Returns `None` if they are of a native kind.
    pub(crate) async fn subsets(&self, api: &ApiClient) -> Result<Option<Vec<WorkloadObject>>> {
        let Some(kind) = subset_kind(self.spec::<UnitedDeployment>()?.kind) else { return Ok(None) };
        let found = controlled(api, kind.resource(), &self.meta.namespace, "", &self.meta).await?;
        found.into_iter().map(|json| WorkloadObject::new(kind, json)).collect::<Result<_>>().map(Some)
    }
}

/// Returns the name of the pod's Deployment, which names each ReplicaSet after itself and the hash of the template.
pub(crate) fn deployment_of(pod: &Pod) -> Option<&str> {
    let replica_set = pod.meta.controller().filter(|owner| &*owner.kind == "ReplicaSet")?;
    replica_set.name.strip_suffix(pod.meta.labels.get("pod-template-hash")?)?.strip_suffix('-')
}

/// Returns the kind of a UnitedDeployment's subsets, or `None` if they are native workloads.
pub(crate) fn subset_kind(kind: WorkloadKind) -> Option<SupportedKind> {
    match kind {
        WorkloadKind::CloneSet => Some(SupportedKind::CloneSet),
        WorkloadKind::AdvancedStatefulSet => Some(SupportedKind::StatefulSet),
        WorkloadKind::StatefulSet | WorkloadKind::Deployment => None,
    }
}

/// Lists the objects that match `selector` and that `owner` controls.
pub(crate) async fn controlled(
    api: &ApiClient,
    resource: Resource,
    namespace: &str,
    selector: &str,
    owner: &Meta,
) -> Result<Vec<Value>> {
    let mut objects = api.list(resource, namespace, selector).await?;
    objects.retain(|object| meta_of(object).is_ok_and(|meta| meta.is_controlled_by(owner)));
    Ok(objects)
}
