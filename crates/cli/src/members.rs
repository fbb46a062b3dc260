//! What belongs to a workload: its pods, its revisions, and a UnitedDeployment's subsets.

use std::collections::HashSet;

use anyhow::Result;
use refit_api::sidecarset::marks::{self, Stamp};
use refit_api::uniteddeployment::{self, UnitedDeployment, WorkloadKind};
use refit_api::{keys, sidecarset};
use refit_cache::{Meta, Pod, Resource, Revision, View};
use serde_json::Value;

use crate::Session;
use crate::api::{Api, number, text};
use crate::kind::Kind;
use crate::workload::{Workload, hash_of, meta_of};

const NAMESPACES: Resource =
    Resource { namespaced: false, ..Resource::built_in("", "Namespace", "namespaces") };

pub(crate) fn decode<V: View>(object: &Value) -> Result<V> {
    Ok(V::decode(&object.to_string())?)
}

impl Workload {
    /// The pods that its selectors match, whether or not they are its own.
    pub(crate) async fn selected_pods(&self, api: &Api) -> Result<Vec<Value>> {
        let mut pods = api.list(Pod::RESOURCE, &self.meta.namespace, &self.selector().to_string()).await?;
        if self.kind == Kind::SidecarSet {
            let selector = self.spec::<sidecarset::SidecarSet>()?.namespace_selector;
            if !selector.is_empty() {
                let chosen = api.list(NAMESPACES, "", &selector.to_string()).await?;
                let chosen: HashSet<_> = chosen.iter().map(|found| text(found, "/metadata/name")).collect();
                pods.retain(|pod| chosen.contains(text(pod, "/metadata/namespace")));
            }
        }
        Ok(pods)
    }

    /// Terminating and finished ones included.
    pub(crate) async fn pods(&self, api: &Api) -> Result<Vec<Pod>> {
        let mut pods = self.selected_pods(api).await?.iter().map(decode).collect::<Result<Vec<Pod>>>()?;
        match self.kind {
            Kind::SidecarSet => pods.retain(|pod| self.stamp_on(pod).is_some()),
            Kind::UnitedDeployment => pods.retain(|pod| pod.meta.labels.has(uniteddeployment::SUBSET)),
            _ => pods.retain(|pod| pod.meta.is_controlled_by(&self.meta)),
        }
        Ok(pods)
    }

    /// What a SidecarSet has noted on a pod that has its sidecars.
    pub(crate) fn stamp_on(&self, pod: &Pod) -> Option<Stamp> {
        Stamp::all(pod.meta.annotations.get(marks::HASH)).remove(&*self.meta.name)
    }

    /// The hash of the revision that one of its pods is at.
    pub(crate) fn revision_of(&self, pod: &Pod) -> String {
        let label = |key| pod.meta.labels.get(key).unwrap_or_default().to_owned();
        let revision = match self.kind {
            Kind::SidecarSet => self.stamp_on(pod).unwrap_or_default().controller_revision,
            Kind::UnitedDeployment => label(uniteddeployment::REVISION),
            _ => label(keys::REVISION),
        };
        hash_of(&revision).to_owned()
    }

    /// A pod's name, with its namespace where the workload has none.
    pub(crate) fn name_of(&self, pod: &Pod) -> String {
        match self.meta.namespace.is_empty() {
            true => format!("{}/{}", pod.meta.namespace, pod.meta.name),
            false => pod.meta.name.to_string(),
        }
    }

    /// Its ControllerRevisions, oldest first.
    pub(crate) async fn revisions(&self, session: &Session) -> Result<Vec<Value>> {
        let namespace = match self.kind {
            Kind::SidecarSet => &session.manager.manager_namespace,
            _ => &*self.meta.namespace,
        };
        let mut revisions = controlled(&session.api, Revision::RESOURCE, namespace, "", &self.meta).await?;
        revisions.sort_by_key(|revision| number(revision, "/revision"));
        Ok(revisions)
    }

    /// A UnitedDeployment's workloads. `None` if they are native ones.
    pub(crate) async fn subsets(&self, api: &Api) -> Result<Option<Vec<Workload>>> {
        let Some(kind) = subset_kind(&self.spec()?) else { return Ok(None) };
        let found = controlled(api, kind.resource(), &self.meta.namespace, "", &self.meta).await?;
        found.into_iter().map(|json| Workload::new(kind, json)).collect::<Result<_>>().map(Some)
    }
}

pub(crate) fn subset_kind(united: &UnitedDeployment) -> Option<Kind> {
    match united.kind {
        WorkloadKind::CloneSet => Some(Kind::CloneSet),
        WorkloadKind::AdvancedStatefulSet => Some(Kind::StatefulSet),
        WorkloadKind::StatefulSet | WorkloadKind::Deployment => None,
    }
}

/// The objects that match `selector` and that `owner` controls.
pub(crate) async fn controlled(
    api: &Api,
    resource: Resource,
    namespace: &str,
    selector: &str,
    owner: &Meta,
) -> Result<Vec<Value>> {
    let mut objects = api.list(resource, namespace, selector).await?;
    objects.retain(|object| meta_of(object).is_ok_and(|meta| meta.is_controlled_by(owner)));
    Ok(objects)
}
