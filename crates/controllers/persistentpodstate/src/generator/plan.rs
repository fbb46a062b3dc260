//! Decides when a generated PersistentPodState is created, changed and deleted. No other object is ever touched.

use std::sync::Arc;

use refit_api::TargetRef;
use refit_api::persistentpodstate::{AUTO_GENERATE, AnnotatedKeys, GENERATED_FROM};
use refit_cache::{Key, Meta, Owner, Resource, Text, View};
use refit_runtime::{Action, Event, Intent, Plan, ReconcileContext, Target, Write};
use serde_json::{Value, json};

use crate::snapshot::{StateObject, in_force};

pub(crate) struct AnnotatedWorkload {
    pub(crate) resource: Resource,
    pub(crate) meta: Meta,
}

/// Looks up a target in a namespace. The outer `None` says that the target's kind is not watched.
type FindTarget<'a> = &'a dyn Fn(&Text, &TargetRef) -> Option<Option<Meta>>;

/// The input of the generator's planner.
pub(crate) struct Generation<'a> {
    pub(crate) state: &'a dyn Fn(&Key) -> Option<Arc<StateObject>>,
    pub(crate) states_in: &'a dyn Fn(&Text) -> Vec<Arc<StateObject>>,
    pub(crate) cached_target: FindTarget<'a>,
    /// Reads a workload from the API server. `None` says that it is gone or cannot be read.
    pub(crate) live: &'a dyn Fn(&AnnotatedWorkload) -> Option<Meta>,
    pub(crate) reconcile: ReconcileContext<'a>,
}

pub(crate) fn is_generated(state: &StateObject) -> bool {
    state.meta.annotations.has(GENERATED_FROM)
}

fn asks_for_state(workload: &Meta) -> bool {
    workload.annotations.get(AUTO_GENERATE) == Some("true")
}

impl Generation<'_> {
    /// Brings the workload's object in line with its annotations.
    pub(crate) fn follow(&self, workload: &AnnotatedWorkload, plan: &mut Plan) {
        if !asks_for_state(&workload.meta) || workload.meta.terminating || plan.is_full() {
            return;
        }
        let keys = match AnnotatedKeys::read(|key| workload.meta.annotations.get(key)) {
            Ok(keys) => keys,
            Err(error) => return workload.warn("InvalidAnnotation", format!("Annotation {error}"), plan),
        };
        let write = match (self.state)(&workload.meta.key()) {
            Some(state) => self.update(workload, &keys, &state),
            None => self.create(workload, &keys).map(Some),
        };
        match write {
            Ok(None) => {}
            Ok(Some(write)) => {
                let action = Action::new(Intent::Maintain, &workload.meta.key().to_string(), vec![write]);
                if let Some(failure) = self.reconcile.failure_of(&action) {
                    let text = format!("Cannot write its PersistentPodState: {}", failure.error);
                    workload.warn("FailedGenerate", text, plan);
                }
                plan.actions.push(action);
            }
            Err(other) => {
                let text = format!("No PersistentPodState is generated, because {other} is in the way");
                workload.warn("PersistentPodStateExists", text, plan);
            }
        }
    }

    /// Deletes a generated object whose workload no longer asks for it.
    pub(crate) fn delete_if_unwanted(&self, state: &StateObject, plan: &mut Plan) {
        let Some(Some(workload)) = self.target_of(state) else { return };
        let is_winding_down = workload.terminating || state.meta.terminating;
        if state.meta.is_controlled_by(&workload) && !asks_for_state(&workload) && !is_winding_down {
            let delete = Write::delete(Target::unchanged(state));
            plan.actions.push(Action::new(Intent::Delete, &state.meta.key().to_string(), vec![delete]));
        }
    }

    /// An error is the name of the object that is in the way.
    fn create(&self, workload: &AnnotatedWorkload, keys: &AnnotatedKeys<'_>) -> Result<Write, String> {
        if let Some(other) = in_force(&(self.states_in)(&workload.meta.namespace), |it| workload.is(it)) {
            return Err(other.meta.name.to_string());
        }
        let mut spec = keys.spec_patch();
        spec["targetRef"] = workload.target_json();
        let metadata = json!({"annotations": {GENERATED_FROM: keys.summary()}, "ownerReferences": [workload.reference()]});
        Ok(Write::create(
            StateObject::RESOURCE,
            workload.meta.key(),
            json!({"metadata": metadata, "spec": spec}),
        ))
    }

    /// An error is the name of the object that is in the way.
    fn update(
        &self,
        workload: &AnnotatedWorkload,
        keys: &AnnotatedKeys<'_>,
        state: &StateObject,
    ) -> Result<Option<Write>, String> {
        let has_target = state.spec.as_ref().is_ok_and(|spec| workload.is(&spec.target));
        let was_migrated =
            || state.spec.as_ref().is_ok_and(|it| it.target.is_same_or_migrated(&workload.target()));
        let patch = |patch| Write::patch(Target::unchanged(state), patch);
        // The cache may still show a deleted workload, and an object that it owned would be collected.
        let if_live = |write: Write| {
            let live = (self.live)(workload);
            live.is_some_and(|live| live.uid == workload.meta.uid && !live.terminating).then_some(write)
        };
        match state.meta.controller() {
            _ if state.meta.terminating => Ok(None),
            Some(owner) if owner.uid == workload.meta.uid && state.meta.owns_itself() => {
                Ok(if_live(Write::end_of_adoption(Target::unchanged(state), &state.meta)))
            }
            Some(owner) if has_target && owner.uid == workload.meta.uid => {
                let summary = keys.summary();
                let is_outdated = state.meta.annotations.get(GENERATED_FROM) != Some(&summary);
                let metadata = json!({"annotations": {GENERATED_FROM: summary}});
                Ok(is_outdated.then(|| patch(json!({"metadata": metadata, "spec": keys.spec_patch()}))))
            }
            // The workload was deleted without its dependents and created again, as a volume resize does. The garbage
            // collector fails to orphan an object that it has not seen yet, which then names the predecessor.
            owner if has_target && is_generated(state) && owner.is_none_or(|it| workload.has_name_of(it)) => {
                Ok(if_live(Write::adoption(Target::unchanged(state), &state.meta, workload.reference())))
            }
            // The pods were migrated from the other kind of StatefulSet. The next plan adopts the object.
            None if is_generated(state) && was_migrated() && self.target_of(state) == Some(None) => {
                Ok(Some(patch(json!({"spec": {"targetRef": workload.target_json()}}))))
            }
            _ => Err(state.meta.name.to_string()),
        }
    }

    fn target_of(&self, state: &StateObject) -> Option<Option<Meta>> {
        (self.cached_target)(&state.meta.namespace, &state.spec.as_ref().ok()?.target)
    }
}

impl AnnotatedWorkload {
    fn is(&self, target: &TargetRef) -> bool {
        target.is_same(&self.target())
    }

    fn has_name_of(&self, owner: &Owner) -> bool {
        owner.is(&self.resource) && owner.name == self.meta.name
    }

    fn target(&self) -> TargetRef {
        let Self { resource, meta } = self;
        TargetRef {
            api_version: resource.api_version(),
            kind: resource.kind.into(),
            name: meta.name.to_string(),
        }
    }

    fn target_json(&self) -> Value {
        let TargetRef { api_version, kind, name } = self.target();
        json!({"apiVersion": api_version, "kind": kind, "name": name})
    }

    /// The reference does not block the workload's deletion, since that would take a right on its finalizers.
    fn reference(&self) -> Value {
        let mut reference = self.resource.owner_reference(&self.meta);
        reference["controller"] = true.into();
        reference
    }

    fn warn(&self, reason: &'static str, text: String, plan: &mut Plan) {
        let Self { resource, meta } = self;
        let on = Target {
            resource: *resource,
            key: meta.key(),
            uid: Some(meta.uid.clone()),
            resource_version: None,
        };
        plan.events.push(Event { on: Some(on), ..Event::warning(reason, text) });
    }
}
