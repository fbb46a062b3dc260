//! Makes a pod from a template.

use refit_api::{Template, Time, keys};
use refit_cache::pod::LifecycleState;
use refit_cache::{Key, Meta, Pod, Resource, Text, View};
use refit_runtime::{Plan, Write};
use serde_json::{Value, json};

use crate::template::{child, inherited_metadata, set_in_metadata};
use crate::{NewClaim, barriers};

const MAX_CREATED_BYTES: usize = 4 << 20;

/// How many pods of this template one plan may create. The limit bounds the memory that a huge template takes.
pub fn creations_per_plan(template: &Template) -> usize {
    (MAX_CREATED_BYTES / template.json_bytes().max(1)).clamp(1, Plan::MAX_ACTIONS)
}

/// The object that will be a new pod's controller. The pod is created in that object's namespace.
#[derive(Clone, Copy)]
pub struct PodOwner<'a> {
    pub resource: Resource,
    pub meta: &'a Meta,
}

/// A pod that is being put together. To make many pods, prepare one and clone it.
#[derive(Clone)]
pub struct NewPod {
    namespace: Text,
    object: Value,
}

impl NewPod {
    /// Makes a pod with the template's spec, labels, annotations and finalizers, and with `owner` as its controller.
    pub fn new(owner: PodOwner<'_>, template: &Template) -> Self {
        let mut template = template.to_value();
        let mut metadata = inherited_metadata(&template);
        metadata["generateName"] = format!("{}-", owner.meta.name).into();
        metadata["ownerReferences"] = json!([owner.resource.controller_reference(owner.meta)]);
        let spec = child(&mut template, "spec", json!({})).take();
        NewPod {
            namespace: owner.meta.namespace.clone(),
            object: json!({"metadata": metadata, "spec": spec}),
        }
    }

    /// Sets a label, and replaces the template's value for the same key.
    pub fn label(&mut self, key: &str, value: &str) {
        set_in_metadata(&mut self.object, "labels", key, value);
    }

    /// Sets an annotation, and replaces the template's value for the same key.
    pub fn annotate(&mut self, key: &str, value: &str) {
        set_in_metadata(&mut self.object, "annotations", key, value);
    }

    /// Sets the lifecycle state label, and the annotation that says when the pod entered that state.
    pub fn set_state(&mut self, state: LifecycleState, now: Time) {
        self.label(keys::LIFECYCLE_STATE, state.as_str());
        set_in_metadata(&mut self.object, "annotations", keys::LIFECYCLE_TIMESTAMP, &now.to_string());
    }

    /// Adds a readiness gate, unless the template has it already.
    pub fn add_readiness_gate(&mut self, condition_type: &str) {
        let gates = self.list("readinessGates");
        if !gates.iter().any(|gate| gate["conditionType"] == condition_type) {
            gates.push(json!({"conditionType": condition_type}));
        }
    }

    /// The pod's spec, which is always an object.
    pub fn spec(&mut self) -> &mut Value {
        &mut self.object["spec"]
    }

    /// A list in the pod's spec. It is created if the template lacks it.
    pub(crate) fn list(&mut self, field: &str) -> &mut Vec<Value> {
        match child(self.spec(), field, json!([])) {
            Value::Array(list) => list,
            _ => unreachable!("`child` made it a list"),
        }
    }

    /// Adds a volume for each claim ahead of the template's volumes, and removes those of the same name.
    pub fn mount(&mut self, claims: &[NewClaim]) {
        if claims.is_empty() {
            return;
        }
        let volumes = self.list("volumes");
        volumes.retain(|volume| !claims.iter().any(|claim| volume["name"] == claim.volume));
        let volume = |claim: &NewClaim| json!({"name": claim.volume, "persistentVolumeClaim": {"claimName": claim.name}});
        volumes.splice(0..0, claims.iter().map(volume));
    }

    /// Returns the write that creates the pod under `name`, with launch barriers if the pod asks for an order.
    pub fn into_write(mut self, name: &str) -> Write {
        // A pod with a bad priority gets no barriers. The webhook then refuses the pod and names the field.
        _ = barriers::add(&mut self.object, name);
        Write::create(Pod::RESOURCE, Key { namespace: self.namespace, name: name.into() }, self.object)
    }
}
