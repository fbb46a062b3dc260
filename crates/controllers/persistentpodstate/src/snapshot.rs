//! Everything that the planner may know.

pub(crate) mod annotations;
pub(crate) mod target;

use std::sync::Arc;

use refit_api::persistentpodstate::PersistentPodState;
use refit_api::{TargetRef, Time};
use refit_cache::{Custom, Node, Pod};
use refit_webhook::pods::Bypass;

use self::annotations::PodAnnotations;
use self::target::TargetWorkload;

pub(crate) type StateObject = Custom<PersistentPodState>;

pub(crate) struct Snapshot<'a> {
    pub(crate) object: &'a StateObject,
    pub(crate) spec: &'a PersistentPodState,
    pub(crate) target: TargetWorkload,
    /// The pods that the target controls.
    pub(crate) pods: Vec<Arc<Pod>>,
    /// Finds any pod of the namespace by its name.
    pub(crate) pod: &'a dyn Fn(&str) -> Option<Arc<Pod>>,
    pub(crate) node: &'a dyn Fn(&str) -> Option<Arc<Node>>,
    pub(crate) all_nodes: &'a dyn Fn() -> Vec<Arc<Node>>,
    /// A pod whose annotations have not been read keeps those in its record.
    pub(crate) annotations: &'a PodAnnotations,
    /// An older object that has the same target.
    pub(crate) older: Option<&'a StateObject>,
    pub(crate) bypass: Option<Bypass>,
    pub(crate) now: Time,
}

/// Returns the object whose records a workload's pods get. Admission allows only one, but two that are created at
/// the same moment can both pass it.
pub(crate) fn in_force(
    states: &[Arc<StateObject>],
    is_target: impl Fn(&TargetRef) -> bool,
) -> Option<&Arc<StateObject>> {
    let living = states.iter().filter(|state| !state.meta.terminating);
    let matching = living.filter(|state| state.spec.as_ref().is_ok_and(|spec| is_target(&spec.target)));
    matching.min_by_key(|state| (state.meta.created, state.meta.name.clone()))
}

/// Returns whether the pod's controller has the target's kind and name.
pub(crate) fn is_of_target(pod: &Pod, target: &TargetRef) -> bool {
    pod.meta.controller().is_some_and(|owner| target.is(&owner.api_version, &owner.kind, &owner.name))
}

/// Returns whether the pod's present place is to be recorded.
pub(crate) fn is_recordable(pod: &Pod) -> bool {
    pod.is_active() && pod.is_ready()
}
