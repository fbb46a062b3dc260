//! What the planner knows about one pod.

use anyhow::Result;
use refit_api::json::items;
use refit_cache::{Key, Pod, Resource, View};
use refit_pods::barriers;
use refit_runtime::Reads;
use serde_json::Value;

pub(crate) struct Snapshot<'a> {
    pub(crate) pod: &'a Pod,
    /// The ConfigMap that has the name of the pod's barrier. It may belong to an earlier pod or to a user.
    pub(crate) barrier: Option<Value>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn read(pod: &'a Pod, reads: &Reads) -> Result<Self> {
        let barrier = reads.get(Resource::CONFIG_MAPS, &barrier_key(pod))?;
        // The cached pod may have been replaced, and must then leave its successor's barrier alone. Reading the
        // pod from the API server ends the reconcile in that case.
        if barrier.as_ref().is_some_and(|barrier| !is_owned_by(barrier, pod)) {
            reads.json(Pod::RESOURCE, &pod.meta.key())?;
        }
        Ok(Self { pod, barrier })
    }
}

pub(crate) fn is_owned_by(barrier: &Value, pod: &Pod) -> bool {
    let uid = pod.meta.uid.to_string();
    items(&barrier["metadata"]["ownerReferences"]).iter().any(|owner| owner["uid"] == uid)
}

pub(crate) fn barrier_key(pod: &Pod) -> Key {
    Key { namespace: pod.meta.namespace.clone(), name: barriers::config_map_name(&pod.meta.name).into() }
}
