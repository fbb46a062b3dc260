//! Makes a PersistentVolumeClaim from a claim template.

use refit_api::Selector;
use refit_cache::{Key, Pvc, Text, View};
use refit_runtime::Write;
use serde_json::{Value, json};

use crate::template::{inherited_metadata, set_in_metadata};

/// The claim that one claim template gives one pod.
pub struct NewClaim {
    /// The name is `<template>-<pod>`.
    pub name: String,
    pub(crate) volume: String,
    object: Value,
}

impl NewClaim {
    /// A pod gets new claims only if it is among this many first creations of a plan. A quota that refuses the pods
    /// then leaves only a few volumes without one.
    pub const MOST_PODS_AHEAD: usize = 4;

    /// Makes a claim that has the selector's labels and no owner.
    pub fn new(template: &Value, pod: &str, selector: &Selector) -> Self {
        let volume = template["metadata"]["name"].as_str().unwrap_or_default();
        let mut claim = NewClaim {
            name: format!("{volume}-{pod}"),
            volume: volume.into(),
            object: json!({"metadata": inherited_metadata(template), "spec": template["spec"]}),
        };
        selector.match_labels.iter().for_each(|(key, value)| claim.label(key, value));
        claim
    }

    /// Sets a label, and replaces the template's value for the same key.
    pub fn label(&mut self, key: &str, value: &str) {
        set_in_metadata(&mut self.object, "labels", key, value);
    }

    /// Makes `reference` the claim's only owner reference.
    pub fn set_owner(&mut self, reference: Value) {
        self.object["metadata"]["ownerReferences"] = json!([reference]);
    }

    /// Returns the write that creates the claim.
    pub fn into_write(self, namespace: &Text) -> Write {
        let key = Key { namespace: namespace.clone(), name: self.name.into() };
        Write::create(Pvc::RESOURCE, key, self.object)
    }
}
