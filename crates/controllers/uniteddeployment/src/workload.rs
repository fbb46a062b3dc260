//! A subset's workload, reduced to what the four kinds have in common.

use std::marker::PhantomData;

use refit_api::cloneset::CloneSet;
use refit_api::rolloutpolicy::StagedStatus;
use refit_api::statefulset::StatefulSet;
use refit_api::uniteddeployment::{REVISION, SUBSET, WorkloadKind};
use refit_api::{Condition, Gate, Wait};
use refit_cache::{Cache, Custom, Meta, Name, Resource, View, WireMeta};
use refit_runtime::Target;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SubsetWorkload {
    pub(crate) kind: WorkloadKind,
    pub(crate) meta: Meta,
    /// The workload has some annotation, even if `meta` does not keep it.
    pub(crate) has_annotations: bool,
    pub(crate) has_claim_templates: bool,
    pub(crate) replicas: u32,
    /// This is `None` if the partition is a percentage.
    pub(crate) partition: Option<u32>,
    pub(crate) first_ordinal: u32,
    pub(crate) on_delete: bool,
    pub(crate) is_paused: bool,
    /// The UnitedDeployment's revision label in the pod template.
    pub(crate) pod_revision: Option<Name>,
    pub(crate) status: WorkloadStatus,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WorkloadStatus {
    /// The status describes the workload's present spec.
    pub(crate) is_current: bool,
    pub(crate) replicas: u32,
    pub(crate) ready: u32,
    pub(crate) available: u32,
    pub(crate) updated: u32,
    /// The workload's own revision, not the UnitedDeployment's. A Deployment has none.
    pub(crate) update_revision: Name,
    /// Why the workload says that it is not ready.
    pub(crate) unready_message: Option<String>,
    /// The condition by which the workload says that it has failed.
    pub(crate) failure: Option<Condition>,
    pub(crate) rollout: Option<Box<StagedStatus>>,
    /// What the workload waits for. This is kept only during a staged rollout.
    pub(crate) waiting: Vec<Wait>,
}

impl SubsetWorkload {
    pub(crate) fn subset(&self) -> Option<&str> {
        self.meta.labels.get(SUBSET)
    }

    /// The workload's own staged rollout, unless the status is about an earlier spec.
    pub(crate) fn rollout(&self) -> Option<&StagedStatus> {
        self.status.rollout.as_deref().filter(|_| self.status.is_current)
    }

    /// Returns a write target that matches this workload only in exactly this state.
    pub(crate) fn target(&self) -> Target {
        let (uid, resource_version) = (Some(self.meta.uid.clone()), Some(self.meta.resource_version));
        Target { resource: resource(self.kind), key: self.meta.key(), uid, resource_version }
    }
}

pub(crate) const fn resource(kind: WorkloadKind) -> Resource {
    match kind {
        WorkloadKind::CloneSet => Resource::of::<CloneSet>(),
        WorkloadKind::AdvancedStatefulSet => Resource::of::<StatefulSet>(),
        WorkloadKind::StatefulSet => Resource::built_in("apps", "StatefulSet", "statefulsets"),
        WorkloadKind::Deployment => Resource::built_in("apps", "Deployment", "deployments"),
    }
}

/// Why this manager cannot keep workloads of this kind. Without their controller, even the CRD may be absent.
pub(crate) fn why_unserved(kind: WorkloadKind, cache: &Cache) -> Option<String> {
    let gate = match kind {
        WorkloadKind::CloneSet if cache.started_store::<Custom<CloneSet>>().is_none() => {
            Gate::CloneSetController
        }
        WorkloadKind::AdvancedStatefulSet if cache.started_store::<Custom<StatefulSet>>().is_none() => {
            Gate::StatefulSetController
        }
        _ => return None,
    };
    Some(format!("spec.template.{}: needs that kind's CRD, and the feature gate {gate}", kind.field()))
}

/// A type that stands for one [`WorkloadKind`], since the cache needs a view type for each kind.
pub(crate) trait SubsetKind: PartialEq + Send + Sync + 'static {
    const KIND: WorkloadKind;
}

#[derive(PartialEq)]
pub(crate) struct CloneSetKind;

impl SubsetKind for CloneSetKind {
    const KIND: WorkloadKind = WorkloadKind::CloneSet;
}

#[derive(PartialEq)]
pub(crate) struct AdvancedStatefulSetKind;

impl SubsetKind for AdvancedStatefulSetKind {
    const KIND: WorkloadKind = WorkloadKind::AdvancedStatefulSet;
}

#[derive(PartialEq)]
pub(crate) struct NativeStatefulSetKind;

impl SubsetKind for NativeStatefulSetKind {
    const KIND: WorkloadKind = WorkloadKind::StatefulSet;
}

#[derive(PartialEq)]
pub(crate) struct DeploymentKind;

impl SubsetKind for DeploymentKind {
    const KIND: WorkloadKind = WorkloadKind::Deployment;
}

/// The cached view of a workload of the kind `K`. Only workloads with a subset label are watched.
#[derive(PartialEq)]
pub(crate) struct Watched<K>(pub(crate) SubsetWorkload, PhantomData<K>);

impl<K: SubsetKind> View for Watched<K> {
    const RESOURCE: Resource = resource(K::KIND);

    fn decode(json: &str) -> serde_json::Result<Self> {
        decode(K::KIND, json).map(|workload| Watched(workload, PhantomData))
    }

    fn meta(&self) -> &Meta {
        &self.0.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.0.meta
    }

    fn is_watched(&self) -> bool {
        self.0.subset().is_some()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireWorkload<'a> {
    #[serde(borrow)]
    metadata: WireMeta<'a>,
    spec: Value,
    status: WireWorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireWorkloadStatus {
    observed_generation: i64,
    replicas: u32,
    ready_replicas: u32,
    available_replicas: Option<u32>,
    updated_replicas: u32,
    update_revision: Name,
    conditions: Vec<Condition>,
    rollout: Option<Box<StagedStatus>>,
    waiting: Value,
}

pub(crate) fn decode(kind: WorkloadKind, json: &str) -> serde_json::Result<SubsetWorkload> {
    let WireWorkload { metadata, spec, status } = serde_json::from_str(json)?;
    let count = |value: &Value| value.as_u64().and_then(|count| u32::try_from(count).ok());
    let is_unready = |condition: &Condition| {
        matches!((&*condition.kind, &*condition.status), ("Ready", "False") | ("ReplicaFailure", "True"))
    };
    // A Deployment has no condition Stalled.
    let is_failure = |condition: &&Condition| {
        matches!(
            (&*condition.kind, &*condition.status, &*condition.reason),
            (Condition::STALLED, "True", _) | ("Progressing", "False", "ProgressDeadlineExceeded")
        )
    };
    // A Deployment leaves out a zero, whereas an older StatefulSet has no such count.
    let unstated_available = if kind == WorkloadKind::Deployment { 0 } else { status.ready_replicas };
    let (meta, has_annotations) = (metadata.view(), metadata.annotations().next().is_some());
    Ok(SubsetWorkload {
        kind,
        has_annotations,
        has_claim_templates: spec["volumeClaimTemplates"].is_array(),
        replicas: count(&spec["replicas"]).unwrap_or(1),
        partition: kind.partition_pointer().and_then(|pointer| spec.pointer(pointer)).map_or(Some(0), count),
        first_ordinal: count(&spec["ordinals"]["start"]).unwrap_or(0),
        on_delete: spec["updateStrategy"]["type"] == "OnDelete",
        is_paused: spec["paused"] == true,
        pod_revision: spec["template"]["metadata"]["labels"][REVISION].as_str().map(Name::from),
        status: WorkloadStatus {
            is_current: status.observed_generation >= meta.generation,
            replicas: status.replicas,
            ready: status.ready_replicas,
            available: status.available_replicas.unwrap_or(unstated_available),
            updated: status.updated_replicas,
            update_revision: status.update_revision,
            waiting: status
                .rollout
                .as_ref()
                .and_then(|_| Vec::deserialize(&status.waiting).ok())
                .unwrap_or_default(),
            rollout: status.rollout,
            failure: status.conditions.iter().rfind(is_failure).cloned(),
            unready_message: status
                .conditions
                .into_iter()
                .find(is_unready)
                .map(|condition| condition.message),
        },
        meta,
    })
}
