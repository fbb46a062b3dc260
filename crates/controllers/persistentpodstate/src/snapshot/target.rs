//! Finds out what has become of the target. Whatever can cost a record is read from the API server.

use anyhow::{Context as _, Result};
use refit_api::json::items;
use refit_api::statefulset::{StatefulSet, Wanted};
use refit_api::volumeresize::{RECREATING_FINALIZER, VolumeResize};
use refit_api::workloadspread::BuiltIn;
use refit_api::{Gate, Gates, Kind, TargetRef};
use refit_cache::{Key, Meta, Resource, WireMeta};
use refit_owners::{Freshness, WorkloadRef};
use refit_runtime::{Context, Reads};
use serde_json::Value;

use super::StateObject;

/// The state of the workload that an object names.
#[derive(Debug)]
pub(crate) enum TargetWorkload {
    /// `wanted` is `None` unless the workload's ordinals have just been read.
    Present {
        meta: Meta,
        wanted: Option<Wanted>,
    },
    /// The workload is being deleted together with its pods.
    Terminating,
    Missing,
    /// The workload is being deleted without its pods, or a VolumeResize is about to create it again.
    Recreating,
    /// Nothing is known of the workload, for this reason and with this message.
    Unknown(&'static str, String),
}

impl TargetWorkload {
    fn of(meta: Meta, wanted: Option<Wanted>) -> Self {
        match meta.terminating {
            true if meta.has_finalizer("orphan") => Self::Recreating,
            true => Self::Terminating,
            false => Self::Present { meta, wanted },
        }
    }

    pub(crate) fn from_json(json: &str, target: &TargetRef, gates: &Gates) -> Result<Self> {
        Ok(Self::of(WireMeta::of(json)?.view(), wanted_ordinals(serde_json::from_str(json)?, target, gates)))
    }
}

/// Reads the target. `needs_ordinals` says whether some record may be of a pod that was scaled away.
pub(crate) fn read_target(
    context: &Context,
    object: &StateObject,
    target: &TargetRef,
    needs_ordinals: bool,
    reads: &Reads,
) -> Result<TargetWorkload> {
    let key = Key { namespace: object.meta.namespace.clone(), name: target.name.as_str().into() };
    let reference = WorkloadRef::new(&target.api_version, &target.kind, &target.name);
    let owners = context.owners.reader(&key.namespace, Freshness::Cached);
    let kind = reads.with_owners(owners, move |owners| owners.watched_kind(&reference))?.with_context(|| {
        let (kind, group) = (&target.kind, target.group());
        format!("the cluster has no kind {kind} in {group}, or that group is not in installation.roleListGroups")
    })?;
    let cached = kind.get(&key.namespace, &key.name);
    let is_living = cached.as_ref().is_some_and(|meta| !meta.terminating);
    if object.status.pod_states.is_empty() || (is_living && !needs_ordinals) {
        return Ok(cached.map_or(TargetWorkload::Missing, |meta| TargetWorkload::of(meta, None)));
    }
    // A recreation holds its finalizer from before the deletion until after the creation. So a set that is missing
    // both before and after a look at the finalizers is really gone. Until the cache agrees, nothing is concluded.
    let may_be_resized =
        target.built_in() == Some(BuiltIn::StatefulSet) && context.gates.is_on(Gate::VolumeResize);
    if cached.is_none() && may_be_resized && is_being_recreated(&key, reads)? {
        return Ok(TargetWorkload::Recreating);
    }
    match (reads.json(kind.resource, &key)?, cached) {
        (Some(json), _) => TargetWorkload::from_json(&json, target, &context.gates),
        (None, Some(_)) => Ok(TargetWorkload::Recreating),
        (None, None) => Ok(TargetWorkload::Missing),
    }
}

fn is_being_recreated(set: &Key, reads: &Reads) -> Result<bool> {
    let resizes: Vec<Value> = reads.list(Resource::of::<VolumeResize>(), &set.namespace)?;
    let mut of_set = resizes.iter().filter(|resize| resize["spec"]["statefulSetName"] == set.name.as_str());
    Ok(of_set
        .any(|resize| items(&resize["metadata"]["finalizers"]).iter().any(|it| it == RECREATING_FINALIZER)))
}

/// Returns `None` if the spec does not say which ordinals should have a pod.
fn wanted_ordinals(workload: Value, target: &TargetRef, gates: &Gates) -> Option<Wanted> {
    if target.built_in() == Some(BuiltIn::AdvancedStatefulSet) {
        let stored = StatefulSet::convert(workload, StatefulSet::STORED_VERSION).ok()?;
        return Some(StatefulSet::resolve(&stored).ok()?.wanted(gates));
    }
    let number = |field: &Value| if field.is_null() { Some(0) } else { u32::try_from(field.as_u64()?).ok() };
    let spec = &workload["spec"];
    let reserved = items(&spec["reserveOrdinals"]).iter().map(|ordinal| number(ordinal).map(|it| it..=it));
    let reserved: Vec<_> = reserved.collect::<Option<_>>()?;
    Some(Wanted::new(number(&spec["ordinals"]["start"])?, number(&spec["replicas"])?, &reserved))
}
