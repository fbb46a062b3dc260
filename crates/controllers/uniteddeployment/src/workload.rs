//! A subset's workload, reduced to what the four kinds have in common.

use refit_api::cloneset::CloneSet;
use refit_api::statefulset::StatefulSet;
use refit_api::uniteddeployment::{REVISION, SUBSET, WorkloadKind};
use refit_api::{Condition, Gate};
use refit_cache::{Cache, Custom, Meta, Name, Resource, View, WireMeta};
use refit_runtime::Target;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Workload {
    pub(crate) kind: WorkloadKind,
    pub(crate) meta: Meta,
    /// Any at all, not only those that `meta` keeps.
    pub(crate) has_annotations: bool,
    pub(crate) has_claim_templates: bool,
    pub(crate) replicas: u32,
    /// `None` for a percentage.
    pub(crate) partition: Option<u32>,
    pub(crate) first_ordinal: u32,
    pub(crate) on_delete: bool,
    pub(crate) is_paused: bool,
    /// The UnitedDeployment's revision label in the pod template.
    pub(crate) pod_revision: Option<Name>,
    pub(crate) status: Status,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Status {
    /// It describes the present spec.
    pub(crate) is_current: bool,
    pub(crate) replicas: u32,
    pub(crate) ready: u32,
    pub(crate) available: u32,
    pub(crate) updated: u32,
    /// The workload's own revision, not the UnitedDeployment's. A Deployment has none.
    pub(crate) update_revision: Name,
    /// Why the workload says that it is not ready.
    pub(crate) complaint: Option<String>,
}

impl Workload {
    pub(crate) fn subset(&self) -> Option<&str> {
        self.meta.labels.get(SUBSET)
    }

    /// This workload, in exactly this state.
    pub(crate) fn target(&self) -> Target {
        let (uid, version) = (Some(self.meta.uid.clone()), Some(self.meta.resource_version));
        Target { resource: resource(self.kind), key: self.meta.key(), uid, resource_version: version }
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

/// The view of the kind at this index of [`WorkloadKind::ALL`]. Only workloads with a subset label are watched.
#[derive(PartialEq)]
pub(crate) struct Watched<const KIND: usize>(pub(crate) Workload);

impl<const KIND: usize> View for Watched<KIND> {
    const RESOURCE: Resource = resource(WorkloadKind::ALL[KIND]);

    fn decode(json: &str) -> serde_json::Result<Self> {
        decode(WorkloadKind::ALL[KIND], json).map(Watched)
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
struct Wire<'a> {
    #[serde(borrow)]
    metadata: WireMeta<'a>,
    spec: Value,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireStatus {
    observed_generation: i64,
    replicas: u32,
    ready_replicas: u32,
    available_replicas: Option<u32>,
    updated_replicas: u32,
    update_revision: Name,
    conditions: Vec<Condition>,
}

pub(crate) fn decode(kind: WorkloadKind, json: &str) -> serde_json::Result<Workload> {
    let Wire { metadata, spec, status } = serde_json::from_str(json)?;
    let count = |value: &Value| value.as_u64().and_then(|count| u32::try_from(count).ok());
    let is_complaint = |condition: &Condition| {
        matches!((&*condition.kind, &*condition.status), ("Ready", "False") | ("ReplicaFailure", "True"))
    };
    // A Deployment leaves out a zero, whereas an older StatefulSet has no such count.
    let unstated_available = if kind == WorkloadKind::Deployment { 0 } else { status.ready_replicas };
    let (meta, has_annotations) = (metadata.view(), metadata.annotations().next().is_some());
    Ok(Workload {
        kind,
        has_annotations,
        has_claim_templates: spec["volumeClaimTemplates"].is_array(),
        replicas: count(&spec["replicas"]).unwrap_or(1),
        partition: kind.partition_pointer().and_then(|pointer| spec.pointer(pointer)).map_or(Some(0), count),
        first_ordinal: count(&spec["ordinals"]["start"]).unwrap_or(0),
        on_delete: spec["updateStrategy"]["type"] == "OnDelete",
        is_paused: spec["paused"] == true,
        pod_revision: spec["template"]["metadata"]["labels"][REVISION].as_str().map(Name::from),
        status: Status {
            is_current: status.observed_generation >= meta.generation,
            replicas: status.replicas,
            ready: status.ready_replicas,
            available: status.available_replicas.unwrap_or(unstated_available),
            updated: status.updated_replicas,
            update_revision: status.update_revision,
            complaint: status.conditions.into_iter().find(is_complaint).map(|condition| condition.message),
        },
        meta,
    })
}
