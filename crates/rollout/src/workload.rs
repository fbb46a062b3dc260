use std::collections::BTreeMap;

use refit_api::{Lifecycle, Selector, Template};
use refit_cache::{Key, Meta, Resource};
use serde_json::{Value, json};

/// What every kind of workload has.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub resource: Resource,
    pub meta: &'a Meta,
    pub annotations: &'a BTreeMap<String, String>,
    pub selector: &'a Selector,
    pub template: &'a Template,
    pub lifecycle: &'a Lifecycle,
    pub min_ready_seconds: u32,
    pub revision_history_limit: u32,
}

impl Workload<'_> {
    /// The owner reference that makes this workload an object's controller.
    pub fn controller_reference(&self) -> Value {
        json!({
            "apiVersion": self.resource.api_version(),
            "kind": self.resource.kind,
            "name": self.meta.name,
            "uid": self.meta.uid.to_string(),
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }

    /// The key of an object in this workload's namespace.
    pub fn key_of(&self, name: &str) -> Key {
        Key { namespace: self.meta.namespace.clone(), name: name.into() }
    }
}
