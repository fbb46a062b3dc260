//! Pods and claims, made from the user's raw templates so that fields unknown to Refit reach them unchanged.

use refit_api::{Time, keys};
use refit_cache::pod::LifecycleState;
use refit_cache::{Pod, Pvc, View};
use refit_runtime::Write;
use serde_json::{Map, Value, json};

use crate::{TemplateRevision, Workload, barriers};

/// A pod that is being put together.
#[derive(Clone)]
pub struct NewPod(Value);

/// The value under `key`, made an object or a list first if it is anything else.
fn child<'a>(parent: &'a mut Value, key: &str, empty: Value) -> &'a mut Value {
    if !parent.is_object() {
        *parent = json!({});
    }
    let child = &mut parent[key];
    if std::mem::discriminant(child) != std::mem::discriminant(&empty) {
        *child = empty;
    }
    child
}

/// The metadata that an object takes from its template.
fn inherited_metadata(template: &Value) -> Value {
    let kept = ["labels", "annotations", "finalizers"].into_iter();
    let kept = kept.filter_map(|key| Some((key.to_owned(), template["metadata"].get(key)?.clone())));
    Value::Object(kept.collect::<Map<_, _>>())
}

fn set_in_metadata(object: &mut Value, map: &str, key: &str, value: &str) {
    child(&mut object["metadata"], map, json!({}))[key] = value.into();
}

impl NewPod {
    /// A pod with the workload as its controller, its revision label, and the `KruisePodReady` gate.
    pub fn new(workload: &Workload<'_>, version: &TemplateRevision, has_in_place_gate: bool) -> Self {
        let mut template = version.template.to_value();
        let mut metadata = inherited_metadata(&template);
        metadata["generateName"] = format!("{}-", workload.meta.name).into();
        metadata["ownerReferences"] = json!([workload.controller_reference()]);
        let mut pod =
            NewPod(json!({"metadata": metadata, "spec": child(&mut template, "spec", json!({})).take()}));
        pod.label(keys::REVISION, &version.label);
        let gates = [keys::IN_PLACE_UPDATE_READY, keys::KRUISE_POD_READY];
        for gate in &gates[usize::from(!has_in_place_gate)..] {
            let listed = pod.list("readinessGates");
            if !listed.iter().any(|listed| listed["conditionType"] == *gate) {
                listed.push(json!({"conditionType": gate}));
            }
        }
        pod
    }

    pub fn label(&mut self, key: &str, value: &str) {
        set_in_metadata(&mut self.0, "labels", key, value);
    }

    pub fn set_state(&mut self, state: LifecycleState, now: Time) {
        self.label(keys::LIFECYCLE_STATE, state.as_str());
        set_in_metadata(&mut self.0, "annotations", keys::LIFECYCLE_TIMESTAMP, &now.to_string());
    }

    /// The pod's spec, which is always an object.
    pub fn spec(&mut self) -> &mut Value {
        &mut self.0["spec"]
    }

    /// A list in the pod's spec.
    pub fn list(&mut self, field: &str) -> &mut Vec<Value> {
        match child(self.spec(), field, json!([])) {
            Value::Array(list) => list,
            _ => unreachable!("`child` made it a list"),
        }
    }

    /// Mounts the claims ahead of the template's volumes, replacing any of the same name.
    pub fn mount(&mut self, claims: &[NewClaim]) {
        if claims.is_empty() {
            return;
        }
        let volumes = self.list("volumes");
        volumes.retain(|volume| !claims.iter().any(|claim| volume["name"] == claim.volume));
        let volume = |claim: &NewClaim| json!({"name": claim.volume, "persistentVolumeClaim": {"claimName": claim.name}});
        volumes.splice(0..0, claims.iter().map(volume));
    }

    pub fn into_write(mut self, workload: &Workload<'_>, name: &str) -> Write {
        // Without barriers the pod reaches the webhook, which refuses it and names the bad priority.
        _ = barriers::add(&mut self.0, name);
        Write::create(Pod::RESOURCE, workload.key_of(name), self.0)
    }
}

/// The claim that one claim template gives one pod.
pub struct NewClaim {
    pub name: String,
    volume: String,
    object: Value,
}

impl NewClaim {
    /// `<template>-<pod>`.
    pub(crate) fn name_for(template: &Value, pod: &str) -> String {
        format!("{}-{pod}", template["metadata"]["name"].as_str().unwrap_or_default())
    }

    /// A claim with the selector's labels, and no owner yet.
    pub fn new(workload: &Workload<'_>, template: &Value, pod: &str) -> Self {
        let mut claim = NewClaim {
            name: Self::name_for(template, pod),
            volume: template["metadata"]["name"].as_str().unwrap_or_default().into(),
            object: json!({"metadata": inherited_metadata(template), "spec": template["spec"]}),
        };
        workload.selector.match_labels.iter().for_each(|(key, value)| claim.label(key, value));
        claim
    }

    pub fn label(&mut self, key: &str, value: &str) {
        set_in_metadata(&mut self.object, "labels", key, value);
    }

    pub fn set_owner(&mut self, reference: Value) {
        self.object["metadata"]["ownerReferences"] = json!([reference]);
    }

    pub fn into_write(self, workload: &Workload<'_>) -> Write {
        Write::create(Pvc::RESOURCE, workload.key_of(&self.name), self.object)
    }
}
