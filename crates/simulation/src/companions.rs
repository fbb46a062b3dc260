//! A companion is an object, such as a budget, that acts on the pods, claims or images of a history's set.

use fastrand::Rng;
use refit_api::{Findings, Gates};
use serde_json::{Value, json};

use crate::kinds::{self, COMPANIONS, ObjectKind, sidecars};
use crate::workload::NAME;
use crate::world::SimulatedWorld;
use crate::{SetKind, SpecEdit};

/// Says how seeded histories create and edit the companions of one kind.
pub(crate) struct Companion {
    pub(crate) kind: ObjectKind,
    /// Of the histories whose set suits this companion, one in this many has it.
    pub(crate) one_in: u8,
    /// Whether the companion can be used with this set.
    pub(crate) suits: fn(SetKind, &Value) -> bool,
    /// The companion works only if the controllers of these other kinds run too.
    pub(crate) needs: &'static [ObjectKind],
    /// Returns a spec that is valid once one random edit has been made to it.
    pub(crate) base_spec: fn(SetKind, &mut Rng) -> Value,
    pub(crate) random_edit: fn(SetKind, &mut Rng) -> SpecEdit,
    /// Returns the edit that removes from this object whatever would hold up a rollout or a job for ever.
    pub(crate) last_edit: fn(&Value) -> SpecEdit,
    pub(crate) validate: fn(&Value, Option<&Value>, &Gates) -> Findings,
    /// Whether `status.observedGeneration` must be up to date when the history ends.
    pub(crate) has_observed_generation: bool,
}

impl Companion {
    pub(crate) fn of(kind: ObjectKind) -> &'static Self {
        let found = COMPANIONS.iter().find(|companion| companion.kind == kind);
        found.unwrap_or_else(|| panic!("{kind:?} is not among the COMPANIONS of kinds.rs"))
    }

    /// Returns the object that a history starts with.
    pub(crate) fn first(&self, workload: SetKind, rng: &mut Rng) -> Value {
        let (resource, spec) = (self.kind.resource(workload), (self.base_spec)(workload, rng));
        let mut object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": {"name": NAME}, "spec": spec});
        (self.random_edit)(workload, rng).apply(&mut object);
        assert!(self.admits(&object, None), "admission refuses {object}");
        object
    }

    /// Applies the admission rules that do not depend on other objects.
    pub(crate) fn admits(&self, object: &Value, old: Option<&Value>) -> bool {
        (self.validate)(object, old, &Gates::default()).errors.is_empty()
    }
}

/// Returns a label selector for the set's pods.
pub(crate) fn pod_selector() -> Value {
    json!({"matchLabels": {"app": NAME}})
}

/// Returns a `targetRef` that names the set.
pub(crate) fn target_ref(workload: SetKind) -> Value {
    let set = workload.resource();
    json!({"apiVersion": set.api_version(), "kind": set.kind, "name": NAME})
}

/// Admission refuses writes to pods while a budget is used up, or while a SidecarSet's pinned revision is missing.
pub(crate) fn may_refuse_pods(world: &SimulatedWorld) -> bool {
    world.history.has(kinds::BUDGET)
        || world.store.all(kinds::SIDECAR_SET).any(|set| sidecars::is_pinned(set))
}
