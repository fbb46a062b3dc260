//! What is kept of a workload of any kind.

use std::sync::Arc;

use refit_api::Selector;
use refit_api::names::group_of;
use refit_api::persistentpodstate::GENERATION_ANNOTATIONS;
use refit_cache::{Labels, Meta, Name, Owner, Resource, Text, Uid, View, WireMeta};
use serde::Deserialize;
use serde_json::Value;

const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";

/// Names a workload in the namespace at hand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WorkloadRef {
    pub api_version: Text,
    pub kind: Text,
    pub name: Name,
}

impl WorkloadRef {
    /// Makes a reference.
    pub fn new(api_version: &str, kind: &str, name: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), name: name.into() }
    }

    /// Returns the workload's API group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Whether an owner reference names this workload, at any API version.
    pub fn is(&self, owner: &Owner) -> bool {
        (&owner.name, &owner.kind, group_of(&owner.api_version)) == (&self.name, &self.kind, self.group())
    }
}

impl From<&Owner> for WorkloadRef {
    fn from(owner: &Owner) -> Self {
        Self { api_version: owner.api_version.clone(), kind: owner.kind.clone(), name: owner.name.clone() }
    }
}

/// A workload that was looked up. The default stands for a workload of a kind that Refit cannot read.
#[derive(Clone, Debug, Default)]
pub struct ResolvedWorkload {
    pub uid: Option<Uid>,
    pub controller: Option<Owner>,
    /// The size is the workload's replicas, or a DaemonSet's desired pods.
    pub size: Option<u32>,
    /// Only a Job has a parallelism.
    pub parallelism: Option<u32>,
    pub has_scale: bool,
    /// The selector comes from a custom kind's scale.
    pub selector: Option<Arc<Selector>>,
    /// This number orders a ReplicaSet among the ReplicaSets of its Deployment.
    pub deployment_revision: Option<u64>,
    /// This is the workload's `status.updateRevision`.
    pub update_revision: Option<Text>,
}

impl ResolvedWorkload {
    /// Returns whether this is the workload that `owner` refers to, and not a later workload of the same name.
    pub fn is(&self, owner: &Owner) -> bool {
        self.uid.as_ref().is_none_or(|uid| *uid == owner.uid)
    }
}

/// The view of an object of a watched kind.
#[derive(PartialEq)]
pub(crate) struct CachedWorkload {
    pub(crate) meta: Meta,
    size: Option<u32>,
    parallelism: Option<u32>,
    deployment_revision: Option<u64>,
    update_revision: Option<Text>,
}

impl CachedWorkload {
    pub(crate) fn resolve(&self, has_scale: bool) -> ResolvedWorkload {
        ResolvedWorkload {
            uid: Some(self.meta.uid.clone()),
            controller: self.meta.controller().cloned(),
            size: self.size,
            parallelism: self.parallelism,
            has_scale,
            selector: None,
            deployment_revision: self.deployment_revision,
            update_revision: self.update_revision.clone(),
        }
    }
}

impl View for CachedWorkload {
    /// This resource only names the watches in logs.
    const RESOURCE: Resource = Resource::built_in("", "Workload", "workloads");

    fn decode(json: &str) -> serde_json::Result<Self> {
        // A custom kind may give any of these fields another type.
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Fields {
            replicas: Value,
            parallelism: Value,
            desired_number_scheduled: Value,
            update_revision: Value,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire {
            spec: Fields,
            status: Fields,
        }
        let (Wire { spec, status }, wire) =
            (serde_json::from_str(json).unwrap_or_default(), WireMeta::of(json)?);
        let annotations =
            wire.annotations().filter(|(key, _)| GENERATION_ANNOTATIONS.contains(key)).collect();
        Ok(Self {
            size: size(&spec.replicas).or(size(&status.desired_number_scheduled)),
            parallelism: size(&spec.parallelism),
            deployment_revision: wire.annotation(DEPLOYMENT_REVISION).and_then(|number| number.parse().ok()),
            update_revision: status.update_revision.as_str().map(Text::from),
            meta: Meta { labels: Labels::default(), annotations, ..wire.view() },
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}

pub(crate) fn size(number: &Value) -> Option<u32> {
    number.as_u64()?.try_into().ok()
}
